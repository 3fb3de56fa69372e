"""The input errors that only a solver can find: those about every parameter value."""

from verify.interpreter.values import Undefined, evaluate
from verify.language.draft import Draft
from verify.model.expr import TRUE, Expr, all_of, implies, not_
from verify.model.partial import defined, total
from verify.model.source import START, InputError
from verify.model.spec import Spec
from verify.solver.prover import Prover
from verify.solver.settings import Settings, Undecided


def check_validity(draft: Draft, spec: Spec, settings: Settings) -> None:
    try:
        _check_obligations(draft, spec, settings)
        _check_satisfiable(draft, spec, settings)
    except Undecided as error:
        message = f"cannot tell whether the sizes and assumptions are valid for every parameter value: {error}"
        raise InputError(message, START, "fix a parameter with -D, or narrow its range") from None


def _unless_undefined(condition: Expr) -> Expr:
    return implies(defined(condition), total(condition))


def _check_obligations(draft: Draft, spec: Spec, settings: Settings) -> None:
    """An assumption that is itself undefined excludes nothing here, so that it is found."""
    if not draft.obligations:
        return
    lenient = spec._replace(
        parameters=tuple(p._replace(domain=_unless_undefined(p.domain)) for p in draft.parameters),
        assumptions=tuple(_unless_undefined(assumption) for assumption, _ in draft.assumptions),
    )
    prover = Prover(lenient, settings)
    for obligation in dict.fromkeys(draft.obligations):
        if point := prover.find(not_(defined(obligation)), smallest=True):
            try:
                evaluate(obligation, point.values)
            except Undefined as undefined:
                raise undefined.as_input_error(point.parameters()) from None


def _check_satisfiable(draft: Draft, spec: Spec, settings: Settings) -> None:
    """Blames the first range or assumption that leaves no value, which would make every claim true."""
    conditions = sorted([*((p.domain, p.span) for p in draft.parameters), *draft.assumptions], key=lambda c: c[1])
    if not conditions or Prover(spec, settings).find(TRUE):
        return
    prover = Prover(spec._replace(parameters=(), assumptions=()), settings)
    so_far = TRUE
    for condition, span in conditions:
        so_far = all_of(so_far, total(condition))
        if not prover.find(so_far):
            raise InputError("no parameter value meets this, so every claim would be true", span)
