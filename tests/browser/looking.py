"""Ways of finding things on a page, as a person would."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def expect_pressed(page, name):
    expect(button(page, name)).to_have_attribute("aria-pressed", "true")


def expect_to_fit_a_phone(page):
    size = page.viewport_size
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.set_viewport_size(size)
