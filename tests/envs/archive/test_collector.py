import gymnasium
import jax
import numpy as np
import pytest

from oneiro.agents.sequences import Wander
from oneiro.core.archive import Attempt, Cells
from oneiro.core.errors import OneiroError, TrainingError
from oneiro.core.settings import build
from oneiro.envs.archive.packing import seed_pairs
from oneiro.envs.games.maze import Maze
from oneiro.envs.tasks.settings import Task
from tests.envs.archive.locks import Lock, SavedLock
from tests.envs.archive.toys import collect, collecting, explore, places, scripted

TASK = build(Task, {"signals": {"square": {"info": "square"}}, "rewards": {"clock": {"scale": -0.125}}})


def replayed(env, place, actions):
    """Return the final observation and the total of a trail, with nothing of oneiro's between."""
    (_, seed), *later = seed_pairs(place.trail)
    obs, total = env.reset(seed=seed)[0], 0
    for step, action in enumerate(actions):
        for _, seed in (pair for pair in later if pair[0] == step):
            env.np_random = np.random.default_rng(seed)
        obs, reward, *_ = env.step(action)
        total += reward
    return obs, total


@pytest.mark.parametrize("kind", [Lock, SavedLock])
def test_every_trail_leads_to_its_own_cell_and_total_even_under_chance(kind):
    with collecting(lambda: kind(slip=0.3)) as collector:
        explore(collector, 150)
        ends = [replayed(Lock(slip=0.3), place, collector.actions(place)["action"]) for place in places(collector)]
        assert [total for _, total in ends] == [place.earned for place in places(collector)]
        assert sorted(square for square, _ in ends) == list(range(12)), "the final square is no place to return to"
        assert replayed(Lock(slip=0.3), collector.best, collector.actions(collector.best)["action"]) == (12, 11)


@pytest.mark.parametrize("workers", [0, 2])
def test_snapshots_give_the_same_rows_as_repeating_and_hold_the_task_the_limit_and_the_stack(workers):
    env = {"task": TASK, "time_limit": 9, "frame_stack": 2, "workers": workers}
    results = []
    for kind in (Lock, SavedLock):
        with collecting(kind, env=env | {"kwargs": {"slip": 0.2}}, cells=Cells(signals={"square": 1})) as collector:
            rollouts, tallies = zip(*explore(collector, 30), strict=True)
            made = sum(np.count_nonzero(~rollout.first[1:]) for rollout in rollouts)
            results.append((rollouts, sum(tally.steps for tally in tallies) - made))
    (repeated, many), (restored, few) = results
    assert all(map(np.array_equal, jax.tree.leaves(repeated), jax.tree.leaves(restored)))
    assert max(rows.extras["elapsed"].max() for rows in restored) == 9
    assert 0 < few < many / 10, "repeated steps are counted, and snapshots are only now and then audited"


def test_a_wrapper_that_might_remember_rules_out_snapshots():
    with collecting(lambda: gymnasium.Wrapper(SavedLock())) as collector:
        explore(collector, 2)
        assert {place.snapshot for place in places(collector)} == {b""}


@pytest.mark.parametrize("factory", [Maze, Lock])
def test_a_returned_episode_goes_on_from_its_place_with_new_chance_and_is_not_reported(factory):
    with collecting(factory, env={"time_limit": 10}) as collector:
        explore(collector, 10, length=12)
        place = max(places(collector), key=lambda place: place.steps * (place.steps < 8))
        collect(collector, Wander(collector.setup.spec.action, 0.2), 12)  # Every lane is now in an ordinary episode.
        rows, tally = collect(collector, Wander(collector.setup.spec.action, 0.2), 12, [place, place, None, None])
        begins = rows.first[:, :2]
        assert begins[0].all()
        assert begins.sum() >= 4
        assert set(rows.extras["elapsed"][:, :2][begins]) == {place.steps} != {0}
        assert len(set(rows.obs["obs"][:, :2][begins])) == 1
        assert len(set(rows.extras["seed"][:, :2][begins])) == begins.sum()
        assert not rows.reward[:, :2][begins].any()
        assert tally.episodes == rows.last[1:, 2:].sum() > 0
        totals = rows.extras["score"][:, :2][rows.last[:, :2]]
        assert collector.attempts == [Attempt(place.steps, total, True) for total in totals]


