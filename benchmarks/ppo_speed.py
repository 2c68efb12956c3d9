"""Train one library's PPO on the benchmark's settings and print its speed as JSON. `speed.py` calls this."""

import argparse
import json
import tempfile
import time
from importlib import import_module
from typing import Any

LANES, ROLLOUT, EPOCHS, MINIBATCH, HIDDEN, LEARNING_RATE = 4, 256, 4, 256, [64, 64], 3e-4
WARM_UP_UPDATES = 2


def time_oneiro(env: str, steps: int) -> float:
    import oneiro

    algo = {
        "lanes": LANES,
        "rollout_length": ROLLOUT,
        "epochs": EPOCHS,
        "minibatch_size": MINIBATCH,
        "hidden": HIDDEN,
        "learning_rate": LEARNING_RATE,
    }
    seen: list[Any] = []
    with tempfile.TemporaryDirectory() as out:
        trainer = {"eval_every": None, "eval_episodes": 1}
        oneiro.train("ppo", env=env, steps=steps, algo=algo, trainer=trainer, out=out, callbacks=seen.append)
    start, end = seen[WARM_UP_UPDATES - 1], seen[-1]
    return (end.steps - start.steps) / (end.seconds - start.seconds)


def time_peer(library: str, env: str, steps: int) -> float:
    if library == "stable_baselines3":
        import_module("torch").set_num_threads(1)  # Its best setting for networks this small.
    model = import_module(library).PPO(
        "MlpPolicy",
        import_module("stable_baselines3.common.env_util").make_vec_env(env, LANES, seed=0),
        n_steps=ROLLOUT,
        n_epochs=EPOCHS,
        batch_size=MINIBATCH,
        learning_rate=LEARNING_RATE,
        policy_kwargs={"net_arch": HIDDEN},
        seed=0,
        device="cpu",
    )
    model.learn(WARM_UP_UPDATES * LANES * ROLLOUT)
    before, start = model.num_timesteps, time.perf_counter()
    model.learn(steps - before, reset_num_timesteps=False)
    return (model.num_timesteps - before) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["oneiro", "stable_baselines3", "sbx"])
    parser.add_argument("env")
    parser.add_argument("steps", type=int)
    library, env, steps = vars(parser.parse_args()).values()
    speed = time_oneiro(env, steps) if library == "oneiro" else time_peer(library, env, steps)
    print(json.dumps({"steps_per_second": speed}))


if __name__ == "__main__":
    main()
