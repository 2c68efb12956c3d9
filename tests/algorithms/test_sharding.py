import jax
import numpy as np

from oneiro.algorithms.ppo import PPO
from oneiro.core.interfaces import Setup
from oneiro.envs.collection import make_collector
from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings
from oneiro.numerics.sharding import replicate
from oneiro.runs.machine import make_mesh


def test_each_device_steps_half_the_lanes_and_holds_all_the_weights():
    ppo, mesh = PPO(rollout_length=64, epochs=1), make_mesh(2)
    with open_env(EnvSettings(id="compiled:CartPole-v1"), None, 8) as env:
        collector = make_collector(env, Setup(env.codec.spec, 8, mesh=mesh))
        collector.start(np.arange(8, dtype=np.int32))
        state = replicate(ppo.init(collector.setup, jax.random.key(0)), mesh)
        state, _, _ = collector.run(ppo.advance, state, 0.0)
    assert [shard.data.shape for shard in collector._position.state.addressable_shards] == [(4, 4), (4, 4)]
    for leaf in jax.tree.leaves(state):
        assert leaf.is_fully_replicated
        assert len(leaf.devices()) == 2
