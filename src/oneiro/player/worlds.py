"""The real side of a session: a simulator, or recordings where there is none."""

import contextlib
import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import gymnasium
import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.core.spaces import Choices
from oneiro.core.step import Action, Step
from oneiro.data.recordings import Recordings
from oneiro.envs.codec import Codec
from oneiro.envs.gymnasium_ids import explain_failure
from oneiro.envs.settings import EnvSettings
from oneiro.envs.tasks.single import REPORT
from oneiro.numerics.trees import merge_axes
from oneiro.player.wire import Picture, compressed, side_by_side


@dataclass(frozen=True)
class Sight:
    """One row of a world, real or dreamt."""

    step: Step
    """Of one lane."""
    picture: Picture | None
    place: Any
    """What its world needs to go on from here."""
    report: dict[str, float] = field(default_factory=dict)
    """What a task says here, by the keys of `Step.extras`."""


class World(Protocol):
    codec: Codec

    def start(self, seed: int) -> Sight: ...

    def go(self, sight: Sight, action: Action) -> Sight:
        """Go on from any earlier sight. The action that was really taken is the new step's `prev_action`."""


class _Trail(NamedTuple):
    seed: int
    actions: list[Any]
    """Shared by the sights of an episode, each of which has taken the first `elapsed`."""
    elapsed: int


class Simulation:
    """A `World` that returns to an earlier step by repeating the episode from its seed."""

    def __init__(self, env: gymnasium.Env, settings: EnvSettings, max_steps: int) -> None:
        self.env, self.settings, self._max_steps = env, settings, max_steps
        self.codec = Codec(env.observation_space, env.action_space, settings)
        self._renders = env.render_mode == "rgb_array" and not settings.pixels
        self._at: _Trail | None = None
        self.latest: tuple[Any, Any, Any] = (None, None, None)
        """The action, the reward and the observation of the latest step, in the environment's own terms."""
        self.trouble: str | None = None
        """Why there are no pictures."""

    def start(self, seed: int) -> Sight:
        obs, info = self.env.reset(seed=seed)
        self._at, self.latest = _Trail(seed, [], 0), (None, None, obs)
        return self._sight(None, self.codec.spec.zero_action(1), obs, 0, False, False, info)

    def go(self, sight: Sight, action: Action) -> Sight:
        seed, actions, elapsed = self._at if sight.place is self._at and self._at else self._return_to(sight)
        actions.append(raw := self.codec.actions.rows(self.codec.write(action))[0])
        obs, reward, terminated, truncated, info = self.env.step(copy.deepcopy(raw))
        self._at, self.latest = _Trail(seed, actions, elapsed + 1), (raw, reward, obs)
        return self._sight(sight, action, obs, reward, terminated, truncated or elapsed + 1 >= self._max_steps, info)

    def _return_to(self, sight: Sight) -> _Trail:
        seed, actions, elapsed = sight.place
        self._at, obs = None, self.env.reset(seed=seed)[0]
        for action in actions[:elapsed]:
            obs = self.env.step(copy.deepcopy(action))[0]
        found, before = self.codec.read(self._flat(obs)), self.codec.spec.newest_frame(sight.step.obs)
        if not all(np.array_equal(found[key], before[key]) for key in found):
            raise LostPlace("this simulator does not repeat an episode from its seed, so a new one was started")
        return _Trail(seed, actions[:elapsed], elapsed)

    def _sight(
        self, before: Sight | None, action: Action, obs: Any, reward: Any, terminal: Any, cut: Any, info: dict[str, Any]
    ) -> Sight:
        raw, first = self._flat(obs), np.array([before is None])
        frame = self.codec.read(raw)
        stacked = self.codec.stack(before.step.obs if before else None, frame, first)
        extras = {}
        if self.settings.action_mask and info.get("action_mask") is not None:
            extras["action_mask"] = np.asarray(info["action_mask"], bool)[None] | bool(terminal or cut)
        elif self.codec.observed_mask.keys:
            extras["action_mask"] = self.codec.observed_mask(frame, np.array([bool(terminal or cut)]))
        flags = (np.array([bool(flag)]) for flag in (terminal or cut, terminal))
        step = Step(stacked, action, np.asarray(reward, np.float32).reshape(1), first, next(flags), next(flags), extras)
        # Where the environment's own picture needs no conversion, it is better than the one that the network gets.
        plain = {key: x for key, x in raw.items() if x.dtype == np.uint8 and x.shape[3:] == (3,)}
        return Sight(step, self._rendered() or picture_of(self.codec, frame | plain), self._at, info.get(REPORT, {}))

    def _flat(self, obs: Any) -> dict[str, np.ndarray]:
        return {key: x[None] for key, x in self.codec.observations.arrays(obs).items()}

    def _rendered(self) -> Picture | None:
        if self._renders:
            try:
                return compressed(np.asarray(self.env.render(), np.uint8))
            except Exception as error:
                failure = error if isinstance(error, OneiroError) else explain_failure("drawing the picture", error)
                self._renders, self.trouble = False, str(failure)
        return None


class LostPlace(OneiroError):
    """A world could not return to an earlier step."""


class Playback:
    """A `World` whose actions are the recorded ones, whatever is asked for. A seed counts its episodes."""

    def __init__(self, recordings: Recordings, codec: Codec) -> None:
        self._recordings, self.codec = recordings, codec

    def start(self, seed: int) -> Sight:
        return self._sight(seed % len(self._recordings.episodes), 0)

    def go(self, sight: Sight, action: Action) -> Sight:
        return self._sight(sight.place[0], sight.place[1] + 1)

    def _sight(self, episode: int, row: int) -> Sight:
        rows = merge_axes(self._recordings.read(np.array([episode]), np.array([max(0, row - 1)]), 1 + (row > 0)))
        step = Step(*({k: x[-1:] for k, x in part.items()} if isinstance(part, dict) else part[-1:] for part in rows))
        step = step._replace(last=np.array([row + 1 >= self._recordings.seen[episode]]), extras={})
        return Sight(step, picture_of(self.codec, self.codec.spec.newest_frame(step.obs)), (episode, row))


def cameras(codec: Codec, frame: dict[str, np.ndarray]) -> list[np.ndarray]:
    return [frame[f.key][0] for f in codec.frame_fields if f.kind == "image" and f.key in frame]


def picture_of(codec: Codec, frame: dict[str, np.ndarray]) -> Picture | None:
    return compressed(side_by_side(found)) if (found := cameras(codec, frame)) else None


def meanings_of(world: World | None, codec: Codec) -> list[str] | None:
    """Return the names of a discrete action's values, from a task's table, or if they are given as Atari's are."""
    if isinstance(space := codec.actions.space, Choices):
        return space.names
    with contextlib.suppress(AttributeError):
        return list(map(str, world.env.get_wrapper_attr("get_action_meanings")()))  # type: ignore[union-attr]
    return None
