"""A planner in any run's world model, with the settings and the objective that a user asks for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from oneiro.agents.objectives import NearObservation, NearState, Objective, OwnReward, PredictedReward
from oneiro.agents.planning import Planner, Planning
from oneiro.core import settings
from oneiro.core.abilities import decodes
from oneiro.core.errors import OneiroError, describe
from oneiro.core.step import Step
from oneiro.envs.codec import Codec
from oneiro.envs.given import checked_observation, naming_absent_keys
from oneiro.models.rollouts import encode

PlannerLike = str | Mapping[str, Any]
"""`cem` or `mppi`, or settings, of which `method` is one of those."""


@dataclass(frozen=True)
class PlanRequest:
    planning: Planning
    reward: Callable[[Any, Any], Any] | None = None
    goal: Any = None

    def policy(self, model: Any, codec: Codec, run: str, *, greedy: bool) -> Planner:
        if model.spec.actions != "real":
            cause = "is steered by latent actions" if model.spec.actions == "latent" else "learned without actions"
            raise OneiroError(
                f"the world model of {run} {cause}, so it cannot plan an environment's",
                "fit one such as dreamer-v3 to recordings that have actions",
            )
        return Planner(model, self.planning, greedy, self._objective(model, codec, run))

    def _objective(self, model: Any, codec: Codec, run: str) -> Objective:
        if self.reward is not None and self.goal is not None:
            raise OneiroError("a planner cannot seek both a reward and a goal", "give one or the other")
        if self.goal is not None:
            return _near(model, codec, self.goal)
        if self.reward is not None:
            return _own(model, codec, self.reward, run)
        if not model.spec.predicts_reward:
            raise OneiroError(
                f"the world model of {run} has no reward head, so there is nothing to plan for",
                "train one with rewards, or from Python call run.planner(reward=FUNCTION) or run.planner(goal=OBS)",
            )
        return PredictedReward()


def planning_for(algorithm: Any, given: PlannerLike) -> Planning:
    """Lay a user's settings over those that an algorithm suggests for its model."""
    if not isinstance(given, str | Mapping):
        raise OneiroError(f"the planner cannot be {given!r}", "give cem, mppi, or a mapping of settings")
    own = {"discount": algorithm.discount} if hasattr(algorithm, "discount") else {}
    values = own | getattr(algorithm, "planning", {})
    given = {"method": given} if isinstance(given, str) else dict(given)
    if isinstance(count := given.get("candidates"), int):  # Elites keep their share, unless they are given too.
        usual = Planning(**values)
        values["elites"] = max(1, count * usual.elites // usual.candidates)
    planning = settings.build(Planning, values | given, prefix="planner.")
    planning.check_counts("planner.")
    return planning


def _near(model: Any, codec: Codec, goal: Any) -> Objective:
    first, no = np.ones(1, bool), np.zeros(1, bool)
    obs = codec.stack(None, checked_observation(codec, goal, "a goal is one observation"), first)
    if decodes(model):
        if not any(field.key in obs for field in model.spec.obs):
            raise OneiroError("the goal has nothing that the model predicts", "give one of its observations")
        return NearObservation(obs)
    row = Step(obs, codec.spec.zero_action(1), np.zeros(1, np.float32), first, no, no, {})
    with naming_absent_keys():
        return NearState(encode(model, model.initial(1), jax.tree.map(lambda x: x[None], row), jax.random.key(0)))


def _own(model: Any, codec: Codec, function: Callable[[Any, Any], Any], run: str) -> Objective:
    if not decodes(model):
        raise OneiroError(
            f"the world model of {run} has no decoder, so it predicts no observations for a reward to read",
            "give a goal, or plan for the model's own reward",
        )
    objective = OwnReward(function, codec)
    try:
        jax.eval_shape(lambda: objective(model, model.initial(1), codec.spec.zero_action(1), jax.numpy.zeros(1)))
    except Exception as error:
        raise OneiroError(
            f"the reward failed with {describe(error).splitlines()[0]}",
            "give a function (obs, action) -> one number that JAX can compile: use jax.numpy, and no `if` on values",
        ) from error
    return objective
