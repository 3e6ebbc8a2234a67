"""Small pieces of HTML that several outputs use. Text is escaped here, once."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import TypeVar

from tcutils.teach.output import GREY, Output, wash

Key = TypeVar("Key", bound=tuple[int, ...])

MONOSPACE = "font-family:ui-monospace,Menlo,Consolas,monospace"


def three_digits(value: float) -> str:
    """To three significant digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,.12g}"


def caption(text: str) -> str:
    return f'<div style="font-size:.8em;opacity:.8;margin:.3em 0">{escape(text)}</div>'


def preformatted(text: str, wrap: bool = False) -> str:
    spacing = "pre-wrap" if wrap else "pre"
    style = f"{MONOSPACE};font-size:12.5px;white-space:{spacing};overflow-x:auto;padding:.3em 0"
    return f'<div style="{style}">{escape(text)}</div>'


def folded(title: str, html: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{html}</details>"


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> Output:
    """The first `left` columns are words, and the others are numbers."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]

    def as_text(cells: Sequence[str]) -> str:
        padded = (
            cell.ljust(width) if i < left else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        return "  ".join(padded).rstrip()

    def as_html(cells: Sequence[str], tag: str) -> str:
        row = ""
        for i, cell in enumerate(cells):
            # Headings and long titles wrap, so that the last column stays in sight.
            wraps = "min-width:14em;" if len(cell) > 28 else "white-space:nowrap;" * (tag == "td")
            style = f"{wraps}padding:.25em .8em;border-bottom:1px solid {wash(GREY, 35)}"
            side = "left" if i < left else "right"
            row += f'<{tag} style="{style};text-align:{side}">{escape(cell)}</{tag}>'
        return f'<tr style="background:none">{row}</tr>'

    style = "border-collapse:collapse;font-size:.9em;margin:0;color:inherit;table-layout:auto"
    body = as_html(headings, "th") + "".join(as_html(row, "td") for row in rows)
    return Output(
        f'<div style="overflow-x:auto"><table style="{style}">{body}</table></div>',
        "\n".join(map(as_text, (headings, *rows))),
    )


# Each slider picks one digit of the frame's name. It needs no server and no library.
_SHOW_FRAME = (
    "var n=[...this.querySelectorAll('input')].map(i=>i.value).join(),"
    "all=[...this.querySelectorAll('[data-frame]')];"
    "if(all.some(f=>f.dataset.frame==n))all.forEach(f=>f.hidden=f.dataset.frame!=n)"
)


def stepper(axes: Sequence[str], frames: Mapping[Key, str]) -> str:
    """One of `frames` at a time, chosen with a slider for each axis."""
    sliders = "".join(
        f'<label style="margin-right:1.5em;font-size:.85em">{escape(axis)} <input type="range" '
        f'max="{last}" value="0" autocomplete="off" style="vertical-align:middle"></label>'
        for i, axis in enumerate(axes)
        if (last := max(key[i] for key in frames))
    )
    shown = [i for i in range(len(axes)) if any(key[i] for key in frames)]
    pages = "".join(
        f'<div data-frame="{",".join(str(key[i]) for i in shown)}"{" hidden" * any(key)}>'
        f"{html}</div>"
        for key, html in frames.items()
    )
    return f'<div oninput="{escape(_SHOW_FRAME)}">{sliders}{pages}</div>'
