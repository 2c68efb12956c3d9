"""The jobs that check trials before any starts."""

import hashlib
import threading
from typing import Any

from oneiro.core.errors import OneiroError, blaming
from oneiro.runs.cohort import can_join
from oneiro.runs.recipe import Recipe
from oneiro.runs.rig import open_rig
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


def rehearse(recipe: dict[str, Any], label: str, settings: Settings, scored: bool, stop: threading.Event) -> bool:
    """Open all that a trial trains with, and return whether its seeds can train together."""
    with blaming(label or None), open_rig(recipe_of(recipe, settings), None, None) as rig:
        if scored and not rig.selector:
            raise OneiroError("Optuna needs periodic evaluations to compare trials by", "set trainer.eval_every")
        return can_join(rig)
