"""Time one update of DiT beside simulusion's, in float32, for a table in docs/performance.md. Keep the machine quiet.

An update is the loss, its gradient, clipping, Adam and the moving average. Only oneiro's also trains the variance.
Every measurement is a fresh process. Rounds alternate between the libraries, and each figure is the median over rounds.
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
    channels: int
    patch_size: int
    layers: int
    width: int
    heads: int
    batch_size: int


SIZES = {
    "`small`, 8 × 8 grey, batch 64": Size(8, 1, 4, 4, 128, 4, 64),
    "`small`, 32 × 32 colour, batch 32": Size(32, 3, 4, 4, 128, 4, 32),
    "S/4, 32 × 32 colour, batch 8": Size(32, 3, 4, 12, 384, 6, 8),
}
CLASSES, SECONDS = 10, 3


def oneiro_update(size: Size, pictures: np.ndarray, labels: np.ndarray) -> Callable[[], float]:
    from oneiro.algorithms.dit import DiT
    from oneiro.core.interfaces import Recorded, Setup
    from oneiro.core.spec import Field, Spec
    from oneiro.core.step import Step
    from oneiro.envs.sources import compiled
    from oneiro.runs import machine
    from oneiro.runs.states import first_state

    machine.configure_jax(), machine.keep_freed_memory()
    dit = DiT(**{name: getattr(size, name) for name in Size._fields[2:]})
    recorded = Recorded(False, False, False, tuple(map(str, range(CLASSES))))
    setup = Setup(Spec((Field("image", "image", pictures.shape[1:]),), ()), 1, recorded=recorded)
    no = np.zeros((len(labels), 1), bool)
    rows = Step({"image": pictures[:, None]}, {}, no, no, no, no, {"gap": no, "label": labels[:, None]})
    state, work = first_state(dit, setup, 0), compiled(dit.update, 2, dit.compiler_options)

    def update() -> float:
        nonlocal state
        state, metrics = work(state, rows, setup, np.float32(0.5))
        return float(metrics["loss/total"])

    return update


def simulusion_update(size: Size, pictures: np.ndarray, labels: np.ndarray) -> Callable[[], float]:
    import torch
    from simulusion.models.diffusion.DDPM import DDPM
    from simulusion.models.diffusion.DiT import DiT, dit_ema_update, dit_l_simple

    model = DiT(size.side, size.patch_size, size.channels, size.width, size.layers, size.heads, num_classes=CLASSES)
    average, chain = copy.deepcopy(model), DDPM(timesteps=1000, beta_start=1e-4, beta_end=0.02)
    optimiser = torch.optim.AdamW(model.parameters(), 5e-4, weight_decay=0, fused=True)
    images = torch.from_numpy(pictures).permute(0, 3, 1, 2).contiguous() / 127.5 - 1

    def update() -> float:
        loss = dit_l_simple(model, chain, images, torch.from_numpy(labels), 1000)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        dit_ema_update(model, average, 0.995)
        return loss.item()

    return update


def measure(library: str, size: Size, clock: Callable[[], float]) -> dict[str, float]:
    random = np.random.default_rng(0)
    pictures = random.integers(256, size=(size.batch_size, size.side, size.side, size.channels), dtype=np.uint8)
    make = oneiro_update if library == "oneiro" else simulusion_update
    update, times = make(size, pictures, random.integers(CLASSES, size=size.batch_size)), []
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
