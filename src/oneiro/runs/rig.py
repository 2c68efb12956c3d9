"""Open and check all that a run trains with, before anything is written."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oneiro.core.errors import OneiroError, warn
from oneiro.core.interfaces import Setup
from oneiro.envs.codec import Codec
from oneiro.envs.collection import Collector, make_collector
from oneiro.envs.make import Factory, open_env
from oneiro.runs import machine
from oneiro.runs.evaluation import open_for_evaluation
from oneiro.runs.evidence import open_goal_env
from oneiro.runs.recipe import Recipe


@dataclass(frozen=True)
class Rig:
    """Open environments, and the recipe as they and the machine have settled it."""

    recipe: Recipe
    codec: Codec
    collector: Collector
    evaluator: Collector | None


@contextlib.contextmanager
def open_rig(recipe: Recipe, factory: Factory | None, home: Path | None) -> Iterator[Rig]:
    """Open all that a run needs, so that bad input fails before anything is written."""
    machine.configure_jax()
    for name, value in recipe.env.kwargs.items():
        # Older YAML read these as false. Nothing checks an environment's arguments, so the slip would be silent.
        if isinstance(value, str) and value.lower() in ("no", "off"):
            warn(f"env.kwargs.{name} is the text {value!r}, which counts as true; write false to turn it off")
    settings = recipe.trainer
    mesh = machine.make_mesh(settings.devices)
    if settings.precision == "auto":
        settings = replace(settings, precision=machine.best_precision())
    with contextlib.ExitStack() as stack:
        env = stack.enter_context(open_env(recipe.env, factory, recipe.algo.lanes, run_folder=home))
        spec = env.codec.spec
        if env.lanes % settings.devices:
            raise OneiroError(
                f"{env.lanes} lanes cannot be shared evenly by {settings.devices} devices",
                "make algo.lanes a multiple of trainer.devices",
            )
        algorithm: Any = recipe.algo
        recipe = replace(recipe, trainer=settings, algo=replace(algorithm, lanes=env.lanes))
        recipe.to_values()  # Refuses a setting that cannot be stored.
        if recipe.protocol.env:
            with open_goal_env(recipe, replace(recipe.protocol, episodes=1), spec, factory, home):
                pass
        evaluator = None
        if settings.eval_every:
            evaluator = stack.enter_context(
                open_for_evaluation(recipe.env, factory, settings.eval_episodes, spec, home)
            )
        setup = Setup(spec, env.lanes, settings.precision, settings.accumulate, mesh)
        yield Rig(recipe, env.codec, make_collector(env, setup), evaluator)
