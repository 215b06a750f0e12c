"""Patches of 64 x 8 pixels, one word a row and one bit a pixel. Each step here is one vector
operation.

A patch is named by its array of words, and its index there in patches.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from iou_batch.kernels.lanes import address_in, load, repeated, store

ROWS, COLUMNS = 8, 64
WORD = ir.IntType(COLUMNS)


class _Patch:
    """One that is being compiled for."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any, index: Any) -> None:
        first = builder.mul(index, index.type(ROWS))
        if context.enable_boundscheck:
            size = context.make_array(kind)(context, builder, array).nitems
            for word in (first, builder.add(first, index.type(ROWS - 1))):
                cgutils.do_boundscheck(context, builder, word, size)
        self._builder, self._address = builder, address_in(context, builder, kind, array, first)
        self.bits = load(builder, self._address, WORD, ROWS)

    def set(self, bits: Any) -> None:
        store(self._builder, bits, self._address)


def _of_two_patches(result: Any, step: Callable[[Any, _Patch, _Patch], Any]) -> Any:
    def typed(_: Any, a: Any, first: Any, b: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            one, other = (
                _Patch(context, builder, signature.args[n], *arguments[n : n + 2]) for n in (0, 2)
            )
            return step(builder, one, other)

        return result(a, types.int64, b, types.int64), generate

    return intrinsic(typed)


def _across(builder: Any, operation: str, words: Any) -> Any:
    name = f"llvm.vector.reduce.{operation}.v{ROWS}i64"
    kind = ir.FunctionType(WORD, [words.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [words])


def _counts(builder: Any, bits: Any) -> Any:
    kind, name = ir.FunctionType(bits.type, [bits.type]), f"llvm.ctpop.v{ROWS}i64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [bits])


def _count_shared(builder: Any, a: _Patch, b: _Patch) -> Any:
    return _across(builder, "add", _counts(builder, builder.and_(a.bits, b.bits)))


def _paint(builder: Any, target: _Patch, source: _Patch) -> None:
    target.set(builder.or_(target.bits, source.bits))


def _erase(builder: Any, target: _Patch, source: _Patch) -> None:
    target.set(builder.and_(target.bits, builder.not_(source.bits)))


def _carry(builder: Any, target: _Patch, left: _Patch) -> None:
    """Invert the rows that end in a set pixel in the patch on the left."""
    target.set(builder.xor(target.bits, builder.ashr(left.bits, repeated(63, ROWS, WORD))))


def _drain(builder: Any, a: _Patch, b: _Patch) -> Any:
    """Clear both. Gives the pixels that each had and that they shared, COUNT_BITS apart."""
    packed = _counts(builder, builder.and_(a.bits, b.bits))
    for patch in (b, a):
        packed = builder.shl(packed, repeated(COUNT_BITS, ROWS, WORD))
        packed = builder.or_(packed, _counts(builder, patch.bits))
        patch.set(repeated(0, ROWS, WORD))
    return _across(builder, "add", packed)


def _survey(builder: Any, patch: _Patch, _: _Patch) -> Any:
    """Its count of pixels, and a bit for each of the columns, and of the rows, that have any."""
    rows = builder.icmp_unsigned("!=", patch.bits, repeated(0, ROWS, WORD))
    found = [
        _across(builder, "add", _counts(builder, patch.bits)),
        _across(builder, "or", patch.bits),
        builder.zext(builder.bitcast(rows, ir.IntType(ROWS)), WORD),
    ]
    return cgutils.pack_array(builder, found)


COUNT_BITS = 21
count_shared = _of_two_patches(types.int64, _count_shared)
paint = _of_two_patches(types.void, _paint)
erase = _of_two_patches(types.void, _erase)
carry = _of_two_patches(types.void, _carry)
drain = _of_two_patches(types.int64, _drain)
survey = _of_two_patches(types.UniTuple(types.int64, 3), _survey)
