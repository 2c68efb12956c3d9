"""One task gives the same rows on every kind of environment."""

import functools
from dataclasses import dataclass

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from oneiro import OneiroError
from oneiro.core.spaces import from_json, to_json
from oneiro.envs.host import HostEnv
from oneiro.envs.make import open_env, open_single
from oneiro.envs.seeds import TRAINING
from oneiro.envs.settings import EnvSettings
from oneiro.envs.tasks.actions import action_table
from oneiro.envs.tasks.levels import level_of
from oneiro.envs.tasks.single import REPORT
from tests.envs.driving import SEEDS, opened
from tests.envs.tasks.toys import LIMIT, WALK, Corridor, task


@dataclass(frozen=True)
class CompiledCorridor:
    stride: int = 1
    observation_space, action_space, time_limit = Corridor.observation_space, Corridor.action_space, LIMIT

    def reset(self, key):
        return jnp.zeros(2)

    def step(self, state, action, key):
        return state + jnp.array([(action - 1) * self.stride, action == 2]), 10.0 * (action == 2), False

    def observe(self, state):
        return jnp.array([state[0], self.stride])

    def info(self, state):
        return {"coins": state[1]}


def choose(step):
    """By its seed, an episode keeps to one row of the table, or goes back and forth."""
    plan = step.extras["seed"] % 4
    return {"action": np.where(plan < 3, plan, 2 * (step.extras["elapsed"] % 2)).astype(np.int32)}


def rows_of(factory, how="lanes", **settings):
    with opened(factory, how, **settings) as env:
        if isinstance(env, HostEnv):
            rows = [env.reset(SEEDS)]
            rows += [env.step(choose(env.current)) for _ in range(24)]
        else:
            position, step = jax.jit(env.reset)(SEEDS), jax.jit(env.step)
            rows = [position.step]
            rows += [(position := step(position, choose(position.step))).step for _ in range(24)]
    return jax.tree.map(lambda *column: np.array(column), *rows)


