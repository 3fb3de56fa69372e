"""Every spec that is shipped or is a conformance case."""

from functools import cache

from tests.cuda.stand_in import context_of
from tests.support import DATA, SPECS

CORPUS = [*SPECS, *sorted(p for p in (DATA / "conformance").glob("*/*.lay") if p.parent.name != "errors")]


@cache
def context_for(path):
    return context_of(path.read_text())
