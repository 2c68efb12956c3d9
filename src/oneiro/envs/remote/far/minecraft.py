"""Minecraft through MineRL 0.4, under DreamerV3's protocol."""

from __future__ import annotations

import tempfile
from typing import Any

import numpy as np

# MineRL uses these names, which NumPy has since dropped.
vars(np).update({kind.__name__: kind for kind in (bool, float, int) if kind.__name__ not in vars(np)})

from minerl.herobraine.env_spec import EnvSpec  # noqa: E402
from minerl.herobraine.hero import handlers, mc  # noqa: E402

from oneiro.envs.remote.far.serving import box, discrete, parts, scratch_folder  # noqa: E402

_KEYS = ("forward", "back", "left", "right", "jump", "sneak", "attack")
_CHOICES = ("place", "equip", "craft", "nearbyCraft", "nearbySmelt")
_NOTHING = {"camera": (0, 0), **dict.fromkeys(_KEYS, 0), **dict.fromkeys(_CHOICES, "none")}
_FULL = {"health": ("life", 20), "food": ("food", 20), "air": ("air", 300)}
_JUMP_STEPS, _SLOW_ATTACK_STEPS, _STEEPEST_PITCH = 10, 30, 60


class _Mission(EnvSpec):
    """A new world of Minecraft's own making, at dawn, with mobs, until the player dies."""

    def __init__(self, size: int, break_speed: float) -> None:
        self._size, self._break_speed = size, break_speed
        super().__init__(name="Oneiro-v0")

    def create_observables(self) -> list:
        return [
            handlers.POVObservation((self._size, self._size)),
            handlers.FlatInventoryObservation(mc.ALL_ITEMS),
            handlers.EquippedItemObservation(mc.ALL_ITEMS, _default="air", _other="other"),
            handlers.ObservationFromCurrentLocation(),
            handlers.ObservationFromLifeStats(),
        ]

    def create_actionables(self) -> list:
        choosers = ("PlaceBlock", "EquipAction", "CraftAction", "CraftNearbyAction", "SmeltItemNearby")
        items = ["none", *mc.ALL_ITEMS]
        return [
            *(handlers.KeybasedCommandAction(key, mc.INVERSE_KEYMAP[key]) for key in _KEYS),
            handlers.CameraAction(),
            *(getattr(handlers, name)(items, _other="none", _default="none") for name in choosers),
        ]

    def create_agent_start(self) -> list:
        return [handlers.AgentStartBreakSpeedMultiplier(self._break_speed)]

    def create_server_world_generators(self) -> list:
        return [handlers.DefaultWorldGenerator(force_reset=True)]

    def create_server_initial_conditions(self) -> list:
        return [
            handlers.TimeInitialCondition(allow_passage_of_time=True, start_time=0),
            handlers.SpawningInitialCondition(allow_spawning=True),
        ]

    def create_server_quit_producers(self) -> list:
        return [handlers.ServerQuitWhenAnyAgentFinishes()]

    def _nothing(self, *unused: Any) -> list:
        return []

    create_rewardables = create_agent_handlers = create_monitors = create_server_decorators = _nothing
    is_from_folder = determine_success_from_rewards = get_docstring = _nothing


class Player:
    """Pays for the rise of `aim`, one of the numbers in `info`, and a little for health."""

    def __init__(
        self,
        actions: list[dict[str, Any]],
        milestones: list[str],
        aim: str,
        size: int,
        break_speed: float,
        max_steps: int,
    ) -> None:
        tempfile.tempdir = scratch_folder()  # MineRL copies the whole game there, and a crash would leave it behind.
        self._actions, self._aim, self._size, self._max_steps = actions, aim, size, max_steps
        self._attack_steps = _SLOW_ATTACK_STEPS if break_speed == 1 else 0
        self._items = sorted(set(mc.ALL_ITEMS) - {"log2"})
        self._holdable = sorted({*mc.ALL_ITEMS, "air", "other"})
        self._milestones = {item: self._items.index(item) for item in milestones}
        self._game = _Mission(size, break_speed).make()

    def spaces(self) -> list[dict[str, Any]]:
        counts = box(0, "inf", (len(self._items),))
        observed = {
            "image": box(0, 255, (self._size, self._size, 3), "uint8"),
            "inventory": counts,
            "inventory_max": counts,
            "equipped": box(0, 1, (len(self._holdable),)),
            **{name: box("-inf", "inf", (1,)) for name in _FULL},
        }
        return [parts(observed), discrete(len(self._actions))]

    def reset(self, seed: int, options: Any) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        self._game.seed(seed, seed_spaces=False)
        self._steps = self._pitch = self._jump_until = self._attack_until = 0
        self._counts = self._most = np.zeros(len(self._items), np.float32)
        self._logs = 0.0
        try:
            seen = self._game.reset()
        except EOFError as output:  # Its text is all that the launcher printed.
            raise ConnectionError(f"the game did not start\n{output}") from None
        obs, self._info = self._observe(seen)
        return obs, self._info

    def step(self, action: int) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, float]]:
        seen, _, died, trouble = self._game.step(self._held({**_NOTHING, **self._actions[action]}))
        if "error" in trouble:  # What it returned besides is a random sample.
            raise ConnectionError(f"MineRL lost the game: {trouble['error']}")
        self._steps += 1
        before = self._info
        obs, info = self._observe(seen)
        reward = info[self._aim] - before[self._aim] + 0.01 * (info["health"] - before["health"]) / 20
        self._info = info
        return obs, reward, bool(died), not died and self._steps >= self._max_steps, info

    def close(self) -> None:
        self._game.close()

    def _held(self, command: dict[str, Any]) -> dict[str, Any]:
        """Keep attacks and jumps going for long enough to have an effect, and the view off the sky and the feet."""
        if command["attack"]:
            self._attack_until = self._steps + self._attack_steps
        if self._steps < self._attack_until:
            command.update(attack=1, jump=0)
        if command["jump"]:
            self._jump_until = self._steps + _JUMP_STEPS
        if self._steps < self._jump_until:
            command.update(jump=1, forward=1)
        pitch, yaw = command["camera"]
        pitch = pitch if abs(self._pitch + pitch) <= _STEEPEST_PITCH else 0
        self._pitch += pitch
        return {**command, "camera": (pitch, yaw)}

    def _observe(self, seen: dict[str, Any]) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        inventory, log = seen["inventory"], self._milestones["log"]
        counts = np.fromiter(map(inventory.__getitem__, self._items), np.float32, len(self._items))
        counts[log] += inventory["log2"]
        self._logs += max(0.0, float(counts[log] - self._counts[log]))
        self._counts, self._most = counts, np.maximum(self._most, counts)
        equipped = np.zeros(len(self._holdable), np.float32)
        equipped[self._holdable.index(seen["equipped_items"]["mainhand"]["type"])] = 1
        obs = {"image": seen["pov"], "inventory": counts, "inventory_max": self._most, "equipped": equipped}
        reached = {f"milestone/{item}": float(self._most[place] > 0) for item, place in self._milestones.items()}
        info = {item: float(counts[place]) for item, place in self._milestones.items()}
        info.update(reached, milestones=sum(reached.values()), logs_gained=self._logs)
        info["height"] = float(seen["location_stats"]["ypos"])
        for name, (key, full) in _FULL.items():
            info[name] = float(seen["life_stats"][key])
            obs[name] = np.array([info[name] / full], np.float32)
        return obs, info
