import gymnasium
import numpy as np
import pytest

import oneiro
from oneiro.envs.suites.minigrid import WORDS

pytest.importorskip("minigrid")

FILLERS = ("the", "a", "to", "near", "you")


def test_episodes_are_minigrids_own():
    env, original = oneiro.make_env("minigrid:MiniGrid-Empty-5x5-v0"), gymnasium.make("MiniGrid-Empty-5x5-v0")
    rng, endings = np.random.default_rng(0), set()
    for seed in range(5):
        assert set(env.reset(seed=seed)[0]) == {"cells", "direction"}
        original.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            action = rng.integers(4)
            obs, reward, terminated, truncated, info = env.step(action)
            seen, *outcome, _ = original.step(action)
            assert np.array_equal(obs["cells"], seen["image"]) and obs["direction"] == seen["direction"]
            assert [reward, terminated, truncated] == outcome
        endings.add((terminated, reward > 0, (info["x"], info["y"]) == (3, 3)))
    assert endings == {(True, True, True), (False, False, False)}


@pytest.mark.parametrize("name", ["MiniGrid-PutNear-6x6-N2-v0", "BabyAI-GoToSeqS5R2-v0"])
def test_missions_that_differ_are_observed_as_different_words(name):
    env, seen = oneiro.make_env(f"minigrid:{name}"), {}
    for seed in range(20):
        obs, _ = env.reset(seed=seed)
        assert obs in env.observation_space
        words = [word for word in env.unwrapped.mission.replace(",", "").split() if word not in FILLERS]
        assert [WORDS[number] for number in obs["mission"] if number] == words
        seen[obs["mission"].tobytes()] = words
    assert len(seen) > 10


def test_the_agents_view_can_be_a_picture():
    obs, _ = oneiro.make_env("minigrid:MiniGrid-Empty-5x5-v0", observe="pixels").reset(seed=0)
    # Facing east from (1, 1), the green goal at (3, 3) is two cells ahead and two to the right.
    red, green, _ = obs["image"][4 * 8 + 4, 5 * 8 + 4].tolist()
    assert (obs["image"].shape, green > 2 * red) == ((56, 56, 3), True)


def test_the_adapter_conforms():
    oneiro.checks.check_env("minigrid:MiniGrid-Fetch-5x5-N2-v0", rows=60)
