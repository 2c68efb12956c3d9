"""The part of the `retro:` suite that runs in a process of its own, since stable-retro allows one emulator in each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from oneiro.core.extras import import_extra
from oneiro.core.settings import Count, Fraction, Whole
from oneiro.core.spaces import to_json
from oneiro.envs.suites.screens import Screen


@dataclass(frozen=True, kw_only=True)
class Rules(Screen):
    """How a game is played and seen. Rewards and ends are those of stable-retro's scenario."""

    size: Count = 84
    state: str | None = None
    """The start state, unless `reset` is given another; by default the game's own."""
    repeat: Count = 4
    """Frames for each step."""
    sticky: Fraction = 0.25
    """The chance, at each frame, that the previous frame's buttons are held in place of the new ones."""
    noops: Whole = 0
    """An episode starts with up to this many frames of doing nothing."""
    max_frames: Count = 108_000


class Emulator:
    def __init__(self, game: str, folder: str, rules: dict[str, Any]) -> None:
        retro = import_extra("stable_retro", "retro")
        retro.data.Integrations.add_custom_path(folder)
        self._where = retro.data.Integrations.CUSTOM
        self._env = env = retro.RetroEnv(game, inttype=self._where, render_mode="rgb_array")
        self._rules = Rules(**rules)
        self._states = {None: env.initial_state or env.em.get_state()}
        self._slots = np.array([slot for slot, button in enumerate(env.buttons) if button])
        self._masks: dict[bytes, np.ndarray] = {}
        self._nothing = np.zeros(len(env.buttons), np.uint8)
        self.buttons = [env.buttons[slot] for slot in self._slots]

    def spaces(self) -> list[Any]:
        return [to_json(self._rules.space()), to_json(spaces.MultiBinary(len(self.buttons)))]

    def reset(self, seed: int, options: dict[str, Any]) -> tuple[np.ndarray, dict]:
        env, state = self._env, options["state"]
        if state not in self._states:
            env.load_state(state, self._where)
            self._states[state] = env.initial_state
        env.initial_state = self._states[state]
        env.reset()
        self._random, self._held, self._frames = np.random.default_rng(seed), self._nothing, 0
        for _ in range(self._random.integers(self._rules.noops + 1)):
            self._frame()
        return self._rules.observe(self.render()), env.data.lookup_all()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        rules, mask, reward = self._rules, self._mask(np.asarray(action, np.uint8)), 0.0
        for draw in self._random.random(rules.repeat).tolist():
            if draw >= rules.sticky:
                self._held = mask
            reward += self._frame()
            terminated = self._env.data.is_done()
            truncated = self._frames >= rules.max_frames and not terminated
            if terminated or truncated:
                break
        return rules.observe(self.render()), reward, terminated, truncated, self._env.data.lookup_all()

    def render(self) -> np.ndarray:
        return self._env.get_screen(apply_rotation=True)

    def get_ram(self) -> np.ndarray:
        return self._env.get_ram()

    def close(self) -> None:
        self._env.close()

    def _mask(self, pressed: np.ndarray) -> np.ndarray:
        """Return the buttons that stable-retro lets through: it drops opposed directions, and START's pause."""
        if (key := pressed.tobytes()) not in self._masks:
            slots = self._nothing.copy()
            slots[self._slots] = pressed
            self._masks[key] = self._env.action_to_array(slots)[0]
        return self._masks[key]

    def _frame(self) -> float:
        env = self._env
        env.em.set_button_mask(self._held, 0)
        env.em.step()
        env.data.update_ram()
        self._frames += 1
        return env.data.current_reward()
