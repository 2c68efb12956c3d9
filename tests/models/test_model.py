"""`run.world_model()`."""

import shutil

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import oneiro
from tests.models.toys import Track


def test_a_rollout_pairs_each_action_with_the_state_it_reaches_in_the_environments_own_spaces(know):
    model, env = know().world_model(), Track()
    actions = [np.array([speed], np.float32) for speed in (1, 3, 2, 3, 3)]
    history = [env.reset(seed=1)[0], env.step(actions[0])[0]]
    real = [env.step(action) for action in actions[1:]]

    state = model.encode(history, actions[:1])
    assert model.decode(state)["numbers"][0] == history[1]["numbers"][0]
    future = model.rollout(state, actions[1:])
    for predicted, (obs, *_) in zip(future.observations, real, strict=True):
        assert predicted in env.observation_space
        assert data_equivalence(predicted["picture"], obs["picture"])
        assert list(predicted["numbers"]) == list(obs["numbers"])
    assert future.rewards.tolist() == [row[1] for row in real]
    assert (future.ends > 0.5).tolist() == [row[2] for row in real] == [False, False, False, True]
    assert model.step(state, [3])[1:] == (real[0][1], pytest.approx(0.1))


def test_a_model_starts_from_real_starts_without_its_replay_or_its_simulator(know):
    run = know(env=lambda: Track())
    shutil.rmtree(run.path / "checkpoints" / "replay")

    def places(seed):
        model = oneiro.load(run.path).world_model(seed=seed)
        return [float(model.decode(model.start())["numbers"][0][0]) for _ in range(30)]

    assert set(places(0)) == {0, 1, 2}
    assert places(0) == places(0) != places(1)


def test_a_model_without_a_decoder_still_predicts_rewards(know):
    model = know(algo={"decodes": False}).world_model()
    state = model.encode([Track().reset(seed=0)[0]])
    future = model.rollout(state, [[1], [2]])
    assert future.observations == []
    assert np.diff(future.rewards) == 2
    with pytest.raises(oneiro.OneiroError, match="no decoder"):
        model.decode(state)
    with pytest.raises(oneiro.OneiroError, match="no decoder"):
        oneiro.make_env("dream:known")


def test_wrong_input_is_explained(know):
    run, obs = know(), Track().reset(seed=0)[0]
    model = run.world_model()
    mistakes = {
        "2 observations and 2 actions": lambda: model.encode([obs, obs], [[1], [1]]),
        "give a list": lambda: model.encode(obs),
        "the observation does not fit": lambda: model.encode([np.zeros(3)]),
        "the action .* does not fit": lambda: model.step(model.start(), [1, 2]),
        "the action .*nan.* does not fit": lambda: model.step(model.start(), [np.nan]),
        "list of actions": lambda: model.rollout(model.start(), 2),
        "not a state": lambda: model.step(obs, [1]),
        "had seen nothing by step 0": lambda: run.world_model(checkpoint=0),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(oneiro.OneiroError, match=message):
            mistake()
