"""What a kernel's assumptions say about its parameters alone.

A run that breaks an assumption is not checked. Where the parameters decide that, they are left out for
every claim. An assumption about a thread or an iteration still has to hold for the first and the last
thread, in the first iteration, which is as much of it as a condition on parameters takes in.
"""

from collections.abc import Iterator, Sequence

from verify.checks.context import Context
from verify.importers.mlir.builder import Builder
from verify.model import expr as ex
from verify.model.expr import TRUE, Expr
from verify.model.kernel import Block, Branch, Loop
from verify.model.walk import conjuncts, substitute
from verify.solver.settings import Undecided

MAX_PREMISES = 100  # leaving one out only checks more runs


def premises(b: Builder) -> list[Expr]:
    tid = b.launch.tid
    facts = [substitute(fact, {tid: ex.const(n)}) for fact in _facts(b, tuple(b.block)) for n in (0, tid.hi)]
    parts = dict.fromkeys(part for fact in facts for part in conjuncts(b.simplify(fact)))
    return [part for part in parts if part != TRUE and b.is_constant(part) and not b.is_unknown(part)][:MAX_PREMISES]


def _facts(b: Builder, block: Block) -> Iterator[Expr]:
    for statement in block:
        if isinstance(statement, Loop):
            for fact in _facts(b, statement.body):
                first = substitute(fact, {statement.variable: statement.start})
                yield ex.implies(statement.start < statement.stop, first)
        elif isinstance(statement, Branch):
            if statement in b.promises:
                yield statement.condition
            yield from (ex.implies(statement.condition, fact) for fact in _facts(b, statement.then))
            yield from (ex.any_of(statement.condition, fact) for fact in _facts(b, statement.otherwise))


def essential(context: Context, facts: Sequence[Expr]) -> list[Expr] | None:
    """Those that do not follow from the others. None if no parameter values meet them all."""
    kept = list(facts)
    context.restart_clock()
    try:
        if facts and context.prover.find(ex.all_of(*facts)) is None:
            return None
        for fact in facts:
            others = [other for other in kept if other != fact]
            if context.prover.find(ex.all_of(*others, ex.not_(fact))) is None:
                kept = others
    except Undecided:
        return []
    return kept
