"""A schedule: operations, their dependences, and the groups that they must fill in turn."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from verify.model.expr import ONE, Expr
from verify.model.partial import total
from verify.model.source import Span

KINDS = ("valu", "salu", "mfma", "trans", "vmem_read", "vmem_write", "ds_read", "ds_write")
CLASSES = {
    "alu": frozenset(KINDS[:4]),
    "vmem": frozenset(KINDS[4:6]),
    "ds": frozenset(KINDS[6:]),
    **{kind: frozenset([kind]) for kind in KINDS},
}


class Operations(NamedTuple):
    name: str
    size: Expr
    kind: str
    span: Span


class Clause(NamedTuple):
    """`for variable in start..stop step step`."""

    variable: Expr
    start: Expr
    stop: Expr
    step: Expr


class Dependence(NamedTuple):
    """Each index is checked against its operation's count."""

    before: str
    before_index: Expr
    after: str
    after_index: Expr
    clauses: tuple[Clause, ...]
    span: Span


class Group(NamedTuple):
    kinds: frozenset[str]
    size: Expr
    span: Span


class Repeat(NamedTuple):
    times: Expr
    body: tuple["Group | Repeat", ...]
    span: Span


class Schedule(NamedTuple):
    """A negative count is undefined, like an index outside its operation."""

    name: str
    span: Span
    operations: tuple[Operations, ...]
    dependences: tuple[Dependence, ...]
    pipeline: tuple[Group | Repeat, ...]
    uses: frozenset[str] = frozenset()  # the layouts that its expressions name


def reached(stages: Sequence[Group | Repeat], times: Expr = ONE) -> Iterator[tuple[Group | Repeat, Expr]]:
    """Each group and repeat, with how often it is reached."""
    for stage in stages:
        yield stage, times
        if isinstance(stage, Repeat):
            yield from reached(stage.body, times * total(stage.times))
