"""Each chapter on imitated cards: it runs to its end, prints the same, and is as cards.md says."""

import os
import re
import sys

import nbformat
import pytest
from nbclient import NotebookClient

from conftest import comparable
from tcutils.paths import BOOK, ROOT, notebooks
from tcutils.runtime.notices import UNCOMPARED
from tests.cards.imitation import CARDS

QUICK = ("T4", "shared_memory")
SET_UP = "from tests.cards import dry_runs, imitation; dry_runs.install(imitation.install({!r}))"
SIGNS = {
    "simulator": r"Using the simulator|This cell needs an H100",
    "record": r"Showing the record(?!.*(PyTorch|TCUTILS_MNIST))",  # not the card's fault
}


def promised(card, chapter):
    """The page's table lists only the chapters that ask more than the oldest card has."""
    page = (BOOK / "reference/cards.md").read_text(encoding="utf-8").partition("| chapter |")[2]
    head, _, *rows = (re.split(r" ?\| ?", line) for line in page.split("\n\n")[0].splitlines())
    column = head.index(card) + 2
    return next((row[column] for row in rows if f"/{chapter}.ipynb" in row[1]), "GPU")


def shown(outputs):
    kept = comparable(outputs)
    return [o.get("text") or o.get("data", {}).get("text/plain") or o.get("evalue") for o in kept]


def cases():
    for card in CARDS:
        for path in notebooks():
            marks = () if (card, path.stem) == QUICK else pytest.mark.slow
            yield pytest.param(card, path, id=f"{card.split()[-1]}-{path.stem}", marks=marks)


@pytest.mark.parametrize(("card", "path"), list(cases()))
def test_a_chapter_on_another_card(card, path):
    notebook = nbformat.read(path, 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    saved = [shown(cell.outputs) for cell in cells]
    notebook.cells = [set_up := nbformat.v4.new_code_cell(SET_UP.format(card)), *cells]
    client = NotebookClient(
        notebook, allow_errors=True, resources={"metadata": {"path": path.parent}}
    )
    client.execute(env={**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])})
    assert not set_up.outputs

    outputs = [output for cell in cells for output in cell.outputs]
    notices = [o.data["text/plain"] for o in outputs if _is_notice(o)]
    print(*notices, sep="\n")
    for cell, expected in zip(cells, saved, strict=True):
        assert shown(cell.outputs) == expected, cell.source
    used = [word for word, sign in SIGNS.items() if any(re.match(sign, n) for n in notices)]
    assert (", ".join(used) or "GPU") == promised(card, path.stem)


def _is_notice(output):
    return output.get("metadata", {}).get(UNCOMPARED) == "all" and "text/html" not in output.data
