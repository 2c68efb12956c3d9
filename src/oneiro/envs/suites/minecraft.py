"""The `minecraft:` suite: DreamerV3's tasks in MineRL (Guss et al., 2019), as `minecraft:diamond`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from oneiro.core import settings
from oneiro.core.errors import TrainingError, warn
from oneiro.core.settings import Count, Positive
from oneiro.envs.remote.child import Interpreter
from oneiro.envs.remote.env import TIMEOUT_FIX, RemoteEnv

MILESTONES = (
    "log",
    "planks",
    "stick",
    "crafting_table",
    "wooden_pickaxe",
    "cobblestone",
    "stone_pickaxe",
    "iron_ore",
    "furnace",
    "iron_ingot",
    "iron_pickaxe",
    "diamond",
)
_MOVES: dict[str, dict[str, Any]] = {
    "nothing": {},
    "attack": {"attack": 1},
    "look up": {"camera": (-15, 0)},
    "look down": {"camera": (15, 0)},
    "turn left": {"camera": (0, -15)},
    "turn right": {"camera": (0, 15)},
    **{key: {key: 1} for key in ("forward", "back", "left", "right")},
    "jump": {"jump": 1, "forward": 1},
    "place dirt": {"place": "dirt"},
}
_CRAFTS: dict[str, dict[str, Any]] = {
    **{f"craft {item}": {"craft": item} for item in ("planks", "stick", "crafting_table")},
    "place crafting_table": {"place": "crafting_table"},
    **{f"craft {kind}_pickaxe": {"nearbyCraft": f"{kind}_pickaxe"} for kind in ("wooden", "stone", "iron")},
    **{f"equip {kind}_pickaxe": {"equip": f"{kind}_pickaxe"} for kind in ("stone", "wooden", "iron")},
    "craft furnace": {"nearbyCraft": "furnace"},
    "place furnace": {"place": "furnace"},
    "smelt iron_ingot": {"nearbySmelt": "iron_ingot"},
}
_TASKS = {"diamond": (_MOVES | _CRAFTS, "milestones"), "wood": (_MOVES, "logs_gained"), "climb": (_MOVES, "height")}
"""The actions, and the number whose rise is paid."""
_CRASHED = "episode/crashed"
_MOST_CRASHES, _STEPS_THAT_FORGIVE = 3, 100


@dataclass(frozen=True, kw_only=True)
class Rules:
    size: Count = 64
    break_speed: Positive = 100.0
    """How much faster blocks break. At 1, an attack is held for 30 steps."""
    max_steps: Count = 36_000
    timeout: Positive = 600.0
    """Seconds for one step or reset. The first reset starts the game."""


class Minecraft(RemoteEnv):
    """The game crashes now and then. That cuts the episode as a time limit would, and the next has a new game."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012
    reports = (*(f"milestone/{item}" for item in MILESTONES), _CRASHED)

    def __init__(self, name: str, rules: Rules) -> None:
        self._actions, aim = _TASKS[name]
        self._crashes, self._steps_since_crash, self._running = 0, 0, True
        kwargs = asdict(rules) | {"actions": list(self._actions.values()), "milestones": MILESTONES, "aim": aim}
        super().__init__(
            "oneiro.envs.remote.far.minecraft:Player",
            {key: value for key, value in kwargs.items() if key != "timeout"},
            interpreter=SUITE.interpreter,
            timeout=rules.timeout,
            if_hung=TIMEOUT_FIX,
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        while True:
            try:
                if not self._running:
                    self.start()
                    self._running = True
                self._obs, self._info = super().reset(seed=seed, options=options)
                return self._obs, self._info | {_CRASHED: 0.0}
            except TrainingError as error:
                self._survive(error)

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        try:
            self._obs, reward, terminated, truncated, self._info = super().step(action)
        except TrainingError as error:
            self._survive(error)
            return self._obs, 0.0, False, True, self._info | {_CRASHED: 1.0}
        self._steps_since_crash += 1
        return self._obs, reward, terminated, truncated, self._info | {_CRASHED: 0.0}

    def get_action_meanings(self) -> list[str]:
        return list(self._actions)

    def _draw(self) -> Any:
        return self._obs["image"]  # The game may have crashed since.

    def _survive(self, error: TrainingError) -> None:
        self.close()
        self._crashes = 1 if self._steps_since_crash >= _STEPS_THAT_FORGIVE else self._crashes + 1
        self._steps_since_crash, self._running = 0, False
        cause, *fixes = str(error).splitlines()
        if self._crashes >= _MOST_CRASHES:
            needs = "it needs Java 8, a display such as Xvfb, and over 2 GB of memory for each lane"
            raise TrainingError(f"Minecraft crashed {self._crashes} times in a row: {cause}", *fixes, needs) from None
        warn(f"Minecraft crashed, and will be started again: {cause}")


class _MinecraftSuite:
    """Minecraft Diamond, and two easier tasks."""

    extra, package = None, "minerl"
    interpreter = Interpreter("ONEIRO_MINECRAFT_PYTHON", "minerl 0.4.4")

    def names(self) -> Sequence[str]:
        return list(_TASKS)

    def make(self, name: str, **kwargs: Any) -> Minecraft:
        return Minecraft(name, settings.build(Rules, kwargs, prefix="env.kwargs."))


SUITE: _MinecraftSuite = _MinecraftSuite()
