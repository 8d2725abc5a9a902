"""Runs of numbers, two vector registers long, that kernels keep in registers.

The compiler vectorises long loops well, but on short rows most of the time goes in their ends.
Nothing here checks bounds. A change here makes every kernel compile again.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_jitable, register_model

from crdask.arrays import Floats

LANE_BYTES = 128 if binding.get_host_cpu_features().get("avx512f") else 64
# The number of float64 values in one run, and of float32 values.
DOUBLES = LANE_BYTES // 8
SINGLES = LANE_BYTES // 4
LINE_BYTES = 64  # one line of the processor's cache


@register_jitable
def aligned_zeros(n_rows: int, width: int, dtype: Any) -> Floats:
    """Return a matrix of zeros whose rows hold whole runs and an odd number of cache lines.

    No load then straddles two lines, and a column does not crowd into one set of the cache. Called
    from Python, this compiles nothing.

    Parameters
    ----------
    n_rows, width
        The shape wanted. The rows of the result are at least this wide.
    dtype
        np.float32 or np.float64.
    """
    size = np.empty(0, dtype).itemsize
    width = (width + -width % (LANE_BYTES // size)) | LINE_BYTES // size
    space = np.zeros(n_rows * width + LINE_BYTES // size, dtype)
    first = -np.intp(space.ctypes.data) % LINE_BYTES // size
    return space[first : first + n_rows * width].reshape(n_rows, width)


class _Lanes(types.Type):
    """The Numba type of one run of numbers."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 8 * LANE_BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    """The representation of a run in LLVM: one vector."""

    def __init__(self, manager: Any, numba_type: _Lanes) -> None:
        element = manager.lookup(numba_type.dtype).get_value_type()
        vector = ir.VectorType(element, numba_type.count)
        super().__init__(manager, numba_type, vector)  # type: ignore[no-untyped-call]


def _operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make an operation that kernels call without its first argument, which is the compiler's."""
    return cast(Callable[..., Any], intrinsic(definition))


def _address(context: Any, builder: Any, numba_type: Any, row: Any, first: Any) -> Any:
    """Emit the address of row[first], as a pointer to a run."""
    element = builder.gep(context.make_array(numba_type)(context, builder, row).data, [first])
    return builder.bitcast(element, context.get_value_type(_Lanes(numba_type.dtype)).as_pointer())


@_operation
def load(_: Any, row: Any, first: Any) -> Any:
    """Return the run of a contiguous `row` that starts at `first`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, row, *values), align=1)

    return _Lanes(row.dtype)(row, types.intp), build


@_operation
def store(_: Any, row: Any, first: Any, lanes: Any) -> Any:
    """Write a run into a row.

    Parameters
    ----------
    row, first
        A contiguous row, and the index at which the run starts.
    lanes
        The run.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, row, *values[:2]), align=1)

    return types.void(row, types.intp, _Lanes(row.dtype)), build


@_operation
def prefetch(_: Any, row: Any, first: Any) -> Any:
    """Start to bring the line that holds `row`[`first`] into the second-level cache."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, row, *values), cgutils.voidptr_t)
        operands = [address, *map(cgutils.int32_t, (0, 2, 1))]
        numba_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], numba_type)
        builder.call(function, operands)

    return types.void(row, types.intp), build


@_operation
def times(_: Any, factor: Any, lanes: Any) -> Any:
    """Return a run of `lanes` multiplied by a number, `factor`, in the precision of the lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalar, vector = values
        first_lane = builder.insert_element(vector, scalar, ir.IntType(32)(0))
        zero_indices = ir.Constant(ir.VectorType(ir.IntType(32), lanes.count), None)
        return builder.fmul(
            builder.shuffle_vector(first_lane, first_lane, zero_indices), vector, flags=["contract"]
        )

    return lanes(lanes.dtype, lanes), build


@_operation
def squared(_: Any, lanes: Any) -> Any:
    """Return the squares of a run of `lanes`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fmul(values[0], values[0], flags=["contract"])

    return lanes(lanes), build


@_operation
def plus(_: Any, left: Any, right: Any) -> Any:
    """Return the sum of the runs `left` and `right`; with a `times` it fuses to a multiply-add."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fadd(*values, flags=["contract"])

    return left(left, left), build
