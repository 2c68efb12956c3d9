import re

import pytest

import oneiro
from oneiro import OneiroError
from oneiro.core.registry import SUITES
from oneiro.sweeps.local import share_machine
from oneiro.sweeps.manifest import trial_name
from oneiro.sweeps.request import Options
from oneiro.sweeps.vetting import recipe_of
from tests.sweeps.here import request


def test_a_grid_has_every_combination_once_with_the_seeds_together():
    planned = request("seed=0..1 algo.lanes=2,4,2 steps=9").planned()
    assert planned == [{"steps": 9, "algo.lanes": lanes, "seed": seed} for lanes in (2, 4) for seed in (0, 1)]


def test_a_random_search_keeps_its_draws_when_it_grows_and_never_draws_seeds():
    def planned(**options):
        return request("seed=0..2 rate=log:1e-4..1", search="random", **options).planned()

    assert planned(trials=5)[:6] == planned(trials=2) != planned(trials=2, search_seed=1)
    assert [each["seed"] for each in planned(trials=5)] == [0, 1, 2] * 5
    assert len({each["rate"] for each in planned(trials=5)}) == 5


def test_the_default_folder_follows_the_settings_and_not_the_machine():
    def out(words, **options):
        return request(words, out=None, **options).out

    assert out("seed=0..3") == out("seed=0,1,2,3", workers=2) != out("seed=0..4")


@pytest.mark.parametrize(
    ("suite", "recipe", "count", "package"),
    [
        ("Atari100k", "dqn-atari", 26, "ale_py"),
        ("atari57", "dreamer-v3-atari", 57, "ale_py"),
        ("bsuite", "dreamer-v3-bsuite", 468, "bsuite"),
        ("dmc", "dreamer-v3-dmc", 20, "dm_control"),
        ("DMLab-30", "dreamer-v3-dmlab", 30, "oneiro"),
        ("procgen", "dreamer-v3-procgen", 16, "oneiro"),
    ],
)
def test_a_suite_gives_a_trial_for_each_of_its_tasks(suite, recipe, count, package):
    pytest.importorskip(package)
    asked = request("", recipe, suite=suite)
    ids = {each["env"] for each in asked.planned()}
    last = recipe_of(vars(asked.recipe), asked.planned()[-1])
    prefix = last.env.id.partition(":")[0]
    assert len(ids) == count
    assert ids <= {f"{prefix}:{name}" for name in SUITES[prefix].names()}
    assert (last.env.kwargs.get("protocol") == "100k") == (suite == "Atari100k")


@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        ("rate=0.1..0.2", {}, "--search random"),
        ("seed=0..3", {"trials": 3}, "takes no --trials"),
        ("rate=1,2", {"search": "random"}, "add --trials"),
        ("seed=0..3", {"search": "random", "trials": 3}, "nothing to choose"),
        ("rate=1,2 env=A,B", {"search": "optuna", "trials": 3}, "cannot be averaged"),
        ("a=0..999 b=0..999", {}, "1,000,000 trials"),
        ("", {"workers": 0}, "workers cannot be 0"),
        ("", {"gpus": 1.5}, "cannot have 1.5 GPUs"),
        ("", {"suite": "atari10k"}, "did you mean atari100k"),
        ("env=A", {"suite": "procgen"}, "chooses the environments"),
        ("", {"suite": "procgen", "recipe": "cartpole"}, "goal=null"),
        ("description=2024-01-01", {}, "put it in quotes"),
    ],
)
def test_a_sweep_that_makes_no_sense_is_refused(words, options, message):
    with pytest.raises(OneiroError, match=message):
        request(words, **options)


@pytest.mark.parametrize(
    ("over", "settings", "message"),
    [
        ({"seed": 3}, {}, "needs one list"),
        ({"seed": []}, {}, "has no values"),
        ({"seed": [1]}, {"env": object}, "module:Class"),
        ({"seed": "0..1"}, {"detach": True}, "needs a cluster"),
    ],
)
def test_python_is_refused_alike(over, settings, message):
    with pytest.raises(OneiroError, match=message):
        oneiro.sweep("cartpole", over, **settings)


def test_a_name_is_one_plain_folder_whatever_the_values():
    assert (
        trial_name(7, {"algo.hidden": [64, 64], "env": "atari:pong", "seed": 1})
        == "007-hidden=64,64,env=atari-pong,seed=1"
    )
    assert re.fullmatch(r"001-[\w=,.+-]{1,76}", trial_name(1, {"data": "../../$(é)\n" * 99}), re.ASCII)


def test_seeds_are_shared_among_as_many_workers_as_fit(monkeypatch):
    monkeypatch.setattr("oneiro.sweeps.local._cores", lambda: [0, 1, 2, 3])
    monkeypatch.setattr("oneiro.sweeps.launch.drive", lambda request, _: request.options.workers)
    assert oneiro.sweep("cartpole", {"seed": range(8)}, cpus=2) == 2


def test_workers_get_cores_and_gpus_of_their_own():
    def shares(**options):
        found = share_machine(Options(**options), [0, 1, 2, 3], ["a", "b"])
        return [(cores, variables.get("CUDA_VISIBLE_DEVICES")) for cores, variables in found]

    assert shares() == [([0, 1, 2, 3], None)]
    assert shares(workers=2) == shares(cpus=2) == [([0, 1], None), ([2, 3], None)]
    assert shares(gpus=1) == [([0, 1], "a"), ([2, 3], "b")]
    assert shares(gpus=2) == [([0, 1, 2, 3], "a,b")]
    assert shares(gpus=0.5) == [([0], "a"), ([1], "b"), ([2], "a"), ([3], "b")]
    for greedy in ({"gpus": 3}, {"cpus": 5}, {"cpus": 2, "workers": 3}):
        with pytest.raises(OneiroError, match="has room for"):
            shares(**greedy)
