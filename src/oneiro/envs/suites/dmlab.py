"""The `dmlab:` suite: the levels of DMLab-30 (Beattie et al., 2016; Espeholt et al., 2018), as `dmlab:level`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from oneiro.core import settings
from oneiro.core.settings import Count, Positive
from oneiro.envs.remote.child import Interpreter
from oneiro.envs.remote.env import TIMEOUT_FIX, RemoteEnv

_LEVELS = {
    "explore": "goal_locations_large goal_locations_small object_locations_large object_locations_small "
    "object_rewards_few object_rewards_many obstructed_goals_large obstructed_goals_small",
    "language": "answer_quantitative_question execute_random_task select_described_object select_located_object",
    "lasertag": "one_opponent_large one_opponent_small three_opponents_large three_opponents_small",
    "natlab": "fixed_large_map varying_map_randomized varying_map_regrowth",
    "psychlab": "arbitrary_visuomotor_mapping continuous_recognition sequential_comparison visual_search",
    "rooms": "collect_good_objects_test collect_good_objects_train exploit_deferred_effects_test "
    "exploit_deferred_effects_train keys_doors_puzzle select_nonmatching_object watermaze",
    "skymaze": "irreversible_path_hard irreversible_path_varied",
}


def _controls(yaw: int = 0, pitch: int = 0, strafe: int = 0, move: int = 0, fire: int = 0) -> list[int]:
    return [yaw, pitch, strafe, move, fire, 0, 0]  # Nothing jumps or crouches.


def _action_set(turns: dict[str, int], tilts: dict[str, int]) -> dict[str, list[int]]:
    return {
        "forward": _controls(move=1),
        "back": _controls(move=-1),
        "strafe left": _controls(strafe=-1),
        "strafe right": _controls(strafe=1),
        **{f"turn {name}": _controls(yaw=yaw) for name, yaw in turns.items()},
        **{f"look {name}": _controls(pitch=pitch) for name, pitch in tilts.items()},
        **{f"forward {name}": _controls(yaw=yaw, move=1) for name, yaw in turns.items()},
        "fire": _controls(fire=1),
    }


ACTION_SETS = {
    "popart": _action_set({"left": -10, "right": 10, "hard left": -60, "hard right": 60}, {"down": 10, "up": -10}),
    "impala": _action_set({"left": -20, "right": 20}, {}),
}


@dataclass(frozen=True, kw_only=True)
class Rules:
    actions: Literal["popart", "impala"] = "popart"
    size: Count = 64
    repeat: Count = 4
    held_out: bool = False
    """Play the level's evaluation variant, with layouts that training never draws. A `_test` level always does."""
    terminal: bool = True
    """The engine does not say whether time ran out, so every end is terminal, or none is."""
    timeout: Positive = 300.0
    """Seconds for one step or reset. A reset may compile a map."""


class LabLevel(RemoteEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, name: str, rules: Rules) -> None:
        self._actions = ACTION_SETS[rules.actions]
        held_out = rules.held_out or name.endswith("_test")
        level = {"level": name.replace("_train", "_test") if held_out else name, "held_out": held_out}
        play = {"actions": list(self._actions.values()), "repeat": rules.repeat, "terminal": rules.terminal}
        super().__init__(
            "oneiro.envs.remote.far.dmlab:Level",
            level | play | {"size": rules.size},
            interpreter=SUITE.interpreter,
            timeout=rules.timeout,
            if_hung=TIMEOUT_FIX,
        )

    def get_action_meanings(self) -> list[str]:
        return list(self._actions)


class _LabSuite:
    """DeepMind Lab's DMLab-30 levels."""

    extra, package = None, "deepmind_lab"
    interpreter = Interpreter("ONEIRO_DMLAB_PYTHON", package)

    def names(self) -> Sequence[str]:
        return [f"{family}_{level}" for family, levels in _LEVELS.items() for level in levels.split()]

    def make(self, name: str, **kwargs: Any) -> LabLevel:
        return LabLevel(name, settings.build(Rules, kwargs, prefix="env.kwargs."))


SUITE: _LabSuite = _LabSuite()
