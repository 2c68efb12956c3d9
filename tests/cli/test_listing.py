"""`oneiro list`."""

import pytest

from oneiro.core.registry import SUITES

SOME = {
    "algorithms": {"ppo", "a2c", "toy"},
    "recipes": {"cartpole"},
    "goals": {"cartpole", "bandit"},
    "envs": {"CartPole-v1", "compiled:...", "atari:..."},
}


@pytest.mark.parametrize("kind", SOME)
def test_list_describes_each_item_of_one_kind(oneiro, kind):
    data = oneiro(f"list {kind} --json").data
    assert list(data) == [kind]
    assert {item["name"] for item in data[kind]} >= SOME[kind]
    assert all(item["description"] for item in data[kind])


def test_list_alone_gives_every_kind_under_a_heading(oneiro):
    assert [line for line in oneiro("list").out.splitlines() if line[:1].strip()] == list(SOME)


def test_a_suite_says_whether_it_is_installed_and_how_to_get_it(oneiro, monkeypatch):
    def described():
        return {item["name"]: item["description"] for item in oneiro("list envs --json").data["envs"]}["doom:..."]

    monkeypatch.setattr(SUITES["doom"], "package", "json")
    assert described().endswith("Installed.")
    monkeypatch.setattr(SUITES["doom"], "package", "no_such_package")
    assert described().endswith("""Not installed: run pip install ".[doom]" in oneiro's folder.""")


def test_naming_a_suite_lists_its_ids(oneiro):
    names = [item["name"] for item in oneiro("list envs compiled --json").data["envs"]]
    assert "compiled:CartPole-v1" in names
    assert all(name.startswith("compiled:") for name in names)
    assert "did you mean compiled" in oneiro("list envs compild").err
