"""Measure PPO on Atari's Pong beside Stable-Baselines3, and print the table in docs/performance.md.

Keep the machine quiet. Both see four grey frames of 84 × 84 through the network of Mnih et al. (2015).
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from processes import peer_python, run

LANES, ROLLOUT, EPOCHS, MINIBATCH, UPDATES = 8, 128, 4, 256, 3


def time_oneiro() -> float:
    import oneiro

    env = {"id": "atari:pong", "kwargs": {"sticky": 0, "actions": "minimal", "size": 84}, "frame_stack": 4}
    algo = {"lanes": LANES, "rollout_length": ROLLOUT, "epochs": EPOCHS, "minibatch_size": MINIBATCH}
    budget = {"steps": (UPDATES + 1) * LANES * ROLLOUT, "goal": {"episodes": 1, "max_steps": 1}}
    seen: list[Any] = []
    with tempfile.TemporaryDirectory() as out:
        oneiro.train("ppo", env=env, algo=algo, trainer={"eval_every": None}, out=out, callbacks=seen.append, **budget)
    return (seen[-1].steps - seen[0].steps) / (seen[-1].seconds - seen[0].seconds)


def time_peer(threads: int) -> float:
    import ale_py  # noqa: F401  It registers the games.
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    torch.set_num_threads(threads)
    envs = VecFrameStack(make_atari_env("PongNoFrameskip-v4", LANES, seed=0, env_kwargs={"render_mode": None}), 4)
    model = PPO("CnnPolicy", envs, n_steps=ROLLOUT, n_epochs=EPOCHS, batch_size=MINIBATCH, seed=0, device="cpu")
    model.learn(LANES * ROLLOUT)
    start = time.perf_counter()
    model.learn(UPDATES * LANES * ROLLOUT, reset_num_timesteps=False)
    return UPDATES * LANES * ROLLOUT / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="the peers' environment; made if absent")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--here", help="time `oneiro`, or the peer on this many threads, in this process")
    arguments = parser.parse_args()
    if arguments.here:
        print(time_oneiro() if arguments.here == "oneiro" else time_peer(int(arguments.here)))
        return

    peers = peer_python(arguments.peers, "peers.txt")
    players = ((sys.executable, "oneiro"), (peers, "1"), (peers, "2"))
    rounds = [
        [float(run(python, __file__, "--here", who).output.split()[-1]) for python, who in players]
        for _ in range(arguments.rounds)
    ]
    speeds = " | ".join(f"{statistics.median(column):,.0f}" for column in zip(*rounds, strict=True))
    ratios = [ours / max(theirs) for ours, *theirs in rounds]
    print("| oneiro | SB3, one thread | SB3, two threads | Against the faster |\n| --- | --- | --- | --- |")
    print(f"| {speeds} | {statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f}) |")


if __name__ == "__main__":
    main()
