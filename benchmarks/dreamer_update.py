"""Train one library's DreamerV3 at size 1m and print the median seconds of an update, as JSON.

Both get the same random environment, with 6 continuous actions, and batches of 16 × 64 with a horizon of 15.
"""

import argparse
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

SPACES = {"state": Box(-1, 1, (24,)), "pixels": Box(0, 255, (64, 64, 3), np.uint8)}
UPDATES = {"state": 24, "pixels": 12}
UNTIMED = 4


class Noise(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    action_space = Box(-1, 1, (6,))

    def __init__(self, kind: str, render_mode: str | None = None) -> None:
        self.observation_space = Dict({kind: SPACES[kind]})

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        return self.observation_space.sample(), float(action[0]), False, False, {}


def time_oneiro(kind: str) -> list[float]:
    """Time whole advances, which also act, sample the replay and refresh its states."""
    import oneiro

    ends: list[float] = []

    def watch(progress: oneiro.Progress) -> bool:
        ends.extend([time.perf_counter()] if progress.stage == "train" else [])
        return len(ends) == UPDATES[kind] // 4

    # One lane at this ratio makes four updates in an advance.
    algo = {"preset": "1m", "lanes": 1, "train_ratio": 1024, "capacity": 10_000}
    env = {"id": lambda: Noise(kind), "time_limit": 500}
    with tempfile.TemporaryDirectory() as out:
        trainer = {"eval_every": None, "eval_episodes": 1, "checkpoint_minutes": 60, "precision": "float32"}
        oneiro.train("dreamer-v3", env=env, algo=algo, trainer=trainer, out=out, callbacks=watch, quiet=True)
    return [(end - start) / 4 for start, end in itertools.pairwise(ends)]


def time_sheeprl(kind: str, *, compiled: bool) -> list[float]:
    """Time its update function alone."""
    module, seconds = import_module("sheeprl.algos.dreamer_v3_5.dreamer_v3_5"), []
    update = module.train

    def timed(*args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        result = update(*args, **kwargs)
        seconds.append(time.perf_counter() - start)
        return result

    module.train = timed
    gymnasium.register("Noise-v0", Noise, max_episode_steps=500, kwargs={"kind": kind})
    keys = {"cnn": "[pixels]" if kind == "pixels" else "[]", "mlp": "[state]" if kind == "state" else "[]"}
    sys.argv[1:] = [
        *["exp=dreamer_v3_5", "algo=dreamer_v3_5_1M", "env=gym", "env.id=Noise-v0", "env.num_envs=1"],
        *["env.sync_env=True", "env.capture_video=False", "algo.run_test=False", "metric.log_level=0"],
        *["checkpoint.save_last=False", "buffer.size=10000", "buffer.memmap=False", "buffer.checkpoint=False"],
        *["fabric.accelerator=cpu", "fabric.precision=32-true", f"num_threads={len(os.sched_getaffinity(0))}"],
        *["algo.replay_ratio=1", "algo.learning_starts=128", f"algo.total_steps={128 + UPDATES[kind]}"],
        *[f"algo.compile.enabled={compiled}", "algo.compile.mode=default", "algo.compile.player=False"],
        *[f"algo.{group}_keys.{part}={names}" for group, names in keys.items() for part in ("encoder", "decoder")],
    ]
    import_module("sheeprl.cli").run()
    return seconds[UNTIMED:]


def time_yardstick() -> list[float]:
    """U: one product of two 2048 × 2048 matrices."""
    import jax

    matrix, product, seconds = jax.numpy.ones((2048, 2048)), jax.jit(lambda x: x @ x), []
    for _ in range(25):
        start = time.perf_counter()
        product(matrix).block_until_ready()
        seconds.append(time.perf_counter() - start)
    return seconds[UNTIMED:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["oneiro", "sheeprl", "sheeprl-compiled"])
    parser.add_argument("kind", choices=list(SPACES))
    arguments = parser.parse_args()
    if arguments.library == "oneiro":
        figures = {"seconds": time_oneiro(arguments.kind), "U": time_yardstick()}
    else:
        figures = {"seconds": time_sheeprl(arguments.kind, compiled=arguments.library.endswith("compiled"))}
    print(json.dumps({name: statistics.median(values) for name, values in figures.items()}))


if __name__ == "__main__":
    main()
