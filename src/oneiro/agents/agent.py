"""A trained policy that takes and gives values in the environment's own spaces."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oneiro.core.errors import OneiroError, warn
from oneiro.core.interfaces import Policy, PyTree
from oneiro.core.step import Step
from oneiro.envs.acting import HostActor
from oneiro.envs.codec import Codec
from oneiro.envs.given import checked_observation, checked_seed, naming_absent_keys
from oneiro.envs.masks import is_stuck
from oneiro.envs.settings import EnvSettings
from oneiro.numerics.words import hashed_words

_NOISE_ROWS = 256


class Agent:
    """Plays one episode at a time, on the plain environment.

    It resizes, stacks and normalises observations and repeats actions itself, as in training.
    """

    def __init__(
        self, policy: Policy, codec: Codec, settings: EnvSettings, seed: int | None = None, *, needs_mask: bool = False
    ) -> None:
        self._needs_mask = needs_mask
        self._policy, self._codec, self._settings = policy, codec, settings
        self._seeds = np.random.default_rng(checked_seed(seed))
        self.reset()

    def reset(self, seed: int | None = None, *, instruction: str | None = None) -> None:
        """Begin an episode. With the seed of an evaluation episode, sampled actions repeat that episode's.

        `instruction` is for an agent that was cloned from recordings of several tasks.
        """
        if not isinstance(instruction, str | None):
            raise OneiroError(f"the instruction cannot be {instruction!r}", "give text")
        self._told = {} if instruction is None else {"instruction": hashed_words(instruction)[None]}
        seed = checked_seed(seed)
        self._seed = np.array([self._seeds.integers(2**31) if seed is None else seed % 2**31], np.int32)
        self._stacked: dict[str, np.ndarray] | None = None
        self._action = self._codec.spec.zero_action(1)
        self._calls = 0
        self._actor = self._new_actor(self._policy.initial(1), 0)

    def act(self, obs: Any, info: Mapping[str, Any] | None = None) -> Any:
        """Return the action for `obs`. Pass `info` if the `action_mask` is there, and not in `obs`.

        Keys that match `privileged*` may be left out.
        """
        decisions, held = divmod(self._calls, self._settings.action_repeat)
        if not held:
            step = self._step(obs, info)
            if self._needs_mask and "action_mask" not in step.extras:
                self._needs_mask = False
                warn("this agent trained with action masks and may choose forbidden actions; call act(obs, info)")
            with naming_absent_keys():
                self._stacked, self._action = step.obs, self._actor.act(step)
            if (decisions + 1) % _NOISE_ROWS == 0:
                self._actor = self._new_actor(self._actor.carry, decisions + 1)
        self._calls += 1
        return self._codec.actions.rows(self._codec.write(self._action))[0]

    def value(self, obs: Any) -> float:
        """Return the discounted return that the critic expects from `obs`. It changes nothing.

        `obs` counts as the next observation, so with a frame stack ask before `act`, not after.
        """
        step = self._step(obs, None)
        with naming_absent_keys():
            details = self._actor.details(step)
        if "value" not in details:
            if absent := [field.key for field in self._codec.spec.obs if field.key not in step.obs]:
                raise OneiroError(f"there is no value without {', '.join(absent)}", "include what the critic reads")
            raise OneiroError("this agent has no critic, so it has no value")
        return float(details["value"][0])

    def _new_actor(self, carry: PyTree, decisions: int) -> HostActor:
        return HostActor(self._policy, carry, self._seed, np.array([decisions], np.int32), _NOISE_ROWS)

    def _step(self, obs: Any, info: Mapping[str, Any] | None) -> Step:
        first, no = np.array([self._stacked is None]), np.array([False])
        extras = dict(self._told)
        if not isinstance(info, Mapping | None):
            raise OneiroError(f"info must be a mapping, not {info!r}", "pass the info that reset or step returned")
        if info and self._settings.action_mask and info.get("action_mask") is not None:
            mask = np.asarray(info["action_mask"], bool)
            if mask.shape != (self._codec.mask_size(),) or is_stuck(mask, self._codec.spec.action):
                raise OneiroError(
                    f"the action mask at step {self._calls} is {info['action_mask']}",
                    "give one entry for each action, and allow at least one",
                )
            extras["action_mask"] = mask[None]
        hint = "this agent sees env.render()" if self._settings.pixels else "reset returns (obs, info)"
        frame = checked_observation(self._codec, obs, hint)
        stacked = self._codec.stack(self._stacked, frame, first)
        if "action_mask" not in extras and (seen := self._codec.observed_mask(frame, no)) is not None:
            if is_stuck(seen, self._codec.spec.action).any():
                raise OneiroError(f"the action mask at step {self._calls} allows nothing", "allow at least one action")
            extras["action_mask"] = seen
        return Step(stacked, self._action, np.zeros(1, np.float32), first, no, no, extras)
