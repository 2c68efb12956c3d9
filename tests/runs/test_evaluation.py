"""Scores are unbiased, and come from episodes that training never saw."""

from pathlib import Path

import pytest

import oneiro
from tests.runs import toys
from tests.runs.outcome import contents, outcome


@pytest.mark.parametrize("episodes", [2, 46])
def test_short_episodes_are_not_over_counted(run, episodes):
    report = oneiro.evaluate(run, env=toys.ShortOrLong, episodes=episodes)
    assert report.returns == report.lengths == [1, 100] * (episodes // 2)
    assert report.mean_return == 50.5


def test_an_endless_episode_is_cut_at_the_stated_limit_with_a_warning(run):
    Path("goal.yaml").write_text("episodes: 2\nmax_steps: 37")
    with pytest.warns(oneiro.OneiroWarning, match="2 of 2 episodes .* limit of 37 steps"):
        report = oneiro.evaluate(run, env=toys.Endless, goal=Path("goal.yaml"))
    assert (report.returns, report.cut, report.passed) == ([37, 37], 2, None)


def test_an_episode_that_ends_exactly_at_the_limit_is_not_cut(run):
    Path("goal.yaml").write_text("episodes: 2\nmax_steps: 5")
    assert oneiro.evaluate(run, goal="goal.yaml").cut == 0


def test_evaluating_during_training_does_not_change_it():
    algo = {"rollout_length": 4}
    often = toys.train("often", algo=algo, trainer={"eval_every": 1, "eval_episodes": 2})
    never = toys.train("never", algo=algo, trainer={"eval_every": None})
    assert all("eval/return" in row for row in often.metrics())
    assert outcome(often)["files"] == outcome(never)["files"]


def test_the_seeds_of_training_selection_and_evidence_never_overlap():
    def seeds_seen(out, **settings):
        seen = set()

        class Spy(toys.Echo):
            def length(self, seed):
                seen.add(seed)
                return 5

        run = toys.train(out, env=Spy, goal={"episodes": 4}, **settings)
        return seen, {episode["seed"] for episode in run.evidence["episodes"]}

    without_selection, evidence = seeds_seen("plain", trainer={"eval_every": None})
    with_selection, _ = seeds_seen("selected", trainer={"eval_every": 20, "eval_episodes": 4})
    other_run, _ = seeds_seen("other", seed=1, trainer={"eval_every": None})
    assert evidence == {0, 1, 2, 3}
    assert len(without_selection - evidence) == 14, "two first episodes, and two more with each advance"
    assert len(with_selection - without_selection) == 4
    assert other_run & without_selection == evidence


def test_an_episode_does_not_depend_on_how_many_are_played(run):
    few, many = (oneiro.evaluate(run, actions="sampled", episodes=count).returns for count in (6, 46))
    assert many[:6] == few
    assert set(many) == {0, 8}


def test_the_interval_is_students(run):
    assert oneiro.evaluate(run, env=toys.ShortOrLong, episodes=2).interval == pytest.approx(
        (50.5 - 12.706 * 49.5, 50.5 + 12.706 * 49.5), rel=1e-4
    )
    assert oneiro.evaluate(run, episodes=1).interval is None


def test_evaluating_changes_nothing_in_the_run(run):
    before = contents(run)
    assert oneiro.evaluate(run, checkpoint="latest").passed is False
    assert contents(run) == before


def test_evidence_for_a_twin_is_gathered_on_its_original(monkeypatch):
    from gymnasium.envs.classic_control import CartPoleEnv

    step, actions = CartPoleEnv.step, []
    monkeypatch.setattr(CartPoleEnv, "step", lambda env, action: actions.append(action) or step(env, action))
    evidence = toys.train(env="compiled:CartPole-v1", algo={"script": [1]}, trainer={"eval_episodes": 2}).evidence
    assert evidence["env"] == "CartPole-v1"
    assert len(actions) == sum(episode["length"] for episode in evidence["episodes"])


def test_a_goal_supplies_the_environment_with_its_arguments():
    goal = {"env": {"id": toys.ECHO, "kwargs": {"bonus": 2}}, "episodes": 2}
    run = toys.train(env=None, steps=1, goal=goal)
    assert (run.config["env"]["id"], run.mean_return) == (toys.ECHO, 9)
