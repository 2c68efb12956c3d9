"""Open a host environment in each of the ways there are, and step it with a fixed rule."""

import functools

import gymnasium
import jax
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings

SEEDS = np.array([11, 12, 13], np.int32)
MODES = [mode.name for mode in AutoresetMode]
IN_PROCESS = ["lanes", *(f"{kind} {mode}" for kind in ("sync", "wrapped") for mode in MODES)]


def opened(factory, how="lanes", **settings):
    """Open three lanes: "lanes", "workers", or "sync", "wrapped" or "async" and an autoreset mode."""
    kind, _, mode = how.partition(" ")
    if mode:
        factory = functools.partial(vector, factory, kind, mode)
    return open_env(EnvSettings(workers=2 * (kind == "workers"), **settings), factory, len(SEEDS))


def vector(factory, kind, mode):
    factories, mode = [factory] * len(SEEDS), AutoresetMode[mode]
    if kind == "async":
        return AsyncVectorEnv(factories, context="spawn", autoreset_mode=mode)
    env = SyncVectorEnv(factories, autoreset_mode=mode)
    return gymnasium.wrappers.vector.RecordEpisodeStatistics(env) if kind == "wrapped" else env


def choose(step):
    """Return an allowed action that varies with the episode and its step."""
    if "action_mask" in step.extras:
        return {"action": step.extras["action_mask"].argmax(1).astype(np.int32)}
    return {"action": (step.extras["seed"] // 2 + step.extras["elapsed"]) % 2}


def drive(env, length):
    """Return the current row and `length` more, stacked along time."""
    rows = [env.current]
    for _ in range(length):
        rows.append(env.step(choose(rows[-1])))
    return jax.tree.map(lambda *column: np.array(column), *rows)


def rollout(factory, how="lanes", length=20, **settings):
    with opened(factory, how, **settings) as env:
        env.reset(SEEDS)
        return drive(env, length)


def assert_same(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for (path, a), b in zip(jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_array_equal(a, b, err_msg=jax.tree_util.keystr(path), strict=True)