def assert_alike(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for (path, a), b in zip(jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True):
        assert a.dtype.kind == b.dtype.kind, path
        np.testing.assert_array_equal(a, b, err_msg=jax.tree_util.keystr(path))


def endings(rows, *keys):
    """Return how episodes of each plan ended."""
    columns = (rows.extras["seed"] % 4, rows.terminal, *(rows.extras[key] for key in keys))
    return {tuple(x[place].item() for x in columns) for place in zip(*np.nonzero(rows.last), strict=True)}


def test_rows_hold_the_outcome_the_own_score_and_each_source():
    rows = rows_of(Corridor, task=task(**WALK))
    assert endings(
        rows, "outcome", "elapsed", "score", "reward/env", "reward/progress", "reward/prize", "event/paid"
    ) == {
        (0, True, 1, 3, 30, 3, 1.5, 8, 3),
        (1, False, 3, 3, 0, 0, 0, 0, 0),
        (2, True, 2, 2, 0, 0, -1, 0, 0),
        (3, False, 3, LIMIT, 40, 4, 0, 0, 4),
    }
    assert rows.reward[:4, 1].tolist() == [0, 1.5, 1.5, 9.5]
    np.testing.assert_array_equal(rows.obs["signals"][..., 0], rows.extras["signal/coins"])
    np.testing.assert_array_equal(rows.obs["signals"][..., 1], rows.extras["elapsed"])


@pytest.mark.parametrize("how", ["workers", "sync SAME_STEP", "wrapped NEXT_STEP", "wrapped DISABLED"])
def test_every_host_backend_gives_the_same_rows(how):
    assert_alike(rows_of(Corridor, how, task=task(**WALK)), rows_of(Corridor, task=task(**WALK)))


@pytest.mark.parametrize(
    ("levels", "settings"),
    [([], {}), ([{}, {"kwargs": {"stride": 3}}], {"action_repeat": 2, "time_limit": 5, "frame_stack": 2})],
)
def test_a_compiled_environment_gives_the_same_rows(levels, settings):
    ruled = task(**WALK, levels=levels)
    assert_alike(rows_of(CompiledCorridor, task=ruled, **settings), rows_of(Corridor, task=ruled, **settings))


def test_a_repeated_action_misses_no_event_and_stops_at_the_outcome():
    rows = rows_of(Corridor, task=task(**WALK), action_repeat=2)
    assert (0, True, 2, 3, 3, 30) in endings(rows, "elapsed", "signal/x", "event/paid", "score")
    assert rows.reward[:3, 1].tolist() == [0, 3, 9.5]


def test_an_episode_starts_in_its_level():
    rows = rows_of(Corridor, task=task(levels=["near", {"state": "far", "kwargs": {"stride": 3}}]))
    starts = zip(
        rows.extras["seed"][rows.first] % 2,
        rows.extras["level"][rows.first],
        *rows.obs["obs"][rows.first].T,
        strict=True,
    )
    assert set(starts) == {(0, 0, 2, 1), (1, 1, -1, 3)}


def test_training_draws_levels_by_weight_and_evaluation_takes_them_in_turn():
    levels = task(
        levels=[{"name": name, "weight": weight} for name, weight in zip("abc", (1, 3, 4), strict=True)]
    ).levels
    seeds = TRAINING + 8 * np.arange(4000)  # Those of one lane in eight.
    drawn = [level_of(seed, levels) for seed in seeds]
    assert np.bincount(drawn) / len(seeds) == pytest.approx([1 / 8, 3 / 8, 4 / 8], abs=0.03)
    assert jax.jit(jax.vmap(lambda seed: level_of(seed, levels, jnp)))(seeds.astype(np.int32)).tolist() == drawn
    assert [level_of(seed, levels) for seed in range(6)] == [0, 1, 2, 0, 1, 2]


def test_a_saved_position_is_restored_with_all_that_the_task_remembers():
    with opened(Corridor, task=task(**WALK, levels=["near", "far"])) as env:
        env.reset(SEEDS)
        for _ in range(2):
            env.step(choose(env.current))
        saved, expected = env.save(), [env.step(choose(env.current)) for _ in range(6)]
        assert env.restore(saved)
        assert_alike([env.step(choose(env.current)) for _ in range(6)], expected)


def test_a_vector_environment_that_resets_itself_is_followed_but_cannot_be_ended():
    native = functools.partial(gymnasium.make_vec, "CartPole-v1", 3, vectorization_mode="vector_entry_point")
    parts = {"signals": {"x": {"obs": "obs", "index": 0}}, "events": {"late": {"signal": "steps", "above": 3}}}
    rows = rows_of(native, task=task(**parts, actions=[0, 0, 1], rewards={"env": {"scale": 2}}))
    assert rows.last.any()
    elapsed = rows.extras["elapsed"]
    for key, expected in {
        "score": elapsed,
        "reward/env": 2 * elapsed,
        "event/late": np.maximum(elapsed - 3, 0),
    }.items():
        np.testing.assert_array_equal(rows.extras[key], expected)
    np.testing.assert_array_equal(rows.extras["signal/x"], rows.obs["obs"][..., 0])
    with pytest.raises(OneiroError, match="cannot end its episodes"):
        rows_of(native, task=task(**parts, success="late"))


@pytest.mark.parametrize(
    ("signal", "value"),
    [
        ({"ram": 3}, 255),
        ({"ram": 3, "encoding": "signed"}, -1),
        ({"ram": [1, 2]}, 0x1234),
        ({"ram": [2, 1]}, 0x3412),
        ({"ram": [1, 2], "encoding": "bcd"}, 1234),
        ({"ram": [4, 0, 4], "encoding": "digits"}, 707),
        ({"info": "rare", "default": 5}, 5),
    ],
)
def test_signals_are_decoded(signal, value):
    with open_single(EnvSettings(task=task(signals={"it": signal})), Corridor, None) as env:
        assert env.reset(seed=0)[1][REPORT]["signal/it"] == value


def test_buttons_combine_and_the_table_survives_storing():
    chosen = task(actions=["a + start"], buttons=[["LEFT", "RIGHT"], "A"])
    table = from_json(to_json(action_table(chosen, spaces.MultiBinary(4), ["A", "START", "LEFT", "RIGHT"])))
    assert table.names == ["a + start", "NOOP", "A", "LEFT", "LEFT+A", "RIGHT", "RIGHT+A"]
    pressed = ["".join(map(str, table.chosen(row))) for row in range(table.n)]
    assert pressed == ["1100", "0000", "1000", "0010", "1010", "0001", "1001"]


def test_a_table_takes_ataris_joined_names_and_continuous_values():
    table = action_table(task(actions=["FIRE+UP", "noop"]), spaces.Discrete(3, start=5), ["NOOP", "UP", "UPFIRE"])
    assert [table.chosen(0), table.chosen(1)] == [7, 5]
    assert action_table(task(actions=[[0, 1], [-1, 0.5]]), spaces.Box(-1, 1, (2,))).chosen(1).tolist() == [-1, 0.5]


@pytest.mark.parametrize("env_id", ["Taxi-v4", "compiled:Taxi-v4"])
def test_a_mask_follows_the_table(env_id):
    def mask(**parts):
        with open_env(EnvSettings(id=env_id, **parts), None, 3) as env:
            start = env.reset(SEEDS) if isinstance(env, HostEnv) else jax.jit(env.reset)(SEEDS).step
            return np.asarray(start.extras["action_mask"])

    np.testing.assert_array_equal(mask(task=task(actions=[5, 1, 0])), mask()[:, [5, 1, 0]])


class Lost(Corridor):
    """From its second step, it does not know how many coins it has."""

    reports = 3  # This is not what an adapter means by the name.

    def step(self, action):
        *result, info = super().step(action)
        return *result, info if self.steps < 2 else {"coins": np.inf}


@dataclass(frozen=True)
class CompiledLost(CompiledCorridor):
    def info(self, state):
        return {"coins": jnp.where(state[1] < 2, state[1], jnp.nan)}


@pytest.mark.parametrize("how", ["lanes", "wrapped NEXT_STEP"])
def test_a_signal_that_is_not_finite_is_named(how):
    with pytest.raises(OneiroError, match="signal coins is missing, NaN or infinite"):
        rows_of(Lost, how, task=task(signals=WALK["signals"]))


def test_a_compiled_signal_that_is_not_finite_spoils_the_reward():
    rows = rows_of(CompiledLost, task=task(signals=WALK["signals"], actions=WALK["actions"]))
    np.testing.assert_array_equal(rows.reward[:3, 1], [0, 10, np.nan])


MISSPELT = {"signals": {"it": {"info": "coin"}}}, r"signal it reads info\['coin'\].*\ndid you mean coins\?"


@pytest.mark.parametrize(
    ("factory", "how", "parts", "message"),
    [
        *((Corridor, how, *MISSPELT) for how in ("lanes", "workers", "wrapped NEXT_STEP")),
        (CompiledCorridor, "lanes", *MISSPELT),
        (Corridor, "lanes", {"signals": {"it": {"obs": "ob"}}}, r"observation ob.*\ndid you mean obs\?"),
        (Corridor, "lanes", {"signals": {"it": {"obs": "obs"}}}, "array of 2 numbers\ngive it an index from 0 to 1"),
        (CompiledCorridor, "lanes", {"signals": {"it": {"obs": "obs", "index": 2}}}, "index from 0 to 1"),
        (Corridor, "lanes", {"signals": {"it": {"ram": [0, 5]}}}, "address 0x5.*\nthe RAM ends at 0x4"),
        (CompiledCorridor, "lanes", {"signals": {"it": {"ram": 0}}}, "reads RAM"),
        (Corridor, "lanes", {"actions": ["RIGT"]}, r"unknown action RIGT.*\ndid you mean RIGHT\?"),
        (Corridor, "lanes", {"actions": [3]}, "action 3 does not fit"),
        (CompiledCorridor, "lanes", {"actions": ["LEFT"]}, "no names for its actions"),
        (Corridor, "lanes", {"levels": ["near", "unbuilt"]}, "starting the level unbuilt failed"),
        (Corridor, "lanes", {"levels": ["near", "fra"]}, "no start state fra\n.*far"),
        (functools.partial(gymnasium.make, "CartPole-v1"), "lanes", {"levels": ["near"]}, "no start states"),
        (CompiledCorridor, "lanes", {"levels": ["near"]}, "no start states"),
        (Corridor, "lanes", {"levels": [{}, {"id": "CartPole-v1"}]}, "differ in their observation space"),
        (Corridor, "wrapped NEXT_STEP", {"levels": ["near"]}, "needs single environments"),
        (Corridor, "wrapped SAME_STEP", {}, "resets within a step"),
    ],
)
def test_what_the_environment_lacks_is_refused_on_opening(factory, how, parts, message):
    with pytest.raises(OneiroError, match=message) as caught, opened(factory, how, task=task(**parts)):
        pass
    assert caught.value.exit_status == 2
