import json
import re

import av
import pytest

from oneiro.data.dataset import open_dataset
from tests.browser.looking import button, card, expect, expect_pressed, expect_to_fit_a_phone
from tests.browser.samples import HOSTILE


@pytest.fixture(scope="module")
def catch(tab):
    with tab("play", id="catch") as page:
        expect(picture(page, "Real")).to_be_visible()
        yield page


@pytest.fixture
def page(catch):
    """The one session, paused at the start of a real episode with the agent driving."""
    if button(catch, "Hand back").is_visible():
        button(catch, "Hand back").click()
    expect(button(catch, "Take over")).to_be_visible()
    button(catch, "Real").click()
    expect_pressed(catch, "Real")
    button(catch, "Step forward").click()
    expect(button(catch, "Play")).to_be_visible()
    start = cursor(catch)
    button(catch, "Start from a random seed").click()
    expect(timeline(catch)).not_to_have_value(str(start))
    expect_step(catch, 0)
    return catch


def picture(page, title):
    return page.get_by_role("img", name=f"{title} picture")


def timeline(page):
    return page.get_by_role("slider", name="Timeline")


def cursor(page):
    return int(timeline(page).input_value())


def expect_step(page, step):
    expect(page.locator(".stage footer > :first-child")).to_have_text(re.compile(rf"step {step}\b"))


def step(page, times, *, to):
    for _ in range(times):
        page.keyboard.press(".")
    expect_step(page, to)


def take_over(page):
    page.keyboard.press("t")
    expect(button(page, "Hand back")).to_be_visible()


def save(page):
    """Return the files of a clip, by their suffixes."""
    button(page, "Save").click()
    files = {}
    for suffix in ("mp4", "json"):
        with page.expect_download() as download:
            page.get_by_role("link", name=f".{suffix}").click()
        files[suffix] = download.value.path()
    page.locator(".toast", has_text="Saved").get_by_label("Dismiss").click()
    return files


def saved_steps(page):
    return json.loads(save(page)["json"].read_text())["steps"]


def test_the_agent_plays_on_across_episodes_and_the_panels_follow(page):
    seed = int(page.get_by_label("Seed", exact=True).input_value())
    page.get_by_label("Speed").select_option("30")
    button(page, "Play").click()
    page.wait_for_function("seed => document.querySelector('.seed').value > seed", arg=seed)
    page.keyboard.press("p")
    expect(button(page, "Play")).to_be_visible()
    expect(card(page, "Actions").locator(".label")).to_have_text(["left", "stay", "right"])
    expect(card(page, "Value").locator(".trace")).to_have_count(2)
    expect(card(page, "Divergence")).to_be_hidden()
    button(page, "Sampled").click()
    expect_pressed(page, "Sampled")
    page.keyboard.press("g")
    expect_pressed(page, "Greedy")


def test_scrubbing_brings_back_the_picture_of_that_step(page):
    step(page, 2, to=2)
    place, earlier = cursor(page), picture(page, "Real").screenshot()
    step(page, 4, to=6)
    assert picture(page, "Real").screenshot() != earlier
    timeline(page).fill(str(place + 1))
    expect_step(page, 3)
    timeline(page).press("ArrowLeft")
    expect_step(page, 2)
    assert picture(page, "Real").screenshot() == earlier


def test_a_person_takes_over_at_a_scrubbed_place_and_hands_back(page):
    step(page, 6, to=6)
    place = cursor(page) - 4
    timeline(page).fill(str(place))
    expect_step(page, 2)
    take_over(page)
    expect(timeline(page)).to_have_attribute("max", str(place))
    page.keyboard.down("ArrowLeft")
    expect(timeline(page)).not_to_have_value(str(place))
    page.keyboard.press("p")
    expect(button(page, "Play")).to_be_visible()
    page.keyboard.up("ArrowLeft")
    timeline(page).fill(str(place + 1))
    expect_step(page, 3)
    before, driven = saved_steps(page)[-2:]
    assert (before["human"], driven["human"], driven["action"]) == (False, True, 0)
    button(page, "Go on from here").click()
    expect(timeline(page)).to_have_attribute("max", str(place + 1))
    button(page, "Hand back").click()
    expect(page.get_by_text("The agent is driving")).to_be_visible()


