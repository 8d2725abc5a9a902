"""Finding and hashing the code behind a user's class, without running any of it.

The hash does not notice a change in a data file, or in a module that is imported by a computed
name.
"""

import ast
import hashlib
import importlib.metadata
import importlib.util
import os
import pkgutil
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

# Built-in methods depend on these too, and keep their scores through an upgrade of them.
UNVERSIONED = ("crdask", "numpy", "scipy")

# By name, each loaded module with its spec and its source at the time when it was first seen.
_first_seen: dict[str, tuple[ModuleType, object, "SourceFile"]] = {}


@dataclass(frozen=True)
class SourceFile:
    """A module's file. For a loaded module, it is the file as it was when first seen loaded.

    Attributes
    ----------
    name
        The module's absolute name.
    file
        The file's path. A built-in module or a namespace package has none.
    folders
        Where its submodules are, if it is a package.
    content
        The file's bytes.
    salt
        Bytes that set its digest apart from that of the file on disk. It has some if it was sent
        to this process, or if the file had changed between its import and the first look at it.
    import_digests
        The digest of each module that it imports, as first seen together with it.
    """

    name: str
    file: str | None
    folders: tuple[str, ...]
    content: bytes
    salt: bytes = b""
    import_digests: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def installed(self) -> bool:
        """Whether the module lies among the installed packages."""
        return _is_installed(self.file or next(iter(self.folders), ""))

    @cached_property
    def digest(self) -> str:
        """The hash of the content and the salt."""
        return hashlib.sha256(self.content + self.salt).hexdigest()


@dataclass(frozen=True)
class Dependencies:
    """All the code that a module's behaviour depends on.

    Attributes
    ----------
    user_modules
        The user's modules by name: those of the same package, and those that are not installed.
    deferred
        The names of the user's modules that may be imported only once a function runs.
    versions
        The versions of the other installed distributions that the user's modules import. It also
        has the earlier digest of each module that was reloaded, since an importer may still hold
        that module's earlier values.
    """

    user_modules: dict[str, SourceFile]
    deferred: set[str]
    versions: set[str]

    @classmethod
    def of(cls, module: str) -> "Dependencies":
        """Return the dependencies of the named `module`, by following its import statements."""
        dependencies = cls({}, set(), set())
        package = _top_level(module)
        # Each item has a module's name, whether its import is deferred, and the `import_digests`
        # of the module that imports it.
        pending: list[tuple[str, bool, dict[str, str]]] = [(module, False, {})]
        while pending:
            name, deferred, first_digests = pending.pop()
            versions = None if _top_level(name) == package else _versions(_top_level(name))
            if versions is not None:
                dependencies.versions.update(versions)
                continue
            source = find_source(name)
            if source is None:
                continue
            if name in sys.modules:
                first_digest = first_digests.setdefault(name, source.digest)
                if first_digest != source.digest:
                    dependencies.versions.add(f"{name} {first_digest}")
            visited = dependencies.deferred if deferred else dependencies.user_modules
            if name in visited:
                continue
            dependencies.user_modules[name] = source
            if deferred:
                dependencies.deferred.add(name)
            for imported, in_function in _imports(source):
                digests = {} if in_function else source.import_digests
                pending.append((imported, deferred or in_function, digests))
        return dependencies


def source_digest(user_class: type) -> str:
    """Return a hash of the top-level package of `user_class`, and of what its module imports."""
    if _top_level(user_class.__module__) == "sklearn":
        return package_digest(user_class)
    dependencies = Dependencies.of(user_class.__module__)
    package_files = _package_files(user_class)
    lines = sorted(dependencies.versions)
    for name, source in sorted(dependencies.user_modules.items()):
        if source.file and Path(source.file) not in package_files:
            lines.append(f"{name} {source.digest}")
    if not lines:
        return package_digest(user_class)
    return hashlib.sha256("\n".join([package_digest(user_class), *lines]).encode()).hexdigest()


def package_digest(user_class: type) -> str:
    """Return a hash of the top-level package of `user_class` alone, as format 1 stored it."""
    if _top_level(user_class.__module__) == "sklearn":
        return f"scikit-learn {sys.modules['sklearn'].__version__}"
    digest = hashlib.sha256()
    for name, content in _package_files(user_class).values():
        source = find_source(name) if name in sys.modules else None
        digest.update(source.content + source.salt if source else content)
    return digest.hexdigest()


def edited_since_start(source: SourceFile) -> bool:
    """Return whether this process may have imported an earlier state of the file `source`."""
    import psutil

    with suppress(OSError):
        started: float = psutil.Process().create_time()
        return Path(source.file or "").stat().st_mtime > started - 1  # clocks tick coarsely
    return False


def find_source(name: str) -> SourceFile | None:
    """Return the source of the module that importing `name` would give, or None if none would."""
    module = sys.modules.get(name)
    if module is not None:
        return _loaded_source(name, module)
    spec = _find_spec(name)
    if spec is None:
        return None
    if isinstance(spec.loader_state, SourceFile):
        return spec.loader_state
    file = spec.origin if spec.has_location else None
    folders = tuple(spec.submodule_search_locations or ())
    return SourceFile(name, file, folders, _read(file, spec.loader))


def _top_level(module: str) -> str:
    return module.partition(".")[0]


def _find_spec(name: str) -> ModuleSpec | None:
    """Return a module's spec. Unlike `importlib.util.find_spec`, do not import its parent."""
    parent = name.rpartition(".")[0]
    if not parent:
        return importlib.util.find_spec(name)
    package = find_source(parent)
    if package is None:
        return None
    for folder in package.folders:
        finder = pkgutil.get_importer(folder)
        if finder and (spec := finder.find_spec(name)):
            return spec
    return None


