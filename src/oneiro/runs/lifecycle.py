"""Take a run whose environments are open from its start or its checkpoint to its evidence."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

from oneiro.core.abilities import has_generator
from oneiro.core.errors import Interrupted, OneiroError, TrainingError, warn
from oneiro.core.interfaces import PyTree
from oneiro.data.allocation import on_device
from oneiro.data.places import shown
from oneiro.data.prefill import prefill
from oneiro.envs.collection import Collector
from oneiro.envs.seeds import training_seeds
from oneiro.numerics.sharding import replicate
from oneiro.numerics.trees import fill_tree
from oneiro.runs import folder
from oneiro.runs.checkpoints import Checkpoint
from oneiro.runs.evidence import describe_evidence, play_goal
from oneiro.runs.held_out import measure
from oneiro.runs.ledger import Ledger
from oneiro.runs.logs.relays import open_logs
from oneiro.runs.metrics import read_metrics
from oneiro.runs.progress import Callback, show_progress
from oneiro.runs.rig import Rig
from oneiro.runs.run import Run
from oneiro.runs.run_files import RunFiles
from oneiro.runs.sampling import grid_writers, write_grid
from oneiro.runs.storage import to_json, write_atomically
from oneiro.runs.supervision import UNSUPERVISED, Supervision
from oneiro.runs.trainer import Trainer


def complete(
    files: RunFiles,
    rig: Rig,
    checkpoint: Checkpoint | None,
    stop: threading.Event,
    callbacks: Sequence[Callback],
    quiet: bool,
    supervision: Supervision = UNSUPERVISED,
) -> Run:
    pause_at = supervision.pause_at
    with open_logs(files, lambda: trainer.state, stop) as log, _recording_status(files, stop):
        with contextlib.nullcontext() if quiet else show_progress(shown(files.path)) as show:
            state, ledger = _restore(files, rig, checkpoint) if checkpoint else _begin(rig)
            files.checkpoints.discard_after(ledger.steps if checkpoint else -1)
            _retire_evidence(files)
            if not rig.recipe.is_offline:
                collector = cast(Collector, rig.source)
                _give_replay(files, rig, collector, state, checkpoint)
                if not (rig.explorer and rig.explorer.plan.returns):
                    rig.start_suite_log(files.path, ledger.suite_log)
                folder.update_info(files.path, action_mask="action_mask" in collector.current.extras)
            seat = supervision.seat(rig, replicate(state, rig.source.setup.mesh))
            del state
            if seat.together > 1:
                folder.update_info(files.path, together=seat.together)
            trainer = Trainer(files.path, files.checkpoints, seat, ledger, rig, stop)
            callbacks = [log, *grid_writers(rig.recipe, rig.source.setup, lambda: trainer.state), *callbacks]
            if pause_at is not None:
                callbacks.append(lambda progress: progress.fraction >= pause_at)
            reason = trainer.train([show, *callbacks] if show else callbacks)
            seat.leave()
        if supervision.scored:
            folder.update_info(files.path, score=trainer.best_score())
        if pause_at is not None:
            folder.update_info(files.path, status="interrupted", reason="its sweep paused it", steps=ledger.steps)
            return Run(RunFiles(files.path, files.factory))
        latest_is_best = trainer.latest_is_best()
        rig.close()
        _conclude(files, rig, trainer, latest_is_best, stop)
        folder.update_info(files.path, status="finished", reason=reason, steps=ledger.steps)
    return Run(RunFiles(files.path, files.factory))


def _begin(rig: Rig) -> tuple[PyTree, Ledger]:
    recipe, setup = rig.recipe, rig.source.setup
    rig.source.start(training_seeds(recipe.seed, setup.lanes))
    state = rig.first_state()
    seconds = recipe.minutes and 60 * recipe.minutes
    return state, Ledger(recipe.trainer.horizon or recipe.steps, seconds, horizon_episodes=recipe.episodes)


def _restore(files: RunFiles, rig: Rig, checkpoint: Checkpoint) -> tuple[PyTree, Ledger]:
    if rig.explorer:
        if "archive" not in checkpoint.stores:
            raise OneiroError("the checkpoint has no archive, and training cannot go on without it", "start a new run")
        rig.explorer.archive.restore(checkpoint.stores["archive"])
    if not rig.source.restore(checkpoint.stores["lanes"]):
        warn(
            "repeating the open episodes from their seeds did not lead back to the same observations, so new "
            "episodes were started; training goes on, but not bit for bit as an undisturbed run would"
        )
    return files.state(checkpoint), checkpoint.ledger


def _give_replay(files: RunFiles, rig: Rig, collector: Collector, state: PyTree, checkpoint: Checkpoint | None) -> None:
    if home := rig.replay_home:
        ring = home.empty(collector.current, files.path)
        if checkpoint and checkpoint.replay:
            files.checkpoints.replay_files.restore(ring, checkpoint.replay)
        elif rig.recordings:
            prefill(ring, rig.recordings, rig.recipe.algo.policy(state, greedy=False).initial(ring.lanes))
        collector.replay = replicate(on_device(ring), home.setup.mesh) if home.on_device else ring


def _retire_evidence(files: RunFiles) -> None:
    """Move the evidence of an earlier finish into its checkpoint, which then outlasts further training."""
    with contextlib.suppress(OneiroError):  # Damaged evidence proves nothing.
        if evidence := files.evidence():
            files.checkpoints.keep_as_proved(evidence["checkpoint"]["step"], files.path / "evidence.json")
    (files.path / "evidence.json").unlink(missing_ok=True)


def _conclude(files: RunFiles, rig: Rig, trainer: Trainer, latest_is_best: bool, stop: threading.Event) -> None:
    """Gather the best checkpoint's evidence and draw the curve."""
    from oneiro.runs.curve import draw_curve

    recipe, ledger = files.recipe, trainer.ledger
    earlier = None if latest_is_best else files.checkpoints.load_or_warn(ledger.best_step or 0)
    best = earlier or files.checkpoints.load(ledger.steps)
    state = fill_tree(trainer.state, best.stores["state"])
    report = None
    if rig.has_env and files.has_agent:
        policy = recipe.learner.policy(state, greedy=recipe.protocol.actions == "greedy")
        report = play_goal(files, policy, recipe.protocol, stop=stop)
    evidence = describe_evidence(recipe, best, report, measure(files, state, rig.held) if rig.held else None)
    write_atomically(files.path / "evidence.json", to_json(evidence))
    if has_generator(recipe.learner):
        write_grid(files.path / "media" / "samples.png", recipe.learner.generator(state), rig.source.setup)
    subject = evidence["env"] or Path(recipe.data.path if recipe.data else files.path.resolve()).name
    title = f"{recipe.algo_name} on {subject}, seed {recipe.seed}"
    draw_curve(files.path / "media" / "curve.png", title, read_metrics(files.path), evidence, offline=recipe.is_offline)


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
        path = shown(files.path)
        kept = f"{path} has {saved}"
        if interrupted:
            raise Interrupted(f"{kept}; go on with `oneiro resume {path}`", run=str(path), steps=steps) from None
        if isinstance(error, TrainingError) and files.checkpoints.steps():
            raise TrainingError(str(error), kept) from error.__cause__
        if isinstance(error, OSError):
            raise TrainingError(
                f"training stopped: {error}", f"{kept}; use `oneiro resume` once that is mended"
            ) from error
        raise
