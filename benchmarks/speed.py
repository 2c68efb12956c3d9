"""Measure oneiro beside its peers and print the tables in docs/performance.md. Keep the machine quiet.

Every measurement is a fresh process. Rounds alternate between the libraries, so that a drift in the
machine's speed falls on all alike, and each figure is the median over rounds.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from processes import HERE, ONEIRO, Process, peer_python, run

STEPS = 102_400
SB3, SBX = "stable_baselines3", "sbx"
CASES = [("CartPole-v1", "small"), ("LunarLander-v3", "small"), ("LunarLander-v3", "wide")]
COMPILED = "compiled:CartPole-v1"


def ppo(python: str, library: str, env: str, sizes: str, steps: int = STEPS) -> tuple[float, Process]:
    process = run(python, str(HERE / "ppo_speed.py"), library, env, sizes, str(steps))
    return json.loads(process.output)["steps_per_second"], process


def measure_round(peers: str) -> dict[str, float]:
    figures = {}
    for env, sizes in reversed(CASES):
        for library, python in ((SBX, peers), ("simulator", peers), ("oneiro", sys.executable), (SB3, peers)):
            figures[f"{library} {env} {sizes}"], peer = ppo(python, library, env, sizes)
    # The usual number of steps would take under a second here, which is too short to time well.
    figures[f"oneiro {COMPILED} small"], _ = ppo(sys.executable, "oneiro", COMPILED, "small", 10 * STEPS)
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (run(ONEIRO, "train", "cartpole", cache=cache) for _ in range(2))
        longer = run(ONEIRO, "train", "cartpole", f"steps={10 * STEPS}", cache=cache)
    for name, process in {"peer": peer, "cold": cold, "warm": warm, "longer": longer}.items():
        figures |= {f"{name} seconds": process.seconds, f"{name} megabytes": process.megabytes}
    return figures | {"help": statistics.median(run(ONEIRO, "--help").seconds for _ in range(9))}


def report(rounds: dict[str, list[float]]) -> None:
    median = {name: statistics.median(values) for name, values in rounds.items()}

    def ratio(top: str, bottom: str) -> str:
        each = [a / b for a, b in zip(rounds[top], rounds[bottom], strict=True)]
        return f"{statistics.median(each):.1f}× ({min(each):.1f} to {max(each):.1f})"

    print("| Environment | Sizes | oneiro | SB3 | sbx-rl | Bare simulator | Against SB3 | Against sbx-rl |")
    print("| --- | --- | --- | --- | --- | --- | --- | --- |")
    for env, sizes in [(COMPILED, "small"), *CASES]:
        ours = f"oneiro {env} {sizes}"
        sb3, sbx, bare = (f"{name} {env.removeprefix('compiled:')} {sizes}" for name in (SB3, SBX, "simulator"))
        speeds = [f"{median[name]:,.0f}" for name in (ours, sb3, sbx, bare)]
        cells = [*speeds[:3], "" if env == COMPILED else speeds[3], ratio(ours, sb3), ratio(ours, sbx)]
        print(f"| `{env}` | {sizes} | {' | '.join(cells)} |")

    print("\n| Whole process | Seconds | Against SB3 | Peak memory |\n| --- | --- | --- | --- |")
    labels = {
        "peer": "Stable-Baselines3 on CartPole, small sizes, no evaluation",
        "cold": "`oneiro train cartpole`, empty cache",
        "warm": "`oneiro train cartpole`, warm cache",
        "longer": "The same with ten times the steps",
    }
    for name, label in labels.items():
        against = ratio("peer seconds", f"{name} seconds") if name in ("cold", "warm") else ""
        print(f"| {label} | {median[f'{name} seconds']:.1f} | {against} | {median[f'{name} megabytes']:.0f} MB |")
    print(f"| `oneiro --help` | {median['help']:.2f} | | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="the peers' environment; made if absent")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    python = peer_python(arguments.peers, "peers.txt")
    rounds = defaultdict(list)
    for _ in range(arguments.rounds):
        figures = measure_round(python)
        print(json.dumps(figures), file=sys.stderr, flush=True)
        for name, value in figures.items():
            rounds[name].append(value)
    report(rounds)


if __name__ == "__main__":
    main()
