"""Train one library's PPO on the benchmark's settings and print its speed after the first update, as JSON."""

import argparse
import functools
import itertools
import json
import tempfile
import time
from importlib import import_module
from typing import Any, NamedTuple

HIDDEN, LEARNING_RATE, EPOCHS = [64, 64], 3e-4, 4


class Sizes(NamedTuple):
    lanes: int
    rollout: int
    minibatch: int


SIZES = {"small": Sizes(4, 256, 256), "wide": Sizes(16, 1024, 64)}


def time_oneiro(env: str, sizes: Sizes, steps: int) -> float:
    import oneiro

    algo = {
        "lanes": sizes.lanes,
        "rollout_length": sizes.rollout,
        "epochs": EPOCHS,
        "minibatch_size": sizes.minibatch,
        "hidden": HIDDEN,
        "learning_rate": LEARNING_RATE,
    }
    seen: list[Any] = []
    with tempfile.TemporaryDirectory() as out:
        trainer = {"eval_every": None, "eval_episodes": 1}
        oneiro.train("ppo", env=env, steps=steps, algo=algo, trainer=trainer, out=out, callbacks=seen.append)
    start, end = seen[0], seen[-1]
    return (end.steps - start.steps) / (end.seconds - start.seconds)


def time_peer(library: str, env: str, sizes: Sizes, steps: int) -> float:
    if library == "stable_baselines3":
        import_module("torch").set_num_threads(1)  # Its best setting for networks this small.
    # Left to itself, make_vec_env asks for rendering, and LunarLander then simulates its exhaust as well.
    make_vec_env = import_module("stable_baselines3.common.env_util").make_vec_env
    envs = make_vec_env(env, sizes.lanes, seed=0, env_kwargs={"render_mode": None})
    model = import_module(library).PPO(
        "MlpPolicy",
        envs,
        n_steps=sizes.rollout,
        n_epochs=EPOCHS,
        batch_size=sizes.minibatch,
        learning_rate=LEARNING_RATE,
        policy_kwargs={"net_arch": HIDDEN},
        seed=0,
        device="cpu",
    )
    model.learn(sizes.lanes * sizes.rollout)
    before, start = model.num_timesteps, time.perf_counter()
    model.learn(steps - before, reset_num_timesteps=False)
    return (model.num_timesteps - before) / (time.perf_counter() - start)


def time_simulator(env: str, sizes: Sizes, steps: int) -> float:
    """Step the bare environments with random actions: the limit for any library on one core."""
    import gymnasium
    import numpy as np

    envs = [gymnasium.make(env) for _ in range(sizes.lanes)]
    for lane, simulator in enumerate(envs):
        simulator.reset(seed=lane)
    actions = np.random.default_rng(0).integers(envs[0].action_space.n, size=steps)
    start = time.perf_counter()
    for simulator, action in zip(itertools.cycle(envs), actions):
        if any(simulator.step(action)[2:4]):
            simulator.reset()
    return steps / (time.perf_counter() - start)


def main() -> None:
    timers = {"oneiro": time_oneiro, "simulator": time_simulator}
    timers |= {library: functools.partial(time_peer, library) for library in ("stable_baselines3", "sbx")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=timers)
    parser.add_argument("env")
    parser.add_argument("sizes", choices=SIZES)
    parser.add_argument("steps", type=int)
    arguments = parser.parse_args()
    speed = timers[arguments.library](arguments.env, SIZES[arguments.sizes], arguments.steps)
    print(json.dumps({"steps_per_second": speed}))


if __name__ == "__main__":
    main()
