"""A batch of pure JAX simulators, reporting `Step`s."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import PyTree, Simulator
from oneiro.core.spaces import reshaped
from oneiro.core.step import Action, Step
from oneiro.envs.codec import Codec
from oneiro.envs.keys import DYNAMICS, RESET, episode_key
from oneiro.envs.masks import is_stuck
from oneiro.envs.seeds import next_seeds
from oneiro.envs.settings import EnvSettings

_RESET_TURNS = 32
"""On an accelerator, a heavy simulator whose lanes all end at once is reset in this many turns."""


class Position(NamedTuple):
    """Where every lane stands."""

    state: PyTree
    step: Step


class CompiledEnv:
    """Adds to a `Simulator` what `HostEnv` adds to a backend, as pure functions."""

    def __init__(self, simulator: Simulator, settings: EnvSettings, lanes: int) -> None:
        if jax.config.values["jax_enable_x64"]:
            raise OneiroError("compiled environments compute in 32 bits", "unset JAX_ENABLE_X64, or use a Gymnasium id")
        if settings.pixels:
            raise OneiroError(
                "env.pixels needs a renderer, and this compiled environment has none",
                "unset env.pixels, or for a twin use its original: the id without `compiled:`",
            )
        self.simulator = simulator
        self.lanes = lanes
        self.codec = Codec(simulator.observation_space, simulator.action_space, settings)
        self._time_limit = settings.time_limit or simulator.time_limit
        self._repeat = settings.action_repeat
        self._action_mask = getattr(simulator, "action_mask", None) if settings.action_mask else None
        self._truncated, self._extras = (getattr(simulator, name, None) for name in ("truncated", "extras"))

    def reset(self, seeds: Int[Array, " lanes"]) -> Position:
        state, nowhere, zeros = self._start(seeds), jnp.zeros(self.lanes, bool), jnp.zeros(self.lanes)
        action = jax.tree.map(jnp.asarray, self.codec.spec.zero_action(self.lanes))
        extras = {"seed": seeds, "elapsed": jnp.zeros(self.lanes, jnp.int32), "score": zeros}
        return self._observe(state, None, Step({}, action, zeros, ~nowhere, nowhere, nowhere, extras))

    def step(self, position: Position, action: Action) -> Position:
        before = position.step
        first = before.last
        seeds = jnp.where(first, next_seeds(before.extras["seed"]), before.extras["seed"])
        raw = self.codec.actions.unflatten(self.codec.write(action, jnp).__getitem__)
        state, reward, terminal, last = jax.vmap(self._act)(position.state, raw, seeds, before.extras["elapsed"])
        state = self._restart(state, first, seeds)
        moved = (
            action,
            reward,
            terminal,
            last,
            before.extras["elapsed"] + 1,
            before.extras["score"] + reward,
        )
        action, reward, terminal, last, elapsed, score = where_lanes(first, jax.tree.map(jnp.zeros_like, moved), moved)
        extras = {"seed": seeds, "elapsed": elapsed, "score": score}
        return self._observe(state, before.obs, Step({}, action, reward, first, last, terminal, extras))

    def _start(self, seeds: Array) -> PyTree:
        state = jax.vmap(lambda seed: self.simulator.reset(episode_key(RESET, seed)))(seeds)
        # Weak types would change after the first step and force a second compilation.
        return jax.tree.map(lambda x: lax.convert_element_type(x, x.dtype) if x.weak_type else x, state)

    def _restart(self, state: PyTree, ended: Bool[Array, " lanes"], seeds: Array) -> PyTree:
        """Most steps start no episode, and drawing every lane's start state would cost more than the step itself."""
        if not getattr(self.simulator, "heavy", False):
            return lax.cond(_anywhere(ended), lambda: where_lanes(ended, self._start(seeds), state), lambda: state)

        # A CPU gains nothing from resetting lanes together, and pays in full for every spare place.
        places = 1 if jax.default_backend() == "cpu" else -(-self.lanes // _RESET_TURNS)

        def restart_some(carry: tuple[PyTree, Array]) -> tuple[PyTree, Array]:
            state, waiting = carry
            # Spare places name a lane past the last, so what is drawn for them is dropped.
            some = jnp.flatnonzero(waiting, size=places, fill_value=self.lanes)
            fresh = self._start(seeds[some])
            state = jax.tree.map(lambda old, new: old.at[some].set(new, mode="drop"), state, fresh)
            return state, waiting.at[some].set(False, mode="drop")

        return lax.while_loop(lambda carry: carry[1].any(), restart_some, (state, ended))[0]

    def _act(self, state: PyTree, action: PyTree, seed: Array, elapsed: Array) -> tuple[PyTree, Array, Array, Array]:
        """Repeat one lane's action, stopping where its episode ends."""

        def tick(index: Array | int, carry: tuple[PyTree, Array, Array, Array]) -> PyTree:
            ticks = elapsed * self._repeat + index
            state, reward, terminal = self.simulator.step(carry[0], action, episode_key(DYNAMICS, seed, ticks))
            terminal = jnp.asarray(terminal, bool)
            last = terminal | (ticks + 1 >= self._time_limit) if self._time_limit else terminal
            last = last | self._truncated(state) if self._truncated else last
            return where_lanes(carry[3], carry, (state, carry[1] + reward, terminal, last))

        carry = (state, jnp.float32(0), jnp.bool_(False), jnp.bool_(False))
        return tick(0, carry) if self._repeat == 1 else lax.fori_loop(0, self._repeat, tick, carry)

    def _see(self, state: PyTree) -> dict[str, Array]:
        obs = self.simulator.observe(state)
        try:
            flat = self.codec.observations.flatten(obs)
            leaves = self.codec.observations.leaves
            return {key: reshaped(key, jnp.asarray(flat[key]), leaves[key].shape or ()) for key in leaves}
        except ValueError as error:
            raise OneiroError(
                f"the simulator's observation does not fit: {error}", "make `observe` agree with `observation_space`"
            ) from None

    def _observe(self, state: PyTree, stacked: dict[str, Array] | None, step: Step) -> Position:
        frame = self.codec.read(jax.vmap(self._see)(state), jnp)
        extras = step.extras | (jax.vmap(self._extras)(state) if self._extras else {})
        if self._action_mask:
            mask = jax.vmap(self._action_mask)(state).reshape(self.lanes, self.codec.mask_size())
            extras["action_mask"] = mask.astype(bool) | (step.last & is_stuck(mask, self.codec.spec.action))[:, None]
        elif self.codec.observed_mask.keys:
            extras["action_mask"] = self.codec.observed_mask(frame, step.last, jnp)
        return Position(state, step._replace(obs=self.codec.stack(stacked, frame, step.first, jnp), extras=extras))


@jax.custom_batching.custom_vmap
def _anywhere(flags: Array) -> Array:
    """Like `any`, but over all seeds under `vmap`, where a condition for each seed would run both branches."""
    return flags.any()


_anywhere.def_vmap(lambda _size, _batched, flags: (_anywhere(flags), False))


def where_lanes(condition: Bool[Array, "*lanes"], chosen: PyTree, other: PyTree) -> PyTree:
    def select(a: Array, b: Array) -> Array:
        return jnp.where(condition.reshape(condition.shape + (1,) * (jnp.ndim(a) - condition.ndim)), a, b)

    return jax.tree.map(select, chosen, other)
