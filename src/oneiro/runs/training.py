"""`train` and `resume`: check everything, then take a run from its folder to its evidence."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from oneiro.core.errors import Interrupted, OneiroError, TrainingError, warn
from oneiro.core.interfaces import PyTree
from oneiro.envs.make import Factory, split_env
from oneiro.envs.seeds import training_seeds
from oneiro.numerics.schedules import Schedule
from oneiro.numerics.sharding import replicate
from oneiro.numerics.trees import fill_tree
from oneiro.runs import folder
from oneiro.runs.checkpoints import Checkpoint
from oneiro.runs.evaluation import require_spec
from oneiro.runs.evidence import describe_evidence, play_goal
from oneiro.runs.ledger import Ledger
from oneiro.runs.metrics import read_metrics
from oneiro.runs.progress import Callback, show_progress
from oneiro.runs.recipe import Recipe, amend, resolve
from oneiro.runs.rig import Rig, open_rig
from oneiro.runs.run import Run, RunFiles, files_of
from oneiro.runs.sheets import load_sheet, overlay
from oneiro.runs.signals import stop_requests
from oneiro.runs.storage import to_json, write_atomically
from oneiro.runs.trainer import Trainer, reason_to_stop

Callbacks = Callback | Sequence[Callback] | None


def train(
    recipe: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    callbacks: Callbacks = (),
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train from a shipped recipe, an algorithm's name or a YAML file, and gather evidence.

    `settings` override the recipe: `env=MyEnv`, `steps=50_000`, `algo={"discount": 0.9}`.
    `out` is a new or empty folder, by default one under runs/. `quiet` hides the progress.
    """
    return start_run(os.fspath(recipe), settings, out, callbacks, quiet)


def resume(
    run: Run | str | os.PathLike[str], *, callbacks: Callbacks = (), quiet: bool = False, **settings: Any
) -> Run:
    """Go on from a run's latest checkpoint, exactly as if it had not stopped.

    `steps` and `minutes` are totals. A run that was trained on a callable needs it again as `env`.
    """
    return continue_run(run, settings, callbacks, quiet)


def start_run(
    name: str,
    overrides: Mapping[str, Any],
    out: str | os.PathLike[str] | None,
    callbacks: Callbacks,
    quiet: bool,
) -> Run:
    path = None if out is None else Path(out).expanduser()
    if path:
        folder.refuse_occupied(path)
    callbacks = _listed(callbacks)
    overrides, factory = _take_factory(overrides)
    recipe = resolve(overlay(load_sheet("recipe", name), overrides))
    if recipe.env.id is None and factory is None:
        if not (task := recipe.protocol.env) or not task.id:
            raise OneiroError("the recipe names no environment", "add one, as in env=CartPole-v1")
        recipe = replace(recipe, env=replace(recipe.env, **vars(task)))
    home = Path(name).parent if (Path(name).parent / "run.json").exists() else None
    with (
        open_rig(recipe, factory, home) as rig,
        stop_requests() as stop,
        folder.create(path, _run_name(name, recipe), rig.recipe, rig.codec) as path,
    ):
        return _complete(RunFiles(path, factory), rig, None, stop, callbacks, quiet)


def continue_run(
    run: Run | str | os.PathLike[str], overrides: Mapping[str, Any], callbacks: Callbacks, quiet: bool
) -> Run:
    files, callbacks = files_of(run), _listed(callbacks)
    overrides, factory = _take_factory(overrides)
    factory = factory or files.factory
    with folder.hold(files.path):
        recipe = amend(files.recipe, overrides)
        never_saved = not files.checkpoints.steps() and not read_metrics(files.path)
        checkpoint = None if never_saved else files.checkpoints.latest()
        if checkpoint and not _has_work_left(files, recipe, checkpoint.ledger):
            return Run(files)
        with open_rig(recipe, factory, files.path) as rig, stop_requests() as stop:
            require_spec(recipe.env.id or "the environment", rig.codec.spec, files.codec.spec)
            if rig.recipe.algo.lanes != recipe.algo.lanes:
                raise OneiroError(
                    f"the run has {recipe.algo.lanes} lanes, this vector environment {rig.recipe.algo.lanes}",
                    "give one of the same size",
                )
            try:
                folder.write_config(files.path, recipe)
            except OSError as error:
                raise TrainingError(
                    f"cannot write in {files.path}: {error.strerror}", "make room, then use `oneiro resume`"
                ) from None
            return _complete(RunFiles(files.path, factory), rig, checkpoint, stop, callbacks, quiet)


def _complete(
    files: RunFiles,
    rig: Rig,
    checkpoint: Checkpoint | None,
    stop: threading.Event,
    callbacks: Sequence[Callback],
    quiet: bool,
) -> Run:
    with _recording_status(files, stop):
        with contextlib.nullcontext() if quiet else show_progress(files.path) as show:
            state, ledger = _restore(files, rig, checkpoint) if checkpoint else _begin(rig)
            files.checkpoints.discard_after(ledger.steps if checkpoint else -1)
            (files.path / "evidence.json").unlink(missing_ok=True)
            state = replicate(state, rig.collector.setup.mesh)
            trainer = Trainer(files.path, rig.recipe, state, ledger, rig.collector, rig.evaluator, stop)
            reason = trainer.train([show, *callbacks] if show else callbacks)
        _conclude(files, trainer, stop)
        folder.update_info(files.path, status="finished", reason=reason, steps=ledger.steps)
    return Run(RunFiles(files.path, files.factory))