def _loaded_source(name: str, module: ModuleType) -> SourceFile:
    """Return a loaded module's source as it was first seen.

    An edit counts only once the module is imported again, which gives it a new spec.
    """
    spec = module.__spec__
    if spec and isinstance(spec.loader_state, SourceFile):
        return spec.loader_state
    seen_module, seen_spec, source = _first_seen.get(name, (None, None, None))
    if source is None or seen_module is not module or seen_spec is not spec:
        attributes = vars(module)
        file = attributes.get("__file__")
        source = SourceFile(
            name,
            file,
            folders=tuple(attributes.get("__path__", ())),
            content=_read(file, attributes.get("__loader__")),
            salt=_outdated_bytecode(file, attributes.get("__cached__")),
        )
        _first_seen[name] = module, spec, source
    return source


def _read(file: str | None, loader: Any) -> bytes:
    """Return a file's bytes, through its loader if possible, which can also read a zip file."""
    if file is None:
        return b""
    return loader.get_data(file) if hasattr(loader, "get_data") else Path(file).read_bytes()


def _outdated_bytecode(file: str | None, cached: str | None) -> bytes:
    """Return the module's bytecode if the file has changed since it was compiled, or else b""."""
    if not file or not cached or sys.dont_write_bytecode or _is_installed(file):
        return b""
    with suppress(OSError):
        bytecode = Path(cached).read_bytes()
        stat = Path(file).stat()
        # After its magic number, a .pyc file has flags, and the source's time and size (PEP 552).
        stamp = struct.pack("<3I", 0, int(stat.st_mtime) % 2**32, stat.st_size % 2**32)
        is_stamped = bytecode[4:8] == stamp[:4] and os.access(Path(cached).parent, os.W_OK)
        if is_stamped and bytecode[4:16] != stamp:
            return bytecode
    return b""


def _package_files(user_class: type) -> dict[Path, tuple[str, bytes]]:
    """Return the module name and the content of each file in the class's top-level package.

    An installed package may be large, so it is read only once.
    """
    package = find_source(_top_level(user_class.__module__))
    if package is None or not (package.file or package.folders):
        raise TypeError(f"{user_class.__name__} is not defined in a file")
    return _read_package_once(package) if package.installed else _read_package(package)


def _read_package(package: SourceFile) -> dict[Path, tuple[str, bytes]]:
    names = {}
    for folder in package.folders:
        for file in Path(folder).rglob("*.py"):
            parts = file.relative_to(folder).with_suffix("").parts
            names[file] = ".".join([package.name, *parts]).removesuffix(".__init__")
    if not names:  # it is a single module
        return {Path(package.file or ""): (package.name, package.content)}
    return {file: (names[file], file.read_bytes()) for file in sorted(names)}


_read_package_once = cache(_read_package)


def _is_installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


def _versions(top_level: str) -> Iterable[str] | None:
    """Return the versions that stand for a top-level module, or None if it is the user's own."""
    source = None if top_level in UNVERSIONED else find_source(top_level)
    if source is None or not (source.file or source.folders):
        return ()
    if source.installed:
        return _distributions(top_level) or None
    path = Path(source.file or source.folders[0])
    may_be_standard = path.suffix != ".py" or path.is_relative_to(Path(ast.__file__).parent)
    return () if may_be_standard and top_level in sys.stdlib_module_names else None


@cache
def _distributions(top_level: str) -> list[str]:
    """Return `name==version` for each distribution that provides a top-level module."""
    names = _packages_distributions().get(top_level, ())
    return [f"{name}=={importlib.metadata.version(name)}" for name in names]


_packages_distributions = cache(importlib.metadata.packages_distributions)


@cache
def _imports(source: SourceFile) -> list[tuple[str, bool]]:
    """Return the name of each module that a file may import, and whether a function does so."""
    parent = source.name.rpartition(".")[0]
    package = source.name if source.folders else parent
    imports = [(parent, False)] if parent else []
    false_conditions = ["TYPE_CHECKING", "typing.TYPE_CHECKING"]
    if source.name != "__main__":
        false_conditions.append("__name__ == '__main__'")
    with suppress(SyntaxError, ValueError):  # an extension module, or one that cannot be imported
        for name, in_function in _walk(ast.parse(source.content), False, false_conditions):
            # What a library imports in a function is mostly optional, and differs among workers.
            if in_function and source.installed:
                continue
            with suppress(ImportError):
                imports += [(module, in_function) for module in _absolute_names(name, package)]
    return imports


def _walk(
    node: ast.AST, in_function: bool, false_conditions: list[str]
) -> Iterator[tuple[str, bool]]:
    """Yield the imports below `node`, except those under one of the `false_conditions`."""
    for name in _imported_names(node):
        yield name, in_function
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        in_function = True
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, ast.If) and ast.unparse(node.test) in false_conditions:
        children = node.orelse
    for child in children:
        yield from _walk(child, in_function, false_conditions)


def _imported_names(node: ast.AST) -> Iterator[str]:
    """Yield the names, perhaps relative, of the modules that one statement or call may import."""
    match node:
        case ast.Import(names=names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module=module, names=names, level=level):
            base = "." * level + (module or "")
            yield base
            prefix = f"{base}." if module else base
            yield from (prefix + alias.name for alias in names)
        case ast.Call(
            func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(value=str(name)), *_],
        ):
            yield name


def _absolute_names(name: str, package: str) -> list[str]:
    """Return a module's absolute name or, for a user's `package.*`, that of every submodule."""
    name = importlib.util.resolve_name(name, package)
    parent, _, last = name.rpartition(".")
    if last != "*":
        return [name] if name else []
    starred = find_source(parent) if _versions(_top_level(parent)) is None else None
    folders = starred.folders if starred else ()
    return [module.name for module in pkgutil.iter_modules(folders, f"{parent}.")]
