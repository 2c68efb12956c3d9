import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from oneiro.core.spec import Field
from oneiro.numerics.distributions import ActionDistribution, Normal, action_noise, categorical

FIELDS = (Field("gears", "discrete", (2,), (2, 3)), Field("wheel", "continuous", (1, 2)))
LOGITS, MEAN, STD = np.array([0.5, -1, 0, 1, 2], np.float32), np.array([0.3, -2]), np.array([0.5, 2])
CHANCES = [special.softmax(LOGITS[:2]), special.softmax(LOGITS[2:])]


def mixed(batch):
    def rows(x):
        return jnp.tile(x, (batch, 1))

    parts = (categorical(rows(LOGITS), (2, 3), None), Normal(rows(MEAN), rows(np.log(STD))))
    return ActionDistribution(FIELDS, parts)


def test_log_probability_and_entropy_sum_over_all_parts():
    action = {"gears": jnp.array([[1, 2]]), "wheel": jnp.array([[[0.0, 1.0]]])}
    log_prob = np.log(CHANCES[0][1] * CHANCES[1][2]) + stats.norm(MEAN, STD).logpdf([0, 1]).sum()
    entropy = sum(map(stats.entropy, CHANCES)) + stats.norm(MEAN, STD).entropy().sum()
    assert float(mixed(1).log_prob(action)[0]) == pytest.approx(log_prob, abs=1e-5)
    assert float(mixed(1).entropy()[0]) == pytest.approx(entropy, abs=1e-5)


def test_samples_follow_the_distribution_and_zero_noise_gives_the_mode():
    noise = jax.vmap(lambda key: action_noise(FIELDS, key))(jax.random.split(jax.random.key(0), 20_000))
    sample = jax.tree.map(np.asarray, mixed(20_000).sample(noise))
    for variable, chances in enumerate(CHANCES):
        assert np.bincount(sample["gears"][:, variable]) / 20_000 == pytest.approx(chances, abs=0.015)
    assert sample["wheel"][:, 0].mean(0) == pytest.approx(MEAN, abs=0.05)
    assert sample["wheel"][:, 0].std(0) == pytest.approx(STD, rel=0.03)
    mode = mixed(1).sample(jax.tree.map(lambda x: 0 * x[:1], noise))
    assert mode["gears"].tolist() == [[0, 2]]
    assert np.ravel(mode["wheel"]) == pytest.approx(MEAN)


def test_a_forbidden_action_is_never_drawn_and_leaves_entropy_and_gradient_finite():
    allowed = jnp.array([[True, False, True]])
    logits = jnp.array([[0.0, 50.0, 0.0]])
    entropy, gradient = jax.value_and_grad(lambda x: categorical(x, (3,), allowed).entropy()[0])(logits)
    assert float(entropy) == pytest.approx(np.log(2))
    assert np.isfinite(gradient).all()
    assert categorical(logits, (3,), allowed).sample(jnp.array([[[0.0, 20.0, 1.0]]])).item() == 2
