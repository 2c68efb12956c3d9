"""Play a compiled environment at random, then repeat its episodes in the library that it adapts."""

import jax
import jax.numpy as jnp
import numpy as np

from oneiro.envs.keys import DYNAMICS, RESET, episode_key
from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings


def play(env_id, length, kwargs=None, lanes=3, **settings):
    """Return (length + 1, lanes) rows. Masks are honoured."""
    with open_env(EnvSettings(id=env_id, kwargs=kwargs or {}, **settings), None, lanes) as env:
        (field,) = env.codec.spec.action
        rng, step = np.random.default_rng(0), jax.jit(env.step)
        position = jax.jit(env.reset)(np.arange(lanes, dtype=np.int32))
        rows = [position.step]
        for _ in range(length):
            if field.kind == "discrete":
                scores = rng.random((lanes, field.width)) + np.asarray(rows[-1].extras.get("action_mask", 0))
                parts = np.split(scores, np.cumsum(field.classes)[:-1], 1)
                action = np.stack([part.argmax(1) for part in parts], 1).astype(np.int32)
            else:
                action = rng.uniform(-1, 1, (lanes, field.size)).astype(np.float32)
            position = step(position, {"action": action.reshape(lanes, *field.shape)})
            rows.append(position.step)
    return jax.tree.map(lambda *column: np.array(column), *rows)


def assert_agrees(rows, reset, step, atol=0):
    """`reset(key)` gives a state and flat observations; `step(state, action, key)` those, the reward and done."""
    for lane in range(rows.first.shape[1]):
        for time in range(len(rows.first)):
            row = jax.tree.map(lambda x: x[time, lane], rows)  # noqa: B023
            seed, elapsed = row.extras["seed"], row.extras["elapsed"]
            if row.first:
                (state, obs), reward, done = reset(_key(RESET, seed, 0)), 0, False
            else:
                state, obs, reward, done = step(state, row.prev_action["action"], _key(DYNAMICS, seed, elapsed - 1))
            assert (row.last, row.obs.keys()) == (bool(done), obs.keys()), (time, lane)
            np.testing.assert_allclose(row.reward, reward, rtol=1e-5, atol=atol)
            for key, found in row.obs.items():
                np.testing.assert_allclose(found, np.reshape(obs[key], found.shape), rtol=1e-5, atol=atol, err_msg=key)


def physics_of(env, limit):
    """Return `reset` and `step` of a Brax or Playground environment, which leaves its time limit to a wrapper."""
    start, advance = jax.jit(env.reset), jax.jit(env.step)

    def reset(key):
        state = start(key)
        return (state, 0), {"obs": state.obs}

    def step(counted, action, key):
        state, count = advance(_strongly_typed(counted[0]), action), counted[1] + 1
        return (state, count), {"obs": state.obs}, state.reward, state.done or count == limit

    return reset, step


@jax.jit
def _key(stream, seed, step):
    return jax.random.key_data(episode_key(stream, seed, step))


def _strongly_typed(tree):
    return jax.tree.map(lambda x: jnp.asarray(np.asarray(x)), tree)
