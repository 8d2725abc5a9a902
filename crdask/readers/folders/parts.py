"""The folders of a data set's parts and classes, wherever an archive has unpacked them."""

import re
from dataclasses import dataclass
from functools import cached_property

from crdask.errors import InputError
from crdask.phrases import listing
from crdask.readers.files import File
from crdask.readers.names import Part, part_named, split_part, words
from crdask.readers.options import Request

# Words in a folder's name that say nothing of what it holds.
_GENERIC = frozenset({"set", "data", "dataset", "images", "imgs", "img", "spectra", "files"})
_TO_LABEL = re.compile(r"pred(ict(ions?)?)?|unlabell?ed")


@dataclass(frozen=True)
class FileTree:
    """A folder, and the relative paths of the samples' files below it."""

    folder: File
    paths: list[str]

    @cached_property
    def children(self) -> list[str]:
        """The names of the files and folders that lie directly in it."""
        return list(dict.fromkeys(path.partition("/")[0] for path in self.paths))

    @property
    def has_subfolders(self) -> bool:
        """Whether any sample's file lies in a subfolder."""
        return any("/" in path for path in self.paths)

    @property
    def only_subfolder(self) -> str | None:
        """The name of the one subfolder that holds all the samples' files, or None."""
        return self.children[0] if len(self.children) == 1 and self.has_subfolders else None

    def below(self, child: str) -> "FileTree":
        """Return the tree of the subfolder named `child`."""
        inside = [path.partition("/")[2] for path in self.paths if path.startswith(f"{child}/")]
        return FileTree(self.folder / child, inside)


def find_parts(tree: FileTree) -> tuple[dict[Part, FileTree], list[FileTree]]:
    """Find the folders in `tree` that are named for parts of a data set.

    They may lie below folders that hold nothing else. There are none if the folders are classes.

    Returns
    -------
    parts
        The tree of each part.
    to_label
        The trees of any folders of samples to label, such as `pred`.
    """
    inner = tree
    while child := inner.only_subfolder:
        inner = inner.below(child)
    if len(_folders_by_part(inner)) > 1:
        tree = inner
    part_folders = _folders_by_part(tree)
    others = [child for child in tree.children if child not in part_folders.values()]
    to_label = [child for child in others if any(map(_TO_LABEL.fullmatch, words(child)))]
    others = [child for child in others if child not in to_label]
    if others:
        if {"train", "test"} <= part_folders.keys():
            folder = tree.folder
            train, test = part_folders["train"], part_folders["test"]
            raise InputError(
                f"{folder} holds {listing(sorted(others))} beside {train} and {test}, so it is "
                "not clear which folders are classes. Leave the extra folders out with "
                f"--exclude, or give {folder / train} and {folder / test} separately"
            )
        return {}, []
    if not part_folders or (to_label and len(part_folders) < 2):
        return {}, []
    return {part: tree.below(child) for part, child in part_folders.items()}, list(
        map(tree.below, to_label)
    )


def _folders_by_part(tree: FileTree) -> dict[Part, str]:
    """Return the folders called `train`, `test` and so on, or else `leaf_train` and `leaf_test`.

    Classes may be called `freight_train` and `test_tube`, so other words must be shared, or else
    the folders must have the same subfolders.
    """
    folders = {path.partition("/")[0] for path in tree.paths if "/" in path}
    plain = {part: child for child in sorted(folders) if (part := part_named(child))}
    mentions = [(part, child) for child in folders if (part := split_part(child)[0])]
    part_folders = dict(mentions)
    if (
        len(part_folders) < max(len(mentions), 2)
        or "train" not in part_folders
        or part_folders == plain
    ):
        return plain
    stems = {frozenset(split_part(child)[1].split()) - _GENERIC for child in part_folders.values()}
    class_sets = {frozenset(tree.below(child).children) for child in part_folders.values()}
    is_spelt_out = any(word.startswith("train") for word in words(part_folders["train"]))
    if not tree.below(part_folders["train"]).has_subfolders:
        are_parts = len(stems) == 1 and is_spelt_out and len(part_folders) == len(tree.children)
    else:
        are_parts = len(stems) == 1 or (len(class_sets) == 1 and len(part_folders) == len(folders))
    return part_folders if are_parts else plain


def unwrapped(tree: FileTree, request: Request) -> FileTree:
    """Return the folder in `tree` whose subfolders are the classes, below any that only wrap it.

    The part and the classes in `request` help to tell a wrapper from a single class.
    """
    while (child := tree.only_subfolder) and _is_wrapper(tree, child, request):
        tree = tree.below(child)
    return tree


def _is_wrapper(tree: FileTree, child: str, request: Request) -> bool:
    """Return whether a folder's only subfolder is no class.

    Training needs several classes, but other data may have one, with a subfolder for each subject.
    """
    inner = tree.below(child)
    if child in request.classes:
        return False
    if part_named(child) or child.lower() in _GENERIC:
        return inner.has_subfolders or request.schema is not None
    repeats_name = child == tree.folder.base
    names_part = split_part(child)[0] is not None
    if not inner.has_subfolders:
        return repeats_name and names_part
    if request.schema is None or set(inner.children) & set(request.classes):
        return True
    if request.part != "train":
        return repeats_name or names_part or child == inner.only_subfolder
    if repeats_name and not names_part:
        raise InputError(
            f"{inner.folder} could be a class, or hold the classes. If it holds the classes, give "
            f"that folder itself. If it is a class, rename {tree.folder} so that the two names "
            "differ"
        )
    return names_part and (repeats_name or child == inner.only_subfolder)
