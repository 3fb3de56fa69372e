"""Edits to a spec's text as it was saved, which leave every other character and every comment alone."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from verify.model.source import Span

_LINE_END = re.compile(r"\r\n?|\n")
_TOKENS = re.compile(r'(#[^\r\n]*)|"[^"]*"|[0-9]\w*|([A-Za-z_]\w*)')
_TAIL = re.compile(r"([^\S\r\n]*;)*[^\S\r\n]*")


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Source:
    """Spans count in the normalised text; edits count in the saved one."""

    def __init__(self, text: str) -> None:
        self.text = text
        breaks = list(_LINE_END.finditer(text))
        self._starts = [int(text.startswith("\ufeff")), *(match.end() for match in breaks)]
        self._ends = [*(match.start() for match in breaks), len(text)]
        self.newline = Counter(match[0] for match in breaks).most_common(1)[0][0] if breaks else "\n"

    def apply(self, edits: Iterable[Edit]) -> str:
        parts, done = [], 0
        for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
            run_together = re.fullmatch(r"\w\w", text[-1:] + self.text[end : end + 1])  # as in `f32[8]stages 2`
            parts += [self.text[done:start], text + " " * bool(run_together)]
            done = max(done, end)
        return "".join([*parts, self.text[done:]])

    def bounds(self, span: Span) -> tuple[int, int]:
        return self._starts[span.line - 1] + span.column - 1, self._starts[span.end_line - 1] + span.end_column - 1

    def words(self, span: Span) -> str:
        """The text of the span on one line, without its comments."""
        bare = _TOKENS.sub(lambda match: "" if match[1] else match[0], self.text[slice(*self.bounds(span))])
        return re.sub(r"\s*[\r\n]\s*", " ", bare)

    def names(self) -> set[str]:
        return {match[2] for match in _TOKENS.finditer(self.text) if match[2]}

    def replace(self, span: Span, text: str) -> Edit:
        """Comments inside the span come after the new text."""
        start, end = self.bounds(span)
        comments = [match[1] for match in _TOKENS.finditer(self.text, start, end) if match[1]]
        return Edit(start, end, text + "".join(f" {c}{self.newline}{self._indent(span.line)}" for c in comments))

    def delete(self, span: Span) -> Edit:
        """Takes a statement out with its `;`, and with its line if nothing else is on it."""
        start, end, comments = self.replace(span, "")
        tail, line_end = self._tail(end), self._ends[span.end_line - 1]
        if comments or tail < line_end:
            return Edit(start, tail, comments.lstrip())
        if not self._starts_line(span):
            return Edit(len(self.text[:start].rstrip(" \t")), tail, "")
        return Edit(self._starts[span.line - 1], self._starts[span.end_line], "")

    def insert_after(self, span: Span, statement: str) -> Edit:
        """On a line of its own if the statement at `span` has its lines to itself, and else beside it."""
        _, end = self.bounds(span)
        tail, line_end = self._tail(end), self._ends[span.end_line - 1]
        if not self._starts_line(span) or (tail < line_end and self.text[tail] != "#"):
            return Edit(end, end, f"; {statement}")
        ending = ";" if ";" in self.text[end:tail] else ""
        return Edit(line_end, line_end, self.newline + self._indent(span.line) + statement + ending)

    def insert_before(self, span: Span, statement: str) -> Edit:
        """Above the statement at `span`, and above the comment lines that lead up to it."""
        start, _ = self.bounds(span)
        if not self._starts_line(span):
            return Edit(start, start, f"{statement}; ")
        line = span.line
        while line > 1 and self._line(line - 1).lstrip().startswith("#"):
            line -= 1
        at = self._starts[(line if line > 1 else span.line) - 1]  # comments that open the file stay first
        return Edit(at, at, self._indent(span.line) + statement + self.newline)

    def _line(self, number: int) -> str:
        return self.text[self._starts[number - 1] : self._ends[number - 1]]

    def _indent(self, number: int) -> str:
        line = self._line(number)
        return line[: len(line) - len(line.lstrip())]

    def _starts_line(self, span: Span) -> bool:
        return len(self._indent(span.line)) == span.column - 1

    def _tail(self, position: int) -> int:
        """Where the blanks and semicolons end that follow a position on its line."""
        match = _TAIL.match(self.text, position)
        assert match is not None
        return match.end()
