"""Writing LLVM's generic vector instructions, which it fits to whatever processor it is on."""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir

BYTE = ir.IntType(8)


def address_in(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """That of an item of a contiguous array."""
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def load(builder: Any, address: Any, item: Any, count: int) -> Any:
    vector = ir.VectorType(item, count)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1, typ=vector)


def store(builder: Any, vector: Any, address: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)


def repeated(value: int, count: int, item: Any = BYTE) -> Any:
    return ir.Constant(ir.VectorType(item, count), [value] * count)


def spread(builder: Any, value: Any, count: int) -> Any:
    """A value that is known only at run time, in every lane."""
    empty = ir.VectorType(value.type, count)(ir.Undefined)
    one = builder.insert_element(empty, value, ir.IntType(32)(0))
    return shuffle(builder, one, one, [0] * count)


def shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    """The chosen lanes, which are numbered through the first vector and on through the second."""
    chosen = list(lanes)
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(chosen)), chosen)
    return builder.shuffle_vector(first, second, order)
