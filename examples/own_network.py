"""Train PPO with an Equinox module of your own as its encoder."""

import equinox as eqx
import jax

import oneiro


class Residual(eqx.Module):
    """Two layers and a shortcut around them."""

    inlet: eqx.nn.Linear
    block: eqx.nn.MLP

    def __init__(self, fields: dict, *, key: jax.Array) -> None:
        inlet_key, block_key = jax.random.split(key)
        self.inlet = eqx.nn.Linear(fields["obs"].size, 32, key=inlet_key)
        self.block = eqx.nn.MLP(32, 32, 32, depth=1, key=block_key)

    def __call__(self, obs: dict[str, jax.Array]) -> jax.Array:
        x = self.inlet(obs["obs"])
        return x + self.block(x)


if __name__ == "__main__":
    oneiro.register_network("residual", Residual)
    run = oneiro.train("ppo", env="compiled:CartPole-v1", steps=30_000, algo={"network": "residual", "hidden": [32]})
    print("mean return", run.mean_return)
