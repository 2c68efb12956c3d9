"""Compiled adapters: `CompiledEnv` in a scan, beside the library's own vmapped step in a scan.

Both sides take the same random actions and keep every observation and reward. A bare episode that ends is replaced by
a fresh one within the same step, and no other lane is reset. The adapter gives each start a row, which is not a step.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from oneiro.core.registry import SUITES

Work = Callable[[], int]
Library = tuple[Callable[..., Any], Callable[..., Any]]
"""`reset(key) -> (state, obs)` and `step(state, action, key) -> ((state, obs), reward, done)`."""

LANES = 64


def playground(name: str) -> Library:
    from mujoco_playground import registry

    return brax_like(registry.load(name, config_overrides={"impl": "jax"}))


def brax(name: str) -> Library:
    from brax import envs

    return brax_like(envs.get_environment(name))


def brax_like(env: Any) -> Library:
    def reset(key: Any) -> Any:
        state = env.reset(key)
        return (state, 0), state.obs

    def step(counted: Any, action: Any, key: Any) -> Any:
        state, count = env.step(counted[0], action), counted[1] + 1
        return ((state, count), state.obs), state.reward, (state.done > 0) | (count >= 1000)

    return reset, step


def craftax(name: str) -> Library:
    from craftax.craftax_env import make_craftax_env_from_name

    env = make_craftax_env_from_name(name, auto_reset=False)

    def step(state: Any, action: Any, key: Any) -> Any:
        obs, state, reward, done, _ = env.step(key, state, action)
        return (state, obs), reward, done

    return lambda key: env.reset(key)[::-1], step


def jumanji(name: str) -> Library:
    import jumanji

    env = jumanji.make(name)

    def reset(key: Any) -> Any:
        state, timestep = env.reset(key)
        return state, timestep.observation

    def step(state: Any, action: Any, key: Any) -> Any:
        state, timestep = env.step(state, action)
        return (state, timestep.observation), timestep.reward, timestep.last()

    return reset, step


def case(library: Callable[[str], Library], name: str, rows: int) -> tuple[Work, Work]:
    import jax
    import jax.numpy as jnp
    from jax import lax

    from oneiro.envs.compiled import CompiledEnv
    from oneiro.envs.settings import EnvSettings
    from oneiro.runs.machine import configure_jax

    configure_jax()
    env = CompiledEnv(SUITES[library.__name__].make(name), EnvSettings(), LANES)
    reset, step = library(name)
    env.simulator.action_space.seed(0)
    draws = np.array([env.simulator.action_space.sample() for _ in range(rows * LANES)])
    actions = jnp.asarray(draws.reshape(rows, LANES, *draws.shape[1:]))

    def restart_one(carry: Any) -> Any:
        now, waiting, key = carry
        lane, (key, own) = waiting.argmax(), jax.random.split(key)
        return jax.tree.map(lambda old, new: old.at[lane].set(new), now, reset(own)), waiting.at[lane].set(False), key

    def bare(carry: Any, action: Any) -> Any:
        keys = jax.random.split(carry[1], LANES + 1)
        now, reward, done = jax.vmap(step)(carry[0], action, keys[1:])
        (state, obs), _, key = lax.while_loop(lambda carry: carry[1].any(), restart_one, (now, done, keys[0]))
        return (state, key), (jnp.ones_like(done), obs, reward, done)

    def adapted(position: Any, action: Any) -> Any:
        position = env.step(position, {"action": action})
        return position, (~position.step.first, position.step)

    def work(once: Callable[..., Any], carry: Any) -> Work:
        scan = jax.jit(functools.partial(lax.scan, once))
        carry = jax.tree.map(lambda x: jnp.asarray(np.asarray(x)), carry)  # A weak type would compile it twice.

        def run() -> int:
            nonlocal carry
            carry, (stepped, *_) = jax.block_until_ready(scan(carry, actions))
            return int(np.sum(np.asarray(stepped)))

        return run

    key = jax.random.PRNGKey(0)
    start = jax.jit(jax.vmap(reset))(jax.random.split(key, LANES))[0]
    return work(bare, (start, key)), work(adapted, jax.jit(env.reset)(np.arange(LANES, dtype=np.int32)))


CASES: dict[str, Callable[[], tuple[Work, Work]]] = {
    f"{library.__name__}:{name}": functools.partial(case, library, name, rows)
    for library, name, rows in [
        (playground, "CartpoleBalance", 500),
        (brax, "hopper", 20),
        (craftax, "Craftax-Classic-Symbolic-v1", 50),
        (jumanji, "Game2048-v1", 2000),
        (jumanji, "Snake-v1", 500),
    ]
}
