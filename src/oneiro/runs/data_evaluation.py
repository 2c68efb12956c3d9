"""`evaluate_on_data`: a run's measures on recordings, and how far an agent's return in its dream is from the truth."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from oneiro.core import settings
from oneiro.core.abilities import has_picture_encoder
from oneiro.core.errors import OneiroError, warn
from oneiro.core.products import learns_from_stills
from oneiro.data.places import PathLike, shown
from oneiro.envs.make import Factory, moved_to
from oneiro.envs.settings import Problem
from oneiro.numerics.statistics import mean_interval
from oneiro.runs.checkpoints import Checkpoint
from oneiro.runs.evidence import goal_task, play_goal
from oneiro.runs.goal import Goal
from oneiro.runs.held_out import measure, unseen
from oneiro.runs.network_measures import judges_of
from oneiro.runs.prediction import CONTEXT, HORIZON, WINDOWS
from oneiro.runs.probing import probe
from oneiro.runs.run import RunLike, files_of
from oneiro.runs.run_files import CheckpointChoice, RunFiles


@dataclass
class _Reach:
    context: settings.Count
    horizon: settings.Count
    samples: Annotated[settings.Count, Field(le=1_000_000)] | None
    episodes: settings.Count | None


def evaluate_on_data(
    run: RunLike,
    data: PathLike | Mapping[str, Any] | None = None,
    *,
    context: int = CONTEXT,
    horizon: int = HORIZON,
    samples: int | None = None,
    networks: PathLike | Sequence[PathLike] = (),
    agent: RunLike | None = None,
    env: str | Factory | None = None,
    episodes: int | None = None,
    checkpoint: CheckpointChoice = "best",
) -> dict[str, Any]:
    """Measure how well a run predicts recordings: a path, a `data` section, or by default its own held-out episodes.

    `samples` is the most windows, or pictures, to measure on: 256. `networks` name pretrained weights, which add
    perceptual and Fréchet distances. An `agent` plays `episodes` in the run's dream, and as many in its own environment
    or `env`. A run that learned features gets a linear `probe` if the pictures have classes, fitted to at most
    `samples` of them: 20,000.
    """
    files = files_of(run)
    reach = settings.build(_Reach, {"context": context, "horizon": horizon, "samples": samples, "episodes": episodes})
    if agent is None and (env or episodes):
        raise OneiroError("env and episodes are for an agent to play", "name one, or leave them out")
    loaded = files.checkpoint(checkpoint)
    held, is_own = unseen(files, loaded, data)
    sources = [networks] if isinstance(networks, str | os.PathLike) else networks
    judges = judges_of(sources, in_time=not learns_from_stills(files.recipe.learner))
    gap = {} if agent is None else {"returns": _returns(files, loaded, files_of(agent), env, reach.episodes)}
    state = files.state(loaded)
    report = measure(files, state, held, reach.context, reach.horizon, reach.samples or WINDOWS, judges)
    if has_picture_encoder(files.recipe.learner):
        report["probe"] = probe(files, state, data, reach.samples)
    return {"checkpoint": loaded.identity, "held_out": is_own} | report | gap


def _returns(
    model: RunFiles, checkpoint: Checkpoint, agent: RunFiles, env: str | Factory | None, episodes: int | None
) -> dict[str, Any]:
    """Let an agent play for real, and then in the dream for at least as long as a real episode lasted."""
    world, starts = model.world_model(checkpoint)
    if not (world.spec.predicts_reward and world.spec.actions == "real"):
        raise OneiroError(
            f"{shown(model.path)} learned without rewards or actions, so no return can be dreamt", "name no agent"
        )
    if world.spec.reward_signs:
        warn(f"{shown(model.path)} dreams only the signs of rewards, so the gap holds only where all are -1, 0 or 1")
    goal = replace(agent.recipe.protocol, episodes=episodes or agent.recipe.protocol.episodes)
    policy = agent.policy(
        checkpoint if agent.path == model.path else agent.checkpoint("best"), greedy=goal.actions == "greedy"
    )
    task, modelled = goal_task(agent.recipe, goal), model.recipe.original_env.id
    place = env if isinstance(env, str) else None if env else task.id
    if (place or "").startswith("dream:"):
        raise OneiroError(f"{shown(agent.path)} knows no real environment, only {place}", "give one with --env")
    if place and modelled and place != modelled:
        warn(f"the agent plays {place} for real, and the model learned from {modelled}")
    real = play_goal(agent, policy, goal, env)

    dream_id, kwargs = f"dream:{model.path}", {"checkpoint": checkpoint.ledger.steps}
    repeat = moved_to(task, dream_id, kwargs).action_repeat
    limit = min(max(max(real.lengths) * repeat, int(starts.longest)), goal.max_steps * repeat)
    # It has no conditions, since a dream lacks the signals that they may be about.
    in_dream = Goal(env=Problem(id=dream_id, kwargs=kwargs, time_limit=limit), actions=goal.actions)
    dreamt = play_goal(agent, policy, replace(in_dream, episodes=goal.episodes, max_steps=goal.max_steps))

    gap, intervals = dreamt.mean_return - real.mean_return, [mean_interval(each.returns) for each in (dreamt, real)]
    margin = None if None in intervals else float(np.hypot(*np.diff(np.array(intervals))[:, 0]) / 2)
    return {
        "agent": str(shown(agent.path)),
        "episodes": goal.episodes,
        "dream": dreamt.mean_return,
        "real": real.mean_return,
        "gap": gap,
        "gap_interval": None if margin is None else [gap - margin, gap + margin],
        "dream_length": dreamt.mean_length,
        "real_length": real.mean_length,
    }
