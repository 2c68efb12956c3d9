"""Every algorithm that takes gradients, on two devices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import oneiro
from oneiro.algorithms.ppo import PPO
from oneiro.checks.fitting import twins
from oneiro.checks.offline import record_for
from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import Setup
from oneiro.core.registry import ALGORITHMS
from oneiro.envs.collection import make_collector
from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings
from oneiro.numerics.sharding import in_shares, replicate
from oneiro.runs.machine import make_mesh
from tests.algorithms.device_work import heavy_programs, multiplications
from tests.algorithms.quick import OFFLINE, ONLINE, QUICK
from tests.runs.outcome import assert_alike

_WITHOUT_GRADIENTS = {"jerk"}
# With more codes, Genie revives several at once onto equal patches, and rounding chooses between them.
_CHANGES = {"go-explore": {"robustify": 0.7}, "genie": {"codes": 2}}
_STEPS = {"dreamer-v3": 1500, "ppo": 1000}
_NOT_SHARED = {"jit_act", "jit_evolve_for_real"}  # Acting on the host, and the update of CMA-ES.
_BY_DEFAULT = {("ppo", "compiled"), ("bc", "data")}


def cases():
    online = [(name, source) for name in ONLINE if name not in _WITHOUT_GRADIENTS for source in ("compiled", "host")]
    for case in online + [(name, "data") for name in OFFLINE]:
        yield pytest.param(*case, marks=[pytest.mark.long] * (case not in _BY_DEFAULT))


def train(name, source, folder, callbacks=(), **trainer):
    if source == "data":
        given = {"data": record_for(name, folder / "data"), "steps": 10}
    else:
        steps = _STEPS.get(name, 500 if hasattr(ALGORITHMS[name], "world_model") else 1800)
        given = {"env": twins(name)[source == "host"], "steps": steps}
    algo, trainer = QUICK.get(name, {}) | _CHANGES.get(name, {}), {"eval_every": None, "eval_episodes": 2} | trainer
    return oneiro.train(name, **given, algo=algo, trainer=trainer, callbacks=callbacks, quiet=True)


def train_and_count(*arguments, **trainer):
    """Return the run, and the programs of its last advance. They go when the run's environments do."""
    jax.clear_caches()
    programs = {}
    run = train(*arguments, lambda now: programs.update(heavy_programs() if now.fraction >= 1 else {}), **trainer)
    return run, programs


@pytest.mark.parametrize(("name", "source"), list(cases()))
def test_two_devices_each_do_half_of_the_work_for_the_same_updates(name, source, tmp_path):
    whole, of_one = train_and_count(name, source, tmp_path)
    shared, of_each = train_and_count(name, source, tmp_path, devices=2, accumulate=2)
    heaviest = max(of_one.values())[0]
    for program, (work, _) in of_one.items():
        if work > heaviest / 10:
            assert of_each[program][1] == 2
            assert program in _NOT_SHARED or 0.4 * work < of_each[program][0] < 0.6 * work, program
    assert_alike(shared, whole)


def test_the_count_tells_work_that_is_shared_from_work_that_is_repeated():
    def work(batch):
        return jax.lax.map(lambda rows: rows @ weights, batch)

    mesh, weights = make_mesh(2), jnp.arange(64.0 * 32).reshape(64, 32)
    batch = replicate(jnp.ones((6, 16, 64)), mesh)
    repeated, shared = (
        multiplications(jax.jit(way).lower(batch).compile().as_text())
        for way in (work, lambda x: in_shares(work, x, mesh))
    )
    assert (repeated, shared) == (6 * 16 * 64 * 32, 3 * 16 * 64 * 32)


def test_each_device_steps_half_the_lanes_and_holds_all_the_weights():
    ppo, mesh = PPO(), make_mesh(2)

    def act(state, source):
        source.collect(state.model, None, 4)
        return state, {}

    with open_env(EnvSettings(id="compiled:CartPole-v1"), None, 8) as env:
        collector = make_collector(env, Setup(env.codec.spec, 8, mesh=mesh))
        collector.start(np.arange(8, dtype=np.int32))
        state, _, _ = collector.run(
            act, replicate(jax.jit(ppo.init, static_argnums=0)(collector.setup, jax.random.key(0)), mesh), 0.0
        )
    assert [shard.data.shape for shard in collector.position.state.addressable_shards] == [(4, 4), (4, 4)]
    for leaf in jax.tree.leaves(state):
        assert leaf.is_fully_replicated
        assert len(leaf.devices()) == 2


@pytest.mark.parametrize(
    ("name", "source"),
    [("bc", "data"), *(pytest.param(*x, marks=pytest.mark.long) for x in [("dqn", "compiled"), ("ppo", "host")])],
)
@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 1)])
def test_a_run_resumes_on_another_number_of_devices(name, source, before, after, tmp_path):
    whole = train(name, source, tmp_path)
    half = train(name, source, tmp_path, lambda now: now.fraction > 0.5, devices=before)
    assert half.steps < whole.steps
    assert_alike(oneiro.resume(half, trainer={"devices": after}, quiet=True), whole)


@pytest.mark.parametrize(
    ("name", "algo", "message"),
    [
        ("ppo", {"lanes": 5}, "5 lanes cannot be shared evenly by 2 devices\nset algo.lanes to 4 or 6"),
        ("dqn", {"batch_size": 33}, "algo.batch_size=33 makes batches of 33, .*\nset it to 32 or 34"),
        ("dqn", {"batch_size": 1}, "set it to 2$"),
        # 100 rows make 3 minibatches of 33, or 5 of 20 from 22 down, or 2 of 50 from 40 up.
        ("ppo", {"lanes": 2, "rollout_length": 50, "minibatch_size": 32}, "batches of 33, .*\nset it to 22 or 40"),
        ("ppo", {"memory": "gru", "minibatch_size": 32}, "batches of 1, .*\nset it to 63"),
    ],
)
def test_what_the_devices_cannot_share_is_refused_with_the_nearest_that_they_can(name, algo, message, tmp_path):
    with pytest.raises(OneiroError, match=message):
        oneiro.train(name, env="compiled:CartPole-v1", algo=algo, trainer={"devices": 2}, out="run")
    assert not (tmp_path / "run").exists()
