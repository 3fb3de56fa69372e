"""A layout: a map from a tile's coordinates to offsets, counted in elements."""

from collections.abc import Sequence
from typing import NamedTuple

from verify.model.expr import Expr, all_of, ceil_div, product, var, within
from verify.model.partial import total
from verify.model.source import Span
from verify.model.walk import substitute

ELEMENT_BITS = {
    **dict.fromkeys(("i4", "u4", "f4"), 4),
    **dict.fromkeys(("i8", "u8", "f8"), 8),
    **dict.fromkeys(("i16", "u16", "f16", "bf16"), 16),
    **dict.fromkeys(("i32", "u32", "f32"), 32),
    **dict.fromkeys(("i64", "u64", "f64"), 64),
}


class Encoding(NamedTuple):
    """What any way of writing a layout comes to, over `coordinates(shape)`.

    `slots` is the allocation, where it has a closed form that lies above every offset.
    `capacity` is set where there are declared gaps, which no offset may land in: it is the
    greatest allocation that has exactly one slot outside the gaps for each element.
    """

    offset: Expr
    slots: Expr | None = None
    capacity: Expr | None = None


class Layout(NamedTuple):
    """`offset` may be undefined; the other expressions are total, and over parameters only."""

    name: str
    element: str
    bits: int
    shape: tuple[Expr, ...]
    offset: Expr
    slots: Expr
    capacity: Expr
    sized: bool  # `slots` was given, so an offset may lie past it
    span: Span
    encoding_span: Span | None = None  # from after the `=` to the end; None in `shared s : f32[8]`
    uses: frozenset[str] = frozenset()  # the layouts whose `slots` this one rests on

    @property
    def coordinates(self) -> tuple[Expr, ...]:
        return coordinates(self.shape)

    @property
    def elements(self) -> Expr:
        return product(self.shape)

    @property
    def bytes(self) -> Expr:
        return ceil_div(self.slots * self.bits, 8)

    def at(self, indices: Sequence[Expr]) -> Expr:
        """The total offset of a coordinate inside the shape."""
        return substitute(total(self.offset), dict(zip(self.coordinates, indices, strict=True)))


def coordinates(shape: Sequence[Expr], prefix: str = "x") -> tuple[Expr, ...]:
    """A variable for each dimension. No name in a spec can clash with these."""
    return tuple(var(f"{prefix}.{axis}", 0, extent.hi - 1) for axis, extent in enumerate(shape))


def inside(indices: Sequence[Expr], shape: Sequence[Expr]) -> Expr:
    return all_of(*(within(index, 0, extent) for index, extent in zip(indices, shape, strict=True)))
