"""How far a bundle strays from the original when each goes its own way, from the same start with the same noise."""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from oneiro.core.abilities import decodes
from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import PyTree
from oneiro.core.step import Step
from oneiro.data.places import shown
from oneiro.deploy import ports
from oneiro.deploy.episodes import played, started
from oneiro.deploy.noise import uniforms_of
from oneiro.deploy.originals import any_action, as_decoded, as_taken, decode, draw_noise, start_states, step
from oneiro.deploy.runtime.files import Files
from oneiro.deploy.stand_ins import BundlePolicy, Graphs, Placing
from oneiro.deploy.subject import Subject, subject_of
from oneiro.runs.run_files import RunFiles

_HORIZONS = (1, 2, 5, 10, 20, 50, 100, 200, 500)
_EPISODES, _DREAMS, _DREAM_LENGTH = 16, 8, 20
_OTHER_ACTION = 0.02
"""A hundredth of a continuous action's range."""


def drift(subject: Subject, graphs: Graphs) -> dict[str, Any] | None:
    """Return lists by horizon; None for an agent that has no environment. Gaps are root mean squares."""
    if subject.part == "world-model":
        return _of_model(subject, graphs)
    return _of_agent(subject, graphs) if subject.has_env else None


def drift_from(bundle: Files, run: RunFiles, env: str | None) -> dict[str, Any] | None:
    """Measure `drift` afresh, against the run that a bundle came from."""
    manifest, step = bundle.manifest, bundle.manifest["checkpoint"]["step"]
    checkpoint = run.checkpoint(step) if step in run.checkpoints.steps() else None
    if checkpoint is None or checkpoint.sha256 != manifest["checkpoint"]["sha256"]:
        cause = f"{shown(run.path)} does not hold the checkpoint at step {step:,} that the bundle was made from"
        raise OneiroError(cause, "give the run that was exported, or leave out --against")
    return drift(subject_of(run, checkpoint, manifest["part"], manifest["actions"], env), Graphs(bundle))


def _of_agent(subject: Subject, graphs: Graphs) -> dict[str, Any]:
    limit, codec = min(_HORIZONS[-1], subject.files.recipe.protocol.max_steps), subject.codec
    with started(subject, subject.settings, _EPISODES) as collector:
        rows = played(collector, subject.module, limit)
        original = _marks(row._replace(obs=codec.spec.newest_frame(row.obs)) for row in rows)
    with started(subject, settings := ports.unprocessed(subject.settings), _EPISODES) as collector:
        placing = Placing(graphs, collector.codec, settings)
        policy = BundlePolicy(placing, functools.partial(uniforms_of, subject.module.noise))
        exported = _marks(played(collector, policy, limit))
    length = max(len(original), len(exported))
    horizons = sorted({*(h for h in _HORIZONS if h < length), length - 1} - {0})
    differs, found = np.zeros(len(original[0].first), bool), dict[str, list[float]]()
    for time in range(1, length):
        theirs, ours = (marks[min(time, len(marks) - 1)] for marks in (original, exported))
        for key, x in ours.prev_action.items():
            taken = as_taken(codec, theirs.prev_action)[key]
            differs |= (np.abs(x - taken) > _OTHER_ACTION).reshape(len(x), -1).any(1)
        if time in horizons:
            raw = ports.observation_inputs(placing.codec, settings, ours.obs, np)
            seen = codec.read(ports.from_ports("obs", codec.observations, raw))
            gaps = {"other_actions": differs.mean(), "observation_gap": _gap(seen, theirs.obs)}
            _note(found, gaps | {"return_gap": _gap(ours.extras["score"], theirs.extras["score"])})
    return {"episodes": len(differs), "horizon": horizons, **found}


def _marks(rows: Iterable[Step]) -> list[Step]:
    """Return rows in which a lane stays at the end of its first episode. Only a few keep their observations."""
    marks: list[Step] = []
    for time, row in enumerate(rows):
        if marks:
            ended = marks[-1].last
            row = jax.tree.map(lambda old, new, ended=ended: np.where(ended, old.T, new.T).T, marks[-1], row)
            marks[-1] = marks[-1] if time - 1 in _HORIZONS else marks[-1]._replace(obs={})
        marks.append(row)
    return marks


def _of_model(subject: Subject, graphs: Graphs) -> dict[str, Any]:
    model, codec, random = subject.module, subject.codec, np.random.default_rng(0)
    held = start_states(subject, _DREAMS)
    state, found = graphs.layout.pack(held, np), dict[str, list[float]]()
    for time in range(1, _DREAM_LENGTH + 1):
        action, (noise, uniforms) = any_action(codec, random, len(state)), draw_noise(model, random, len(state))
        ours = graphs("step", {"state": state, "noise": uniforms} | ports.action_inputs(codec, action, np))
        theirs = step(model, held, action, noise)
        state, held = ours["next_state"], held | {name: x for name, x in theirs.items() if name in held}
        if time in _HORIZONS:
            gaps = {f"{name}_gap": _gap(ours[name], theirs[name]) for name in ("reward", "end")}
            if decodes(model):
                expected = as_decoded(codec, model, decode(model, held))
                gaps["observation_gap"] = _gap(graphs("decode", {"state": state}), expected)
            _note(found, gaps)
    return {"episodes": len(state), "horizon": [h for h in _HORIZONS if h <= _DREAM_LENGTH], **found}


def _gap(ours: PyTree, theirs: PyTree) -> float:
    """Pixels count from 0 to 1."""
    pairs = zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True)
    gaps = [(x.astype(float) - np.asarray(y)) / (255 if x.dtype == np.uint8 else 1) for x, y in pairs]
    return float(np.sqrt(np.mean(np.square(np.concatenate(gaps, None)))))


def _note(lists: dict[str, list[float]], values: dict[str, Any]) -> None:
    for name, value in values.items():
        lists.setdefault(name, []).append(float(value))
