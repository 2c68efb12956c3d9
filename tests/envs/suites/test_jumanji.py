import jax
import numpy as np
import pytest
from gymnasium import spaces

import oneiro
from oneiro.envs.suites.jumanji import SUITE
from tests.envs.suites.lockstep import assert_agrees, play

jumanji = pytest.importorskip("jumanji")


def test_episodes_are_jumanjis_own_but_its_time_limit_truncates():
    sizes = {"num_rows": 2, "num_cols": 3, "time_limit": 3}
    rows = play("jumanji:Snake-v1", 60, sizes, action_mask=False)
    original, crashes = jumanji.make("Snake-v1", **sizes), []
    start, advance = jax.jit(original.reset), jax.jit(original.step)

    def seen(state, timestep):
        return state, {"grid": timestep.observation.grid, "step_count": timestep.observation.step_count}

    def step(before, action, key):
        state, timestep = advance(before, action)
        if timestep.last():
            crashes.append(not before.action_mask[action])
        return *seen(state, timestep), timestep.reward, timestep.last()

    assert_agrees(rows, lambda key: seen(*start(key)), step)
    assert rows.terminal.T[rows.last.T].tolist() == crashes
    assert set(rows.terminal[rows.extras["elapsed"] == 3]) == {False, True}  # A crash at the limit is still terminal.


def test_the_adapter_conforms():
    oneiro.checks.check_env("jumanji:Snake-v1", rows=100)


def test_a_mask_over_combinations_makes_them_one_action():
    small = {"name": "UniformSamplingGenerator", "num_rows": 3, "num_cols": 4, "num_mines": 1}
    env = oneiro.make_env("jumanji:Minesweeper-v0", generator=small)
    assert env.action_space == spaces.Discrete(12)
    assert env.observation_space["board"] == spaces.MultiDiscrete(
        np.full((3, 4), 10), np.int32, start=np.full((3, 4), -1)
    )
    env.reset(seed=0)
    obs, *_, info = env.step(6)
    assert np.argwhere(obs["board"] >= 0).tolist() == [[1, 2]]
    assert np.flatnonzero(info["action_mask"] == 0).tolist() == [6]


def test_a_reward_function_is_chosen_by_name():
    cities = {"name": "UniformGenerator", "num_cities": 3}
    env = oneiro.make_env("jumanji:TSP-v1", generator=cities, reward_fn="SparseReward")
    places = env.reset(seed=0)[0]["coordinates"]
    tour = np.linalg.norm(places - np.roll(places, 1, 0), axis=1).sum()
    assert [env.step(city)[1] for city in range(3)] == pytest.approx([0, 0, -tour])


@pytest.mark.long
def test_each_agent_of_a_team_keeps_to_its_own_mask():
    small = {"name": "RandomGenerator", "num_rows": 3, "num_cols": 3, "num_agents": 2}
    rows = play("jumanji:Cleaner-v0", 12, {"generator": small, "time_limit": 2})
    assert rows.extras["action_mask"].shape == (13, 3, 8)
    assert not rows.extras["action_mask"][0, :, [0, 3, 4, 7]].any()  # From the corner, up and left are barred.
    assert rows.last.any() and not rows.terminal.any()  # A barred move would be terminal.


def test_a_picture_is_the_viewers_at_the_size_asked_for():
    env = oneiro.make_env("jumanji:Snake-v1", size=96)
    pictures = [(env.reset(seed=seed), env.render())[1] for seed in (0, 1, 0)]
    env.close()
    assert (pictures[0].shape, pictures[0].dtype) == ((96, 96, 3), np.uint8)
    assert np.array_equal(pictures[0], pictures[2]) and not np.array_equal(pictures[0], pictures[1])


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("Snake-v1", {"rows": 5}, "did you mean env.kwargs.num_rows"),
        ("Snake-v1", {"time_limit": 0}, "greater than 0"),
        ("TSP-v1", {"generator": "Uniform"}, "UniformGenerator"),
        ("TSP-v1", {"generator": "UniformGenerator"}, "env.kwargs.generator.num_cities is missing"),
        ("TSP-v1", {"reward_fn": "Sparse"}, "did you mean SparseReward"),
        ("Snake-v1", {"viewer": "mine"}, "unknown setting env.kwargs.viewer"),
        ("Sokoban-v0", {}, "would download its levels"),
    ],
)
def test_a_bad_setting_is_explained(name, kwargs, message):
    with pytest.raises(oneiro.OneiroError, match=message):
        oneiro.make_env(f"jumanji:{name}", **kwargs)


@pytest.mark.long
@pytest.mark.parametrize("name", SUITE.names())
def test_every_id_stays_in_its_spaces_and_can_be_drawn(name):
    env = oneiro.make_env(f"jumanji:{name}", **({"generator": "ToyGenerator"} if "Sokoban" in name else {}))
    space, rng, ended, info = env.action_space, np.random.default_rng(0), True, {}
    space.seed(0)
    for step in range(600):
        mask = info.get("action_mask") if step < 500 else None
        if mask is not None and isinstance(space, spaces.MultiDiscrete):
            mask = tuple(mask.reshape(len(space), -1))
        if ended:
            (obs, info), ended = env.reset(seed=int(rng.integers(1000))), False
        else:
            obs, _, terminated, truncated, info = env.step(space.sample(mask))
            ended = terminated or truncated
        assert [key for key, part in env.observation_space.items() if obs[key] not in part] == []
    drawn = env.render().std() > 5
    env.close()
    if name == "MMST-v0" and not drawn:
        pytest.xfail("its picture is blank; see docs/compiled-suites.md")
    assert drawn
