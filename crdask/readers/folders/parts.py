"""Where the parts of a data set lie in a folder, as archives unpack them."""

import re
from dataclasses import dataclass
from functools import cached_property

from crdask.errors import InputError
from crdask.readers.files import File
from crdask.readers.names import Part, listing, part_named, split_part, words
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
    def tops(self) -> list[str]:
        """The names of the files and folders that lie directly in it."""
        return list(dict.fromkeys(path.partition("/")[0] for path in self.paths))

    @property
    def has_subfolders(self) -> bool:
        return any("/" in path for path in self.paths)

    @property
    def only_subfolder(self) -> str | None:
        return self.tops[0] if len(self.tops) == 1 and self.has_subfolders else None

    def below(self, top: str) -> "FileTree":
        inside = [path.partition("/")[2] for path in self.paths if path.startswith(f"{top}/")]
        return FileTree(self.folder / top, inside)


def find_parts(tree: FileTree) -> tuple[dict[Part, FileTree], list[FileTree]]:
    """Return the folders that are named for parts, and any of samples to label.

    They may lie below folders that hold nothing else. There are none if the folders are classes.
    """
    inner = tree
    while top := inner.only_subfolder:
        inner = inner.below(top)
    if len(_part_folders(inner)) > 1:
        tree = inner
    own = _part_folders(tree)
    others = [top for top in tree.tops if top not in own.values()]
    to_label = [top for top in others if any(map(_TO_LABEL.fullmatch, words(top)))]
    if others := [top for top in others if top not in to_label]:
        if {"train", "test"} <= own.keys():
            folder, train, test = tree.folder, own["train"], own["test"]
            raise InputError(
                f"{folder} holds {listing(sorted(others))} beside {train} and {test}; "
                f"--exclude that, or give {folder / train} and {folder / test} separately"
            )
        return {}, []
    if not own or (to_label and len(own) < 2):
        return {}, []
    return {part: tree.below(top) for part, top in own.items()}, list(map(tree.below, to_label))


def _part_folders(tree: FileTree) -> dict[Part, str]:
    """Return the folders called `train`, `test` and so on, or else `leaf_train` and `leaf_test`.

    Classes may be called `freight_train` and `test_tube`, so other words must be shared, or else
    the folders must have the same subfolders.
    """
    folders = {path.partition("/")[0] for path in tree.paths if "/" in path}
    plain = {part: top for top in sorted(folders) if (part := part_named(top))}
    named = [(part, top) for top in folders if (part := split_part(top)[0])]
    own = dict(named)
    if len(own) < max(len(named), 2) or "train" not in own or own == plain:
        return plain
    stems = {frozenset(split_part(top)[1].split()) - _GENERIC for top in own.values()}
    classes = {frozenset(tree.below(top).tops) for top in own.values()}
    is_spelt_out = any(word.startswith("train") for word in words(own["train"]))
    if not tree.below(own["train"]).has_subfolders:
        return own if len(stems) == 1 and is_spelt_out and len(own) == len(tree.tops) else plain
    return own if len(stems) == 1 or (len(classes) == 1 and len(own) == len(folders)) else plain


def unwrapped(tree: FileTree, request: Request) -> FileTree:
    """Return the folder whose subfolders are the classes, below any that only wrap it."""
    while (top := tree.only_subfolder) and _is_wrapper(tree, top, request):
        tree = tree.below(top)
    return tree


def _is_wrapper(tree: FileTree, top: str, request: Request) -> bool:
    """Return whether a folder's only subfolder is no class.

    Training needs several classes, but other data may have one, with a subfolder for each subject.
    """
    inner = tree.below(top)
    if top in request.classes:
        return False
    if part_named(top) or top.lower() in _GENERIC:
        return inner.has_subfolders or request.schema is not None
    repeats_name = top == tree.folder.base
    names_part = split_part(top)[0] is not None
    if not inner.has_subfolders:
        return repeats_name and names_part
    if request.schema is None or set(inner.tops) & set(request.classes):
        return True
    if request.part != "train":
        return repeats_name or names_part or top == inner.only_subfolder
    if repeats_name and not names_part:
        raise InputError(
            f"{inner.folder} could be a class, or hold the classes; if it holds them, give that "
            f"folder, and otherwise rename {tree.folder}"
        )
    return names_part and (repeats_name or top == inner.only_subfolder)
