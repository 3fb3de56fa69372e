"""Draws a picture as SVG, in a light or a dark scheme as the viewer prefers."""

import colorsys
import textwrap
from html import escape

from verify.report.pictures.model import Bars, Cell, Grid, Picture, Timeline
from verify.report.snippet import printable

MARGIN, LINE, CHAR, SMALL_CHAR = 16, 18, 7.3, 5.5
BAR_WIDTH, MAX_PARTS, NOTE_WIDTH = 420, 32, 104

_SCHEME = """\
.lay .paper{{fill:{paper}}}.lay text{{fill:{ink}}}.lay .dim{{fill:{dim}}}.lay .empty{{fill:{faint}}}
.lay .served{{fill:{good}}}.lay .bad{{fill:{bad}}}.lay .dark{{fill:#111}}.lay .on{{fill:{paper}}}
.lay .rule{{fill:none;stroke:{dim}}}.lay .cut{{fill:none;stroke:{paper};stroke-width:2}}
.lay .link{{fill:none;stroke:{good};stroke-width:2}}
.lay .race{{fill:none;stroke:{bad};stroke-width:2;stroke-dasharray:4 2}}
"""
STYLE = (
    ".lay text{font:12px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;white-space:pre}\n"
    ".lay .s{font-size:9px}.lay .b{font-weight:700}.lay .m{text-anchor:middle}.lay .e{text-anchor:end}\n"
    + _SCHEME.format(paper="#fff", ink="#1c2128", dim="#5c6570", faint="#eef0f3", good="#1f62c4", bad="#c62828")
    + "@media (prefers-color-scheme:dark){\n"
    + _SCHEME.format(paper="#14181e", ink="#e3e8ee", dim="#9aa4b0", faint="#252b34", good="#6cb0ff", bad="#ff7b72")
    + "}\n"
)


def render(picture: Picture, styled: bool = True) -> str:
    """A page that holds several pictures has `STYLE` once, and none `styled`."""
    canvas = _Canvas()
    canvas.paragraph(picture.title, "b")
    for fact in picture.facts:
        canvas.paragraph(fact)
    for panel in picture.panels:
        canvas.y += LINE // 2
        canvas.paragraph(panel.heading, "b")
        if isinstance(panel, Grid):
            _grid(canvas, panel)
        elif isinstance(panel, Bars):
            _bars(canvas, panel)
        else:
            _timeline(canvas, panel)
    canvas.y += LINE // 2
    for note in picture.notes:
        canvas.paragraph(note, "dim")
    width, height = round(canvas.right) + MARGIN, canvas.y + MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" class="lay" role="img" width="{width}" height="{height}"'
            f' viewBox="0 0 {width} {height}">',
            f"<title>{escape(printable(picture.title))}</title>",
            *([f"<style>\n{STYLE}</style>"] if styled else []),
            f'<rect class="paper" width="{width}" height="{height}" rx="6"/>',
            *canvas.parts,
            "</svg>\n",
        ]
    )


