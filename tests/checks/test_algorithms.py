from dataclasses import dataclass

import pytest

import oneiro
from oneiro.algorithms.ppo import PPO
from oneiro.checks import ALGORITHM_CHECKS, OFFLINE_CHECKS, WORLD_MODEL_CHECKS
from oneiro.checks.algorithms import learns_a_continuous_action_in_its_own_units, value_continues_through_a_time_limit
from oneiro.core.registry import ALGORITHMS
from tests.algorithms.quick import OFFLINE, ONLINE, QUICK, by_cost


@pytest.mark.parametrize("check", ALGORITHM_CHECKS)
@pytest.mark.parametrize("name", by_cost(ONLINE))
def test_every_algorithm(name, check, tmp_path, request):
    if (name, check) == ("dreamer-v3", learns_a_continuous_action_in_its_own_units):
        request.applymarker(pytest.mark.xfail(reason="its greedy action is imprecise; see docs/dreamer-v3.md"))
    check(name, tmp_path / "run", **QUICK.get(name, {}))


@pytest.mark.parametrize("check", WORLD_MODEL_CHECKS)
@pytest.mark.parametrize("name", [name for name in ONLINE if hasattr(ALGORITHMS[name], "world_model")])
def test_every_world_model(name, check, tmp_path):
    check(name, tmp_path / "run", **QUICK.get(name, {}))


@pytest.mark.parametrize("check", OFFLINE_CHECKS)
@pytest.mark.parametrize("name", by_cost(OFFLINE))
def test_every_algorithm_on_recordings(name, check, tmp_path):
    check(name, tmp_path, **QUICK.get(name, {}))


def test_the_checks_catch_an_algorithm_that_takes_a_time_limit_for_death(tmp_path, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Mortal(PPO):
        def samples(self, model, rollout, trace_decay):
            return super().samples(model, rollout._replace(terminal=rollout.last), trace_decay)

    monkeypatch.setattr(ALGORITHMS, "_items", dict(ALGORITHMS._items))
    oneiro.register_algorithm("mortal", Mortal)
    with pytest.raises(AssertionError, match=r"for ever is [23]\.\d+, not 10"):
        value_continues_through_a_time_limit("mortal", tmp_path / "run")
