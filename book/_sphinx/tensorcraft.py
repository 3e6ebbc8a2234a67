"""The book's Sphinx extension: highlighting for our magics, printed tables, no unused scripts."""

import re
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

LANGUAGES = {"%%cuda": "cuda", "%%measure": "python"}
COLUMNS = re.compile(r"\S {2,}\S|^ *\[", re.MULTILINE)  # padding within a line, or an array's row


def set_languages(_: Sphinx, doctree: nodes.document) -> None:
    for block in doctree.findall(nodes.literal_block):
        for magic, language in LANGUAGES.items():
            if block.astext().startswith(magic):
                block["language"] = language
                block["linenos"] = language == "cuda"  # the simulator's messages refer to lines


def mark_columns(_: Sphinx, doctree: nodes.document) -> None:
    """Printed tables must scroll on a narrow page, where other printed text wraps."""
    for block in doctree.findall(nodes.literal_block):
        text = block.astext()
        is_prose = "KernelFault:" in text  # though the lines that it quotes are padded
        if "stream" in block["classes"] and COLUMNS.search(text) and not is_prose:
            block["classes"].append("columns")


def drop_thebe(_: Sphinx, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    """Jupyter Book adds these scripts twice even when Thebe is off, which is a console error."""
    context["script_files"] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename} {script.attributes}".lower()
    ]


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("doctree-read", set_languages)
    app.connect("doctree-read", mark_columns)
    app.connect("html-page-context", drop_thebe, priority=900)
    return {"parallel_read_safe": True}
