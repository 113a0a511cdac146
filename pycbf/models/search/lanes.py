"""Scoring one item against a whole block of queries, one query in each lane of the processor's registers."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 32

# Callers leave out the first argument, which numba's own annotation does not allow for.
intrinsic: Callable[[Any], Callable[..., None]] = extending.intrinsic


@intrinsic
def sum_rows(_: Any, out: Any, table: Any, slots: Any, columns: Any, values: Any) -> Any:
    """`out[:] = values @ table[slots[columns]]`, for contiguous arrays and a table LANES wide.

    Written as a loop, numba keeps the sums in memory, which takes more than twice as long.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, table, slots, columns, values = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, arguments, strict=True)
        )
        lanes = ir.VectorType(ir.FloatType(), LANES)
        table_rows = builder.bitcast(table.data, lanes.as_pointer())
        first_lane = ir.VectorType(cgutils.int32_t, LANES)(None)

        def at(pointer: Any, index: Any) -> Any:
            return builder.load(builder.gep(pointer, [index]), align=4)

        total = cgutils.alloca_once_value(builder, lanes(None))  # type: ignore[no-untyped-call]
        with cgutils.for_range(builder, columns.nitems) as loop:
            row = at(table_rows, at(slots.data, at(columns.data, loop.index)))
            value = builder.insert_element(lanes(None), at(values.data, loop.index), cgutils.int32_t(0))
            product = builder.fmul(row, builder.shuffle_vector(value, value, first_lane), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        builder.store(builder.load(total), builder.bitcast(out.data, lanes.as_pointer()), align=4)

    return types.void(out, table, slots, columns, values), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")  # type: ignore[no-untyped-call]
        for_reading, every_cache_level, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, for_reading, every_cache_level, as_data])

    return types.void(array, index), generate
