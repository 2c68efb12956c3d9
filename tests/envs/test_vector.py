import multiprocessing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import NormalizeObservation, TransformReward

from oneiro import OneiroError, TrainingError
from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings
from tests.envs.driving import MODES, SEEDS, assert_same, drive, opened, rollout
from tests.envs.toys import Counter, Faulty, KitchenSink


def native():
    return gymnasium.make_vec("CartPole-v1", 3, vectorization_mode="vector_entry_point")


def test_a_native_vector_environment_gives_true_transitions_and_fresh_starts():
    rows, single = rollout(native, length=150), gymnasium.make("CartPole-v1").unwrapped
    obs = rows.obs["obs"]
    assert rows.last.sum() > 6
    np.testing.assert_array_equal(rows.first[1:], rows.last[:-1])
    assert abs(obs[rows.first]).max() <= 0.05
    assert len(np.unique(obs[rows.first], axis=0)) == rows.first.sum()
    for t, lane in np.argwhere(~rows.first):
        single.reset()
        single.state = obs[t - 1, lane]
        after, reward, terminal, _, _ = single.step(rows.prev_action["action"][t, lane])
        np.testing.assert_allclose(obs[t, lane], after, atol=1e-5)
        assert (rows.reward[t, lane], rows.terminal[t, lane]) == (reward, terminal)
    assert_same(rollout(native, length=150), rows)


def test_a_native_vector_environment_admits_that_it_cannot_return_to_later_episodes():
    with opened(native) as env, opened(native) as other:
        env.reset(SEEDS)
        drive(env, 100)
        assert not other.restore(env.save())
        assert other.current.first.all()


def test_a_vector_environment_keeps_its_own_number_of_lanes():
    with open_env(EnvSettings(), native, 8) as env:
        assert env.lanes == 3


def test_a_vector_wrapper_is_not_bypassed():
    rows = rollout(lambda: TransformReward(SyncVectorEnv([Counter] * 3), lambda reward: 2 * reward))
    np.testing.assert_array_equal(rows.reward, 2 * rollout(Counter).reward)


@pytest.mark.filterwarnings("ignore:.*precision lowered")
def test_a_wrapper_that_forbids_single_resets_still_gives_whole_episodes():
    rows = rollout(lambda: NormalizeObservation(SyncVectorEnv([Counter] * 3)))
    np.testing.assert_array_equal(rows.reward, rows.extras["elapsed"])
    assert rows.last.sum() > 6


@pytest.mark.parametrize("mode", MODES)
def test_nested_spaces_pass_through_a_vector_environment(mode):
    def ending(how):
        with opened(KitchenSink, how) as env:
            env.reset(SEEDS)
            return [env.step(env.codec.spec.zero_action(3)) for _ in range(11)]

    assert_same(ending(f"wrapped {mode}"), ending("lanes"))


@pytest.mark.parametrize("settings", [{"time_limit": 5}, {"action_repeat": 2}, {"pixels": True}, {"workers": 1}])
def test_settings_that_cannot_reach_inside_are_refused(settings):
    with pytest.raises(OneiroError, match=f"env.{next(iter(settings))}"), open_env(EnvSettings(**settings), native, 3):
        pass


def test_a_native_environment_that_resets_within_a_step_is_refused():
    env = native()
    env.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
    with pytest.raises(OneiroError, match="NEXT_STEP"):
        rollout(lambda: env)


@pytest.mark.filterwarnings("ignore:.*ERROR")
@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise", "the gearbox broke"), ("exit", "lost a process"), ("hang", "hung(?s:.*)env.worker_timeout")],
)
def test_a_failing_process_is_reported_and_none_is_left(fault, message):
    before = set(multiprocessing.active_children())
    with pytest.raises(TrainingError, match=message):
        rollout(partial(Faulty, fault), "async NEXT_STEP", worker_timeout=2 if fault == "hang" else 60)
    assert set(multiprocessing.active_children()) <= before