class _Canvas:
    """`y` is where the next panel starts, and `right` the furthest that anything reaches."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.y, self.right = MARGIN, 0.0

    def text(self, x: float, middle: float, text: str, style: str = "") -> None:
        if text:
            classes = style.split()
            small = "s" in classes
            share = 0 if "e" in classes else 0.5 if "m" in classes else 1
            self.right = max(self.right, x + share * len(text) * (SMALL_CHAR if small else CHAR))
            place = f'x="{round(x, 1):g}" y="{middle + (3 if small else 4):g}"'
            self.parts.append(f'<text class="{style}" {place}>{escape(printable(text))}</text>')

    def box(self, x: float, y: float, width: float, height: float, paint: str) -> None:
        """`paint` is a class, or a colour."""
        self.right = max(self.right, x + width)
        fill = f'{"fill" if paint.startswith("#") else "class"}="{paint}"'
        self.parts.append(
            f'<rect {fill} x="{round(x, 1):g}" y="{y:g}" width="{round(width, 1):g}" height="{height:g}"/>'
        )

    def line(self, x: float, y: float, dx: float, dy: float, style: str) -> None:
        self.parts.append(f'<path class="{style}" d="M{round(x, 1):g} {y:g}l{round(dx, 1):g} {dy:g}"/>')

    def paragraph(self, text: str, style: str = "") -> None:
        for line in textwrap.wrap(text, NOTE_WIDTH, subsequent_indent="  ", break_on_hyphens=False):
            indent = len(line) - len(line.lstrip())
            self.text(MARGIN + indent * CHAR, self.y + LINE / 2, line.lstrip(), style)
            self.y += LINE


def _grid(canvas: _Canvas, grid: Grid) -> None:
    height = 14 if grid.totals else 17
    texts = zip(grid.columns, *([cell.text for cell in row.cells] for row in grid.rows), strict=True)
    widths = [max(17 if grid.totals else 20, round(max(map(len, column)) * SMALL_CHAR) + 4) for column in texts]
    left = MARGIN + SMALL_CHAR * max(len(label) for label in ("ways", grid.axes[0], *(r.label for r in grid.rows))) + 8
    edges = [left + sum(widths[:index]) for index in range(len(widths) + 1)]
    canvas.text(left - 6, canvas.y + height / 2, grid.axes[0], "s e dim")
    canvas.text(edges[-1] + 6, canvas.y + height / 2, grid.axes[1], "s dim")
    for label, x, width in zip(grid.columns, edges, widths, strict=False):
        canvas.text(x + width / 2, canvas.y + height / 2, label, "s m dim")
    for row in grid.rows:
        canvas.y += height
        canvas.text(left - 6, canvas.y + height / 2, row.label, "s e dim")
        if grid.totals:
            canvas.box(left, canvas.y + 0.5, sum(widths), height - 1, "empty")
        for cell, x, width in zip(row.cells, edges, widths, strict=False):
            _cell(canvas, cell, x, width, height)
        canvas.text(edges[-1] + 6, canvas.y + height / 2, row.remark, "s")
    canvas.y += height
    if grid.totals:
        for x in edges[4:-1:4]:
            canvas.line(x, canvas.y, 0, -height * len(grid.rows), "cut")
        canvas.text(left - 6, canvas.y + height / 2, grid.totals.label, "s e dim")
        for cell, x, width in zip(grid.totals.cells, edges, widths, strict=False):
            style = "b bad" if cell.kind == "collision" else "dim"
            canvas.text(x + width / 2, canvas.y + height / 2, cell.text, f"s m {style}")
        canvas.y += height


def _cell(canvas: _Canvas, cell: Cell, x: float, width: int, height: int) -> None:
    style = "dim"
    if cell.kind == "bank":
        colour = "".join(f"{round(255 * part):02x}" for part in colorsys.hls_to_rgb(cell.hue / 360, 0.76, 0.7))
        canvas.box(x + 0.5, canvas.y + 0.5, width - 1, height - 1, f"#{colour}")
        style = "dark"
    elif cell.kind == "padding":
        canvas.box(x + 2, canvas.y + 1.5, width - 3, height - 3, "rule")
        style = "b"
    elif cell.kind in ("fault", "collision", "served"):
        canvas.box(x + 0.5, canvas.y + 0.5, width - 1, height - 1, "served" if cell.kind == "served" else "bad")
        style = "b on"
    canvas.text(x + width / 2, canvas.y + height / 2, cell.text, f"s m {style}")


def _bars(canvas: _Canvas, panel: Bars) -> None:
    left = MARGIN + CHAR * max(8, *(len(bar.label) for bar in panel.bars)) + 8
    for bar in panel.bars:
        start, end = (left + BAR_WIDTH * byte / panel.scale for byte in (bar.start, bar.end))
        top, width = canvas.y + 3, max(end - start, 2 * (bar.end > bar.start))
        over = panel.limit is not None and bar.end > panel.limit
        canvas.text(left - 8, top + 8, bar.label, "e")
        canvas.box(left, top, BAR_WIDTH, 16, "empty")
        canvas.box(start, top, width, 16, "served" if bar.solid else "link")
        for part in range(1, bar.parts if bar.parts <= MAX_PARTS else 0):
            canvas.line(start + width * part / bar.parts, top, 0, 16, "cut" if bar.solid else "link")
        canvas.text(left + BAR_WIDTH + 10, top + 8, bar.remark, "b bad" if over else "")
        canvas.y += 22
        if panel.limit is not None:
            limit = left + BAR_WIDTH * panel.limit / panel.scale
            if over:
                canvas.box(limit, top, max(end - limit, 2), 16, "bad")
            canvas.line(limit, top - 2, 0, 30, "rule")
            canvas.text(limit - 4, top + 24, "limit", "s e dim")
            canvas.y += 10


def _timeline(canvas: _Canvas, panel: Timeline) -> None:
    tracks, top, pitch = panel.tracks(), canvas.y + 12, 20
    left = MARGIN + 22 * len(tracks) + CHAR * len(str(max(step.line for step in panel.steps))) + 20
    right = left + CHAR * max(2 * step.depth + len(step.text) for step in panel.steps) + 12
    for number, step in enumerate(panel.steps):
        y = top + number * pitch
        if step.kind == "barrier":
            canvas.box(MARGIN, y - 9, right - MARGIN, 18, "empty")
        canvas.text(left - 10, y, str(step.line), "e dim")
        canvas.text(left + 2 * CHAR * step.depth, y, step.text, {"barrier": "b", "other": "dim"}.get(step.kind, ""))
        canvas.text(right + 8, y, step.remark, "" if step.kind == "barrier" else "b bad")
    for column, track in enumerate(tracks):
        x = MARGIN + 11 + 22 * column
        for link in track:
            first, last, race = min(link.marks), max(link.marks), link.barrier is None
            canvas.line(x, top + first * pitch, 0, (last - first) * pitch, "race" if race else "link")
            for number, sign in link.marks.items():
                y, paint = top + number * pitch, "bad" if race else "served"
                if number == link.barrier:
                    canvas.box(x - 8, y - 8, 16, 16, paint)
                else:
                    canvas.parts.append(f'<circle class="{paint}" cx="{x}" cy="{y}" r="7"/>')
                canvas.text(x, y, sign, "s m b on")
    canvas.y += pitch * len(panel.steps) + 4
