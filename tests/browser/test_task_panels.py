"""The panels for a task's signals, events and reward by source."""

import shutil

import pytest

from oneiro.runs.yaml_files import read_yaml, to_yaml
from tests.browser.looking import button, card, expect, expect_to_fit_a_phone
from tests.runs.outcome import edit_json

TASK = {
    "signals": {"place": {"obs": "obs", "index": 0}},
    "events": {"begun": {"signal": "steps", "above": 1}, "lasted": {"signal": "steps", "equals": 4}},
    "success": "lasted",
    "rewards": {"wage": {"when": "begun", "scale": -0.5}, "prize": {"when": "success", "scale": 8}},
    "levels": [{"name": "plain"}],
}


@pytest.fixture
def ruled(folder):
    """A served run under a goal with a task. That leaves its spaces alone, so it need not be trained again."""
    config = shutil.copytree(folder / "pole", folder / "ruled") / "config.yaml"
    config.write_text(to_yaml(read_yaml(config)[0] | {"goal": {"task": TASK}}))
    edit_json(config.with_name("run.json"), lambda info: info["original_env"].update(task=TASK))
    yield "ruled"
    shutil.rmtree(config.parent)


def expect_rows(panel, **figures):
    expect(panel.locator("li .label")).to_have_text(list(figures))
    expect(panel.locator("li .figure")).to_have_text(list(figures.values()))


def strokes(panel):
    return [path.get_attribute("d").count("V") for path in panel.locator("path").all()]


def test_the_panels_follow_the_cursor(tab, ruled):
    with tab("play", id=ruled) as page:
        signals, events, rewards = (card(page, title) for title in ("Signals", "Events", "Reward by source"))
        button(page, "Step forward").click()
        expect(button(page, "Play")).to_be_visible()
        timeline = page.get_by_role("slider", name="Timeline")
        start = timeline.input_value()
        button(page, "Start from a random seed").click()
        expect(timeline).not_to_have_value(start)
        expect_rows(events, begun="0", lasted="0")
        for _ in range(4):
            page.keyboard.press(".")

        expect_rows(events, begun="3", lasted="1")
        expect_rows(rewards, env="4", wage="−1.50", prize="8")
        expect(events).to_contain_text("success")
        expect(signals).to_contain_text("plain")
        assert (strokes(events), strokes(rewards)) == ([3, 1], [4, 3, 1])
        assert signals.locator("path").get_attribute("d").count("L") == 4
        expect_to_fit_a_phone(page)

        page.keyboard.press(",")
        expect_rows(rewards, env="3", wage="−1", prize="0")
        expect(events).not_to_contain_text("success")
