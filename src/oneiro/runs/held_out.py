"""Measure a run on recordings that it did not train on."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from oneiro.core.abilities import decodes, has_generator
from oneiro.core.errors import OneiroError, warn
from oneiro.core.interfaces import Generator, OfflineAlgorithm, PyTree, Setup
from oneiro.core.products import learns_from_stills
from oneiro.core.settings import build, dump
from oneiro.data.places import shown
from oneiro.data.recordings import Recordings
from oneiro.data.settings import DataSettings
from oneiro.envs.sources import compiled
from oneiro.runs.checkpoints import Checkpoint
from oneiro.runs.data_intake import take_in
from oneiro.runs.network_measures import Judge, joined_reports
from oneiro.runs.prediction import CONTEXT, HORIZON, WINDOWS, prediction_quality, spread_over
from oneiro.runs.run_files import RunFiles
from oneiro.runs.sampling import draw

_BATCHES = 8


def validation_metrics(learner: OfflineAlgorithm, state: PyTree, setup: Setup, held: Recordings) -> dict[str, float]:
    """Return the algorithm's own measures, always on the same batches."""
    sample, random = held.sampler(learner.windows(setup)), np.random.default_rng(0)
    measure = compiled(learner.validate, 3, setup.compiler_options)
    results = [measure(state, sample(random), jax.random.key(index), setup) for index in range(_BATCHES)]
    return {name: statistics.fmean(float(result[name]) for result in results) for name in results[0]}


def measure(
    files: RunFiles,
    state: PyTree,
    held: Recordings,
    context: int = CONTEXT,
    horizon: int = HORIZON,
    samples: int = WINDOWS,
    judges: Sequence[Judge] = (),
) -> dict[str, Any]:
    learner: Any = files.recipe.learner
    report: dict[str, Any] = {"episodes": len(held.episodes)}
    if files.recipe.is_offline:
        report |= validation_metrics(learner, state, files.setup, held)
    model = learner.world_model(state) if files.recipe.learns_world_model and held.seen.max() > 1 else None
    if model and (decodes(model) or not judges):
        return report | prediction_quality(model, held, context, horizon, samples, judges)
    if judges and not has_generator(learner):
        raise OneiroError(f"{shown(files.path)} predicts no pictures of these recordings", "give no network")
    return report | (_sample_quality(learner.generator(state), files.setup, held, samples, judges) if judges else {})


def _sample_quality(
    generator: Generator, setup: Setup, held: Recordings, samples: int, judges: Sequence[Judge]
) -> dict[str, Any]:
    """Compare some real pictures with as many drawn ones, of the same classes."""
    rows = held.read(*spread_over(held.seen, samples, np.random.default_rng(0)), 1)
    labels = rows.extras["label"][:, 0] if "label" in rows.extras else np.full(len(rows.first), -1)
    pictures = {"real": rows.obs[generator.field.key][:, 0], "model": draw(generator, setup, labels, 0)}
    for judge in judges:
        judge.add({name: {generator.field.key: x[None]} for name, x in pictures.items()})
    return joined_reports(judges)


def unseen(files: RunFiles, checkpoint: Checkpoint, data: Any = None) -> tuple[Recordings, bool]:
    """Return recordings in a run's spaces, by default its own, and whether they are its own.

    Of those that it trained on, only the held-out episodes are returned.
    """
    recipe, path = files.recipe, shown(files.path)
    if not recipe.is_offline and not recipe.learns_world_model:
        raise OneiroError(
            f"{path} was trained by {recipe.algo_name}, which predicts nothing about recordings",
            "leave out --data to play its agent",
        )
    chosen, own = data_settings(files, data), recipe.data
    is_latent = files.has_latent_actions
    recordings = take_in(chosen, recipe.original_env, files.codec, own_actions=is_latent).recordings
    if (needed := files.setup.recorded) and needed.actions and not (recordings.recorded.actions or is_latent):
        raise OneiroError(f"these recordings have no actions, and {path} needs them", "use recordings that have")
    if recordings.episodes["rows"].max() < 2 and not learns_from_stills(recipe.learner):
        raise OneiroError(f"{chosen.path} holds single frames, so there is nothing to predict")
    recordings = replace(
        recordings, instructed=bool(needed and needed.instructions), classes=needed.classes if needed else None
    )
    digest = checkpoint.stores["lanes"].get("digest")
    if digest is None or not digest.tobytes().hex().startswith(recordings.digest):
        if own and _is_same(chosen.path, own.path) and chosen.split == own.split:
            warn(f"{path} has trained on some or all of these recordings, so the errors flatter it")
        return recordings, False
    assert own is not None
    if not len((held := recordings.split(own.validation)[1]).episodes):
        raise OneiroError(f"{path} has trained on all of these recordings", "give other ones with --data")
    return held, True


def data_settings(files: RunFiles, data: Any) -> DataSettings:
    """Complete a path or a `data` section from the run's own, which also stands in for None."""
    if data is None and files.recipe.data is None:
        raise OneiroError(f"{shown(files.path)} has no recordings of its own", "give some with --data")
    given = dict(data) if isinstance(data, Mapping) else {} if data is None else {"path": data}
    own = dump(files.recipe.data) if files.recipe.data else {}
    is_same_path = bool(own) and _is_same(str(given.get("path", own["path"])), own["path"])
    kept = {name: value for name, value in own.items() if is_same_path or name in ("keys", "skip_bad", "fps")}
    return build(DataSettings, kept | given | {"unlabelled": None}, prefix="data.")


def _is_same(path: str, other: str) -> bool:
    return Path(path).resolve() == Path(other).resolve()
