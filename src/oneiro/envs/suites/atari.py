"""The `atari:` suite: the Arcade Learning Environment (Bellemare et al., 2013), as `atari:game`."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces
from PIL import Image

from oneiro.core import settings
from oneiro.core.errors import OneiroError, suggest
from oneiro.core.extras import import_extra
from oneiro.core.settings import Count, Fraction, Whole


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How a game is played and seen. A lost life ends nothing, and rewards are the game's own points."""

    sticky: Fraction
    """The chance, at each frame, that the previous frame's action is taken in place of the new one."""
    actions: Literal["all", "minimal"]
    size: Count
    grey: bool
    repeat: Count = 4
    noops: Whole = 30
    """An episode starts with up to this many frames of doing nothing."""
    max_frames: Count = 108_000


PROTOCOLS: dict[str, dict[str, Any]] = {
    "standard": {"sticky": 0.25, "actions": "all", "size": 96, "grey": True},
    "100k": {"sticky": 0.0, "actions": "minimal", "size": 64, "grey": False},
}


class AtariGame(gymnasium.Env):
    """All chance is drawn here and none in the emulator, which could be reseeded only by reloading the game."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, name: str, rules: Rules) -> None:
        ale_py = import_extra("ale_py", "atari")
        self._rules = rules
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._ale = ale = ale_py.ALEInterface()
        ale.setInt("random_seed", 0)
        ale.setFloat("repeat_action_probability", 0.0)
        ale.loadROM(ale_py.roms.get_rom_path(name))
        self._switched_on = ale.cloneState(include_rng=True)
        self._nothing = self._held = ale_py.Action.NOOP
        self._actions = ale.getLegalActionSet() if rules.actions == "all" else ale.getMinimalActionSet()
        self._screens = np.zeros((2, *ale.getScreenDims(), 3), np.uint8)
        self.observation_space = spaces.Box(0, 255, (rules.size, rules.size, 1 if rules.grey else 3), np.uint8)
        self.action_space = spaces.Discrete(len(self._actions))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        ale = self._ale
        ale.restoreState(self._switched_on)
        ale.reset_game()
        self._held = self._nothing
        for _ in range(self.np_random.integers(self._rules.noops + 1)):
            ale.act(self._nothing)
            if ale.game_over():
                ale.reset_game()
        self._screens[:] = ale.getScreenRGB()
        return self._observe(), {"lives": ale.lives()}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        ale, rules, reward = self._ale, self._rules, 0.0
        for frame, draw in enumerate(self.np_random.random(rules.repeat).tolist()):
            if draw >= rules.sticky:
                self._held = self._actions[action]
            reward += ale.act(self._held)
            terminated, truncated = ale.game_over(), ale.getEpisodeFrameNumber() >= rules.max_frames
            if terminated or truncated:
                self._screens[:] = ale.getScreenRGB()
                break
            if frame >= rules.repeat - 2:
                self._screens = self._screens[::-1]
                ale.getScreenRGB(self._screens[0])
        return self._observe(), reward, terminated, truncated, {"lives": ale.lives()}

    def render(self) -> Any:
        return self._screens[0].copy()

    def snapshot(self) -> bytes:
        """A step draws both of the frames that are merged, unless it lasts for only one."""
        screen = self._screens[0].tobytes() if self._rules.repeat == 1 else b""
        return zlib.compress(bytes([self._held.value]) + screen + self._ale.cloneState().serialize(), 1)

    def restore(self, snapshot: bytes) -> None:
        content, start = zlib.decompress(snapshot), 1
        self._held = type(self._held)(content[0])
        if self._rules.repeat == 1:
            start += self._screens[0].size
            self._screens[0].flat = np.frombuffer(content[1:start], np.uint8)
        self._ale.restoreState(type(self._switched_on)(content[start:]))

    def get_ram(self) -> np.ndarray:
        """Return the console's 128 bytes, whose addresses 0x80 to 0xFF are counted from 0."""
        return self._ale.getRAM()

    def get_action_meanings(self) -> list[str]:
        return [action.name for action in self._actions]

    def _observe(self) -> np.ndarray:
        # Games draw some objects only on every other frame, so the last two are merged.
        picture = Image.fromarray(np.maximum(*self._screens))
        if self._rules.grey:
            picture = picture.convert("L")
        size = self._rules.size
        return np.array(picture.resize((size, size), Image.Resampling.BILINEAR)).reshape(size, size, -1)


class _AtariSuite:
    """Atari 2600 games, from the Arcade Learning Environment."""

    extra, package = "atari", "ale_py"

    def names(self) -> Sequence[str]:
        ale_py = import_extra("ale_py", "atari")
        # These four need two players, and the emulator ends the process when asked to load one.
        return sorted(set(ale_py.roms.get_all_rom_ids()) - {"combat", "joust", "maze_craze", "warlords"})

    def make(self, name: str, protocol: str = "standard", **changes: Any) -> AtariGame:
        if protocol not in PROTOCOLS:
            raise OneiroError(f"unknown Atari protocol {protocol}", suggest(str(protocol), PROTOCOLS))
        return AtariGame(name, settings.build(Rules, PROTOCOLS[protocol] | changes, prefix="env.kwargs."))


SUITE = _AtariSuite()
