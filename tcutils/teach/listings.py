"""Source listings: a file, the difference between two, compiled code, and counts per line."""

import difflib
import itertools
import re
from collections.abc import Sequence
from html import escape
from pathlib import Path

from pygments.lexers import get_lexer_by_name
from pygments.token import Token, is_token_subtype

from tcutils.paths import KERNELS
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.run import COLUMNS, Run
from tcutils.runtime.sources import display_name, read_text
from tcutils.sim import Counts
from tcutils.teach.markup import MONOSPACE, caption
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, TEAL, Output, ink, wash

_GUTTER = "opacity:.7;user-select:none;white-space:pre"
_CLOSING_BRACE = re.compile(r" *}\)?;?")

# The first that a token belongs to decides.
_COLOURS = {
    Token.Comment.Preproc: PURPLE,
    Token.Comment.PreprocFile: GREEN,
    Token.Comment: GREY,
    Token.Keyword: BLUE,
    Token.Name.Builtin: TEAL,
    Token.Number: ORANGE,
    Token.String: GREEN,
}


def source(path: str | Path, start: str = "", stop: str = "") -> Output:
    """A file, from the first line with `start` to the next one with `stop`, and its braces.

    A relative path starts from kernels/.
    """
    name, text = _read(path)
    lines, coloured = text.splitlines(), _highlight(text, _language(name))
    first = _find(lines, start, 0, name)
    last = _find(lines, stop, first, name) if stop else len(lines) - 1
    closing = itertools.takewhile(_CLOSING_BRACE.fullmatch, lines[last + 1 :])
    shown = range(first, last + 1 + len(list(closing)))
    rows = [_row([f"{i + 1:>3}"], coloured[i]) for i in shown]
    return Output(_panel(name, rows), "\n".join(lines[i] for i in shown))


def diff(old: str | Path, new: str | Path, context: int = 2) -> Output:
    """What changed from one file to the next. Numbers are those of the new file's lines."""
    (old_name, before), (new_name, after) = _read(old), _read(new)
    sides = [(text.splitlines(), _highlight(text)) for text in (before, after)]
    matcher = difflib.SequenceMatcher(None, sides[0][0], sides[1][0], autojunk=False)
    rows, plain = [], []
    # The old rung's opening comment is no part of the change.
    heading = len(list(itertools.takewhile(lambda line: line.startswith("//"), sides[0][0])))
    for group in matcher.get_grouped_opcodes(context):
        rows.append(_row(["  ⋮"], ""))
        for change, old_start, old_stop, new_start, new_stop in group:
            removed = range(max(old_start, heading), old_stop if change != "equal" else old_start)
            for i in removed:
                rows.append(_row(["    −"], sides[0][1][i], wash(RED, 14)))
                plain.append(f"-{sides[0][0][i]}")
            sign, background = (" ", "") if change == "equal" else ("+", wash(GREEN, 16))
            for i in range(new_start, new_stop):
                rows.append(_row([f"{i + 1:>3} {sign}"], sides[1][1][i], background))
                plain.append(f"{sign}{sides[1][0][i]}")
    return Output(_panel(f"{old_name} → {new_name}", rows[1:]), "\n".join(plain))


def ptx(kernel: Kernel, pattern: str = "") -> Output:
    """A kernel's PTX for the H100, or the lines of it that match `pattern`."""
    entry = kernel.compiled(VIRTUAL_H100.capability)
    start = re.search(rf"(?m)^.*\.entry {re.escape(entry.symbol)}\(", entry.binary.ptx)
    assert start
    # Inline assembly has braces of its own, which the compiler marks with comments.
    body = re.split(r"(?m)^}\s*$(?![^/]*// end inline asm)", entry.binary.ptx[start.start() :])[0]
    text = (body + "}").replace(entry.symbol, entry.name)
    code = (line for line in text.splitlines() if not re.match(r"\s*(\.loc\s|//|$)", line))
    lines = [re.sub(r"(?<=\S)\s+", " ", line).expandtabs(2).rstrip() for line in code]
    return _assembly(f"PTX of {kernel.name}", lines, pattern, "ptx")


def sass(kernel: Kernel, pattern: str = "") -> Output:
    """A kernel's machine code for the H100, or the lines of it that match `pattern`."""
    lines = kernel.sass(VIRTUAL_H100.capability).splitlines()
    return _assembly(f"SASS of {kernel.name}", lines, pattern, "text")


