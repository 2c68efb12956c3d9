import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import oneiro

SMALL = {"lanes": 1, "longest": 20, "solutions": 8, "rollout_length": 4}


class Scripted(gymnasium.Env):
    """Pays these rewards whatever is done, and writes each episode's actions in `log`."""

    observation_space, action_space = Discrete(1), Discrete(5)

    def __init__(self, rewards, log):
        self.rewards, self.log = rewards, log

    def reset(self, *, seed=None, options=None):
        self.log.append(actions := [])
        self.actions = actions
        return 0, {}

    def step(self, action):
        self.actions.append(int(action))
        return 0, self.rewards[len(self.actions) - 1], len(self.actions) == len(self.rewards), False, {}


class Gamble(gymnasium.Env):
    """One step. Action 1 pays 2, and action 2 pays 10 one time in ten."""

    observation_space, action_space = Discrete(1), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, [0.0, 2.0, 10.0 * (self.np_random.random() < 0.1)][action], True, False, {}


def train(env, steps, **algo):
    return oneiro.train("jerk", env=env, steps=steps, algo=SMALL | algo, trainer={"eval_every": None}, quiet=True)


def test_the_shortest_prefix_with_the_highest_total_is_kept_and_padded():
    log = []
    run = train(lambda: Scripted([1, 2, -1, 1, -5], log), 6, moves=[1, 2, 3, 4])
    agent = run.agent()
    assert [agent.act(0) for _ in range(5)] == [*log[0][:2], 0, 0, 0]
    assert all(log[0])
    assert run.metrics()[-1]["jerk/best_mean"] == 3


def test_it_backs_up_only_after_a_stretch_that_paid_nothing_and_holds_its_jumps():
    log = []
    lengths = {"forward_length": 4, "back_length": 2, "jump_length": 3, "jump_chance": 0.3}
    train(lambda: Scripted([0, 0, 0, 1] + [0] * 12, log), 1600, moves=[1, 2, 3, 4], exploit_bias=0, **lengths)
    explored = np.array([actions for actions in log if len(actions) == 16 and all(actions)])
    assert len(explored) > 20
    assert ((explored > 2) == np.repeat([0, 0, 1, 0, 1], [4, 4, 2, 4, 2])).all()
    starts = [row[:3] for row in explored if row[0] == 2]
    assert 0 < len(starts) < len(explored)
    assert (np.array(starts) == 2).all()


def test_solutions_are_ranked_by_their_mean_and_it_ends_by_only_repeating():
    run = train(Gamble, 600, rollout_length=8)
    assert run.mean_return == 2
    assert {row["episode/return"] for row in run.metrics()[-10:]} == {2}
    assert run.metrics()[-1]["jerk/best_records"] > 50


def test_moves_must_be_actions():
    with pytest.raises(oneiro.OneiroError, match=r"algo.moves names the actions \[1, 2, 3, 4\]"):
        train(Gamble, 10, moves=[1, 2, 3, 4])
