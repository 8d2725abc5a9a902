"""Sending a user's class, with the user's own modules, to workers that lack them."""

import io
import sys
import threading
from dataclasses import dataclass, replace
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import cloudpickle

from crdask.plugins.sources import Code, SourceFile, edited_since_start, find

_DEFERRED = "_deferred_modules"
_OF_THE_IMPORT = ("__builtins__", "__cached__", "__loader__", "__spec__")


def by_value(found: type) -> bytes | None:
    """A pickle of the class with its code, for workers that lack it or hold an older copy."""
    if (home := find(found.__module__)) is None or home.installed:
        return None
    code = Code.of(found.__module__)
    modules = [sys.modules[name] for name in code.own if name in sys.modules]
    sent = [name for name in code.deferred if (code.own[name].file or ".py").endswith(".py")]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        # As an attribute they also go wherever a worker sends an instance of the class.
        setattr(found, _DEFERRED, Deferred({name: code.own[name] for name in sent}))
        _Pickler(file := io.BytesIO()).dump(found)
        return file.getvalue()
    except Exception:  # such a class still runs wherever it can be imported
        return None
    finally:
        if _DEFERRED in vars(found):
            delattr(found, _DEFERRED)
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _Module(ModuleType):
    """A module that always pickles by value.

    It is made before it is filled, since a package and its modules refer to each other.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        state = {key: item for key, item in vars(self).items() if key not in _OF_THE_IMPORT}
        return _Module, (self.__name__,), state


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and (
            value.__name__ in cloudpickle.list_registry_pickle_by_value()
        ):
            return _Module.__reduce__(value)  # type: ignore[arg-type]
        return super().reducer_override(value)


@dataclass(frozen=True, eq=False)
class Deferred:
    """The modules that functions import as they run. Unpickling makes them importable."""

    sources: dict[str, SourceFile]

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.sources,)


class _Importer:
    """Finds and loads the modules that were sent to this process."""

    def __init__(self) -> None:
        self.sources: dict[str, SourceFile] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (source := self.sources.get(name)) is None:
            return None
        sent = replace(source, mark=b"sent", met={})
        return ModuleSpec(name, self, loader_state=sent, is_package=bool(source.folders))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        module.__file__ = source.file
        exec(compile(source.content, source.file or source.name, "exec"), vars(module))

    def lacks(self, source: SourceFile) -> bool:
        if sent := self.sources.get(source.name):
            return sent.content != source.content
        here = find(source.name)
        return here is None or here.content != source.content or edited_since_start(here)


_importer, _receiving = _Importer(), threading.Lock()


def _received(sources: dict[str, SourceFile]) -> Deferred:
    """If any is missing or differs, all replace this process's own: they import each other."""
    with _receiving:
        if any(map(_importer.lacks, sources.values())):
            _importer.sources |= sources
            for name in sources:
                sys.modules.pop(name, None)
            if _importer not in sys.meta_path:
                sys.meta_path.insert(0, _importer)
    return Deferred(sources)
