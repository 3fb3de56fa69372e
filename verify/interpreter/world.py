"""One choice of everything that a spec leaves open: parameters, tables and loaded values."""

from collections.abc import Iterable
from typing import final

from verify.interpreter.values import evaluate
from verify.model.expr import Expr, all_of, eq, product
from verify.model.spec import Spec, Table

Entries = dict[tuple[int, ...], int]


@final
class Point:
    """`values` has variables by name, and `entries` the chosen entries of each function."""

    def __init__(self, spec: Spec, values: dict[str, int], entries: dict[str, Entries] | None = None) -> None:
        self.spec = spec
        self.values = values
        self.entries = entries or {}
        self._tables = {table.name: table for table in spec.tables}

    def evaluate(self, expr: Expr) -> int:
        return evaluate(expr, self.values, self.entry)

    def pins(self, chosen: Iterable[Expr]) -> Expr:
        """Says that these variables have the values that they have here."""
        return all_of(*(eq(variable, self.values[variable.data]) for variable in chosen))

    def parameters(self) -> dict[str, int]:
        return {parameter.name: self.values[parameter.name] for parameter in self.spec.parameters}

    def entry(self, name: str, args: tuple[int, ...]) -> int:
        """A table's entry. Those that were not chosen are filled in as the table's kind allows."""
        if args in self.entries.get(name, {}):
            return self.entries[name][args]
        table, index = self._tables[name], args[0]
        chosen, start = self.chosen(table), self.evaluate(table.start)
        if table.ascending:
            return max((value for i, value in chosen.items() if i < index), default=start)
        if not table.distinct:
            return start
        value = start + index - sum(i < index for i in chosen)
        for taken in sorted(chosen.values()):
            value += taken <= value
        return value

    def chosen(self, table: Table) -> dict[int, int]:
        size = self.evaluate(product(table.shape))
        return {i: value for (i,), value in sorted(self.entries.get(table.name, {}).items()) if 0 <= i < size}

    def is_allowed(self) -> bool:
        """Whether the parameters and tables are among those that the spec speaks of."""
        conditions = [*(parameter.domain for parameter in self.spec.parameters), *self.spec.assumptions]
        return all(map(self.evaluate, conditions)) and all(map(self._is_valid, self.spec.tables))

    def _is_valid(self, table: Table) -> bool:
        values = list(self.chosen(table).values())
        return (
            all(self.evaluate(table.start) <= value < self.evaluate(table.stop) for value in values)
            and (not table.distinct or len(set(values)) == len(values))
            and (not table.ascending or values == sorted(values))
        )
