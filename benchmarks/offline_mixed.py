"""Record a mix of good and random Pendulum episodes, then train `bc` and `iql` on it and print their returns."""

import argparse
import tempfile
from pathlib import Path

from processes import ONEIRO, run

import oneiro

EXPERT_EPISODES, RANDOM_EPISODES, UPDATES = 20, 80, 10_000
SHARED = {"hidden": [64, 64], "batch_size": 256}
OWN = {"bc": {}, "iql": {"discount": 0.98}}


def record_mix(folder: Path) -> Path:
    expert, good, poor, mix = (str(folder / name) for name in ("expert", "good", "poor", "mix"))
    if not Path(mix).exists():
        run(ONEIRO, "train", "pendulum", "--out", expert)
        run(ONEIRO, "record", expert, "--episodes", str(EXPERT_EPISODES), "--out", good)
        run(ONEIRO, "record", "random", "--env", "Pendulum-v1", "--episodes", str(RANDOM_EPISODES), "--out", poor)
        run(ONEIRO, "data", "combine", good, poor, "--out", mix)
    return Path(mix)


def mean_return(name: str, data: Path, seed: int) -> float | None:
    """The last checkpoint is judged: choosing one by playing would not be learning offline."""
    settings = {"goal": "pendulum", "steps": UPDATES, "algo": SHARED | OWN[name], "trainer": {"eval_every": None}}
    return oneiro.train(
        name, data=data, seed=seed, out=data.parent / f"{name}-{seed}", quiet=True, **settings
    ).mean_return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="keep the recordings and the runs in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = record_mix(Path(arguments.out or scratch).absolute())
        returns = [episode.rewards.sum() for episode in oneiro.open_dataset(data)]
        print(f"The {len(returns)} recorded episodes score {sum(returns) / len(returns):.0f} on average.\n")
        print("| Algorithm | Mean return by seed |\n| --- | --- |")
        for name in OWN:
            scores = [f"{mean_return(name, data, seed):.0f}" for seed in arguments.seeds]
            print(f"| `{name}` | {', '.join(scores)} |", flush=True)


if __name__ == "__main__":
    main()
