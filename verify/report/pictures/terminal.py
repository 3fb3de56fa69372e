"""Draws a picture in ASCII, which any terminal or log can show, with colour if asked."""

import colorsys
from collections.abc import Iterator, Sequence

from verify.report.pictures.model import Bar, Bars, Cell, Grid, Picture, Timeline
from verify.report.snippet import Palette, printable

BAR_WIDTH = 48

_COLOURS = {"fault": "red", "collision": "red", "served": "blue", "padding": "bold"}


def tile_columns(terminal_width: int) -> int:
    """The cells of a tile that fit across, beside the rows' labels and a little padding."""
    return max(8, (terminal_width - 14) // 3 // 4 * 4)


def render(picture: Picture, palette: Palette) -> str:
    lines = [palette.paint(printable(picture.title), "bold"), *map(printable, picture.facts)]
    for panel in picture.panels:
        lines += ["", *([palette.paint(panel.heading, "bold")] if panel.heading else [])]
        if isinstance(panel, Grid):
            lines += _grid(panel, palette)
        else:
            lines += _bars(panel, palette) if isinstance(panel, Bars) else _timeline(panel, palette)
    lines += ["", *map(printable, picture.notes)] if picture.notes else []
    return "".join(line.rstrip() + "\n" for line in lines)


def _grid(grid: Grid, palette: Palette) -> Iterator[str]:
    """A grid with totals has one sign in each cell, so its numbers are written downward."""
    texts = zip(grid.columns, *([cell.text for cell in row.cells] for row in grid.rows), strict=True)
    narrow = 1 if len(grid.columns) > 32 else 2
    widths = [narrow if grid.totals else max(2, *map(len, column[1:])) + 1 for column in texts]
    margin = max(len(label) for label in (*grid.axes, *(row.label for row in grid.rows)))

    def numbers(label: str, values: Sequence[str]) -> Iterator[str]:
        if all(len(value) < width or not value for value, width in zip(values, widths, strict=True)):
            layers = [list(values)]
        else:
            layers = [[value.rjust(max(map(len, values)))[n] for value in values] for n in range(max(map(len, values)))]
        for number, layer in enumerate(layers, 1):
            yield f"{label if number == len(layers) else '':>{margin}} " + "".join(map(str.rjust, layer, widths))

    yield from numbers(grid.axes[1], grid.columns)
    yield f"{grid.axes[0]:>{margin}} " + "-" * sum(widths)
    for row in grid.rows:
        cells = (_cell(cell, width, bool(grid.totals), palette) for cell, width in zip(row.cells, widths, strict=True))
        yield f"{row.label:>{margin}}|{''.join(cells)}  {printable(row.remark)}"
    if grid.totals:
        yield from numbers(grid.totals.label, [cell.text for cell in grid.totals.cells])


def _cell(cell: Cell, width: int, dotted: bool, palette: Palette) -> str:
    text = (cell.text or ("." if dotted else "")).rjust(width)
    if cell.kind == "bank" and palette.enabled:
        red, green, blue = (round(5 * part) for part in colorsys.hls_to_rgb(cell.hue / 360, 0.7, 1))
        return f"\x1b[38;5;16;48;5;{16 + 36 * red + 6 * green + blue}m{text}\x1b[0m"
    return palette.paint(text, _COLOURS[cell.kind]) if cell.kind in _COLOURS else text


def _bars(panel: Bars, palette: Palette) -> Iterator[str]:
    margin = max(6, *(len(bar.label) for bar in panel.bars))
    for bar in panel.bars:
        signs = _signs(bar, panel)
        over = panel.limit is not None and bar.end > panel.limit
        yield f"{printable(bar.label):>{margin}} [{palette.paint(signs, 'red' if over else 'blue')}] {bar.remark}"


def _signs(bar: Bar, panel: Bars) -> str:
    """`#` and `=` take turns by stage, `~` is a view, and `!` is past the limit."""
    start = min(bar.start * BAR_WIDTH // panel.scale, BAR_WIDTH - 1)
    length = max(bar.end * BAR_WIDTH // panel.scale - start, bar.end > bar.start)
    fill = "".join(("#=" if bar.solid else "~-")[i * bar.parts // length % 2] for i in range(length))
    signs = ("." * start + fill).ljust(BAR_WIDTH, ".")
    if panel.limit is not None and bar.end > panel.limit:
        return signs[: panel.limit * BAR_WIDTH // panel.scale].ljust(BAR_WIDTH, "!")
    return signs


def _timeline(panel: Timeline, palette: Palette) -> Iterator[str]:
    tracks = panel.tracks()
    texts = ["  " * step.depth + step.text for step in panel.steps]
    width, margin = max(map(len, texts)), len(str(max(step.line for step in panel.steps)))
    for number, (step, text) in enumerate(zip(panel.steps, texts, strict=True)):
        gutter = ""
        for track in tracks:
            link = next((link for link in track if min(link.marks) <= number <= max(link.marks)), None)
            race = link is not None and link.barrier is None
            sign = link.marks.get(number, "!" if race else "|") if link else " "
            gutter += palette.paint(sign, "red" if race else "blue") + " "
        shown = f"{text} ".ljust(width + 1, "=" if step.kind == "barrier" else " ")
        remark = palette.paint(step.remark, "yellow" if step.kind == "barrier" else "red")
        yield f"  {gutter}{step.line:>{margin}}  {shown} {remark}"
