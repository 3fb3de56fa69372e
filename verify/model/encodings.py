"""The language's named encodings, as expressions. `order[0]` is the dimension that varies fastest.

In a 4 x 8 tile, (1, 2) is at 10 in `dense`, at 11 in `padded` with 8: +1, and at 11 in `swizzled`
with vec=1, per_phase=1, max_phase=4, where row 1 has its column XORed with 1.
"""

from collections.abc import Sequence

from verify.model.expr import ZERO, Expr, add, maximum, product
from verify.model.layout import Encoding, coordinates


def row_major_order(rank: int) -> tuple[int, ...]:
    return tuple(reversed(range(rank)))


def flat(indices: Sequence[Expr], shape: Sequence[Expr], order: Sequence[int] | None = None) -> Expr:
    index = ZERO
    for axis in reversed(order or row_major_order(len(shape))):
        index = index * shape[axis] + indices[axis]
    return index


def dense(shape: Sequence[Expr], order: Sequence[int] | None = None) -> Encoding:
    return Encoding(flat(coordinates(shape), shape, order), product(shape))


def strided(shape: Sequence[Expr], strides: Sequence[Expr]) -> Encoding:
    offset = add(*(x * stride for x, stride in zip(coordinates(shape), strides, strict=True)))
    rising = [stride if stride.lo >= 0 else maximum(stride, ZERO) for stride in strides]
    return Encoding(offset, add(*((d - 1) * s for d, s in zip(shape, rising, strict=True))) + 1)


def padded(index: Expr, elements: Expr, pads: Sequence[tuple[Expr, Expr]]) -> Encoding:
    """Spreads a dense index in `0..elements`, leaving a gap of `pad` after each `interval`."""

    def spread(i: Expr) -> Expr:
        return add(i, *(i // interval * pad for interval, pad in pads))

    return Encoding(spread(index), spread(elements - 1) + 1, spread(elements))


def swizzled(
    shape: Sequence[Expr], vec: Expr, per_phase: Expr, max_phase: Expr, order: Sequence[int] | None = None
) -> Encoding:
    order = order or row_major_order(len(shape))
    x = list(coordinates(shape))
    row = x[order[1]] if len(shape) > 1 else ZERO
    columns = shape[order[0]]
    x[order[0]] ^= vec * (row // per_phase % max_phase) % columns
    stays_in_row = columns.constant is not None and columns.lo.bit_count() == 1
    return Encoding(flat(x, shape, order), product(shape) if stays_in_row else None)
