"""Measure the player as headless Chromium sees it, and print its tables. Keep the machine quiet.

The page has its usual panels open and asks for 60 steps a second. A frame counts once it is decoded and drawn on the
stage's canvas. A key's latency runs from its keydown event to the drawing of the first step that was made with it.
The runs are trained for a few steps only, since a step costs the same whatever the weights.
"""

import argparse
import contextlib
import itertools
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from playwright.sync_api import Browser, Page, sync_playwright
from processes import ONEIRO, run

BRIEFLY = ("goal=null", "trainer.eval_every=null", "trainer.eval_episodes=1")
PRESSES, SETTLING_SECONDS = 40, 3


class Scene(NamedTuple):
    title: str
    recipe: tuple[str, ...]
    mode: str | None = None
    keys: tuple[str, str] = ("ArrowLeft", "ArrowRight")
    plots: bool = True
    recorded: bool = False
    """Whether it trains on recordings of catch."""


SCENES = {
    "cartpole": Scene("CartPole", ("cartpole", "steps=20000")),
    "pong": Scene("Atari Pong", ("ppo", "env=atari:pong", "steps=64", "algo.lanes=2", "algo.rollout_length=32")),
    "catch": Scene("Catch, in the dream", ("catch-dreamer", "steps=1000"), "Dream"),
    "iris": Scene("Catch, in IRIS's dream", ("iris", "env=compiled:Catch-v0", "steps=1100"), "Dream"),
    "diamond": Scene("Catch, in DIAMOND's dream", ("diamond", "env=compiled:Catch-v0", "steps=1100"), "Dream"),
    "genie": Scene("Catch, in Genie's dream", ("genie", "steps=30"), "Dream", ("1", "2"), plots=False, recorded=True),
    "dreamer-4": Scene("Catch, in Dreamer 4's dream", ("dreamer-4", "steps=40"), "Dream", recorded=True),
}

# Listens to what the page and its worker say to each other, and keeps nothing unless asked to.
PROBE = """
const probe = (window.probe = {frames: 0, gaps: null, latencies: [], pressed: null});
let inputs = 0, cursor = null, drawnAt = 0, keyAt = 0;
addEventListener("keydown", (event) => { keyAt = performance.timeOrigin + event.timeStamp; }, true);
window.Worker = class extends Worker {
  constructor(...given) {
    super(...given);
    this.addEventListener("message", ({data}) => {
      if (data.type !== "view" || data.state.cursor === cursor || !Object.keys(data.drawn).length) return;
      probe.frames += 1;
      probe.gaps?.push(data.drawnAt - drawnAt);
      [cursor, drawnAt] = [data.state.cursor, data.drawnAt];
      if (!probe.pressed || data.state.inputs < probe.pressed.inputs) return;
      probe.latencies.push(drawnAt - probe.pressed.at);
      probe.pressed = null;
    });
  }
  postMessage(message, ...rest) {
    if (message.type === "input") inputs += 1;
    if (message.type === "input" && message.keys.length) probe.pressed = {inputs, at: keyAt};
    super.postMessage(message, ...rest);
  }
};
"""


