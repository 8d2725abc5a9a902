"""The code behind a user's class: every module that it imports, found without running any."""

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
from pathlib import Path
from types import ModuleType
from typing import Any

# Built-in methods rest on these too, and keep their scores through an upgrade of them.
UNVERSIONED = ("crdask", "numpy", "scipy")

_pinned: dict[str, tuple[ModuleType, object, "SourceFile"]] = {}


@dataclass(frozen=True)
class SourceFile:
    """A module's file. For a loaded module it is the file as it was when first seen loaded.

    folders : where its submodules are, if it is a package.
    mark : sets it apart from the file, if it was sent here or the file had already changed.
    met : the digest of each module that it imports, as first seen with it.
    """

    name: str
    file: str | None
    folders: tuple[str, ...]
    content: bytes
    mark: bytes = b""
    met: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def installed(self) -> bool:
        return _installed(self.file or next(iter(self.folders), ""))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content + self.mark).hexdigest()


@dataclass(frozen=True)
class Code:
    """All that a module's behaviour rests on.

    own : the user's modules by name: those of its package, and those that are not installed.
    deferred : the names of those that may be imported only once a function runs.
    versions : those of the other installed distributions that they import, and those of
        modules that were reloaded while an importer may still hold their earlier values.
    """

    own: dict[str, SourceFile]
    deferred: set[str]
    versions: set[str]

    @classmethod
    def of(cls, module: str) -> "Code":
        code, package = cls({}, set(), set()), module.partition(".")[0]
        pending: list[tuple[str, bool, dict[str, str]]] = [(module, False, {})]
        while pending:
            name, deferred, met = pending.pop()
            top = name.partition(".")[0]
            if top != package and (versions := _versions(top)) is not None:
                code.versions.update(versions)
            elif source := find(name):
                if name in sys.modules and met.setdefault(name, source.digest) != source.digest:
                    code.versions.add(f"{name} {met[name]}")
                if name not in (code.deferred if deferred else code.own):
                    code.own[name] = source
                    code.deferred.update([name] if deferred else [])
                    for each, later in _imports(source):
                        pending.append((each, deferred or later, {} if later else source.met))
        return code


def source_digest(found: type) -> str:
    """A hash of the class's whole top-level package, and of the code that its module imports."""
    if found.__module__.partition(".")[0] == "sklearn":
        return package_digest(found)
    code, files = Code.of(found.__module__), _package_files(found)
    parts = sorted(code.versions) + [
        f"{name} {source.digest}"
        for name, source in sorted(code.own.items())
        if source.file and Path(source.file) not in files
    ]
    if not parts:
        return package_digest(found)
    return hashlib.sha256("\n".join([package_digest(found), *parts]).encode()).hexdigest()


def edited_since_start(source: SourceFile) -> bool:
    """Whether this process may have imported an earlier state of the module's file."""
    import psutil

    with suppress(OSError):
        started: float = psutil.Process().create_time()
        return Path(source.file or "").stat().st_mtime > started - 1  # clocks tick coarsely
    return False


def package_digest(found: type) -> str:
    """A hash of the class's top-level package alone. Models of format 1 hold this."""
    if (top := found.__module__.partition(".")[0]) == "sklearn":
        return f"scikit-learn {sys.modules[top].__version__}"
    digest = hashlib.sha256()
    for name, content in _package_files(found).values():
        source = find(name) if name in sys.modules else None
        digest.update(source.content + source.mark if source else content)
    return digest.hexdigest()


def _package_files(found: type) -> dict[Path, tuple[str, bytes]]:
    """Each file's module and content. An installed package may be large, and is read once."""
    package = find(found.__module__.partition(".")[0])
    if package is None or not (package.file or package.folders):
        raise TypeError(f"{found.__name__} is not defined in a file")
    return (_files_once if package.installed else _files)(package)


def _files(package: SourceFile) -> dict[Path, tuple[str, bytes]]:
    files = {
        file: (".".join([package.name, *file.relative_to(folder).with_suffix("").parts]))
        for folder in package.folders
        for file in Path(folder).rglob("*.py")
    }
    return {
        file: (files[file].removesuffix(".__init__"), file.read_bytes()) for file in sorted(files)
    } or {Path(package.file or ""): (package.name, package.content)}


_files_once = cache(_files)


