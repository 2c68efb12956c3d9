"""Time one update of I-JEPA beside simulusion's, in float32, for docs/performance.md. Keep the machine quiet.

An update is the target, the loss, its gradient, AdamW and the moving average. Both have contexts of the same length.
simulusion gets ready masks, with targets of the average size. oneiro draws its own, pads the targets to the largest
size, and also watches for a collapse. Every measurement is a fresh process, and each figure is the median over rounds.
"""

import argparse
import copy
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from processes import peer_python, run


class Size(NamedTuple):
    side: int
    context: int
    """Patches in a context."""
    patch_size: int
    layers: int
    width: int
    heads: int
    predictor_layers: int
    predictor_width: int
    batch_size: int


SIZES = {
    "`small`, 32 × 32 in 16 patches, batch 32": Size(32, 7, 8, 2, 64, 2, 2, 32, 32),
    "4 layers of 192, 64 × 64 in 64 patches, batch 16": Size(64, 19, 8, 4, 192, 3, 2, 96, 16),
}
BLOCKS, TARGET_AREA, SECONDS = 4, 0.175, 3


def oneiro_update(size: Size, pictures: np.ndarray) -> Callable[[], float]:
    from oneiro.algorithms.i_jepa import IJEPA
    from oneiro.core.interfaces import Setup
    from oneiro.core.spec import Field, Spec
    from oneiro.core.step import Step
    from oneiro.envs.sources import compiled
    from oneiro.runs import machine
    from oneiro.runs.states import first_state

    machine.configure_jax(), machine.keep_freed_memory()
    limits = (0.04, size.context / (size.side // size.patch_size) ** 2)
    jepa = IJEPA(context_limits=limits, **{name: getattr(size, name) for name in Size._fields[2:]})
    setup, no = Setup(Spec((Field("image", "image", pictures.shape[1:]),), ()), 1), np.zeros((len(pictures), 1), bool)
    rows = Step({"image": pictures[:, None]}, {}, no, no, no, no, {"gap": no})
    state, work = first_state(jepa, setup, 0), compiled(jepa.update, 2, jepa.compiler_options)

    def update() -> float:
        nonlocal state
        state, metrics = work(state, rows, setup, np.float32(0.5))
        return float(metrics["loss/total"])

    return update


def simulusion_update(size: Size, pictures: np.ndarray) -> Callable[[], float]:
    import torch
    from simulusion.models.vit import VisionTransformer, VisionTransformerPredictor
    from simulusion.utils.utils import apply_masks
    from torch.nn import functional

    patches = (size.side // size.patch_size) ** 2
    encoder = VisionTransformer([size.side], size.patch_size, 3, size.width, depth=size.layers, num_heads=size.heads)
    predictor = VisionTransformerPredictor(patches, size.width, size.predictor_width, size.predictor_layers, size.heads)
    target = copy.deepcopy(encoder)
    optimiser = torch.optim.AdamW([*encoder.parameters(), *predictor.parameters()], 1e-3, fused=True)
    images = torch.from_numpy(pictures).permute(0, 3, 1, 2).contiguous() / 127.5 - 1
    lengths = [size.context, *[round(TARGET_AREA * patches)] * BLOCKS]
    context, *blocks = (torch.rand(len(images), patches).argsort()[:, :length] for length in lengths)

    def update() -> float:
        with torch.no_grad():
            wanted = apply_masks(functional.layer_norm(target(images), (size.width,)), blocks)
        loss = functional.smooth_l1_loss(predictor(encoder(images, [context]), [context], blocks), wanted)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(list(target.parameters()), list(encoder.parameters()), 0.01)
        return loss.item()

    return update


def measure(library: str, size: Size, clock: Callable[[], float]) -> dict[str, float]:
    pictures = np.random.default_rng(0).integers(256, size=(size.batch_size, size.side, size.side, 3), dtype=np.uint8)
    update, times = (oneiro_update if library == "oneiro" else simulusion_update)(size, pictures), []
    while len(times) < 5 or sum(times[2:]) < SECONDS:
        start = clock()
        assert np.isfinite(update())
        times.append(clock() - start)
    return {"first": times[0], "seconds": statistics.median(times[2:])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="the peers' environment; made if absent")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clock", choices=["perf_counter", "process_time"], default="perf_counter")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        library, name = arguments.measure
        return print(json.dumps(measure(library, SIZES[name], getattr(time, arguments.clock))))

    pythons = {"oneiro": sys.executable, "simulusion": peer_python(arguments.peers, "peers.txt")}
    print("| Size | oneiro | simulusion | Against it | oneiro's first update, which compiles |")
    print("| --- | --- | --- | --- | --- |")
    for name in SIZES:
        rounds = [
            [
                json.loads(run(python, __file__, "--clock", arguments.clock, "--measure", library, name).output)
                for library, python in pythons.items()
            ]
            for _ in range(arguments.rounds)
        ]
        ours, theirs = (statistics.median(each["seconds"] for each in column) for column in zip(*rounds, strict=True))
        ratios = [peer["seconds"] / own["seconds"] for own, peer in rounds]
        against = f"{statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
        first = max(own["first"] for own, _ in rounds)
        print(f"| {name} | {1000 * ours:,.0f} ms | {1000 * theirs:,.0f} ms | {against} | {first:.0f} s |", flush=True)
    return None


if __name__ == "__main__":
    main()
