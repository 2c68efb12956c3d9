"""Train Genie on mp4 files of random play in catch, and judge it on other clips, for a table in docs/results.md.

The true actions are used only afterwards: 16 episodes say which one each latent action stands for, and the accuracy
is that on the others. Judged frames go through the same video codec as those that were trained on.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

from processes import ONEIRO, run

import oneiro
from oneiro.data.formats.own import Writer
from oneiro.data.reading import About

TRAINED, JUDGED, HORIZON = 1000, 200, 5


def record(folder: Path, episodes: int, seed: int) -> None:
    if not (folder / "clips").exists():
        options = ("--env", "compiled:Catch-v0", "--episodes", str(episodes), "--seed", str(seed))
        run(ONEIRO, "record", "random", *options, "--out", str(folder / "data"))
        run(ONEIRO, "data", "convert", str(folder / "data"), "--format", "mp4", "--out", str(folder / "clips"))


def label(folder: Path) -> Path:
    """Put the frames of the clips beside the actions of the recordings."""
    if not (labelled := folder / "labelled").exists():
        writer = Writer(labelled, About("oneiro"))
        for clip, episode in zip(*(oneiro.open_dataset(folder / name) for name in ("clips", "data")), strict=True):
            writer.append(replace(episode, observations=clip.observations))
    return labelled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/catch-genie"), help="for the clips and the runs")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    out = arguments.out.absolute()
    record(out / "trained", TRAINED, 0)
    record(out / "judged", JUDGED, 1)

    print("| Seed | Balanced accuracy | PSNR at 5 steps | Baseline | Shuffled | Predicts well | Processor time |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for seed in arguments.seeds:
        folder, spent = out / f"seed-{seed}", ""
        if not folder.exists():
            start = time.process_time()
            oneiro.train("catch-genie", data=out / "trained" / "clips", seed=seed, out=folder)
            spent = f"{(time.process_time() - start) / 60:.1f} min"
        report = oneiro.evaluate_on_data(folder, label(out / "judged"), horizon=HORIZON)
        decibels = " | ".join(f"{report[name][-1]:.1f}" for name in ("psnr", "baseline_psnr", "shuffled_psnr"))
        accuracy, verdict = report["latent_actions"]["balanced_accuracy"], report["predicts_well"][-1]
        print(f"| {seed} | {accuracy:.1%} | {decibels} | {'yes' if verdict else 'no'} | {spent} |", flush=True)


if __name__ == "__main__":
    main()
