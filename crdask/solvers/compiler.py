"""Numba's compiler, without the work whose result no kernel uses.

Numba treats every function as a whole program: it optimises it, with a copy of all that it calls,
and generates machine code for it. A caller links the LLVM code and starts again, so a function at
the fourth level of calls is compiled four times. Here a function that a kernel calls is only a
*part* of that kernel, and gets no machine code of its own.
"""

from functools import cached_property
from typing import Any

from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from crdask.compiling import report_compiling


class _KernelLibrary(JITCodeLibrary):
    """The code of a kernel that Python calls."""

    def add_ir_module(self, module: Any) -> None:
        """Add a `module`. The wrapper, which only unpacks Python's arguments, is not optimised."""
        if module.name == "wrapper":
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.add("noinline")
                    function.attributes.add("optnone")
        super().add_ir_module(module)  # type: ignore[no-untyped-call]


class _PartLibrary(JITCodeLibrary):
    """The LLVM code of a part, which only its callers turn into machine code."""

    def _optimize_final_module(self) -> None:
        # The innermost loops are vectorised before they are inlined, so that the order in which
        # they add does not depend on their caller. All else is left to the kernel.
        if not any(isinstance(callee, _PartLibrary) for callee in self._linking_libraries):
            super()._optimize_final_module()  # type: ignore[no-untyped-call]

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        """Finish the library, and return a null pointer, since there is no code to point to."""
        self._ensure_finalized()  # type: ignore[no-untyped-call]
        return 0

    @property
    def codegen(self) -> "_PartLibrary":
        """The object that Numba asks to `set_env` once the library is finished."""
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """Do nothing. An environment holds a function's Python objects, and a part has none."""


class KernelCompiler(Compiler):
    """Numba's pipeline, for a kernel or a part."""

    def define_pipelines(self) -> Any:
        """Return Numba's own passes, after choosing the library that they fill."""
        report_compiling()
        state = self.state
        library = _PartLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()  # type: ignore[no-untyped-call]


class KernelDispatcher(CPUDispatcher):
    """A function that is compiled whole when Python calls it, and as a part when a kernel does."""

    @cached_property
    def _part(self) -> Any:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return CPUDispatcher(self.py_func, {}, options, KernelCompiler)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Compile the part for a call's `args` and `kws`, but not once more for each constant."""
        return self._part.get_call_template(tuple(map(types.unliteral, args)), kws)

    def get_overload(self, sig: Any) -> Any:
        """Return the part that was compiled for the signature `sig`."""
        return self._part.get_overload(sig)
