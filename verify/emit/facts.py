"""What a printer may rely on: conditions that are proved for every value in a domain."""

from verify.model.expr import TRUE, Expr, all_of, not_
from verify.solver.prover import Prover
from verify.solver.settings import Clock, Undecided


class Facts:
    """Without a prover, it knows only the intervals. What is not proved counts as false."""

    def __init__(self, prover: Prover | None = None, domain: Expr = TRUE) -> None:
        self.prover, self.domain = prover, domain

    def hold(self, condition: Expr, where: Expr = TRUE) -> bool:
        if self.prover is None:
            return False
        self.prover.portfolio.clock = Clock(self.prover.settings.timeout)
        try:
            return self.prover.find(all_of(self.domain, where, not_(condition))) is None
        except Undecided:
            return False

    def at_least(self, value: Expr, least: int, where: Expr = TRUE) -> bool:
        return value.lo >= least or (value.hi >= least and self.hold(value >= least, where))

    def at_most(self, value: Expr, most: int, where: Expr = TRUE) -> bool:
        return value.hi <= most or (value.lo <= most and self.hold(value <= most, where))