def _begin(rig: Rig) -> tuple[PyTree, Ledger]:
    recipe, setup = rig.recipe, rig.collector.setup
    rig.collector.start(training_seeds(recipe.seed, setup.lanes))
    words: Any = np.random.SeedSequence(recipe.seed).generate_state(3)[1:]
    state = jax.jit(recipe.algo.init, static_argnums=0)(setup, jax.random.wrap_key_data(words, impl="threefry2x32"))
    return state, Ledger(recipe.trainer.horizon or recipe.steps, recipe.minutes and 60 * recipe.minutes)


def _restore(files: RunFiles, rig: Rig, checkpoint: Checkpoint) -> tuple[PyTree, Ledger]:
    if not rig.collector.restore(checkpoint.stores["lanes"]):
        warn(
            "repeating the open episodes from their seeds did not lead back to the same observations, so new "
            "episodes were started; training goes on, but not bit for bit as an undisturbed run would"
        )
    return files.state(checkpoint), checkpoint.ledger


def _conclude(files: RunFiles, trainer: Trainer, stop: threading.Event) -> None:
    """Choose the best checkpoint, gather its evidence and draw the curve."""
    from oneiro.runs.curve import draw_curve

    recipe, ledger = files.recipe, trainer.ledger
    earlier = None if trainer.latest_is_best() else files.checkpoints.load_or_warn(ledger.best_step or 0)
    best = earlier or files.checkpoints.load(ledger.steps)
    state = fill_tree(trainer.state, best.stores["state"])
    policy = recipe.algo.policy(state, greedy=recipe.protocol.actions == "greedy")
    evidence = describe_evidence(recipe, best, play_goal(files, policy, recipe.protocol, stop=stop))
    write_atomically(files.path / "evidence.json", to_json(evidence))
    title = f"{recipe.algo_name} on {evidence['env'] or files.path.resolve().name}, seed {recipe.seed}"
    draw_curve(files.path / "media" / "curve.png", title, read_metrics(files.path), evidence)


@contextlib.contextmanager
def _recording_status(files: RunFiles, stop: threading.Event) -> Iterator[None]:
    """Say in run.json how training ended, and tell the user how to go on."""
    try:
        folder.update_info(files.path, status="running", reason=None)
        yield
    except BaseException as error:
        steps = max(files.checkpoints.steps(), default=0)
        # Ctrl-C also reaches a vector environment's own processes, which then seem to have failed.
        interrupted = isinstance(error, KeyboardInterrupt) or stop.is_set()
        with contextlib.suppress(OSError):
            status, reason = ("interrupted", None) if interrupted else ("failed", str(error))
            folder.update_info(files.path, status=status, reason=reason, steps=steps)
        saved = f"a checkpoint at step {steps:,}" if files.checkpoints.steps() else "no checkpoint yet"
        kept = f"{files.path} has {saved}"
        if interrupted:
            raise Interrupted(f"{kept}; go on with `oneiro resume {files.path}`") from None
        if isinstance(error, TrainingError) and files.checkpoints.steps():
            raise TrainingError(str(error), kept) from error.__cause__
        if isinstance(error, OSError):
            raise TrainingError(
                f"training stopped: {error}", f"{kept}; use `oneiro resume` once that is mended"
            ) from error
        raise


def _has_work_left(files: RunFiles, recipe: Recipe, ledger: Ledger) -> bool:
    if recipe.steps and recipe.steps < min(ledger.steps, files.recipe.steps or ledger.steps):
        raise OneiroError(
            f"steps={recipe.steps:,} is fewer than the {ledger.steps:,} that the run has made",
            "steps is the total, so give a larger number",
        )
    reason = reason_to_stop(recipe, ledger)
    if reason and files.info["status"] == "finished" and files.evidence() and ledger.steps == files.info["steps"]:
        fix = {"goal": "trainer.stop_on_goal=false", "plateau": "trainer.patience=null"}.get(reason, f"more {reason}")
        warn(f"{files.path} had already finished, at step {ledger.steps:,}; to train on, give {fix}")
        return False
    scheduled = [f"algo.{name}" for name, value in vars(recipe.algo).items() if isinstance(value, Schedule)]
    if scheduled and ledger.horizon_steps and (recipe.steps or 0) > max(ledger.horizon_steps, files.recipe.steps or 0):
        warn(f"past step {ledger.horizon_steps:,}, the schedule of {', '.join(scheduled)} stays at its end")
    return True


def _take_factory(overrides: Mapping[str, Any]) -> tuple[dict[str, Any], Factory | None]:
    """Take a callable out of `env`, since settings are stored and a callable cannot be."""
    section = overrides.get("env")
    section = dict(section) if isinstance(section, Mapping) else {"id": section}
    if section.get("id") is None:
        return dict(overrides), None
    section["id"], factory = split_env(section["id"])
    return {**overrides, "env": section}, factory


def _listed(callbacks: Callbacks) -> list[Callback]:
    listed: list[Any] = list(callbacks) if isinstance(callbacks, Sequence) else [] if callbacks is None else [callbacks]
    if not all(map(callable, listed)):
        raise OneiroError("callbacks must be functions", "give callbacks=[f], where f takes one oneiro.Progress")
    return listed


def _run_name(name: str, recipe: Recipe) -> str:
    env = (recipe.env.id or "env").rpartition(":")[2]
    return re.sub(r"[^\w.-]+", "-", f"{name}-{env}" if name == recipe.algo_name else Path(name).stem)