def train(name: str, folder: Path) -> None:
    scene, data = SCENES[name], folder / "recordings"
    if scene.recorded and not data.exists():
        run(ONEIRO, "record", "random", "--env", "compiled:Catch-v0", "--episodes", "40", "--out", str(data))
    if not (folder / name).exists():
        run(ONEIRO, "train", *scene.recipe, *[f"data={data}"] * scene.recorded, *BRIEFLY, "--out", str(folder / name))


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[tuple[str, psutil.Process]]:
    command = [ONEIRO, "play", str(folder), "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
            yield address, psutil.Process(server.pid)
        finally:
            server.send_signal(signal.SIGINT)
            server.communicate()


@contextlib.contextmanager
def playing(browser: Browser, address: str, name: str) -> Iterator[Page]:
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(120_000)
        context.add_init_script(PROBE)
        page = context.new_page()
        page.goto(f"{address}#/play?id={name}")
        page.get_by_label("Speed").select_option("60")
        if mode := SCENES[name].mode:
            page.get_by_role("button", name=mode, exact=True).click()
        if SCENES[name].plots:
            page.wait_for_selector(".trace", state="attached")
        page.wait_for_timeout(1000 * SETTLING_SECONDS)
        yield page


def frame_gaps(page: Page, seconds: float, key: str) -> np.ndarray:
    """The key is held, since a world without an agent moves only then."""
    page.keyboard.down(key)
    page.wait_for_function("start => probe.frames > start + 10", arg=page.evaluate("probe.frames"))
    page.evaluate("probe.gaps = []")
    page.wait_for_timeout(1000 * seconds)
    gaps = page.evaluate("() => { const gaps = probe.gaps; probe.gaps = null; return gaps; }")
    page.keyboard.up(key)
    return np.array(gaps)


def latencies(page: Page, keys: tuple[str, str]) -> np.ndarray:
    if (offer := page.get_by_role("button", name=re.compile("Take over|Drive the dream"))).is_visible():
        offer.click()
        offer.wait_for(state="hidden")
    page.evaluate("probe.latencies = []")
    random = np.random.default_rng(0)
    for press, key in zip(range(PRESSES), itertools.cycle(keys)):
        page.keyboard.down(key)
        page.wait_for_timeout(random.uniform(100, 150))  # Uneven, so that presses fall anywhere between two steps.
        page.wait_for_function("count => probe.latencies.length > count", arg=press)
        page.keyboard.up(key)
    return np.array(page.evaluate("probe.latencies"))


def megabytes(processes: list[psutil.Process]) -> float:
    """Count what each process holds alone, since Chromium's share much with each other."""
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().uss
    return total / 1e6


def watch_memory(page: Page, server: psutil.Process, minutes: float) -> None:
    # The server also keeps an idle process ready for the next viewer.
    session = max(server.children(), key=lambda child: child.cpu_times().user)
    print("| Minute | Server, MB | Session, MB | Browser, MB | Frames a second |\n| --- | --- | --- | --- | --- |")
    start, before = time.monotonic(), None
    for minute in np.linspace(0, minutes, 11):
        page.wait_for_timeout(1000 * max(0, start + 60 * minute - time.monotonic()))
        now = np.array([page.evaluate("probe.frames"), time.monotonic()])
        rate = "" if before is None else f"{np.divide(*(now - before)):.1f}"
        browser = [child for child in psutil.Process().children(recursive=True) if "chrom" in child.name()]
        sizes = " | ".join(f"{megabytes(group):.0f}" for group in ([server], [session], browser))
        print(f"| {minute:g} | {sizes} | {rate} |", flush=True)
        before = now


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=list(SCENES))
    parser.add_argument("--seconds", type=float, default=20, help="how long to count frames in each scene")
    parser.add_argument("--minutes", type=float, default=0, help="also watch memory this long, in the last scene")
    parser.add_argument("--runs", type=Path, help="a folder that keeps the runs, one named after each scene")
    arguments = parser.parse_args()
    chromium = shutil.which("chromium") or sys.exit("there is no chromium on PATH")

    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.runs or Path(scratch)).absolute()
        for name in arguments.scenes:
            train(name, folder)
        with serving(folder) as (address, server), sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
            print("| Scene | Frames a second | Gap, 99th percentile | Key to picture, median | Slowest |")
            print("| --- | --- | --- | --- | --- |")
            for name in arguments.scenes:
                keys = SCENES[name].keys
                with playing(browser, address, name) as page:
                    gaps, delays = frame_gaps(page, arguments.seconds, keys[0]), latencies(page, keys)
                times = " | ".join(f"{x:.0f} ms" for x in (np.percentile(gaps, 99), np.median(delays), delays.max()))
                print(f"| {SCENES[name].title} | {1000 / gaps.mean():.1f} | {times} |", flush=True)
            if arguments.minutes:
                print(f"\n{SCENES[arguments.scenes[-1]].title}:\n")
                with playing(browser, address, arguments.scenes[-1]) as page:
                    watch_memory(page, server, arguments.minutes)


if __name__ == "__main__":
    main()
