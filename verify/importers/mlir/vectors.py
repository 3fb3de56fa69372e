"""The operations that make and rearrange vectors of integers: masks, and the indices of gathers."""

from collections.abc import Callable, Sequence

from verify.importers.mlir.arithmetic import listed, vector_shape
from verify.importers.mlir.builder import Builder, Handler
from verify.importers.mlir.syntax import INDEX_BITS, Name, Operation
from verify.importers.mlir.values import Int, Lanes, Point, Value, choose_int, flag
from verify.model import expr as ex
from verify.model.encodings import flat
from verify.model.expr import ONE, ZERO, Expr
from verify.model.layout import inside


def _result(op: Operation, at: Callable[[Point], Int]) -> list[Value]:
    return [Lanes(at) if op.results[0].type.kind == "vector" else at(())]


def _rearranged(source: Callable[[Builder, Operation, Point], Sequence[Expr]]) -> Handler:
    """An operation each of whose elements is the one of its operand at `source(position)`."""

    def handler(b: Builder, op: Operation) -> list[Value]:
        operand = b.lanes(op.operands[0])
        vector_shape(op.results[0])
        return _result(op, lambda point: operand.at(tuple(source(b, op, point))))

    return handler


def _broadcast(b: Builder, op: Operation, point: Point) -> list[Expr]:
    shape = vector_shape(op.operands[0])
    return [ZERO if extent == ONE else x for x, extent in zip(point[len(point) - len(shape) :], shape, strict=True)]


def unflatten(position: Expr, shape: Sequence[Expr]) -> list[Expr]:
    digits = []
    for extent in shape[:0:-1]:
        digits.append(position % extent)
        position //= extent
    return [position, *digits[::-1]] if shape else []


def _shape_cast(b: Builder, op: Operation, point: Point) -> list[Expr]:
    return unflatten(flat(point, vector_shape(op.results[0])), vector_shape(op.operands[0]))


def _transpose(b: Builder, op: Operation, point: Point) -> list[Expr]:
    return [point[op.attributes["permutation"].index(axis)] for axis in range(len(point))]


def _slice(b: Builder, op: Operation, point: Point) -> list[Expr]:
    offsets = op.attributes["offsets"]
    return [x + offsets[axis] if axis < len(offsets) else x for axis, x in enumerate(point)]


def _position(b: Builder, op: Operation, first: int) -> Point:
    return tuple(x.signed for x in b.mixed(op.attributes["static_position"], op.operands[first:]))


def _exists(position: Point, vector: Name) -> Expr:
    return inside(position, vector_shape(vector)[: len(position)])


def _extract(b: Builder, op: Operation) -> list[Value]:
    source, position = b.lanes(op.operands[0]), _position(b, op, 1)
    exists = _exists(position, op.operands[0])
    return _result(op, lambda point: b.poisoned(op, exists, source.at((*position, *point))))


def _insert(b: Builder, op: Operation) -> list[Value]:
    part, whole, position = b.lanes(op.operands[0]), b.lanes(op.operands[1]), _position(b, op, 2)
    exists = _exists(position, op.operands[1])

    def at(point: Point) -> Int:
        here = b.simplify(ex.all_of(*map(ex.eq, point, position)))
        lane = choose_int(here, part.at(point[len(position) :]), whole.at(point))
        return b.poisoned(op, exists, lane)

    return _result(op, at)


def _from_elements(b: Builder, op: Operation) -> list[Value]:
    elements, shape = [b.integer(name) for name in op.operands], vector_shape(op.results[0])
    return _result(op, lambda point: Int(listed(flat(point, shape), [x.stored for x in elements]), elements[0].bits))


def _mask(b: Builder, op: Operation) -> list[Value]:
    vector_shape(op.results[0])
    sizes = b.numbers(op.operands) or tuple(map(ex.const, op.attributes["mask_dim_sizes"]))
    return _result(op, lambda point: flag(ex.all_of(*(x < n for x, n in zip(point or (ZERO,), sizes, strict=True)))))


def _step(b: Builder, op: Operation) -> list[Value]:
    vector_shape(op.results[0])
    element = op.results[0].type.element
    return _result(op, lambda point: Int(point[0], element.bits if element else INDEX_BITS))


def _masked(b: Builder, op: Operation) -> Sequence[Value] | None:
    """The results are left unknown: what lies under the mask is not what the region gives."""
    b.mask = b.lanes(op.operands[0])
    try:
        b.run(op.regions[0])
    finally:
        b.mask = None
    return None


HANDLERS: dict[str, Handler] = {
    "vector.broadcast": _rearranged(_broadcast),
    "vector.shape_cast": _rearranged(_shape_cast),
    "vector.transpose": _rearranged(_transpose),
    "vector.extract_strided_slice": _rearranged(_slice),
    "vector.extract": _extract,
    "vector.insert": _insert,
    "vector.from_elements": _from_elements,
    "vector.create_mask": _mask,
    "vector.constant_mask": _mask,
    "vector.step": _step,
    "vector.mask": _masked,
}
