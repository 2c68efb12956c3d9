"""Measure DIAMOND's denoiser beside simulusion's, at the paper's size in float32. Keep the machine quiet.

simulusion's U-Net has one block fewer on the way up, so with the paper's settings it does less arithmetic. It is
measured with those, and with three blocks a level, which is the size of the paper's network. Every measurement is a
fresh process, and each figure is the median over rounds. simulusion gets the faster of PyTorch's two memory layouts.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from processes import peer_python, run

BATCH, SIDE, ACTIONS = 8, 64, 4
WORK = {"update": f"Update, {BATCH} frames", "sampling": f"3 Euler steps, {BATCH} frames"}
PEERS = {"equal": 3, "fewer": 2}
Timer = Callable[[Callable[[], object]], float]


def time_oneiro(timed: Timer) -> dict[str, float]:
    import jax

    from oneiro.agents.part_fitting import PartFitting
    from oneiro.algorithms.diamond import Diamond
    from oneiro.core.interfaces import Setup
    from oneiro.core.spec import Field, Spec
    from oneiro.core.step import Step
    from oneiro.envs.sources import compiled
    from oneiro.models.diamond.denoiser import History
    from oneiro.runs import machine

    class DenoiserAlone(Diamond):
        def parts(self) -> dict:
            return {"denoiser": super().parts()["denoiser"]}

    machine.configure_jax()
    machine.keep_freed_memory()
    fitting = PartFitting(DenoiserAlone(**Diamond.presets["paper"] | {"predictions": 1}))
    spec = Spec((Field("obs", "image", (SIDE, SIDE, 3)),), (Field("action", "discrete", (), (ACTIONS,)),))
    setup, random, key = Setup(spec, 1), np.random.default_rng(0), jax.random.key(0)
    shapes = jax.eval_shape(lambda: fitting.init(setup, key))._replace(key=None)
    state = jax.tree.map(lambda x: random.uniform(0, 0.01, x.shape).astype(x.dtype), shapes)
    state = jax.device_put(state._replace(key=key))

    frames, no = random.integers(0, 256, (BATCH, 5, SIDE, SIDE, 3), np.uint8), np.zeros((BATCH, 5), bool)
    rows = Step({"obs": frames}, {"action": 1 * no}, 1.0 * no, no | (np.arange(5) == 0), no, no, {"padding": no})
    history, options = History(frames[:, :4], np.eye(ACTIONS)[1 * no[:, :4]]), getattr(Diamond, "compiler_options", ())
    update = compiled(fitting.update, 2, options)
    draw = jax.jit(
        lambda model, history, key: model.draw(history, jax.random.normal(key, frames[:, 0].shape)),
        compiler_options=dict(options),
    )
    return {
        "update": timed(lambda: jax.block_until_ready(update(state, rows, setup, np.float32(0)))),
        "sampling": timed(lambda: draw(state.model, history, key).block_until_ready()),
        "parameters": sum(x.size for x in jax.tree.leaves(state.model.denoiser)),
    }


def time_simulusion(timed: Timer, blocks: int, *, channels_last: bool) -> dict[str, float]:
    import torch
    from simulusion.models.diffusion.diamond_diffusion import DiffusionUNet, EulerSampler

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    network, sampler = DiffusionUNet(num_res_blocks=blocks, action_dim=ACTIONS), EulerSampler(sigma_max=5.0)
    network.to(memory_format=torch.channels_last if channels_last else torch.contiguous_format)
    optimiser, edm = torch.optim.AdamW(network.parameters(), 1e-4, fused=True), sampler.edm_precond
    clean = torch.rand(BATCH, 3, SIDE, SIDE)
    history = {"obs_history": torch.rand(BATCH, 4, 3, SIDE, SIDE), "actions": torch.zeros(BATCH, 4, dtype=torch.long)}

    def update() -> None:
        sigma = edm.sample_noise_level(BATCH, clean.device).view(-1, 1, 1, 1)
        error = edm.denoise(network, clean + sigma * torch.randn_like(clean), sigma, **history) - clean
        optimiser.zero_grad()
        (error / edm.get_preconditioners(sigma)["c_out"]).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()

    return {
        "update": timed(update),
        "sampling": timed(lambda: sampler.sample(network, clean.shape, clean.device, **history)),
        "parameters": sum(x.numel() for x in network.parameters()),
    }


def measure(library: str, clock: Callable[[], float], repeats: int) -> dict[str, float]:
    firsts = []

    def timed(work: Callable[[], object]) -> float:
        seconds = []
        for _ in range(1 + repeats):
            start = clock()
            work()
            seconds.append(clock() - start)
        firsts.append(seconds[0])
        return statistics.median(seconds[1:])

    if library == "oneiro":
        return time_oneiro(timed) | {"first calls": sum(firsts)}
    layouts = [time_simulusion(timed, PEERS[library], channels_last=last) for last in (False, True)]
    return {name: min(each[name] for each in layouts) for name in layouts[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="the peers' environment; made if absent")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--clock", choices=["perf_counter", "process_time"], default="perf_counter")
    parser.add_argument("--only", choices=["oneiro", *PEERS], help="measure it in this process, and print JSON")
    arguments = parser.parse_args()
    if arguments.only:
        print(json.dumps(measure(arguments.only, getattr(time, arguments.clock), arguments.repeats)))
        return

    pythons = {"oneiro": sys.executable} | dict.fromkeys(PEERS, peer_python(arguments.peers, "peers.txt"))
    script = (str(Path(__file__).absolute()), f"--clock={arguments.clock}", f"--repeats={arguments.repeats}")
    rounds: dict[str, list[dict[str, float]]] = {library: [] for library in pythons}
    for _ in range(arguments.rounds):
        for library, python in pythons.items():
            rounds[library].append(json.loads(run(python, *script, f"--only={library}").output.splitlines()[-1]))
            print(library, rounds[library][-1], file=sys.stderr, flush=True)

    print("| Denoiser | oneiro | simulusion, equal size | Against it | simulusion, two blocks | Against it |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, title in WORK.items():
        ours, *theirs = (statistics.median(each[name] for each in rounds[library]) for library in pythons)
        print(
            f"| {title} | {1000 * ours:,.0f} ms | "
            + " ".join(f"{1000 * x:,.0f} ms | {x / ours:.2f}× |" for x in theirs)
        )
    print("| Parameters | {:,} | {:,} | | {:,} | |".format(*(rounds[library][0]["parameters"] for library in pythons)))
    print(f"\noneiro's two first calls, which compile, took {rounds['oneiro'][0]['first calls']:.0f} s.")


if __name__ == "__main__":
    main()
