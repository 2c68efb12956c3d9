"""Time one action through `run.agent()`, through bundles and through Stable-Baselines3, and weigh int8 bundles."""

import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from harness.cases import Benchmark, Figures, Side
from harness.command import main
from harness.tables import Rounds, cell, table
from harness.training import SB3

SECONDS, TURNS = 0.5, 5
FORMATS, WEIGHTS = ("onnx", "numpy", "stablehlo"), ("float32", "float16", "int8")
STATISTICS = {"50%": np.median, **{f"{n}%": partial(np.percentile, q=n) for n in (90, 99)}, "Mean": np.mean}
POLE = np.full(4, 0.01, np.float32)
PICTURES = {"id": "compiled:Catch-v0", "kwargs": {"size": 64}}
LARGE = {
    "PPO, 84 × 84 pictures": ("ppo", PICTURES | {"resize": 84, "frame_stack": 4, "grey": True}, {"lanes": 2}, "agent"),
    "DreamerV3 12m, agent": ("dreamer-v3", PICTURES, {"preset": "12m"}, "agent"),
    "DreamerV3 12m, world model": ("dreamer-v3", PICTURES, {"preset": "12m"}, "world-model"),
}


def briefly(algorithm: str, env: Any, algo: dict[str, Any], out: Path) -> Any:
    """Neither time nor size depends on what the weights have learned."""
    import oneiro

    if out.exists():
        return oneiro.load(out)
    with warnings.catch_warnings(action="ignore"):
        settings = {"goal": {"episodes": 2}, "trainer": {"eval_every": None}, "quiet": True}
        return oneiro.train(algorithm, env=env, algo=algo, steps=100, out=out, **settings)


def acting(agent: Any, obs: Any) -> Callable[[], Any]:
    from oneiro.deploy.timing import durations

    return lambda: durations(lambda: agent.act(obs), SECONDS)


def in_turns(timers: dict[str, Callable[[], Any]]) -> Figures:
    """Each timer returns the seconds of many actions. Each figure is the median over the turns."""
    turns = [{name: timer() for name, timer in timers.items()} for _ in range(TURNS)]
    return {
        f"{name}/{label} seconds": statistics.median(statistic(each[name]) for each in turns)
        for name in timers
        for label, statistic in STATISTICS.items()
    }


def time_peer() -> Figures:
    import_module("torch").set_num_threads(1)  # Its best setting for a network this small.
    model = import_module(SB3).PPO("MlpPolicy", "CartPole-v1", device="cpu")

    def predicting(actions: str) -> np.ndarray:
        ticks = []
        for _ in range(5000):
            model.predict(POLE, deterministic=actions == "greedy")
            ticks.append(time.perf_counter())
        return np.diff(ticks)[1000:]

    return in_turns({f"Stable-Baselines3 `predict`, {x}": partial(predicting, x) for x in ("greedy", "sampled")})


def cartpole(folder: Path) -> Figures:
    import oneiro

    run, timers = oneiro.train("cartpole", out=folder / "cartpole", quiet=True), {}
    for actions in ("greedy", "sampled"):
        timers[f"`run.agent()`, {actions}"] = acting(run.agent(deterministic=actions == "greedy"), POLE)
        for format in FORMATS:
            bundle = oneiro.export(run, folder / f"{format}-{actions}", format=format, actions=actions)
            timers[f"`{format}` bundle, {actions}"] = acting(bundle.agent(), POLE)
    return in_turns(timers)


def dreamer(folder: Path) -> Figures:
    import oneiro

    run = briefly("dreamer-v3", "dmc:walker-walk", {"preset": "1m", "lanes": 1}, folder / "walker")
    obs, timers = oneiro.make_env("dmc:walker-walk").reset(seed=0)[0], {}
    timers["DreamerV3 1m, `run.agent()`"] = acting(run.agent(), obs)
    for format in FORMATS:
        bundle = oneiro.export(run, folder / f"walker-{format}", format=format, episodes=1)
        timers[f"DreamerV3 1m, `{format}` bundle"] = acting(bundle.agent(), obs)
    return in_turns(timers)


def sizes(folder: Path) -> Figures:
    import oneiro

    figures = {}
    for name, (algorithm, env, algo, part) in LARGE.items():
        run = briefly(algorithm, env, algo, folder / algorithm)
        for weights in WEIGHTS:
            out = folder / f"{algorithm}-{part}-{weights}"
            bundle = oneiro.export(run, out, part=part, weights=weights, episodes=1)
            figures[f"{name}/{weights} megabytes"] = sum(x.stat().st_size for x in bundle.path.glob("*.onnx")) / 1e6
            figures[f"{name}/parameters"] = bundle.manifest["weights"]["parameters"]
    return figures


def in_scratch(measure: Callable[[Path], Figures]) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        return measure(Path(folder))


def report(results: dict[str, Rounds]) -> Iterator[str]:
    actions, files = [], []
    for case, rounds in results.items():
        for side in (SB3, "oneiro"):
            for name in dict.fromkeys(figure.partition("/")[0] for figure in rounds.figures(side) if "/" in figure):
                if case == "sizes":
                    found = [rounds(side, f"{name}/{weights} megabytes") for weights in WEIGHTS]
                    cells = [*(cell(each, ".1f", " MB") for each in found), cell(found[0] / found[-1], ".2f")]
                    files.append([name, cell(rounds(side, f"{name}/parameters")), *cells])
                else:
                    actions.append(
                        [name, *(cell(1e6 * rounds(side, f"{name}/{x} seconds"), ",.1f") for x in STATISTICS)]
                    )
    yield table(["One action, in µs", *STATISTICS], actions)
    yield table(["ONNX files", "Parameters", *WEIGHTS, "Times smaller"], files)


CASES = {each.__name__: {"oneiro": Side(partial(in_scratch, each))} for each in (cartpole, dreamer, sizes)}
CASES["cartpole"][SB3] = Side(time_peer, "peers")
BENCHMARK = Benchmark(CASES, report, rounds=1)

if __name__ == "__main__":
    main(__file__)
