import json
import shutil

import numpy as np
import pytest

import oneiro
from oneiro.runs.run import files_of

BRIEFLY = {"trainer": {"eval_every": None}, "quiet": True}


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    return oneiro.train("ppo", env="CartPole-v1", steps=12_000, out=tmp_path_factory.mktemp("parent"), **BRIEFLY)


def arrays(run, choice):
    return files_of(run).checkpoint(choice).stores["state"]


def test_a_run_starts_with_the_weights_of_another_and_a_fresh_optimiser(parent):
    shutil.copytree(parent.path, "parent")
    run = oneiro.train("ppo", env="CartPole-v1", steps=1, seed=1, start_from="parent", **BRIEFLY)
    old, new = arrays(parent, "best"), arrays(run, 0)
    assert [name for name in old if name.startswith("model.") and not np.array_equal(old[name], new[name])] == []
    assert not any(new[name].any() for name in new if name.startswith("optimiser.moments"))
    assert run.mean_return > 150  # Random play scores 22.
    origin = json.loads((run.path / "run.json").read_text())["started_from"]
    assert origin == parent.evidence["checkpoint"]

    shutil.rmtree("parent")
    assert oneiro.resume(run, steps=2000, quiet=True).steps >= 2000


def test_layers_of_other_shapes_start_afresh_whole_and_are_named(parent):
    with pytest.warns(oneiro.OneiroWarning, match=r"actor.mlp.hidden.0, .*actor.mlp.output.* start afresh"):
        run = oneiro.train("a2c", env="Acrobot-v1", steps=1, start_from=parent, **BRIEFLY)
    old, new = arrays(parent, "best"), arrays(run, 0)
    layer = "model.networks.actor.mlp.hidden"
    assert np.array_equal(new[f"{layer}.1.weight"], old[f"{layer}.1.weight"])
    assert old[f"{layer}.0.bias"].any() and not new[f"{layer}.0.bias"].any()
    assert new["model.obs_moments.obs.count"] == 0


@pytest.mark.parametrize(("hidden", "start", "message"), [([8], None, "no layer of"), (None, "absent", "start_from")])
def test_a_start_that_gives_nothing_is_refused_before_a_run_is_made(parent, tmp_path, hidden, start, message):
    with pytest.raises(oneiro.OneiroError, match=message):
        oneiro.train("ppo", env="CartPole-v1", algo={"hidden": hidden}, start_from=start or parent, **BRIEFLY)
    assert not (tmp_path / "runs").exists()


def test_go_explore_takes_the_network_of_ppo_only_if_it_trains_one(parent):
    settings = {"env": "CartPole-v1", "steps": 1, "start_from": parent, **BRIEFLY}
    with pytest.raises(oneiro.OneiroError, match="trains no network"):
        oneiro.train("go-explore", **settings)
    with pytest.warns(oneiro.OneiroWarning, match="^sequence[^,]* start afresh"):
        run = oneiro.train("go-explore", algo={"robustify": 0.5}, **settings)
    weight = "model.networks.actor.mlp.output.weight"
    assert np.array_equal(arrays(run, 0)[f"learner.{weight}"], arrays(parent, "best")[weight])


def test_what_is_left_over_and_another_activation_are_named(parent):
    algo = {"hidden": [64], "activation": "relu", "normalise_observations": False}
    with pytest.warns(oneiro.OneiroWarning) as caught:
        oneiro.train("ppo", env="CartPole-v1", steps=1, start_from=parent, algo=algo, **BRIEFLY)
    left_over, activation = (str(each.message) for each in caught if each.category is oneiro.OneiroWarning)
    assert "actor.mlp.hidden.1, " in left_over and "obs_moments.obs of" in left_over
    assert "algo.activation=tanh" in activation
