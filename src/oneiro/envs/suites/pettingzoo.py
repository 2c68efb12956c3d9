"""The `pettingzoo:` suite: the cooperative games in PettingZoo's parallel registry (Terry et al., 2021)."""

from collections.abc import Sequence
from typing import Any

import gymnasium

from oneiro.core.errors import OneiroError, suggest
from oneiro.core.extras import import_extra
from oneiro.envs.parallel import ParallelTeam

_COMPETITIVE = {"simple_adversary", "simple_crypto", "simple_push", "simple_tag", "simple_world_comm"}
_COMPETITIVE_FAMILIES = {"atari", "classic"}


def _games() -> dict[str, Any]:
    """Return the newest version of each game by its bare name."""
    pettingzoo = import_extra("pettingzoo", "pettingzoo")
    import_extra("mpe2", "pettingzoo")  # It registers its own.
    return {spec.name: spec for spec in sorted(pettingzoo.parallel_registry.values(), key=lambda s: s.version or 0)}


def _is_cooperative(spec: Any) -> bool:
    return "cooperative" in spec.name or not (spec.name in _COMPETITIVE or spec.namespace in _COMPETITIVE_FAMILIES)


class _RestartTimer(gymnasium.Wrapper):
    """The zombies' timer runs on through a reset, which would make each episode depend on the one before."""

    def __init__(self, env: gymnasium.Env, timer: Any) -> None:
        super().__init__(env)
        self._timer = timer

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._timer.reset()
        return self.env.reset(seed=seed, options=options)


class _PettingZooSuite:
    """PettingZoo's cooperative games and the particle environments, for teams."""

    extra = "pettingzoo"
    package = "mpe2"
    name_form = "NAME"

    def names(self) -> Sequence[str]:
        return sorted(name for name, spec in _games().items() if _is_cooperative(spec))

    def make(self, name: str, state: bool | None = None, **kwargs: Any) -> gymnasium.Env:
        if (spec := _games().get(name)) is None:
            fix = suggest(name, self.names()).replace("did you mean ", "did you mean pettingzoo:")
            raise OneiroError(f"unknown environment pettingzoo:{name}", fix)
        if not _is_cooperative(spec):
            raise OneiroError(
                f"the agents of pettingzoo:{name} play against each other, and oneiro trains one team on one reward",
                "choose a cooperative game, or give your own ParallelEnv in which the opponents are scripted",
            )
        if state is None:
            # The particles' state only repeats their observations, and the walkers' raises once one has fallen.
            state = spec.namespace != "mpe" and name != "multiwalker"
        if not isinstance(state, bool):
            raise OneiroError(f"env.kwargs.state cannot be {state!r}", "give true or false")
        try:
            game = spec.make(**{"render_mode": "rgb_array"} | kwargs)
        except ModuleNotFoundError as error:
            if not str(spec.entry_point).startswith("pettingzoo."):
                raise
            raise OneiroError(
                f"pettingzoo:{name} needs {error.name}, which is not installed",
                f'run pip install "pettingzoo[{spec.namespace}]"',
            ) from None
        team = ParallelTeam(game, state=state)
        timer = getattr(game.unwrapped, "zombie_spawn_interval", None)
        return team if timer is None else _RestartTimer(team, timer)


SUITE = _PettingZooSuite()
