"""`oneiro list`."""

import pytest

SOME = {
    "algorithms": {"ppo", "a2c", "toy"},
    "recipes": {"cartpole"},
    "goals": {"cartpole", "bandit"},
    "envs": {"CartPole-v1", "compiled:CartPole-v1"},
}


@pytest.mark.parametrize("kind", SOME)
def test_list_describes_each_item_of_one_kind(oneiro, kind):
    data = oneiro(f"list {kind} --json").data
    assert list(data) == [kind]
    assert {item["name"] for item in data[kind]} >= SOME[kind]
    assert all(item["description"] for item in data[kind])


def test_list_alone_gives_every_kind_under_a_heading(oneiro):
    assert [line for line in oneiro("list").out.splitlines() if line[:1].strip()] == list(SOME)
