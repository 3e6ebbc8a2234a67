"""The built book, in a browser. test_planted_faults.py shows that these checks can fail."""

import pytest

from tcutils.paths import notebooks
from tests.site.survey import CHECKS, search, survey


@pytest.fixture(scope="module")
def book(built_book, browser):
    return survey(browser, built_book)


@pytest.mark.parametrize("check", CHECKS)
def test_no_page_has_a_fault(book, check):
    assert not book.faults[check], "\n".join(book.faults[check])


def test_there_was_something_to_check(book):
    assert book.counts["pages"] > len(notebooks())
    assert all(book.counts[kind] for kind in ("formulas", "steppers", "calculators", "folds"))


def test_search_finds_a_term_in_the_chapter_that_teaches_it(built_book, browser):
    assert "book/machine/shared_memory.html" in search(browser, built_book, "bank conflict")
    assert search(browser, built_book, "marmalade") == []


def test_the_message_of_a_fault_wraps(built_book, browser):
    with browser.new_page(viewport={"width": 400, "height": 800}) as page:
        page.goto((built_book / "book/start/first_kernel.html").as_uri())
        message = page.locator(".cell_output pre", has_text="Out of bounds").first
        assert message.evaluate("block => block.scrollWidth <= block.clientWidth")
