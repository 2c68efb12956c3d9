"""Checks of a registered algorithm. Each takes its name, an empty folder, and any settings to change."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from oneiro.checks.known_answers import Aim, LateReward, PaysOneForever
from oneiro.checks.world_models import check_world_model
from oneiro.envs.make import make_env
from oneiro.runs.run import Run, files_of, load
from oneiro.runs.training import resume, train

_STEPS = 20_000


def _train(name: str, out: Path, **settings: Any) -> Run:
    settings.setdefault("steps", _STEPS)
    return train(name, out=out, quiet=True, trainer={"eval_every": None}, **settings)


def _expect(what: str, found: float | None, expected: float, tolerance: float) -> None:
    assert found is not None and abs(found - expected) <= tolerance, f"{what} is {found}, not {expected} ± {tolerance}"


def value_continues_through_a_time_limit(name: str, folder: Path, **algo: Any) -> None:
    agent = _train(name, folder, env=PaysOneForever, steps=2 * _STEPS, algo=algo | {"discount": 0.9}).agent()
    _expect("the value of 1 a step for ever", agent.value(PaysOneForever.OBSERVATION), 10, 1)


def credits_a_late_reward_and_stops_at_the_end(name: str, folder: Path, **algo: Any) -> None:
    run = _train(name, folder, env=LateReward, algo=algo | {"discount": 0.9})
    _expect("the mean return", run.mean_return, 100, 0)
    agent = run.agent()
    for state, value in ((0, 81), (2, 90), (3, 100)):
        _expect(f"the value of state {state}", agent.value(state), value, 6)
        agent.act(state)


def learns_a_continuous_action_in_its_own_units(name: str, folder: Path, **algo: Any) -> None:
    agent = _train(name, folder, env=Aim, algo=algo).agent()
    for target in (13.0, 15.0, 17.0):
        agent.reset()
        _expect(f"the action for target {target}", float(agent.act(np.array([target]))[0]), target, 0.4)


def resumes_bit_for_bit(name: str, folder: Path, **algo: Any) -> None:
    for index, env in enumerate(("compiled:CartPole-v1", "CartPole-v1")):
        whole = _train(name, folder / f"whole-{index}", env=env, steps=4000, algo=algo)
        half = _train(
            name, folder / f"half-{index}", env=env, steps=4000, algo=algo, callbacks=lambda now: now.steps > 1500
        )
        assert half.steps < whole.steps, "the run could not be stopped half way, so its advances are too long"
        expected, found = (files_of(run).checkpoint("latest") for run in (whole, resume(half.path, quiet=True)))
        assert found.sha256 == expected.sha256, f"on {env}, the resumed run differs from the undisturbed one"


def acts_after_loading_as_in_its_evidence(name: str, folder: Path, **algo: Any) -> None:
    _train(name, folder, env="CartPole-v1", steps=4000, algo=algo)
    run, env = load(folder), make_env("CartPole-v1")
    agent = run.agent()
    for episode in (run.evidence or {})["episodes"][:3]:
        obs, _ = env.reset(seed=episode["seed"])
        agent.reset(episode["seed"])
        length, ended = 0, False
        while not ended:
            obs, _, terminated, truncated, _ = env.step(agent.act(obs))
            length, ended = length + 1, terminated or truncated
        _expect(f"the length of episode {episode['seed']}", length, episode["length"], 0)


def imagines_what_follows_each_action(name: str, folder: Path, **algo: Any) -> None:
    run = _train(name, folder, env=LateReward, steps=_STEPS // 2, algo=algo)
    files = files_of(run)
    check_world_model(files.world_model(files.checkpoint("latest"))[0])
    model = run.world_model(seed=0)
    for cue, action, states, prize in ((0, 0, [2, 3, 3], 100), (1, 1, [2, 3, 3], 100), (1, 0, [4, 5, 3], 0)):
        # A model draws its states, and may now and then draw an unlikely one.
        futures = [model.rollout(model.encode([cue]), [action, 0, 0]) for _ in range(21)]
        seen, rewards, ends = np.median([(f.observations, f.rewards, f.ends) for f in futures], 0)
        for step in range(3):
            where = f"{step + 1} steps after action {action} in state {cue}"
            _expect(f"the observation {where}", seen[step], states[step], 0)
            _expect(f"the reward {where}", rewards[step], prize * (step == 2), 10)
            _expect(f"the chance of an end {where}", ends[step], step == 2, 0.1)


WORLD_MODEL_CHECKS: tuple[Callable[..., None], ...] = (imagines_what_follows_each_action,)
"""For algorithms that learn a world model."""

ALGORITHM_CHECKS: tuple[Callable[..., None], ...] = (
    value_continues_through_a_time_limit,
    credits_a_late_reward_and_stops_at_the_end,
    learns_a_continuous_action_in_its_own_units,
    resumes_bit_for_bit,
    acts_after_loading_as_in_its_evidence,
)
