"""A PettingZoo `ParallelEnv` as one Gymnasium environment, whose spaces have a key for each agent."""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from oneiro.core.errors import OneiroError
from oneiro.core.spaces import FlatSpace
from oneiro.core.spec import PRESENT, is_privileged
from oneiro.envs.codec import blank

STATE = "privileged_state"


def is_pettingzoo(cls: type, api: str = "ParallelEnv") -> bool:
    # Nothing can derive from PettingZoo's classes until somebody has imported it.
    return "pettingzoo" in sys.modules and issubclass(cls, getattr(sys.modules["pettingzoo"], api))


def as_one_env(made: Any) -> Any:
    """Wrap a `ParallelEnv`, and return anything else as it is."""
    if is_pettingzoo(type(made), "AECEnv"):
        raise OneiroError(
            "this PettingZoo environment takes turns, and only the parallel API is supported",
            "give its parallel_env, or convert it with pettingzoo.utils.aec_to_parallel",
        )
    return ParallelTeam(made) if is_pettingzoo(type(made)) else made


class ParallelTeam(gymnasium.Env):
    """Pays the sum of the agents' rewards over their greatest number, and ends when none is left.

    An agent that is out of the game observes zeros, and its action is dropped.
    """

    def __init__(self, game: Any, *, state: bool = True) -> None:
        self.game, self.metadata = game, getattr(game, "metadata", self.metadata)
        self.render_mode = getattr(game, "render_mode", None)
        # Masks in `info`, and a state without a space, show only once an episode has begun.
        _, infos = game.reset(seed=0)
        self._names = {agent: str(agent) for agent in game.possible_agents}
        if bad := [name for name in self._names.values() if "/" in name or is_privileged(name)]:
            raise OneiroError(f"an agent cannot be named {bad[0]}", "choose a name without / or a leading `privileged`")
        self._masks = {
            agent: np.ones_like(info["action_mask"], np.int8)
            for agent, info in infos.items()
            if agent in self._names and "action_mask" in info
        }
        own = {agent: self._own_space(agent) for agent in self._names}
        self._blank = {agent: _blank(game.observation_space(agent)) for agent in self._names}
        self._masked = [agent for agent, space in own.items() if "action_mask" in getattr(space, "spaces", ())]
        parts = {self._names[agent]: space for agent, space in own.items()}
        parts[PRESENT] = spaces.Dict({name: spaces.Discrete(2) for name in self._names.values()})
        self._flattens = False
        if state and (state_space := _state_space(game)) is not None:
            self._flattens = _is_grid(state_space)
            parts[STATE] = spaces.flatten_space(state_space) if self._flattens else state_space
        self._has_state = STATE in parts
        self.observation_space = spaces.Dict(parts)
        self.action_space = spaces.Dict({name: game.action_space(agent) for agent, name in self._names.items()})
        self._playing: list[Any] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        observations, infos = self.game.reset(seed=seed, options=options)
        self._playing = list(self.game.agents)
        return self._observe(observations, infos, self._playing), self._info({}, infos)

    def step(self, action: Mapping[str, Any]) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        actions = {agent: action[self._names[agent]] for agent in self._playing}
        observations, rewards, dead, cut, infos = self.game.step(actions)
        self._playing = [agent for agent in self.game.agents if not (dead.get(agent) or cut.get(agent))]
        # If time ran out for any of the last agents, the team could have gone on, and those still have a value.
        stopped = [] if self._playing else [agent for agent in cut if cut[agent] and not dead.get(agent)]
        obs, reward = self._observe(observations, infos, self._playing or stopped), sum(rewards.values())
        terminated = not (self._playing or stopped)
        return obs, float(reward) / len(self._names), terminated, bool(stopped), self._info(rewards, infos)

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        with contextlib.ExitStack() as stack:
            # Games close by shutting down all of pygame, after which no other in this process could draw.
            if (pygame := sys.modules.get("pygame")) and self.render_mode != "human":
                stack.callback(vars(pygame).update, quit=pygame.quit)
                vars(pygame).update(quit=lambda: None)
            self.game.close()

    def _own_space(self, agent: Any) -> spaces.Space:
        space = self.game.observation_space(agent)
        if agent not in self._masks:
            return space
        return spaces.Dict(observation=space, action_mask=spaces.MultiBinary(self._masks[agent].size))

    def _observe(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], present: list[Any]) -> dict[str, Any]:
        obs = {name: observations.get(agent, self._blank[agent]) for agent, name in self._names.items()}
        for agent, anything in self._masks.items():
            name, mask = self._names[agent], infos.get(agent, {}).get("action_mask", anything)
            obs[name] = {"observation": obs[name], "action_mask": np.asarray(mask, np.int8)}
        for agent in self._masked:
            if agent in self._playing and not np.any(obs[self._names[agent]]["action_mask"]):
                raise OneiroError(f"the action mask of {agent} allows nothing", "allow at least one action")
        obs[PRESENT] = {name: int(agent in present) for agent, name in self._names.items()}
        if self._has_state:
            obs[STATE] = np.ravel(self.game.state()) if self._flattens else self.game.state()
        return obs

    def _info(self, rewards: Mapping[Any, Any], infos: Mapping[Any, Any]) -> dict[str, Any]:
        info: dict[str, Any] = {}
        for agent, name in self._names.items():
            info |= {f"{name}/{key}": value for key, value in infos.get(agent, {}).items()}
            info[f"{name}/reward"] = float(rewards.get(agent, 0))
        return info


def _state_space(game: Any) -> spaces.Space | None:
    try:
        shape = np.shape(game.state())
    except NotImplementedError:
        return None
    return game.state_space if hasattr(game, "state_space") else spaces.Box(-np.inf, np.inf, shape)


def _is_grid(space: spaces.Space) -> bool:
    """Whether it has a picture's three axes and another range, for which it would be refused as ambiguous."""
    return isinstance(space, spaces.Box) and len(space.shape) == 3 and space.high.max() not in (1, 255)


def _blank(space: spaces.Space) -> Any:
    flat = FlatSpace(space, "obs")
    return flat.value({key: blank(leaf) for key, leaf in flat.leaves.items()})
