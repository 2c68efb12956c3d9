import pytest

import oneiro
from tests.browser.looking import button, card, expect, expect_to_fit_a_phone
from tests.browser.samples import BRIEFLY, HOSTILE


def row(page, name):
    return page.locator("li.run").filter(has=page.get_by_label(f"Compare {name}", exact=True))


def compare(page, *names):
    expect(page.locator(".run :checked")).to_have_count(1)
    page.locator(".run :checked").click()
    for name in names:
        row(page, name).get_by_role("checkbox").check()


def expect_points(page, count):
    page.wait_for_function("count => document.querySelector('.paper')?.data?.[0]?.x.length === count", arg=count)


@pytest.mark.long
def test_a_run_appears_and_its_curve_grows_while_it_trains(tab, folder):
    def watch(progress):
        if not seen and progress.steps > 1500:
            expect(row(page, "growing")).to_contain_text("running")
            compare(page, "growing")
            page.get_by_label("Metric").select_option("entropy")
            expect_points(page, len(oneiro.load(progress.run).metrics()))
            seen.append(len(oneiro.load(progress.run).metrics()))

    with tab() as page:
        expect(row(page, "pole")).to_contain_text("finished")
        seen = []
        run = oneiro.train("cartpole", out=folder / "growing", steps=4096, callbacks=[watch], **BRIEFLY)
        expect(row(page, "growing")).to_contain_text("finished")
        final = sum("entropy" in metrics for metrics in run.metrics())
        assert seen[0] < final
        expect_points(page, final)


def test_the_filter_keeps_the_runs_that_match_every_word(tab):
    with tab() as page:
        page.get_by_label("Filter runs").fill("DREAMER catch")
        expect(page.locator("li.run:visible")).to_have_count(1)
        expect(row(page, "catch")).to_be_visible()
        page.get_by_label("Filter runs").fill("damaged")
        expect(row(page, "broken")).to_contain_text("run.json cannot be read")
        expect(row(page, "catch")).to_be_hidden()
        page.get_by_label("Filter runs").fill("dreamer cartpole")
        expect(page.get_by_text("No run matches")).to_be_visible()


def test_two_runs_are_overlaid_with_their_differences_and_names_stay_text(tab):
    with tab() as page:
        compare(page, "pole", HOSTILE)
        expect(card(page, "Curves").locator(".trace")).to_have_count(2)
        expect(card(page, "Curves").locator(".legend li")).to_have_text(["pole", HOSTILE])
        expect(card(page, "Settings").locator("tbody th, tbody td")).to_have_text(["seed", "0", "7"])
        expect(row(page, HOSTILE).locator("b")).to_have_text(HOSTILE)
        expect(page.locator("main img")).to_have_count(0)
        expect_to_fit_a_phone(page)


def test_the_theme_follows_the_system_until_it_is_chosen(tab):
    light, dark = "rgb(246, 246, 249)", "rgb(14, 16, 24)"
    with tab() as page:
        expect(page.locator("body")).to_have_css("background-color", light)
        page.emulate_media(color_scheme="dark")
        expect(page.locator("body")).to_have_css("background-color", dark)
        button(page, "Use the light theme").click()
        page.reload()
        expect(page.locator("body")).to_have_css("background-color", light)


def test_an_empty_folder_says_how_to_begin(tab):
    with tab() as page:
        page.route("**/api/home", lambda route: route.fulfill(json={"folder": "new", "runs": [], "datasets": []}))
        expect(page.get_by_text("oneiro train cartpole")).to_be_visible()


def test_a_datasets_episodes_are_paged_and_played(tab):
    with tab() as page:
        page.get_by_role("link", name="dials").click()
        expect(page.locator(".instruction")).to_have_text(HOSTILE)
        expect(page.get_by_role("img", name="picture", exact=True)).to_have_attribute("width", "16")
        button(page, "Later episodes").click()
        expect(page.locator(".episode")).to_have_count(2)
        page.get_by_role("button", name="Episode 51").click()
        button(card(page, "Episode 51"), "Play").click()
        expect(page.locator(".place")).to_have_text("5 / 5")
        expect(button(page, "Play")).to_be_visible()
        expect(page.locator("main img")).to_have_count(0)
        expect_to_fit_a_phone(page)


def test_scrubbing_an_episode_reads_out_the_row(tab):
    with tab("dataset", id="counts") as page:
        page.get_by_role("button", name="Episode 1").click()
        card(page, "Episode 1").get_by_label("Timeline").fill("3")
        expect(card(page, "Observations").locator(".figure")).to_have_text("103")
        expect(card(page, "Rewards").locator(".figure")).to_have_text("103.5")
        expect(card(page, "Rewards").locator(".trace")).to_have_count(1)
        page.keyboard.press(".")
        expect(card(page, "Observations").locator(".figure")).to_have_text("104")


def test_the_return_that_followed_ends_at_a_terminal_state_and_bootstraps_elsewhere(tab):
    def episode(*, last, terminal):
        middle = {"value": 8, "last": False, "terminal": False}
        rows = [middle | {"elapsed": time, "real": {"reward": 2 * time}} for time in range(3)]
        return [*rows[:2], rows[2] | {"last": last, "terminal": terminal}]

    cut, unfinished = episode(last=True, terminal=False), episode(last=False, terminal=False)
    rows = [*episode(last=True, terminal=True), *cut, *unfinished, *unfinished]
    script = """async (records) => {
        const history = new (await import("./static/player/history.js")).History();
        history.take({records, state: {first: 0, last: records.length - 1}});
        return history.returnsFrom(0, 0.5);
    }"""
    with tab() as page:
        returns = page.evaluate(script, [row | {"index": index} for index, row in enumerate(rows)])
    assert returns == [2 + 4 / 2, 4, 0] + 3 * [2 + 8 / 2, 4 + 8 / 2, 8]
