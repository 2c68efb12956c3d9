"""The benchmarks that a sweep can run whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from oneiro.core.errors import OneiroError, suggest
from oneiro.core.registry import SUITES

ATARI_100K = (
    *("alien", "amidar", "assault", "asterix", "bank_heist", "battle_zone", "boxing", "breakout", "chopper_command"),
    *("crazy_climber", "demon_attack", "freeway", "frostbite", "gopher", "hero", "jamesbond", "kangaroo", "krull"),
    *("kung_fu_master", "ms_pacman", "pong", "private_eye", "qbert", "road_runner", "seaquest", "up_n_down"),
)
ATARI_57 = (
    *ATARI_100K,
    *("asteroids", "atlantis", "beam_rider", "berzerk", "bowling", "centipede", "defender", "double_dunk", "enduro"),
    *("fishing_derby", "gravitar", "ice_hockey", "montezuma_revenge", "name_this_game", "phoenix", "pitfall"),
    *("riverraid", "robotank", "skiing", "solaris", "space_invaders", "star_gunner", "surround", "tennis"),
    *("time_pilot", "tutankham", "venture", "video_pinball", "wizard_of_wor", "yars_revenge", "zaxxon"),
)
CONTROL_20 = (
    *("acrobot-swingup", "ball_in_cup-catch", "cartpole-balance", "cartpole-balance_sparse", "cartpole-swingup"),
    *("cartpole-swingup_sparse", "cheetah-run", "finger-spin", "finger-turn_easy", "finger-turn_hard", "hopper-hop"),
    *("hopper-stand", "pendulum-swingup", "quadruped-run", "quadruped-walk", "reacher-easy", "reacher-hard"),
    *("walker-run", "walker-stand", "walker-walk"),
)


@dataclass(frozen=True)
class Benchmark:
    prefix: str
    names: Callable[[], Sequence[str]]
    settings: dict[str, Any] = field(default_factory=dict)
    """Its protocol, where that is not the suite's default."""

    def env_ids(self) -> list[str]:
        return [f"{self.prefix}:{name}" for name in self.names()]


BENCHMARKS = {
    "atari100k": Benchmark("atari", lambda: ATARI_100K, {"env.kwargs.protocol": "100k"}),
    "atari57": Benchmark("atari", lambda: sorted(ATARI_57)),
    "bsuite": Benchmark("bsuite", lambda: [name for name in SUITES["bsuite"].names() if "/" in name]),
    "dmc": Benchmark("dmc", lambda: CONTROL_20),
    "dmlab30": Benchmark("dmlab", lambda: [name for name in SUITES["dmlab"].names() if not name.endswith("_test")]),
    "procgen": Benchmark("procgen", lambda: SUITES["procgen"].names()),
}


def benchmark(name: str) -> Benchmark:
    if not (found := BENCHMARKS.get(str(name).lower().replace("-", ""))):
        raise OneiroError(f"unknown suite {name}", suggest(str(name), BENCHMARKS))
    return found
