"""Open and check all that a run trains with, before anything is written."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oneiro.core.errors import OneiroError, warn
from oneiro.core.interfaces import Setup
from oneiro.envs.codec import Codec
from oneiro.envs.collection import Collector, make_collector
from oneiro.envs.compiled import CompiledEnv
from oneiro.envs.make import Factory, moved_to, open_env
from oneiro.envs.settings import EnvSettings, Task
from oneiro.runs import machine
from oneiro.runs.evaluation import open_for_evaluation
from oneiro.runs.evidence import goal_task, open_goal_env
from oneiro.runs.footprint import ReplayHome, fit_to_machine
from oneiro.runs.recipe import Recipe


@dataclass(frozen=True)
class Rig:
    """Open environments, and the recipe as they and the machine have settled it."""

    recipe: Recipe
    codec: Codec
    collector: Collector
    evaluator: Collector | None
    replay_home: ReplayHome | None
    close: Callable[[], None]


@contextlib.contextmanager
def open_rig(
    recipe: Recipe, factory: Factory | None, home: Path | None, new_folder: Path | None = None
) -> Iterator[Rig]:
    """Open all that a run needs, so that bad input fails before anything is written."""
    machine.configure_jax()
    _check_kwargs(recipe)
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
        recipe = replace(
            recipe, trainer=settings, algo=replace(algorithm, lanes=env.lanes), known_original=recipe.original_env
        )
        setup = Setup(
            spec, env.lanes, settings.precision, settings.accumulate, mesh, getattr(algorithm, "compiler_options", ())
        )
        replay_home = fit_to_machine(recipe, setup, new_folder, compiled=isinstance(env, CompiledEnv))
        _warn_of_guesses(env.codec, recipe.env)
        if recipe.protocol.env or recipe.original_env.id != recipe.env.id:
            with open_goal_env(recipe, replace(recipe.protocol, episodes=1), spec, factory, home):
                pass
        selection, evaluator = _selection_env(recipe), None
        if settings.eval_every:
            evaluator = stack.enter_context(
                open_for_evaluation(selection, factory, settings.eval_episodes, setup, home)
            )
        yield Rig(recipe, env.codec, make_collector(env, setup), evaluator, replay_home, stack.close)


def _selection_env(recipe: Recipe) -> EnvSettings:
    """Return where periodic evaluations play: the goal's task, on its quicker twin if training uses that."""
    task, original = goal_task(recipe, recipe.protocol), recipe.original_env
    if task.id not in (recipe.env.id, original.id):
        warn(
            f"the goal {recipe.protocol.name} is judged on {task.id}, not on the environment that is trained on; "
            "to be judged there instead, give goal.env=null or goal=null"
        )
        return task
    if task.id == recipe.env.id:
        return task
    if task.kwargs != original.kwargs:
        warn(f"the goal's env.kwargs differ from training's, so periodic evaluations play {task.id} itself")
        return task
    return moved_to(task, recipe.env.id, recipe.env.kwargs)


def _check_kwargs(recipe: Recipe) -> None:
    """Evidence and resumes build the environment from config.yaml, so its arguments must survive storing."""
    values = recipe.to_values()
    sections: list[tuple[str, Task, Any]] = [("env", recipe.env, values["env"])]
    if recipe.goal and recipe.goal.env:
        sections.append(("goal.env", recipe.goal.env, values["goal"]["env"]))
    for section, task, stored in sections:
        for name, value in task.kwargs.items():
            if stored["kwargs"][name] != value:
                raise OneiroError(
                    f"{section}.kwargs.{name} is {value!r}, which would be stored as {stored['kwargs'][name]!r}",
                    "use finite numbers, text, lists and mappings with text keys, or give env=lambda: MyEnv(...)",
                )
            # Older YAML read these as false. Nothing checks an environment's arguments, so the slip would be silent.
            if isinstance(value, str) and value.lower() in ("no", "off"):
                warn(f"{section}.kwargs.{name} is the text {value!r}, which counts as true; write false to turn it off")


def _warn_of_guesses(codec: Codec, settings: EnvSettings) -> None:
    for field in codec.frame_fields:
        leaf = codec.observations.leaves[field.key]
        is_table = len(leaf.shape or ()) == 2 and np.dtype(leaf.dtype).kind == "f"
        if field.kind == "image" and is_table and settings.images == "auto":
            warn(
                f"observation {field.key!r} could be a grey image or a table of numbers, and is read as an image "
                "of 256 levels; set env.images to channels_last or to none to say which"
            )
