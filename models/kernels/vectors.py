"""A vector instruction that Numba does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WIDTH = 8


_compiled_only: Any = intrinsic  # callers do not pass its first argument


@_compiled_only
def add_product(typing: Any, sums: Any, row: Any, one: Any, one_row: Any, other: Any, other_row: Any) -> Any:
    """sums[row] += one[one_row] * other[other_row], for float32 tables in C order with WIDTH columns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, rows = ir.VectorType(ir.FloatType(), WIDTH), []
        for kind, table, index in zip(signature.args[::2], arguments[::2], arguments[1::2], strict=True):
            data = context.make_array(kind)(context, builder, table).data
            rows.append(builder.gep(builder.bitcast(data, vector.as_pointer()), [index]))
        total, first, second = (builder.load(pointer, align=4) for pointer in rows)
        builder.store(builder.fadd(total, builder.fmul(first, second)), rows[0], align=4)

    if all(table.dtype == types.float32 and table.layout == "C" for table in (sums, one, other)):
        return types.void(sums, types.intp, one, types.intp, other, types.intp), generate
    return None