def test_a_gamepad_and_the_buttons_hold_keys_and_leaving_the_window_releases_them(page):
    left, right = (page.locator(".control", has_text=name) for name in ("left", "right"))
    held = re.compile("held")
    take_over(page)
    page.evaluate("""() => {
        navigator.getGamepads = () => [{connected: true, axes: [0.9, 0], buttons: []}];
        dispatchEvent(new Event("gamepadconnected"));
    }""")
    expect(right).to_have_class(held)
    page.evaluate("() => { delete navigator.getGamepads; dispatchEvent(new Event('gamepaddisconnected')); }")
    expect(right).not_to_have_class(held)
    left.hover()
    page.mouse.down()
    expect(left).to_have_class(held)
    page.mouse.up()
    expect(left).not_to_have_class(held)
    page.keyboard.down("ArrowRight")
    expect(right).to_have_class(held)
    page.evaluate("dispatchEvent(new Event('blur'))")
    expect(right).not_to_have_class(held)
    page.keyboard.up("ArrowRight")


def test_a_fork_dreams_on_from_the_cursor_and_waking_returns_there(page):
    step(page, 5, to=5)
    page.keyboard.press(",")
    expect_step(page, 4)
    fork = cursor(page)
    button(page, "Dream").click()
    expect(timeline(page)).to_have_attribute("max", str(fork))
    step(page, 1, to=5)
    expect(picture(page, "Dream")).to_be_visible()
    expect(picture(page, "Real")).to_be_hidden()
    expect(page.locator(".timeline .dream")).not_to_have_attribute("d", "")
    button(page, "Real").click()
    expect_step(page, 4)
    expect(picture(page, "Dream")).to_be_hidden()


def test_reality_and_dream_run_side_by_side_and_are_saved_together(page):
    button(page, "Both").click()
    step(page, 1, to=1)
    for title in ("Real", "Dream", "Difference"):
        expect(picture(page, title)).to_be_visible()
    expect(card(page, "Divergence").locator(".reading")).to_have_text(re.compile(r"\d"))
    expect(card(page, "Episode end").locator(".reading")).to_have_text(re.compile("%"))
    expect_to_fit_a_phone(page)
    files = save(page)
    steps = json.loads(files["json"].read_text())["steps"]
    assert steps[-1]["real"] and steps[-1]["dream"]
    with av.open(str(files["mp4"])) as video:
        assert len(list(video.decode(video=0))) == len(steps)


def test_the_inside_panels_fill_once_they_are_opened(page):
    step(page, 3, to=3)
    names = ("Input", "Saliency", "Features", "Latents")
    for name in names:
        button(page, name).click()
    expect(card(page, "Network input").locator("canvas")).to_have_attribute("width", "32")
    expect(card(page, "Saliency").locator("canvas")).to_be_visible()
    expect(card(page, "Feature maps").locator("canvas").first).to_be_visible()
    card(page, "Latent states").scroll_into_view_if_needed()
    expect(card(page, "Latent states").locator(".point").first).to_be_attached()
    for name in names:
        button(page, name).click()
    expect(card(page, "Saliency")).to_be_hidden()


def test_the_shortcuts_are_listed(page):
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Take over, or hand back")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_a_persons_play_is_recorded_as_a_dataset(tab, folder):
    with tab() as page:
        page.get_by_label(f"Compare {HOSTILE}").check()
        card(page, "Checkpoints").locator("li", has_text=HOSTILE).get_by_role("link").last.click()
        expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
        expect(button(page, "Dream")).to_have_count(0)
        button(page, "Record").click()
        expect(page.get_by_text("The world moves while you hold a key")).to_be_visible()
        page.keyboard.down("ArrowRight")
        stop = page.get_by_role("button", name=re.compile(r"Stop recording \([1-9]"))
        expect(stop).to_be_visible()
        page.keyboard.up("ArrowRight")
        stop.click()
        expect(button(page, "Record")).to_be_visible()
        page.get_by_role("link", name="Runs").click()
        page.get_by_role("link", name="recordings").click()
        expect(page.locator(".episode").first).to_contain_text("terminated")
    actions = open_dataset(folder / HOSTILE / "recordings").lazy(0).flat_actions
    assert set(actions["action"][:].ravel()) == {1}


def test_a_run_that_cannot_be_played_says_why_and_offers_to_reconnect(tab, folder):
    with tab("play", id="absent") as page:
        expect(page.get_by_role("alert")).to_contain_text("there is no absent")
        (folder / "absent").mkdir()
        button(page, "Reconnect").click()
        expect(page.get_by_role("alert")).to_contain_text("run")
        expect(page.get_by_role("alert")).not_to_contain_text("there is no absent")
