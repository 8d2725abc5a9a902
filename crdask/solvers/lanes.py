"""Runs of numbers, two vector registers long, that kernels keep in registers.

The compiler vectorises long loops well, but on short rows most of the time goes in their ends.
A row is a contiguous array, or the bare `address` of one, which is cheaper to pass and to compile.
Nothing here checks bounds. A change here makes every kernel compile again.
"""

from collections.abc import Callable
from functools import partial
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


def _element_address(context: Any, builder: Any, numba_type: Any, row: Any, first: Any) -> Any:
    """Emit the address of row[first]."""
    if isinstance(numba_type, types.Array):
        row = context.make_array(numba_type)(context, builder, row).data
    return builder.gep(row, [first])


def _address(context: Any, builder: Any, numba_type: Any, row: Any, first: Any) -> Any:
    """Emit the address of row[first], as a pointer to a run."""
    element = _element_address(context, builder, numba_type, row, first)
    return builder.bitcast(element, context.get_value_type(_Lanes(numba_type.dtype)).as_pointer())


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    """Emit a vector of `count` copies of a scalar."""
    vector = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    first_lane = builder.insert_element(vector, scalar, cgutils.int32_t(0))
    zero_indices = ir.Constant(ir.VectorType(cgutils.int32_t, count), None)
    return builder.shuffle_vector(first_lane, first_lane, zero_indices)


def _indices(count: int, first: int = 0) -> Any:
    """Return a constant vector of `count` consecutive integers."""
    return ir.Constant(ir.VectorType(cgutils.int32_t, count), list(range(first, first + count)))


def _larger(builder: Any, left: Any, right: Any) -> Any:
    """Emit the larger of two vectors, lane by lane; `right` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Emit one number from a vector, by combining its halves again and again."""
    while vector.type.count > 1:
        half = vector.type.count // 2
        low = builder.shuffle_vector(vector, vector, _indices(half))
        high = builder.shuffle_vector(vector, vector, _indices(half, half))
        vector = combine(low, high)
    return builder.extract_element(vector, cgutils.int32_t(0))


@_operation
def address(_: Any, row: Any, first: Any) -> Any:
    """Return the address of a `row`'s entry `first`, which can be indexed as the rest of the row.

    A matrix counts as one long row. The address does not keep its array alive.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _element_address(context, builder, row, *values)

    return types.CPointer(row.dtype)(row, types.intp), build


@_operation
def run_length(_: Any, row: Any) -> Any:
    """Return the number of entries in one run of a `row`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_constant(types.intp, _Lanes(row.dtype).count)

    return types.intp(row), build


@_operation
def filled(_: Any, like: Any, number: Any) -> Any:
    """Return a run of one `number`, in the precision of the row or run `like`."""
    lanes = _Lanes(like.dtype)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeat(builder, values[1], lanes.count)

    return lanes(like, like.dtype), build


@_operation
def load(_: Any, row: Any, first: Any) -> Any:
    """Return the run of a contiguous `row` that starts at `first`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, row, *values), align=1)

    return _Lanes(row.dtype)(row, types.intp), build


@_operation
def load_without(_: Any, row: Any, first: Any, gap: Any) -> Any:
    """Return a run of a row as it would be if one entry were deleted.

    Parameters
    ----------
    row, first
        A contiguous row, and the index at which the run starts. One entry past the run is read.
    gap
        The index of the entry to leave out.
    """
    lanes = _Lanes(row.dtype)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, start, deleted = values
        here, next_entry = (
            builder.load(_address(context, builder, row, data, index), align=1)
            for index in (start, builder.add(start, start.type(1)))
        )
        n_before = builder.trunc(builder.sub(deleted, start), cgutils.int32_t)
        limits = _repeat(builder, n_before, lanes.count)
        is_before = builder.icmp_signed("<", _indices(lanes.count), limits)
        return builder.select(is_before, here, next_entry)

    return lanes(row, types.intp, types.intp), build


@_operation
def gather(_: Any, row: Any, indices: Any, stride: Any) -> Any:
    """Return a run of scattered entries: row[stride · indices[i]] for i = 0, 1, and so on.

    Parameters
    ----------
    row, indices
        A contiguous row, and at least a run's worth of integers.
    stride
        The distance between the entries of consecutive indices.
    """
    lanes = _Lanes(row.dtype)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.Constant(context.get_value_type(lanes), ir.Undefined)
        for lane in map(cgutils.int32_t, range(lanes.count)):
            index = builder.load(_element_address(context, builder, indices, values[1], lane))
            offset = builder.mul(context.cast(builder, index, indices.dtype, types.intp), values[2])
            entry = builder.load(_element_address(context, builder, row, values[0], offset))
            vector = builder.insert_element(vector, entry, lane)
        return vector

    return lanes(row, indices, types.intp), build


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
        line = builder.bitcast(_address(context, builder, row, *values), cgutils.voidptr_t)
        operands = [line, *map(cgutils.int32_t, (0, 2, 1))]
        numba_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        function = builder.module.declare_intrinsic("llvm.prefetch", [line.type], numba_type)
        builder.call(function, operands)

    return types.void(row, types.intp), build


@_operation
def times(_: Any, factor: Any, lanes: Any) -> Any:
    """Return a run of `lanes` multiplied by a `factor`, which is a number or another run."""
    is_number = factor != lanes

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left = _repeat(builder, values[0], lanes.count) if is_number else values[0]
        return builder.fmul(left, values[1], flags=["contract"])

    return lanes(lanes.dtype if is_number else lanes, lanes), build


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


@_operation
def magnitudes(_: Any, lanes: Any) -> Any:
    """Return the absolute values of a run of `lanes`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"llvm.fabs.v{lanes.count}f{lanes.dtype.bitwidth}"
        function_type = ir.FunctionType(values[0].type, [values[0].type])
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, values)

    return lanes(lanes), build


@_operation
def larger(_: Any, left: Any, right: Any) -> Any:
    """Return the larger of the runs `left` and `right`, lane by lane; `right` beside a NaN."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _larger(builder, *values)

    return left(left, left), build


@_operation
def with_indices(_: Any, lanes: Any, first: Any, mask: Any) -> Any:
    """Return a run whose lowest bits hold its entries' indices, so that a maximum finds both.

    Parameters
    ----------
    lanes, first
        A run of float32, and the index of its first entry, which is a multiple of its length.
    mask
        The bits to replace.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        offsets = _indices(lanes.count)
        kept = _repeat(builder, builder.not_(values[2]), lanes.count)
        bits = builder.and_(builder.bitcast(values[0], offsets.type), kept)
        indices = builder.or_(_repeat(builder, values[1], lanes.count), offsets)
        return builder.bitcast(builder.or_(bits, indices), values[0].type)

    return lanes(lanes, types.int32, types.int32), build


@_operation
def summed(_: Any, lanes: Any) -> Any:
    """Return the sum of a run of `lanes`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _fold(builder, values[0], builder.fadd)

    return lanes.dtype(lanes), build


@_operation
def largest(_: Any, lanes: Any) -> Any:
    """Return the largest of a run of `lanes`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _fold(builder, values[0], partial(_larger, builder))

    return lanes.dtype(lanes), build


@_operation
def above(_: Any, lanes: Any, threshold: Any) -> Any:
    """Return an integer whose bit i is set if entry i of the `lanes` is above the `threshold`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered(">", values[0], _repeat(builder, values[1], lanes.count))
        return builder.zext(builder.bitcast(flags, ir.IntType(lanes.count)), ir.IntType(64))

    return types.int64(lanes, lanes.dtype), build


@_operation
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest of the `bits` that is set; there must be one."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), build
