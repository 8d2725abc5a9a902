"""Sending a user's class, with the user's own modules, to workers that lack them."""

import io
import sys
import threading
from dataclasses import dataclass, replace
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import cloudpickle

from crdask.plugins.sources import Dependencies, SourceFile, edited_since_start, find_source

_DEFERRED_ATTRIBUTE = "_deferred_modules"
_IMPORT_ATTRIBUTES = ("__builtins__", "__cached__", "__loader__", "__spec__")


def pickle_by_value(user_class: type) -> bytes | None:
    """Pickle `user_class` with its code, for workers that lack it or hold an older copy.

    Return None if the class is installed or cannot be pickled.
    """
    home = find_source(user_class.__module__)
    if home is None or home.installed:
        return None
    dependencies = Dependencies.of(user_class.__module__)
    modules = [sys.modules[name] for name in dependencies.user_modules if name in sys.modules]
    deferred_sources = {}
    for name in dependencies.deferred:
        source = dependencies.user_modules[name]
        if not source.file or source.file.endswith(".py"):  # an extension module cannot be sent
            deferred_sources[name] = source
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        # As an attribute they also go wherever a worker sends an instance of the class.
        setattr(user_class, _DEFERRED_ATTRIBUTE, DeferredModules(deferred_sources))
        buffer = io.BytesIO()
        _ModulePickler(buffer).dump(user_class)
        return buffer.getvalue()
    except Exception:  # such a class still runs wherever it can be imported
        return None
    finally:
        if _DEFERRED_ATTRIBUTE in vars(user_class):
            delattr(user_class, _DEFERRED_ATTRIBUTE)
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _ModuleByValue(ModuleType):
    """A module that always pickles by value.

    Unpickling creates it empty and then fills it, since a package and its modules refer to each
    other.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        state = {key: item for key, item in vars(self).items() if key not in _IMPORT_ATTRIBUTES}
        return _ModuleByValue, (self.__name__,), state


class _ModulePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that writes each of the user's modules as a `_ModuleByValue`."""

    def reducer_override(self, value: Any) -> Any:
        """Return how to rebuild `value`."""
        if isinstance(value, ModuleType) and (
            value.__name__ in cloudpickle.list_registry_pickle_by_value()
        ):
            return _ModuleByValue.__reduce__(value)  # type: ignore[arg-type]
        return super().reducer_override(value)


@dataclass(frozen=True, eq=False)
class DeferredModules:
    """The modules that functions import as they run. Unpickling makes them importable."""

    sources: dict[str, SourceFile]

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (self.sources,)


class _SentModuleImporter:
    """The `importlib` finder and loader of the modules that were sent to this process."""

    def __init__(self) -> None:
        self.sources: dict[str, SourceFile] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Return the spec of the module `name` if it was sent here."""
        source = self.sources.get(name)
        if source is None:
            return None
        sent = replace(source, salt=b"sent", import_digests={})
        return ModuleSpec(name, self, loader_state=sent, is_package=bool(source.folders))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave the creation of the module to `importlib`."""
        return

    def exec_module(self, module: ModuleType) -> None:
        """Run the source that was sent for `module`."""
        source = self.sources[module.__name__]
        module.__file__ = source.file
        exec(compile(source.content, source.file or source.name, "exec"), vars(module))

    def lacks(self, source: SourceFile) -> bool:
        """Return whether an import here might give anything other than `source`."""
        if sent := self.sources.get(source.name):
            return sent.content != source.content
        local = find_source(source.name)
        return local is None or local.content != source.content or edited_since_start(local)


_importer = _SentModuleImporter()
_receive_lock = threading.Lock()


def _receive(sources: dict[str, SourceFile]) -> DeferredModules:
    """Make the sent modules importable in this process.

    If any is missing here or differs, all of them replace the local ones, because they import
    each other.
    """
    with _receive_lock:
        if any(map(_importer.lacks, sources.values())):
            _importer.sources |= sources
            for name in sources:
                sys.modules.pop(name, None)
            if _importer not in sys.meta_path:
                sys.meta_path.insert(0, _importer)
    return DeferredModules(sources)
