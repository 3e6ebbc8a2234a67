"""Settings for the tests and for the notebooks under nbval."""

import os

import nbformat
import pytest
from hypothesis import HealthCheck, settings
from nbval.plugin import IPyNbCell, coalesce_streams

import tcutils as tc
from tcutils.runtime import memos
from tcutils.runtime.notices import UNCOMPARED
from tcutils.teach.measured import RECORDS

# On a GPU, the notebooks' experiments run once, to prove that they work.
os.environ["TCUTILS_BRIEF"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def comparable(outputs):
    """A cell's outputs, less the parts that depend on the machine."""
    if any(RECORDS in output.get("metadata", {}) for output in outputs):
        # The libraries that a live experiment times have warnings of their own.
        outputs = [output for output in outputs if output.get("name") != "stderr"]
    kept = []
    for output in outputs:
        uncompared = output.get("metadata", {}).get(UNCOMPARED)
        if uncompared == "html":  # its plain text says the same
            kept.append({**output, "data": {"text/plain": output["data"]["text/plain"]}})
        elif uncompared != "all":
            kept.append(output)
    return coalesce_streams(nbformat.from_dict(kept))


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure():
    """nbval itself can only ignore whole cells, verdicts included."""
    compare = IPyNbCell.compare_outputs
    IPyNbCell.compare_outputs = lambda cell, test, ref, skip_compare=None: compare(
        cell, comparable(test), comparable(ref), skip_compare
    )


def pytest_report_header():
    return f"tcutils device: {tc.device()}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and tc.device().kind != "gpu":
        pytest.skip("needs a GPU")
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")
    memos.forget()  # a test that patches a limit must not be served another test's plan
