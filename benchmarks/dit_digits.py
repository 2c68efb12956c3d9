"""Train DiT on real handwritten digits, and let a separate classifier say which digit each sample shows.

The 1,797 digits of 8 × 8 pixels ship with scikit-learn, which must be installed. Those with an even index train DiT.
The others train the classifier, so the two have seen no picture in common.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.svm import SVC

import oneiro

WAYS = ({}, {"guidance": 1}, {"sampler": "ddim", "sampling_steps": 20}, {"guidance": 0})
SAMPLES = 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/digits"), help="for the pictures and the runs")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parser.parse_args()

    digits = load_digits()
    pictures, labels = np.rint(digits.data * 255 / 16).astype(np.uint8), digits.target
    for index in range(0, len(labels), 2):
        if not (path := arguments.out / "pictures" / str(labels[index]) / f"{index}.png").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pictures[index].reshape(8, 8)).save(path)
    classifier = SVC().fit(pictures[1::2], labels[1::2])

    def row(name: str, flat: np.ndarray, asked: np.ndarray, right: float | None = None) -> None:
        """Copies of the training pictures would be near those, and one picture for each class would have no spread."""
        right = classifier.score(flat, asked) if right is None else right
        nearest = cdist(flat, pictures[::2]).min(1).mean() / 8
        spread = np.sqrt(np.mean([flat[asked == digit].var(0) for digit in range(10)]))
        print(f"| {name} | {right:.1%} | {nearest:.1f} | {spread:.1f} |", flush=True)

    print("| Pictures | Of the asked class | From the nearest training picture | Spread in a class |")
    print("| --- | --- | --- | --- |")
    row("Real ones", pictures[1::2], labels[1::2], classifier.score(pictures[::2], labels[::2]))
    for seed in arguments.seeds:
        out, start = arguments.out / f"seed-{seed}", time.process_time()
        settings = {"data": arguments.out / "pictures", "env": {"grey": True}, "steps": arguments.steps}
        settings |= {"algo": {"batch_size": 64}}
        run = oneiro.load(out) if out.exists() else oneiro.train("dit", seed=seed, out=out, **settings)
        seconds = time.process_time() - start
        for way in WAYS if seed == arguments.seeds[0] else WAYS[:1]:
            samples = run.sample(SAMPLES, **way)
            name = ", ".join(f"`{key}={value}`" for key, value in way.items()) or f"{seconds:.0f} s of processor time"
            row(f"Seed {seed}, {name}", samples.images.reshape(SAMPLES, -1), np.array(samples.classes, int))


if __name__ == "__main__":
    main()
