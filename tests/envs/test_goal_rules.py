import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

import oneiro
from oneiro.envs.codec import Codec
from oneiro.envs.goal_rules import OwnRules
from oneiro.envs.settings import EnvSettings

GOAL = MultiDiscrete([3, 3], start=[10, 20])
ACHIEVED, DESIRED = np.int32([[0, 0], [1, 2], [2, 2]]), np.int32([[0, 0], [1, 1], [0, 0]])


class Unpaid(gymnasium.Env):
    observation_space, action_space = Dict(achieved_goal=GOAL, desired_goal=GOAL), Discrete(2)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}


class Batching(Unpaid):
    calls = 0

    def compute_reward(self, achieved, desired, info):
        self.calls += 1
        return achieved[..., 1] - abs(achieved - desired).sum(-1)


class OneAtATime(Unpaid):
    """Given a batch, these would silently sum over all of it."""

    def compute_reward(self, achieved, desired, info):
        return achieved[..., 1] - abs(achieved - desired).sum()

    def compute_terminated(self, achieved, desired, info):
        return bool((achieved == desired).all())


class Compiled:
    compute_reward = Batching.compute_reward
    calls = 0


class NeedsInfo(Unpaid):
    def compute_reward(self, achieved, desired, info):
        return info["effort"]


class Aimless(Batching):
    observation_space = Box(0, 1, (2,))


@pytest.mark.parametrize("kind", [Batching, OneAtATime, Compiled])
def test_the_environment_is_asked_in_its_own_values(kind):
    rules = OwnRules(kind(), Codec(Unpaid.observation_space, Unpaid.action_space, EnvSettings()))
    assert rules.reward(ACHIEVED, DESIRED).tolist() == [20, 21, 18]
    assert rules.ends(ACHIEVED, DESIRED).tolist() == [kind is OneAtATime, False, False]


def test_a_method_that_takes_batches_is_called_once():
    rules = OwnRules(env := Batching(), Codec(Unpaid.observation_space, Unpaid.action_space, EnvSettings()))
    before = env.calls
    rules.reward(ACHIEVED, DESIRED)
    assert env.calls == before + 1


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Unpaid, "needs the environment's compute_reward"),
        (NeedsInfo, "compute_reward failed with KeyError"),
        (Aimless, "needs the observations achieved_goal and desired_goal"),
        ({"id": Batching, "action_repeat": 2}, "env.action_repeat"),
        ({"id": Batching, "frame_stack": 2}, "env.frame_stack"),
        (lambda: gymnasium.vector.SyncVectorEnv([Batching] * 4), "vector environment"),
    ],
)
def test_hindsight_that_cannot_work_is_refused_before_anything_is_written(env, message, tmp_path):
    with pytest.raises(oneiro.OneiroError, match=message):
        oneiro.train("dqn", env=env, algo={"hindsight": 0.8}, out=tmp_path / "run", quiet=True)
    assert not (tmp_path / "run").exists()
