"""One more operation on the runs of `lanes`."""

from typing import Any

from llvmlite import ir

from crdask.solvers.lanes import _operation


@_operation
def excess(_: Any, lanes: Any, threshold: Any) -> Any:
    """Return how far each number in a run of `lanes` lies above a `threshold`, or else 0."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, scalar = values
        first_lane = builder.insert_element(vector, scalar, ir.IntType(32)(0))
        zero_indices = ir.Constant(ir.VectorType(ir.IntType(32), lanes.count), None)
        gaps = builder.fsub(vector, builder.shuffle_vector(first_lane, first_lane, zero_indices))
        zeros = ir.Constant(vector.type, None)
        return builder.select(builder.fcmp_ordered(">", gaps, zeros), gaps, zeros)

    return lanes(lanes, lanes.dtype), build