def find(name: str) -> SourceFile | None:
    """The module that importing `name` gives, if there is one."""
    if (module := sys.modules.get(name)) is not None:
        return _loaded(name, module)
    if parent := name.rpartition(".")[0]:
        folders = package.folders if (package := find(parent)) else ()
        finders = filter(None, map(pkgutil.get_importer, folders))
        spec = next(filter(None, (finder.find_spec(name) for finder in finders)), None)
    else:
        spec = importlib.util.find_spec(name)
    if spec is None:
        return None
    if isinstance(spec.loader_state, SourceFile):
        return spec.loader_state
    file = spec.origin if spec.has_location else None
    folders = tuple(spec.submodule_search_locations or ())
    return SourceFile(name, file, folders, _read(file, spec.loader))


def _loaded(name: str, module: ModuleType) -> SourceFile:
    """An edit counts only once the module is imported again, which gives it a new spec."""
    names, spec = vars(module), module.__spec__
    if spec and isinstance(spec.loader_state, SourceFile):
        return spec.loader_state
    known, known_spec, source = _pinned.get(name, (None, None, None))
    if source is None or known is not module or known_spec is not spec:
        file, folders = names.get("__file__"), tuple(names.get("__path__", ()))
        content = _read(file, names.get("__loader__"))
        source = SourceFile(name, file, folders, content, _outdated(file, names.get("__cached__")))
        _pinned[name] = module, spec, source
    return source


def _read(file: str | None, loader: Any) -> bytes:
    """A loader can also read from a zip file."""
    if file is None:
        return b""
    return loader.get_data(file) if hasattr(loader, "get_data") else Path(file).read_bytes()


def _outdated(file: str | None, cached: str | None) -> bytes:
    """The module's bytecode, if the import that wrote it saw another file than there is now."""
    if file and cached and not (sys.dont_write_bytecode or _installed(file)):
        with suppress(OSError):
            bytecode, stat = Path(cached).read_bytes(), Path(file).stat()
            stamp = struct.pack("<3I", 0, int(stat.st_mtime) % 2**32, stat.st_size % 2**32)
            stamped = bytecode[4:8] == stamp[:4] and os.access(Path(cached).parent, os.W_OK)
            return bytecode if stamped and bytecode[4:16] != stamp else b""
    return b""


def _installed(place: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(place).parts)


def _versions(top: str) -> Iterable[str] | None:
    """What stands for a top-level module in a digest; None if it is the user's own."""
    source = None if top in UNVERSIONED else find(top)
    if source is None or not (source.file or source.folders):
        return ()
    if source.installed:
        return _distributions(top) or None
    place = Path(source.file or source.folders[0])
    standard = place.suffix != ".py" or place.is_relative_to(Path(ast.__file__).parent)
    return () if standard and top in sys.stdlib_module_names else None


@cache
def _distributions(top: str) -> list[str]:
    return [f"{name}=={importlib.metadata.version(name)}" for name in _providers().get(top, ())]


_providers = cache(importlib.metadata.packages_distributions)


@cache
def _imports(source: SourceFile) -> list[tuple[str, bool]]:
    """The names of the modules that it may import, and whether it does so in a function."""
    package = source.name if source.folders else source.name.rpartition(".")[0]
    found = [(parent, False)] if (parent := source.name.rpartition(".")[0]) else []
    never: tuple[str, ...] = ("TYPE_CHECKING", "typing.TYPE_CHECKING")
    never += () if source.name == "__main__" else ("__name__ == '__main__'",)
    with suppress(SyntaxError, ValueError):  # an extension module, or one that cannot be imported
        for name, later in _walk(ast.parse(source.content), False, never):
            # What a library imports in a function is mostly optional, and differs among workers.
            if not (later and source.installed):
                with suppress(ImportError):
                    found += [(each, later) for each in _resolved(name, package)]
    return found


def _walk(node: ast.AST, later: bool, never: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    """The imports below `node`, but for those under one of the conditions `never`."""
    yield from ((name, later) for name in _named(node))
    later = later or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    if isinstance(node, ast.If) and ast.unparse(node.test) in never:
        children = node.orelse
    for child in children:
        yield from _walk(child, later, never)


def _named(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Import(names=names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module=module, names=names, level=level):
            yield (base := "." * level + (module or ""))
            yield from (f"{base}{'.' * bool(module)}{alias.name}" for alias in names)
        case ast.Call(
            func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(value=str(name)), *_],
        ):
            yield name


def _resolved(name: str, package: str) -> list[str]:
    """The absolute name; for `package.*`, the name of every submodule."""
    name = importlib.util.resolve_name(name, package)
    parent, _, last = name.rpartition(".")
    if last != "*":
        return [name] if name else []
    starred = find(parent) if _versions(parent.partition(".")[0]) is None else None
    folders = starred.folders if starred else ()
    return [each.name for each in pkgutil.iter_modules(folders, f"{parent}.")]
