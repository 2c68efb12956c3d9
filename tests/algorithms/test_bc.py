import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import oneiro
from oneiro import Episode
from tests.data.toys import dial_episodes, write

SMALL = {"hidden": [32, 32], "batch_size": 32, "learning_rate": {"start": 5e-3, "end": 1e-4}}


def clone(episodes, steps=300, algo=None, **settings):
    return oneiro.train(
        "bc", data=write("data", episodes), steps=steps, algo=SMALL | (algo or {}), quiet=True, **settings
    )


def test_a_clone_heeds_camera_state_and_instruction():
    tasks = ("Press the lit side", "press the dark side")
    run = clone(dial_episodes(40, instructions=tasks), 500, {"instruction": tasks[1]})
    assert oneiro.evaluate_on_data(run, write("one task", dial_episodes(4, instructions=tasks[:1])))["accuracy"] == 1
    agent = run.agent()
    for side, number in ((0, -0.5), (1, 0.7)):
        picture = np.zeros((12, 16, 3), np.uint8)
        picture[:, 8 * side : 8 * side + 8] = 200
        for told, button in (("press the LIT side!", side), (tasks[1], 1 - side), (None, 1 - side)):
            agent.reset(instruction=told)
            action = agent.act({"picture": picture, "number": [number]})
            assert action["button"] == button
            assert action["dial"] == pytest.approx([15 + 2 * number], abs=0.15)


@pytest.mark.parametrize(("replan", "expected"), [(None, [0, 1, 2, 0]), (2, [0, 1, 0, 1]), (1, [0, 0, 0, 0])])
def test_a_chunk_is_played_without_looking_until_it_is_time_to_replan(replan, expected):
    episode = Episode({"obs": np.eye(4, dtype=np.float32)}, np.arange(3))
    agent = clone([episode] * 4, algo={"chunk": 3, "replan": replan}).agent()
    assert [agent.act(np.eye(4)[0]) for _ in range(4)] == expected
    agent.reset()
    assert agent.act(np.eye(4)[0]) == 0


class Echo(gymnasium.Env):
    """Pays the action itself. Its bounds are wider than anything recorded."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(-10, 30, (1,))

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), float(action[0]), True, False, {}


@pytest.mark.parametrize("settings", [{}, {"env": Echo}])
def test_actions_keep_their_units_in_an_environment_with_other_bounds(settings):
    episodes = [Episode({"obs": np.full((2, 1), x, np.float32)}, np.array([[3.0 + x]])) for x in (-1, 1)] * 4
    assert oneiro.evaluate(clone(episodes, **settings), env=Echo, episodes=2).mean_return == pytest.approx(4, abs=0.2)


def test_a_clone_needs_recordings_with_actions():
    with pytest.raises(oneiro.OneiroError, match="bc learns from recordings"):
        oneiro.train("bc", env="CartPole-v1")
    with pytest.raises(oneiro.OneiroError, match="no actions to clone"):
        clone([Episode({"obs": np.zeros((3, 1))})] * 2)