def _assembly(title: str, lines: list[str], pattern: str, language: str) -> Output:
    shown = [i for i, line in enumerate(lines) if re.search(pattern, line)]
    coloured = _highlight("\n".join(lines), language)
    if pattern:
        title += f": {len(shown) or 'none'} of its {len(lines)} lines"
    rows = [_row([f"{i + 1:>3}"], coloured[i]) for i in shown]
    html = _panel(title, rows) if rows else caption(title)
    return Output(html, "\n".join([title, *(lines[i] for i in shown)]))


def annotated(run: Run, columns: Sequence[str] = (), *, whole: bool = False) -> Output:
    """The last kernel's source with each line's counts. `whole` keeps the lines that have none.

    `columns` are fields of `run.counts`; the default is the memory traffic that occurred.
    """
    if not run.launches:
        raise ValueError("no kernel ran inside this tc.simulate() block")
    launch = run.launches[-1]
    file, report = launch.entry.source, launch.report
    if unknown := [name for name in columns if not hasattr(report.counts, name)]:
        raise ValueError(f"there is no count {unknown[0]!r}. There are: {[*vars(report.counts)]}")
    columns = columns or [name for name in COLUMNS if getattr(report.counts, name)][:-1]
    titles = [COLUMNS.get(name, name.replace("_", " ")).rsplit(" ", 1) for name in columns]
    widths = [
        max(len(_format(getattr(report.counts, name))), *map(len, title))
        for name, title in zip(columns, titles, strict=True)
    ]
    by_number = {
        line.number: counts for line, counts in report.line_counts.items() if line.file == file.name
    }

    rows = [
        _row([" ".join(t[i : i + 1]).rjust(w) for t, w in zip(titles, widths, strict=True)], "")
        for i in (0, 1)
    ]
    plain = [", ".join(columns)]
    lines = zip(file.text.splitlines(), _highlight(file.text), strict=False)
    for number, (text, coloured) in enumerate(lines, 1):
        values = [_count(by_number.get(number), name) for name in columns]
        if any(values) or whole:
            cells = [_format(v).rjust(w) for v, w in zip(values, widths, strict=True)]
            totals = (getattr(report.counts, name) or 1 for name in columns)
            shares = (v / total for v, total in zip(values, totals, strict=True) if type(v) is int)
            share = max(shares, default=0)
            rows.append(_row([*cells, f"{number:>3}"], coloured, wash(ORANGE, round(22 * share))))
            plain.append("  ".join([*cells, f"{number:>3}", text.strip()]))
    return Output(_panel(file.name, rows), "\n".join(plain))


def _count(counts: Counts | None, name: str) -> float:
    """A line that moves no sectors has no efficiency."""
    applies = counts and getattr(counts, name.replace("efficiency", "sectors"))
    return getattr(counts, name) if applies else 0


def _format(value: float) -> str:
    return "" if not value else f"{value:.0%}" if isinstance(value, float) else f"{value:,}"


def _read(path: str | Path) -> tuple[str, str]:
    file = (KERNELS / path).resolve()
    return display_name(file), read_text(file)


def _find(lines: list[str], text: str, start: int, name: str) -> int:
    for i in range(start, len(lines)):
        if text in lines[i]:
            return i
    raise ValueError(f"{name} has no line with {text!r}")


def _language(name: str) -> str:
    return "python" if name.endswith(".py") else "make" if name.endswith("Makefile") else "cuda"


def _highlight(text: str, language: str = "cuda") -> list[str]:
    """Each line as HTML."""
    lines = [""]
    for kind, value in get_lexer_by_name(language, stripnl=False).get_tokens(text):
        colour = next((c for group, c in _COLOURS.items() if is_token_subtype(kind, group)), None)
        for i, piece in enumerate(escape(value, quote=False).split("\n")):
            if i:
                lines.append("")
            styled = f'<span style="color:{ink(colour)}">{piece}</span>' if colour else piece
            lines[-1] += styled if piece else ""
    return lines


def _row(gutter: Sequence[str], html: str, background: str = "") -> str:
    style = "display:flex;padding:0 .4em" + (background and f";background:{background}")
    margin = f'<span style="{_GUTTER}">{escape("  ".join(gutter))}  </span>'
    return f'<div style="{style}">{margin}<span>{html}</span></div>'


def _panel(title: str, rows: Sequence[str]) -> str:
    outer = f"overflow-x:auto;border:1px solid {wash(GREY, 35)};border-radius:4px;padding:.5em 0"
    inner = f"{MONOSPACE};font-size:12px;line-height:1.5;white-space:pre-wrap;min-width:48em"
    return f'{caption(title)}<div style="{outer}"><div style="{inner}">{"".join(rows)}</div></div>'
