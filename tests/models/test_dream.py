"""`dream:RUN`."""

import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env as gymnasium_check

import oneiro
from oneiro.checks import check_env
from oneiro.core.spec import ModelSpec
from oneiro.data.starts import Starts
from oneiro.envs.codec import Codec
from oneiro.envs.make import reference_of
from oneiro.envs.mirror import Mirror
from oneiro.envs.settings import EnvSettings
from oneiro.models.dream import Dream
from tests.models.toys import LIMIT, TRACK, Blind, Track

BRIEFLY = {"steps": 6000, "trainer": {"eval_every": 3000, "eval_episodes": 4}, "quiet": True}


@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|not having a spec)")
def test_a_dream_passes_gymnasiums_checker_and_ours(know):
    know()
    env = oneiro.make_env("dream:known")
    assert (env.observation_space, env.action_space) == (Track.observation_space, Track.action_space)
    gymnasium_check(env)
    check_env("dream:known", rows=30)


def test_a_dream_ends_where_the_model_says_or_at_the_longest_episode_it_saw(know):
    know()
    env = oneiro.make_env("dream:known")
    for speed, expected in ((3, (4, True, False)), (1, (LIMIT, False, True))):
        env.reset(seed=0)
        for length in range(1, 20):  # noqa: B007
            obs, reward, terminated, truncated, _ = env.step(np.array([speed], np.float32))
            assert reward == obs["numbers"][0]
            if terminated or truncated:
                break
        assert (length, terminated, truncated) == expected


def test_an_agent_trains_and_is_chosen_in_the_dream_and_is_judged_in_reality(know, monkeypatch):
    know()
    real_steps, step = [], Track.step
    monkeypatch.setattr(Track, "step", lambda *arguments: real_steps.append(1) or step(*arguments))
    run = oneiro.train("ppo", env="dream:known", **BRIEFLY)
    assert run.evidence["env"] == TRACK
    assert len(real_steps) == sum(episode["length"] for episode in run.evidence["episodes"])
    assert run.mean_return > 55  # Going slowly pays 45 to 63, and up to 72 with a final leap; a random pace 48.


def test_the_real_environment_is_seen_as_the_model_saw_it(know):
    run = know(env={"id": TRACK, "action_repeat": 2, "resize": 8})
    real = reference_of(EnvSettings(id="dream:known", action_repeat=3, frame_stack=2, time_limit=5))
    assert real == EnvSettings(id=TRACK, action_repeat=6, frame_stack=2, time_limit=10, resize=(8, 8))
    assert oneiro.make_env("dream:known").observation_space["picture"].shape == (8, 8, 3)
    assert max(episode["length"] for episode in run.evidence["episodes"]) == 5


def test_a_runs_own_agent_plays_its_dream_without_repeating_actions_twice(know):
    run = know(env={"id": TRACK, "action_repeat": 2})
    report = oneiro.evaluate(run, env="dream:known")
    assert set(report.lengths) == {5}  # This model goes one place a step, so the time limit ends every episode.
    assert set(report.returns) <= {15, 20, 25}


def test_a_dream_of_a_callable_is_judged_in_the_dream(know):
    know(env=lambda: Track())
    assert know("second", env="dream:known").evidence["env"] == "dream:known"


def test_what_cannot_be_dreamt_is_named(know):
    oneiro.train("a2c", env="compiled:Bandit-v0", steps=10, out="plain", quiet=True)
    know()
    for name, kwargs, message in (
        ("plain", {}, "a2c, which learns no world model"),
        ("knwon", {}, "no run at knwon\ndid you mean known"),
        ("known", {"checkpoint": 7}, "has no checkpoint 7"),
    ):
        with pytest.raises(oneiro.OneiroError, match=message):
            oneiro.make_env(f"dream:{name}", **kwargs)


def test_a_dream_of_a_callable_keeps_its_action_repeat_built_in(know):
    run = know(env={"id": lambda: Track(), "action_repeat": 2})
    assert set(oneiro.evaluate(run, env="dream:known").lengths) == {5}
    student = know("student", env="dream:known")
    assert set(oneiro.evaluate(student).lengths) == set(oneiro.evaluate(student, env=Track).lengths) == {5}


def test_a_time_limit_given_for_a_dream_counts_its_own_steps(know):
    know(env={"id": TRACK, "action_repeat": 2})
    task = {"id": "dream:known", "time_limit": 4}
    student = know("student", env=task, goal={"env": task, "episodes": 3})
    assert {episode["length"] for episode in student.evidence["episodes"]} == {4}


def test_an_agent_from_a_dream_is_judged_in_reality_when_the_dream_has_gone(know):
    model, student = know(), know("student", env="dream:known")
    shutil.rmtree(model.path)
    assert oneiro.evaluate("student").mean_return == student.mean_return


def test_a_dream_imports_no_code_from_its_run(know):
    config = know().path / "config.yaml"
    config.write_text(config.read_text().replace(TRACK, "known.planted:Track"))
    Path("known/planted.py").write_text("open('ran', 'w')")
    with pytest.raises(oneiro.OneiroError, match="never imported"):
        know("student", env="dream:known")
    assert not Path("ran").exists()


@pytest.mark.parametrize("xp", [np, jnp])
def test_predictions_stay_inside_open_integer_and_float64_boxes(xp):
    space = spaces.Dict(count=spaces.Box(0, np.inf, (2,), np.int64), angle=spaces.Box(-np.pi, np.pi, (2,), np.float64))
    codec = Codec(space, spaces.Discrete(2), EnvSettings())
    mirror, predicted = Mirror(codec, codec.spec.obs), xp.array([7.2, -9], np.float32)
    obs = mirror.observations.value(mirror.observation({"count": predicted, "angle": predicted}, xp))
    assert obs in space
    assert obs["count"].tolist() == [7, 0]


@pytest.mark.parametrize(("imagined", "shown"), [([0, 1, 0], [0, 1, 0]), ([0, 0, 0], [1, 1, 1])])
def test_an_imagined_mask_that_allows_nothing_allows_everything(imagined, shown):
    class Masking(Blind):
        def decode(self, state):
            return {"action_mask": state}

    codec = Codec(spaces.Dict(action_mask=spaces.MultiBinary(3)), spaces.Discrete(3), EnvSettings())
    dream = Dream(Masking(ModelSpec(codec.spec.obs, codec.spec.action)), codec, Starts(None, 5))
    assert dream.observe(jnp.array([imagined]))["action_mask"].tolist() == shown
