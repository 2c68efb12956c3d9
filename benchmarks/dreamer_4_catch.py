"""Record a slow catch player, train `catch-dreamer-4` on that alone, and print the table in docs/results.md."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import oneiro
from oneiro.envs.settings import EnvSettings
from oneiro.runs.recording import record

GAME, RECORDED = "compiled:Catch-v0", 2000
LATE_STEPS, CARE = 4, 0.7


class SlowPlayer:
    """Dawdles until the ball is four steps from the floor, and then mostly heads for it."""

    def reset(self, seed: int) -> None:
        self._random, self._steps_left = np.random.default_rng([seed, 1]), 13

    def act(self, obs: np.ndarray, info: dict[str, Any]) -> int:
        self._steps_left -= 1
        if self._steps_left >= LATE_STEPS or self._random.random() > CARE:
            return int(self._random.choice(3, p=[0.3, 0.4, 0.3]))
        # The ball is the reddest thing, and the paddle the greenest in the bottom rows.
        ball, paddle = (np.flatnonzero((x > 160).any(0)).mean() for x in (obs[..., 0], obs[-2:, :, 1]))
        return 1 + int(np.sign(round((ball - paddle) / 2)))


def recordings(data: Path) -> Path:
    if not data.exists():
        env = oneiro.make_env(GAME)
        for _ in record(env, EnvSettings(id=GAME), SlowPlayer(), data, episodes=RECORDED, seed=0, max_steps=20):
            pass
    return data


def caught(run: oneiro.Run, checkpoint: str, actions: Any) -> str:
    return f"{oneiro.evaluate(run, actions=actions, checkpoint=checkpoint).mean_return:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2], help="with none, it only records")
    parser.add_argument("--out", type=Path, help="keep the recordings and the runs in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = recordings(Path(arguments.out or scratch).absolute() / "data")
        rate = np.mean([summary.total_reward for summary in oneiro.open_dataset(data).summaries()])
        print(f"The player caught {rate:.1%} of {RECORDED:,} balls.\n")
        print("| Seed | Clone | After imagination | Clone, greedy | After imagination, greedy |")
        print("| --- | --- | --- | --- | --- |")
        for seed in arguments.seeds:
            out = data.parent / f"dreamer-4-{seed}"
            run = oneiro.load(out) if out.exists() else oneiro.train("catch-dreamer-4", data=data, seed=seed, out=out)
            cells = [caught(run, stage, actions) for actions in ("sampled", "greedy") for stage in ("clone", "latest")]
            print(f"| {seed} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
