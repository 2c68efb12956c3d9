"""Observe a history and imagine a future, with any `WorldModel`."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from oneiro.core.abilities import decodes
from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import PyTree, WorldModel
from oneiro.core.step import Action, Array, Step
from oneiro.numerics.noise import draw


class Prediction(NamedTuple):
    """What follows each action, shaped (time, batch)."""

    obs: dict[str, Array]
    """Empty if the model has no decoder."""
    reward: Array
    end: Array


def require_decoder(model: WorldModel) -> None:
    if not decodes(model):
        raise OneiroError("this world model has no decoder, so it predicts no observations", "use one that has")


def with_own_actions(model: Any, rows: Step) -> Step:
    """Return (time, batch) rows with the actions that a model takes. Latent ones are inferred from the frames."""
    if model.spec.actions != "latent":
        return rows
    return rows._replace(
        prev_action={key: np.pad(x, ((1, 0), (0, 0))) for key, x in _inferred(model, rows.obs).items()}
    )


@jax.jit
def _inferred(model: Any, obs: dict[str, Array]) -> Action:
    return model.infer_actions(obs)


def decoded(model: Any, state: PyTree) -> dict[str, Array]:
    return model.decode(state) if decodes(model) else {}


@jax.jit
def encode(model: WorldModel, state: PyTree, rows: Step, key: Array) -> PyTree:
    """Return the state after observing (time, batch) rows."""
    inputs = (rows, draw(model.noise, key, rows.first.shape))
    return lax.scan(lambda state, row: (model.observe(state, *row), None), state, inputs)[0]


@jax.jit
def rollout(model: WorldModel, state: PyTree, actions: Action, key: Array) -> tuple[PyTree, Prediction]:
    """Take (time, batch) actions. Return the final state, and what is predicted where each action leads."""

    def once(state: PyTree, inputs: tuple[Action, PyTree]) -> tuple[PyTree, Prediction]:
        state, reward, end = model.step(state, *inputs)
        return state, Prediction(decoded(model, state), reward, end)

    return lax.scan(once, state, (actions, draw(model.noise, key, jax.tree.leaves(actions)[0].shape[:2])))


@jax.jit
def states_along(model: WorldModel, state: PyTree, rows: Step, key: Array) -> tuple[PyTree, PyTree]:
    """Return the state at each of (time, batch) rows, twice: having observed them, and from their actions alone."""

    def once(states: tuple[PyTree, PyTree], inputs: tuple[Step, PyTree]) -> tuple[PyTree, PyTree]:
        row, noise = inputs
        states = model.observe(states[0], row, noise), model.step(states[1], row.prev_action, noise)[0]
        return states, states

    return lax.scan(once, (state, state), (rows, draw(model.noise, key, rows.first.shape)))[1]
