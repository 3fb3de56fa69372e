"""The cheapest set that has a member of each given set."""

from collections.abc import Callable, Iterable, Sequence


def cheapest_cover(sets: Iterable[frozenset[int]], costs: Sequence[int], tick: Callable[[], object]) -> frozenset[int]:
    """Members are numbered in the order of the text. `tick` may raise, to end the search.

    The set that ends first is always met next. Most sets are stretches of the text, so many choices
    leave the same sets to meet, and remembering those makes this a dynamic programme.
    """
    known: dict[frozenset[frozenset[int]], tuple[int, frozenset[int]]] = {frozenset(): (0, frozenset())}

    def solve(remaining: frozenset[frozenset[int]]) -> tuple[int, frozenset[int]]:
        if remaining not in known:
            tick()
            first = min(remaining, key=lambda s: (max(s), len(s), sorted(s)))
            options = []
            for member in sorted(first, reverse=True):
                cost, others = solve(frozenset(s for s in remaining if member not in s))
                options.append((cost + costs[member], others | {member}))
            known[remaining] = min(options, key=lambda option: option[0])
        return known[remaining]

    distinct = set(sets)
    return solve(frozenset(s for s in distinct if not any(other < s for other in distinct)))[1]
