"""The `retro:` suite: console games through stable-retro, as `retro:Game-Console-v0`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oneiro.core import settings
from oneiro.core.errors import OneiroError, suggest
from oneiro.envs.remote.env import RemoteEnv
from oneiro.envs.suites.retro_emulator import Emulator, Rules
from oneiro.envs.suites.roms import game_files, require_rom, rom_folder


class RetroGame(RemoteEnv):
    def __init__(self, game: str, rules: Rules) -> None:
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 60 / rules.repeat}
        self.states = sorted({file.stem for file in game_files(game, "*.state")})
        self._game = game
        self._start = self._checked(rules.state)
        require_rom(game)
        arguments = {"game": game, "folder": str(rom_folder()), "rules": settings.dump(rules)}
        super().__init__(f"{Emulator.__module__}:{Emulator.__name__}", arguments)
        self.buttons: list[str] = self.call("buttons")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        return super().reset(seed=seed, options={"state": self._checked((options or {}).get("state", self._start))})

    def get_ram(self) -> np.ndarray:
        return self.call("get_ram")

    def get_action_meanings(self) -> list[str]:
        return self.buttons

    def _checked(self, state: str | None) -> str | None:
        if state is not None and state not in self.states:
            raise OneiroError(f"retro:{self._game} has no start state {state}", suggest(str(state), self.states))
        return state


class _RetroSuite:
    """Console games through stable-retro. All but Airstriker need your own ROM: see `oneiro import-rom`."""

    extra, package = "retro", "stable_retro"

    def names(self) -> Sequence[str]:
        return sorted({file.parent.name for file in game_files("*", "rom.sha")})

    def make(self, name: str, **kwargs: Any) -> RetroGame:
        return RetroGame(name, settings.build(Rules, kwargs, prefix="env.kwargs."))


SUITE = _RetroSuite()
