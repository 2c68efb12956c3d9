"""Train a peer's PPO on the benchmark's settings and print one JSON object. Runs in the peers' environment."""

import argparse
import json
import time
from importlib import import_module
from importlib.metadata import version

LANES, ROLLOUT, EPOCHS, MINIBATCH, HIDDEN = 4, 256, 4, 256, [64, 64]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["stable_baselines3", "sbx"])
    parser.add_argument("env")
    parser.add_argument("steps", type=int)
    parser.add_argument("--threads", type=int, help="PyTorch's thread count; by default its own choice")
    parser.add_argument("--whole", action="store_true", help="train in one go, as a user's script would")
    arguments = parser.parse_args()

    if arguments.threads:
        import_module("torch").set_num_threads(arguments.threads)
    env = import_module("stable_baselines3.common.env_util").make_vec_env(arguments.env, LANES, seed=0)
    model = import_module(arguments.library).PPO(
        "MlpPolicy",
        env,
        n_steps=ROLLOUT,
        n_epochs=EPOCHS,
        batch_size=MINIBATCH,
        policy_kwargs={"net_arch": HIDDEN},
        seed=0,
        device="cpu",
    )
    if not arguments.whole:
        model.learn(2 * LANES * ROLLOUT)  # Leaves compiling and other first-call costs out of the clock.
    before, start = model.num_timesteps, time.perf_counter()
    model.learn(arguments.steps - before, reset_num_timesteps=False)
    speed = (model.num_timesteps - before) / (time.perf_counter() - start)
    package = {"sbx": "sbx-rl"}.get(arguments.library, arguments.library)
    print(json.dumps({"steps_per_second": speed, "version": version(package)}))


if __name__ == "__main__":
    main()
