"""Play many episodes of a game at once, with a rule that sees its true state."""

import jax
import jax.numpy as jnp
import numpy as np


def keys(count):
    return jax.random.split(jax.random.key(0), count)


def play(game, choose, steps, episodes=2000):
    """Return each episode's return, and its length or `steps` if it had not ended."""

    def episode(key):
        def act(carry, key):
            state, ended = carry
            state, reward, terminal = game.step(state, choose(state, key), key)
            return (state, ended | terminal), (reward * ~ended, ~ended)

        start_key, key = jax.random.split(key)
        rewards, alive = jax.lax.scan(act, (game.reset(start_key), jnp.bool_(False)), jax.random.split(key, steps))[1]
        return rewards.sum(), alive.sum()

    return map(np.asarray, jax.jit(jax.vmap(episode))(keys(episodes)))


def at_random(game):
    return lambda _, key: jax.random.randint(key, (), 0, game.action_space.n)


def where_is(picture, colour):
    """Return the mean row and column of the pixels that have this colour."""
    return np.argwhere((np.abs(np.asarray(picture, int) - colour) < 30).all(-1)).mean(0)
