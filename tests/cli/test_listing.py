"""`oneiro list`."""

import pytest

from oneiro.cli import listing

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


def described(oneiro):
    return {item["name"]: item["description"] for item in oneiro("list envs --json").data["envs"]}


@pytest.mark.parametrize(
    ("name", "package", "fix"),
    [
        ("doom:...", "vizdoom", 'pip install ".[doom]"'),
        ("LunarLander-v3", "Box2D", 'pip install ".[box2d]"'),
        ("dmlab:...", "deepmind_lab", "set ONEIRO_DMLAB_PYTHON"),
    ],
)
def test_an_environment_says_whether_it_is_installed_and_how_to_get_it(oneiro, monkeypatch, name, package, fix):
    monkeypatch.delenv("ONEIRO_DMLAB_PYTHON", raising=False)
    monkeypatch.setattr(listing, "find_spec", lambda module: module == package)
    assert described(oneiro)[name].endswith("Installed.")
    monkeypatch.setattr(listing, "find_spec", lambda module: module != package)
    assert fix in described(oneiro)[name].partition("Not installed: ")[2]


def test_a_suite_in_another_interpreter_is_not_called_missing(oneiro, monkeypatch):
    monkeypatch.setenv("ONEIRO_DMLAB_PYTHON", "python3.7")
    assert described(oneiro)["dmlab:..."].endswith("Runs in the Python that ONEIRO_DMLAB_PYTHON names.")


def test_naming_a_suite_lists_its_ids(oneiro):
    names = [item["name"] for item in oneiro("list envs compiled --json").data["envs"]]
    assert "compiled:CartPole-v1" in names
    assert all(name.startswith("compiled:") for name in names)
    assert "did you mean compiled" in oneiro("list envs compild").err
