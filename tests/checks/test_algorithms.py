from dataclasses import dataclass

import pytest

import oneiro
from oneiro.algorithms.ppo import PPO
from oneiro.checks import checks_for
from oneiro.checks.algorithms import (
    acts_after_loading_as_in_its_evidence,
    credits_a_late_reward_and_stops_at_the_end,
    imagines_what_follows_each_action,
    learns_a_continuous_action_in_its_own_units,
    resumes_bit_for_bit,
    value_continues_through_a_time_limit,
)
from oneiro.core.registry import ALGORITHMS
from tests.algorithms.quick import QUICK, cost_marks

_OF_THE_LOOP = (acts_after_loading_as_in_its_evidence, resumes_bit_for_bit, value_continues_through_a_time_limit)
_LIMITS = {
    ("dreamer-v1", credits_a_late_reward_and_stops_at_the_end): "it can settle on a wrong discrete action",
    ("dreamer-v3", learns_a_continuous_action_in_its_own_units): "imprecise when greedy",
}


def _cases():
    for name in ALGORITHMS.names():
        for check in checks_for(name):
            marks = cost_marks(name, of_the_loop=check in _OF_THE_LOOP)
            if (name, check) == ("dreamer-v3", imagines_what_follows_each_action):
                marks = []
            if limit := _LIMITS.get((name, check)):
                marks.append(pytest.mark.xfail(reason=f"{limit}; see docs/algorithms/{name}.md"))
            yield pytest.param(name, check, marks=marks, id=f"{name}-{check.__name__}")


@pytest.mark.parametrize(("name", "check"), list(_cases()))
def test_every_algorithm(name, check, tmp_path):
    check(name, tmp_path / "run", **QUICK.get(name, {}))


def test_the_checks_catch_an_algorithm_that_takes_a_time_limit_for_death(tmp_path, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Mortal(PPO):
        def samples(self, model, rollout, *rest):
            return super().samples(model, rollout._replace(terminal=rollout.last), *rest)

    monkeypatch.setattr(ALGORITHMS, "_items", dict(ALGORITHMS._items))
    oneiro.register_algorithm("mortal", Mortal)
    with pytest.raises(AssertionError, match=r"for ever is [23]\.\d+, not 10"):
        value_continues_through_a_time_limit("mortal", tmp_path / "run")