def test_a_route_retraces_the_best_trail_under_chance_in_a_compiled_environment():
    with collecting(lambda: Maze(sticky=0.25), lanes=64) as collector:
        while not (collector.best and collector.best.earned):
            explore(collector, 1, length=12)
        best, route = collector.best, collector.route()
        assert [place.steps for place in route] == list(range(best.steps))
        rows, _ = collect(collector, Wander(collector.setup.spec.action, 0.2), 12, [route[-1]] * 64)
        assert (rows.reward[1] == 1).any(), "the last place is beside the goal"


def test_a_route_is_thinned_to_the_bound():
    with collecting(SavedLock) as collector:
        collect(collector, scripted(collector, [0, 1, 2] * 4), 12)
        collector.archive.bound = 4 * places(collector)[-1].size + 3000
        steps = [place.steps for place in collector.route()]
        assert steps in ([0, 2, 4, 6, 8, 10], [0, 4, 8])
        assert collector.archive.size <= collector.archive.bound


def test_where_every_step_costs_the_best_trail_is_one_that_ended():
    task = build(Task, {"rewards": {"env": {"scale": 0}, "clock": {"scale": -1}}})
    with collecting(lambda: Lock(length=3), env={"task": task}) as collector:
        collect(collector, scripted(collector, [1, 0, 1, 2]), 3)
        assert collector.best is None
        explore(collector, 20)
        assert collector.actions(collector.best)["action"].tolist() == [0, 1, 2]


def test_the_bonus_is_paid_once_an_episode_for_each_cell_and_fades():
    with collecting(Lock, lanes=1, env={"time_limit": 4}, returns=False, novelty=6.0) as collector:
        walk = scripted(collector, [0, 0, 0, 1])  # Squares 1, 0, 1, 2.
        rows, tally = collect(collector, walk, 11)
        root2, root3 = 6 / 2**0.5, 6 / 3**0.5
        assert rows.reward[:, 0] == pytest.approx([0, 6, 0, 0, 6, 0, root2, 0, 0, root2, 0, root3])
        assert tally.totals["reward/novelty"] == pytest.approx(12 + 2 * root2)
        assert (tally.episodes, tally.returns) == (2, 0)
        rows, tally = collect(collector, walk, 3)  # Squares 0, 1, 0, which this episode has been to.
        assert not rows.reward[1:].any()
        assert tally.totals["reward/novelty"] == pytest.approx(root3)


def test_a_curriculum_leaves_the_other_lanes_their_ordinary_starts():
    with collecting(SavedLock, lanes=8, env={"time_limit": 6}, curriculum=0.75) as collector:
        rows, tally = [collect(collector, Wander(collector.setup.spec.action, 0), 70) for _ in range(4)][-1]
        returned = (rows.first & (rows.extras["elapsed"] > 0)).any(0)
        assert returned[:6].any()
        assert not returned[6:].any()
        assert tally.episodes == rows.last[1:, 6:].sum()


def test_a_curriculum_cuts_its_episodes_between_rollouts():
    with collecting(Lock, lanes=2, env={"time_limit": 20}, curriculum=0.5, curriculum_length=8) as collector:
        standing_still = scripted(collector, [1] * 50)
        firsts = np.concatenate([collect(collector, standing_still, 3)[0].first[:-1] for _ in range(16)])
        assert np.flatnonzero(firsts[:, 1]).tolist() == [0, 21, 42]
        assert np.flatnonzero(firsts[:, 0]).tolist() == [0, 9, 18, 27, 36, 45]


class Unseeded(SavedLock):
    def __init__(self):
        super().__init__()
        self.own_chance = np.random.default_rng(0)

    def step(self, action):
        return super().step(action if self.own_chance.random() < 0.5 else 0)


class Forgetful(SavedLock):
    def restore(self, snapshot):
        self.square, self.coins = snapshot[0], 0


class Textual(SavedLock):
    def snapshot(self):
        return "here"


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (
            Unseeded,
            r"the toy does not return to the same state: repeating \d+ actions from the reset",
        ),
        (Forgetful, r"(?s)earned 1 in place of [2-9].*make snapshot\(\) hold"),
        (Textual, r"snapshot\(\) must return bytes, not str"),
    ],
)
def test_a_simulator_that_cannot_return_is_named(factory, message):
    with pytest.raises(TrainingError, match=message), collecting(factory) as collector:
        explore(collector, 150)


def test_a_vector_environment_can_count_visits_but_cannot_return():
    def factory():
        return gymnasium.make_vec("CartPole-v1", 4, vectorization_mode="vector_entry_point")

    with pytest.raises(OneiroError, match="steps its lanes together"), collecting(factory):
        pass
    with collecting(factory, returns=False, novelty=1.0) as collector:
        assert collect(collector, Wander(collector.setup.spec.action, 0.2), 8)[0].reward.max() == 2
