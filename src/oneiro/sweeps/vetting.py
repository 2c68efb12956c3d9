"""The jobs that check trials before any starts."""

import hashlib
import threading
from typing import Any

from oneiro.core.abilities import loss_ranks_checkpoints
from oneiro.core.errors import OneiroError, blaming, warn
from oneiro.runs.cohort import can_join
from oneiro.runs.recipe import Recipe
from oneiro.runs.rig import Rig, open_rig
from oneiro.runs.sheets import Sheet, flatten, overlay
from oneiro.runs.training import startable
from oneiro.sweeps.request import Settings, identity


def recipe_of(recipe: dict[str, Any], settings: Settings) -> Recipe:
    return startable(overlay(Sheet(**recipe), settings))


def describe(recipe: dict[str, Any], trials: list[tuple[str, Settings]], stop: threading.Event) -> list[dict[str, Any]]:
    """Check the settings of each labelled trial. Return the manifest's `facts` and the trial's `kind`.

    Trials of one kind differ only in seeds and in fractions such as learning rates, so one can rehearse for all.
    """
    found = []
    for label, settings in trials:
        with blaming(label or None):
            resolved = recipe_of(recipe, settings)
        goal, values = resolved.goal and resolved.goal.name, flatten(resolved.to_values() | {"seed": None})
        shape = {key: x for key, x in values.items() if not (isinstance(x, float) and key.startswith("algo."))}
        found.append(
            {
                "facts": {"algorithm": resolved.algo_name, "env": resolved.env.id, "goal": goal, "seed": resolved.seed},
                "kind": hashlib.sha256(identity(shape).encode()).hexdigest(),
            }
        )
    return found


def rehearse(recipe: dict[str, Any], label: str, settings: Settings, search: str, stop: threading.Event) -> bool:
    """Open all that a trial trains with, and return whether its seeds can train together."""
    with blaming(label or None), open_rig(recipe_of(recipe, settings), None, None) as rig:
        if search != "grid":
            _check_scores(rig, search)
        return can_join(rig)


def _check_scores(rig: Rig, search: str) -> None:
    if not rig.selector:
        need = "periodic evaluations to compare trials by"
        fix = "set data.validation above 0" if rig.recipe.trainer.eval_every else "set trainer.eval_every"
    elif not rig.selector.evaluator and not loss_ranks_checkpoints(rig.recipe.learner):
        need = f"a score, and the held-out loss of {rig.recipe.algo_name} does not say which run is better"
        fix = "rank the runs of a grid or a random search with `oneiro compare --metric`"
    else:
        return
    if search == "optuna":
        raise OneiroError(f"Optuna needs {need}", fix)
    warn(f"this search will name no best, which needs {need}; {fix}")
