"""Fit several world models to the same recordings for the same time, and measure them alike."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from oneiro.core.abilities import decodes, has_world_model, takes_data
from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import PyTree, WorldModel
from oneiro.core.registry import ALGORITHMS
from oneiro.core.spec import Spec
from oneiro.models.rollouts import decoded
from oneiro.numerics.noise import draw
from oneiro.runs.data_evaluation import evaluate_on_data
from oneiro.runs.evidence import evaluate
from oneiro.runs.recipe import Recipe
from oneiro.runs.run_files import RunFiles
from oneiro.runs.sheets import load_sheet, overlay
from oneiro.runs.training import continue_run, start_run, startable

_CONTEXT, _TIMED_SECONDS = 2, 1.0
_MEASURES = ("psnr", "error", "state_error", "return_error")


def families() -> list[str]:
    """Return every algorithm that fits a world model to recordings."""
    kinds: dict[str, Any] = {name: ALGORITHMS[name] for name in ALGORITHMS.names()}
    return [name for name, kind in kinds.items() if takes_data(kind) and has_world_model(kind().offline())]


def contest(
    recipes: Sequence[str], settings: Mapping[str, Any], out: Path, playing: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Return a row for each recipe. One that cannot learn from these recordings has only the reason it `refused`.

    `settings` name the data and the budget. `playing` holds the `agent` that gives the dream-to-real gap, and its
    `env` and `episodes`.
    """
    names = [Path(recipe).stem for recipe in recipes]
    if len(set(names)) < len(names):
        raise OneiroError(f"two of {', '.join(recipes)} have the same name", "rename one")
    if playing["agent"]:
        evaluate(playing["agent"], env=playing["env"], episodes=1)  # So that a mistake shows before the first fit.
    elif playing["env"] or playing["episodes"]:
        raise OneiroError("--env and --episodes are for an agent to play", "name one with --agent, or leave them out")
    for recipe, name in zip(recipes, names, strict=True):
        _refuse_another(startable(overlay(load_sheet("recipe", recipe), settings)), out / name)
    rows: list[dict[str, Any]] = []
    for recipe, name in zip(recipes, names, strict=True):
        try:
            if (out / name).exists():
                continue_run(out / name, {}, (), quiet=False)
            else:
                start_run(recipe, settings, out / name, (), quiet=False)
        except OneiroError as error:
            rows.append({"name": name, "refused": str(error).splitlines()[0]})
        else:
            rows.append({"name": name, "refused": None} | _measured(RunFiles(out / name), playing))
        jax.clear_caches()
    if all(row["refused"] for row in rows):
        raise OneiroError(rows[0]["refused"])
    return rows


def _refuse_another(recipe: Recipe, path: Path) -> None:
    if not recipe.learns_world_model:
        raise OneiroError(f"{recipe.algo_name} learns no world model", f"choose from {', '.join(families())}")
    if path.exists():
        old = RunFiles(path).recipe
        if any(getattr(old, part) != getattr(recipe, part) for part in ("algo", "data", "minutes", "seed")):
            raise OneiroError(f"{path} holds a run with other settings", "choose another --out, or remove it")


def _measured(files: RunFiles, playing: Mapping[str, Any]) -> dict[str, Any]:
    model, _ = files.world_model(checkpoint := files.checkpoint("best"))
    can_be_played = decodes(model) and model.spec.predicts_reward and model.spec.actions == "real"
    report = evaluate_on_data(files.path, context=_CONTEXT, **(playing if can_be_played else {}))
    row: dict[str, Any] = {"updates": files.checkpoint("latest").ledger.steps, "step": checkpoint.ledger.steps}
    row |= {"parameters": sum(x.size for x in jax.tree.leaves(model)), "frames_per_second": _frame_rate(model)}
    names = [prefix + name for name in _MEASURES for prefix in ("", "baseline_")]
    return row | {name: report.get(name) for name in ("horizon", *names, "returns")}


def _frame_rate(model: WorldModel) -> float:
    """Time one step after another in a single lane, each with its picture, as a person who plays would have them."""
    inputs = (Spec((), model.spec.action).zero_action(1), draw(model.noise, jax.random.key(0), (1,)))
    state, frames = jax.block_until_ready(_frame(model, model.initial(1), *inputs))[0], 0
    start = time.perf_counter()
    while (seconds := time.perf_counter() - start) < _TIMED_SECONDS:
        state, obs = _frame(model, state, *inputs)
        jax.tree.map(np.asarray, obs)
        frames += 1
    return frames / seconds


@jax.jit
def _frame(model: WorldModel, state: PyTree, action: PyTree, noise: PyTree) -> tuple[PyTree, PyTree]:
    state, reward, _ = model.step(state, action, noise)
    return state, (decoded(model, state), reward)
