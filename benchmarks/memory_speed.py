"""Time recurrent PPO beside sb3-contrib's, at the same sizes, and print the table in docs/performance.md."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any

from processes import peer_python, run

LANES, ROLLOUT, MINIBATCH, EPOCHS, UNITS, HIDDEN = 8, 128, 256, 4, 64, [64, 64]
STEPS = 30 * LANES * ROLLOUT
PEER = "sb3_contrib"
CASES = [("CartPole-v1", PEER), ("CartPole-v1", "oneiro"), ("compiled:CartPole-v1", "oneiro")]


def time_oneiro(env: str, steps: int) -> float:
    import oneiro

    algo = {"lanes": LANES, "rollout_length": ROLLOUT, "epochs": EPOCHS, "minibatch_size": MINIBATCH, "hidden": HIDDEN}
    algo |= {"memory": "lstm", "memory_units": UNITS, "sequence_length": ROLLOUT, "learning_rate": 3e-4}
    seen: list[Any] = []
    with tempfile.TemporaryDirectory() as out:
        trainer = {"eval_every": None, "eval_episodes": 1}
        oneiro.train("ppo", env=env, steps=steps, algo=algo, trainer=trainer, out=out, callbacks=seen.append)
    return (seen[-1].steps - seen[0].steps) / (seen[-1].seconds - seen[0].seconds)


def time_peer(env: str, steps: int) -> float:
    import_module("torch").set_num_threads(1)  # Its best setting for networks this small.
    make_vec_env = import_module("stable_baselines3.common.env_util").make_vec_env
    model = import_module(PEER).RecurrentPPO(
        "MlpLstmPolicy",
        make_vec_env(env, LANES, seed=0, env_kwargs={"render_mode": None}),
        n_steps=ROLLOUT,
        n_epochs=EPOCHS,
        batch_size=MINIBATCH,
        policy_kwargs={"net_arch": HIDDEN, "lstm_hidden_size": UNITS, "shared_lstm": True, "enable_critic_lstm": False},
        seed=0,
        device="cpu",
    )
    model.learn(LANES * ROLLOUT)
    before, start = model.num_timesteps, time.perf_counter()
    model.learn(steps - before, reset_num_timesteps=False)
    return (model.num_timesteps - before) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="the peers' environment; made if absent")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--case", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.case is not None:
        env, library = CASES[arguments.case]
        print(json.dumps((time_peer if library == PEER else time_oneiro)(env, STEPS)))
        return

    pythons = {PEER: peer_python(arguments.peers, "peers.txt"), "oneiro": sys.executable}
    script = str(Path(__file__).absolute())
    rounds = [
        [json.loads(run(pythons[case[1]], script, f"--case={index}").output) for index, case in enumerate(CASES)]
        for _ in range(arguments.rounds)
    ]
    print("| Environment | Library | Steps a second | Against sb3-contrib |\n| --- | --- | --- | --- |")
    for index, (env, library) in enumerate(CASES):
        speed, ratios = statistics.median(each[index] for each in rounds), [each[index] / each[0] for each in rounds]
        against = f"{statistics.median(ratios):.1f}× ({min(ratios):.1f} to {max(ratios):.1f})" if index else ""
        print(f"| `{env}` | {library} | {speed:,.0f} | {against} |")


if __name__ == "__main__":
    main()
