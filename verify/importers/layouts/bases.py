"""Inverts a map that is linear over GF(2), as a short expression.

With the bases 1, 2, 5 the index `0b101` holds the vector `1 ^ 5 = 4`. Elimination finds one step,
"XOR bit 2 into bit 0", that turns the bases into single bits, so the inverse is `v ^ (v / 4)`.
Each step undoes itself. A solver sees that far sooner than it inverts one parity for each bit.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from verify.model.expr import Expr, add


class Step(NamedTuple):
    """XORs in `pattern` times the field of `width` bits at bit `low`. The product has no carries."""

    low: int
    width: int
    pattern: int

    def join(self, low: int, pattern: int) -> "Step | None":
        """One step that also does the work of the next, if there is one."""
        follows = low == self.low + self.width and pattern == self.pattern << self.width
        written, read = ((1 << self.width) - 1) * self.pattern, ((2 << self.width) - 1) << self.low
        apart = not written & pattern and not (written | pattern) & read
        return self._replace(width=self.width + 1) if follows and apart else None


class Elimination:
    """`steps` send each basis added so far to one bit, and `places` gives that basis's place in the list."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.places: dict[int, int] = {}

    def add(self, basis: int, place: int) -> bool:
        """False if earlier bases XOR to this one."""
        for low, width, pattern in self.steps:
            basis ^= (basis >> low) % (1 << width) * pattern
        free = [bit for bit in range(basis.bit_length()) if basis >> bit & 1 and bit not in self.places]
        if not free:
            return False
        self.places[free[-1]] = place
        if pattern := basis ^ 1 << free[-1]:
            joined = self.steps[-1].join(free[-1], pattern) if self.steps else None
            self.steps = [*self.steps[:-1], joined] if joined else [*self.steps, Step(free[-1], 1, pattern)]
        return True

    def apply(self, vector: Expr) -> Expr:
        for low, width, pattern in self.steps:
            vector ^= (vector >> low) % (1 << width) * pattern
        return vector


def weighted(x: Expr, weights: Sequence[int]) -> Expr:
    """The sum of the weights of the set bits, with one term for each run of weights that double."""
    starts = [bit for bit, weight in enumerate(weights) if bit == 0 or weight != 2 * weights[bit - 1]]
    terms = [(x >> low) % (1 << (high - low)) * weights[low] for low, high in pairwise(starts)]
    return add(*terms, *((x >> low) * weights[low] for low in starts[-1:]))
