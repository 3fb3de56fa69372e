"""Closed forms, in the number of the iteration, for the numbers that a loop carries.

x = 0;  x' = x + 4          4 * n
x = 0;  x' = 3 * n          n == 0 ? 0 : 3 * (n - 1)
x = a, y = b;  x' = y, y' = x      a table of the values up to the first that repeat, read at n % 2
"""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple

from verify.importers.mlir.arithmetic import listed
from verify.importers.mlir.values import Int, either
from verify.model import expr as ex
from verify.model.expr import Expr
from verify.model.walk import nodes, substitute, substitution, variables

MAX_STEPS = 130
MAX_NODES = 150


class Carried(NamedTuple):
    """`variable` stands for its `stored` value as an iteration starts, and `next` is what that yields."""

    variable: Expr
    first: Int
    next: Int


def closed_forms(
    carried: Sequence[Carried], n: Expr, varying: Set[Expr], simplify: Callable[[Expr], Expr]
) -> dict[Expr, Int]:
    """The values after `n` iterations, for those that have a form. `varying` are the loop's unknown values."""
    solved: dict[Expr, Int] = {}
    while True:
        known = substitution({variable: value.stored for variable, value in solved.items()})
        rest = {
            c.variable: c._replace(next=c.next._replace(value=simplify(known(c.next.value))))
            for c in carried
            if c.variable not in solved
        }
        found: dict[Expr, Int] = {}
        for item in rest.values():
            if direct := _direct(item, n, varying | rest.keys(), simplify):
                found[item.variable] = direct
        for item in () if found else rest.values():
            if found := _tabulated(_group(item, rest), n, varying, simplify):
                break
        if not found:
            return solved
        solved |= found


def _direct(item: Carried, n: Expr, open_: Set[Expr], simplify: Callable[[Expr], Expr]) -> Int | None:
    variable, first, following = item
    if open_.isdisjoint(variables(following.value)):
        before = substitute(following.stored, {n: ex.maximum(n - 1, ex.ZERO)})
        return Int(either(n <= 0, first.stored, before), first.bits, following.exact)
    step = simplify(following.value - variable)
    if (open_ | {n}).isdisjoint(variables(step)):
        return Int(first.stored + n * step, first.bits, following.exact)
    return None


def _group(item: Carried, rest: Mapping[Expr, Carried]) -> list[Carried]:
    """It, and all that it depends on."""
    group = [item]
    for member in group:
        group += [rest[x] for x in variables(member.next.value) if x in rest and rest[x] not in group]
    return group


def _tabulated(group: list[Carried], n: Expr, varying: Set[Expr], simplify: Callable[[Expr], Expr]) -> dict[Expr, Int]:
    used = variables(*(item.next.value for item in group))
    if not varying.isdisjoint(used):
        return {}
    rows = [tuple(simplify(item.first.stored) for item in group)]
    position = n
    while len(rows) <= n.hi:
        state = dict(zip((item.variable for item in group), rows[-1], strict=True))
        step = substitution(state | {n: ex.const(len(rows) - 1)})
        row = tuple(simplify(step(item.next.stored)) for item in group)
        if row in rows and n not in used:
            lead = rows.index(row)
            position = either(n < lead, n, (n - lead) % (len(rows) - lead) + lead)
            break
        if len(rows) == MAX_STEPS or len(nodes(*row)) > MAX_NODES:
            return {}
        rows.append(row)
    columns = zip(group, zip(*rows, strict=True), strict=True)
    return {item.variable: Int(listed(simplify(position), column), item.first.bits) for item, column in columns}
