"""Checks of a registered algorithm with its default settings. Each takes its name and an empty folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from oneiro.checks.known_answers import Aim, LateReward, PaysOneForever
from oneiro.envs.make import make_env
from oneiro.runs.run import Run, files_of, load
from oneiro.runs.training import resume, train

_STEPS = 20_000


def _train(name: str, out: Path, **settings: Any) -> Run:
    settings.setdefault("steps", _STEPS)
    return train(name, out=out, quiet=True, trainer={"eval_every": None}, **settings)


def _expect(what: str, found: float | None, expected: float, tolerance: float) -> None:
    assert found is not None and abs(found - expected) <= tolerance, f"{what} is {found}, not {expected} ± {tolerance}"


def value_continues_through_a_time_limit(name: str, folder: Path) -> None:
    agent = _train(name, folder, env=PaysOneForever, steps=2 * _STEPS, algo={"discount": 0.9}).agent()
    _expect("the value of 1 a step for ever", agent.value(PaysOneForever.OBSERVATION), 10, 1)


def credits_a_late_reward_and_stops_at_the_end(name: str, folder: Path) -> None:
    run = _train(name, folder, env=LateReward, algo={"discount": 0.9})
    _expect("the mean return", run.mean_return, 100, 0)
    for state, value in ((3, 100), (2, 90), (0, 81)):
        _expect(f"the value of state {state}", run.agent().value(state), value, 6)


def learns_a_continuous_action_in_its_own_units(name: str, folder: Path) -> None:
    agent = _train(name, folder, env=Aim).agent()
    for target in (13.0, 15.0, 17.0):
        agent.reset()
        _expect(f"the action for target {target}", float(agent.act(np.array([target]))[0]), target, 0.4)


def resumes_bit_for_bit(name: str, folder: Path) -> None:
    for index, env in enumerate(("compiled:CartPole-v1", "CartPole-v1")):
        whole = _train(name, folder / f"whole-{index}", env=env, steps=4000)
        half = _train(name, folder / f"half-{index}", env=env, steps=4000, callbacks=lambda now: now.steps > 1500)
        assert half.steps < whole.steps, "the run could not be stopped half way, so its advances are too long"
        expected, found = (files_of(run).checkpoint("latest") for run in (whole, resume(half.path, quiet=True)))
        assert found.sha256 == expected.sha256, f"on {env}, the resumed run differs from the undisturbed one"


def acts_after_loading_as_in_its_evidence(name: str, folder: Path) -> None:
    _train(name, folder, env="CartPole-v1", steps=4000)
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


ALGORITHM_CHECKS: tuple[Callable[[str, Path], None], ...] = (
    value_continues_through_a_time_limit,
    credits_a_late_reward_and_stops_at_the_end,
    learns_a_continuous_action_in_its_own_units,
    resumes_bit_for_bit,
    acts_after_loading_as_in_its_evidence,
)
