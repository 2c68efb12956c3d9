"""A trained world model that takes and gives values in the environment's own spaces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import jax
import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import PyTree, WorldModel
from oneiro.core.step import Action, Array, Step
from oneiro.data.starts import Starts
from oneiro.envs.codec import Codec
from oneiro.envs.given import checked_action, checked_observation, checked_seed, naming_absent_keys
from oneiro.envs.mirror import Mirror
from oneiro.models import rollouts

_decode = jax.jit(rollouts.decoded)
_A_LIST = "a history is a list of them"


@dataclass(frozen=True)
class Rollout:
    """What a model predicts after each of some actions."""

    observations: list[Any]
    """Empty if the model has no decoder."""
    rewards: np.ndarray
    ends: np.ndarray
    """The probability that the episode has reached a terminal state there."""
    state: Any
    """The state after the final action, to go on from."""


class Model:
    """States are values: any of them can be stepped again, to try other actions from the same place."""

    def __init__(self, model: WorldModel, codec: Codec, starts: Starts, seed: int | None = None) -> None:
        self._model, self._codec, self._starts = model, codec, starts.rows
        self._mirror = Mirror(codec, model.spec.obs)
        self._random = np.random.default_rng(checked_seed(seed))
        self._state_form = _form(model.initial(1))
        self.observation_space: gymnasium.Space = self._mirror.observations.space
        """The space of predicted observations."""
        self.action_space: gymnasium.Space = codec.actions.space

    def start(self) -> Any:
        """Return the state at one of the real episode starts that are stored with the model, or at its prompt."""
        choice = self._random.integers(len(self._starts.first))
        return self._observe(self._model.initial(1), jax.tree.map(lambda x: x[choice][:, None], self._starts))

    def encode(self, observations: Sequence[Any], actions: Sequence[Any] = ()) -> Any:
        """Return the state after a history: observations from an episode's start on, and the actions between them.

        A model with latent actions infers them, so it needs none.
        """
        observations, actions = _listed(observations, "observations"), _listed(actions, "actions")
        if self._model.spec.actions == "latent":
            actions = actions or [0] * (len(observations) - 1)
        if len(observations) != len(actions) + 1:
            raise OneiroError(
                f"a history cannot have {len(observations)} observations and {len(actions)} actions",
                "give one observation more than actions; for a start alone, call encode([obs])",
            )
        state, stacked, no = self._model.initial(1), None, np.zeros(1, bool)
        taken = [self._codec.spec.zero_action(1), *map(self._action, actions)]
        # Row by row, so that no length of history needs a compilation of its own.
        for obs, action in zip(observations, taken, strict=True):
            first = np.array([stacked is None])
            stacked = self._codec.stack(stacked, checked_observation(self._codec, obs, _A_LIST), first)
            row = Step(stacked, action, np.zeros(1, np.float32), first, no, no, {})
            with naming_absent_keys():
                state = self._observe(state, jax.tree.map(lambda x: x[None], row))
        return state

    def infer_actions(self, observations: Sequence[Any]) -> list[int]:
        """Return the latent action that leads from each observation to the next."""
        if self._model.spec.actions != "latent":
            raise OneiroError("this world model has no latent actions to infer", "train one that has, such as genie")
        frames = [checked_observation(self._codec, obs, _A_LIST) for obs in _listed(observations, "observations")]
        if len(frames) < 2:
            return []
        # Later frames change nothing, so padding lets a few compilations serve every length.
        padded = frames + frames[-1:] * (2 ** (len(frames) - 1).bit_length() - len(frames))
        obs = jax.tree.map(lambda *column: np.stack(column), *padded)
        with naming_absent_keys():
            (actions,) = rollouts.with_own_actions(self._model, Step(obs, {}, 0, 0, 0, 0, {})).prev_action.values()
        return np.asarray(actions)[1 : len(frames), 0].tolist()

    def step(self, state: Any, action: Any) -> tuple[Any, float, float]:
        """Return the state that an action leads to, the reward paid there, and the probability that it is terminal."""
        result = self.rollout(state, [action])
        return result.state, float(result.rewards[0]), float(result.ends[0])

    def rollout(self, state: Any, actions: Sequence[Any]) -> Rollout:
        """Imagine taking these actions one after another. It does not stop at a predicted end."""
        state, observations, rewards, ends = self._checked(state), [], [], []
        for action in _listed(actions, "actions"):
            taken = jax.tree.map(lambda x: x[None], self._action(action))
            state, (obs, reward, end) = rollouts.rollout(self._model, state, taken, self._key())
            observations += [self._observation({key: x[0] for key, x in obs.items()})] if obs else []
            rewards.append(reward.item())
            ends.append(end.item())
        return Rollout(observations, np.array(rewards), np.array(ends), state)

    def decode(self, state: Any) -> Any:
        """Return the observation that the model expects in a state."""
        rollouts.require_decoder(self._model)
        return self._observation(_decode(self._model, self._checked(state)))

    def _observe(self, state: PyTree, rows: Step) -> PyTree:
        return rollouts.encode(self._model, state, rows, self._key())

    def _action(self, action: Any) -> Action:
        return self._mirror.action({key: x[None] for key, x in checked_action(self._codec.actions, action).items()})

    def _observation(self, obs: dict[str, Array]) -> Any:
        flat = self._mirror.observation(jax.tree.map(np.asarray, obs))
        return self._mirror.observations.value({key: x[0] for key, x in flat.items()})

    def _checked(self, state: Any) -> PyTree:
        if _form(state) != self._state_form:
            raise OneiroError("that is not a state of this world model", "get one from start, encode or step")
        return state

    def _key(self) -> Array:
        return self._random.integers(2**32, size=2, dtype=np.uint32)


def _form(state: PyTree) -> Any:
    return jax.tree.structure(state), [np.shape(x) for x in jax.tree.leaves(state)]


def _listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, Mapping) or not np.iterable(values):
        raise OneiroError(f"the {name} cannot be one {type(values).__name__}", f"give a list of {name}")
    return list(values)
