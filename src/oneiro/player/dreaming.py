"""The dreamt side of a session, through the `WorldModel` interface alone."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from oneiro.agents.rescaled import action_maps, remapped
from oneiro.core.abilities import decodes
from oneiro.core.interfaces import PyTree, WorldModel
from oneiro.core.spec import Spec
from oneiro.core.step import Action, Array, Step
from oneiro.data.starts import Starts
from oneiro.envs.codec import Codec
from oneiro.envs.keys import DYNAMICS, RESET, episode_key
from oneiro.models.rollouts import decoded, encode, rollout
from oneiro.player.wire import side_by_side
from oneiro.player.worlds import Sight, cameras, picture_of

Start = Callable[[int], tuple[PyTree, Step]]
"""From a seed to the model's state at the start of an episode, and the row there."""


def start_from_rows(model: WorldModel, starts: Starts, seed: int) -> tuple[PyTree, Step]:
    rows = jax.tree.map(lambda x: x[seed % len(x)][:, None], starts.rows)
    step = jax.tree.map(lambda x: x[-1], rows)._replace(first=np.ones(1, bool))
    return encode(model, jax.tree.map(np.asarray, model.initial(1)), rows, jax.random.key(seed)), step


class Dreaming:
    """A sight's place is the model's state. The seed and the step fix its noise, so a fork can be repeated."""

    def __init__(self, model: WorldModel, start: Start, longest: int, learned: Codec, codec: Codec) -> None:
        self.model, self.codec, self._start, self.longest = model, codec, start, longest
        self._maps = action_maps(codec, learned)
        self.has_own_actions = model.spec.actions == "latent"
        """Then neither reality nor an agent can steer it, and only a person can."""
        self.shows_pictures = decodes(model) and any(field.kind == "image" for field in model.spec.obs)
        self.no_action = Spec((), model.spec.action).zero_action(1)
        self._empty = jax.tree.map(np.asarray, model.initial(1))

    def believe(self, belief: PyTree, step: Step, seed: int, elapsed: int) -> PyTree:
        """Return the model's state once it has seen a real step."""
        action = self.no_action if self.has_own_actions else remapped(step.prev_action, self._maps)
        step = step._replace(prev_action=action, extras={})
        return _observe(self.model, self._empty if belief is None else belief, step, seed, elapsed)

    def start(self, seed: int) -> Sight:
        return self.recall(*self._start(seed))

    def recall(self, belief: PyTree, step: Step) -> Sight:
        """Return a real step as the model sees it."""
        return self._sight(belief, step._replace(obs=_decode(self.model, belief)))

    def go(self, sight: Sight, action: Action, seed: int, elapsed: int) -> tuple[Sight, float]:
        """Return the next sight, and the probability that it is terminal."""
        taken = action if self.has_own_actions else remapped(action, self._maps)
        state, obs, reward, end = _imagine(self.model, sight.place, taken, seed, elapsed)
        terminal = np.asarray(end) > 0.5
        step = Step(obs, action, np.asarray(reward), np.zeros(1, bool), terminal, terminal, {})
        return self._sight(state, step), end.item()

    def foresee(self, state: PyTree, plan: Action) -> list[np.ndarray]:
        """Return the picture after each of a planner's (1, horizon) actions, up to a predicted end."""
        obs, _, end = rollout(self.model, state, jax.tree.map(lambda x: x.swapaxes(0, 1), plan), jax.random.key(0))[1]
        frames, ended = jax.tree.map(np.asarray, self.codec.spec.newest_frame(obs)), np.asarray(end)[:, 0] > 0.5
        steps = range(ended.argmax() + 1 if ended.any() else len(ended))
        return [side_by_side(cameras(self.codec, {key: x[step] for key, x in frames.items()})) for step in steps]

    def _sight(self, state: PyTree, step: Step) -> Sight:
        obs = {key: np.asarray(x) for key, x in step.obs.items()}
        return Sight(
            step._replace(obs=obs, extras={}), picture_of(self.codec, self.codec.spec.newest_frame(obs)), state
        )


_decode = jax.jit(decoded)


@jax.jit
def _observe(model: WorldModel, state: PyTree, step: Step, seed: Array, elapsed: Array) -> PyTree:
    return model.observe(state, step, jax.vmap(model.noise)(episode_key(RESET, seed, elapsed + 1)[None]))


@jax.jit
def _imagine(model: WorldModel, state: PyTree, action: Action, seed: Array, elapsed: Array) -> Any:
    state, reward, end = model.step(state, action, jax.vmap(model.noise)(episode_key(DYNAMICS, seed, elapsed)[None]))
    return state, decoded(model, state), reward, end
