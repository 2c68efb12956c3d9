"""DiT's network, against NumPy written from the paper's description."""

import jax
import numpy as np
import pytest
from scipy.special import expit, softmax

from oneiro.core.spec import Field
from oneiro.models.dit.denoiser import Denoiser
from oneiro.models.dit.generator import GuidedGenerator

WIDTH, RANDOM = 16, np.random.default_rng(0)
NOISY, TIMES, LABELS = RANDOM.normal(size=(3, 4, 6, 3)).astype("f4"), np.array([0, 417, 999]), np.array([1, -1, 0])


def new(key):
    return Denoiser(Field("image", "image", (4, 6, 3)), 2, patch_size=2, width=WIDTH, layers=2, heads=2, key=key)


@pytest.fixture(scope="module")
def denoiser():
    return jax.tree.map(lambda x: RANDOM.normal(0, 0.3, x.shape).astype("f4"), jax.eval_shape(new, jax.random.key(0)))


def by_hand(net, picture, time, label):
    def linear(layer, x):
        return x @ layer.weight + layer.bias

    def modulated(x, shift, scale):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6) * (1 + scale) + shift

    places = [(row, column) for row in range(2) for column in range(3)]
    x = linear(net.embedding, np.array([picture[2 * r : 2 * r + 2, 2 * c : 2 * c + 2].ravel() for r, c in places]))
    rates, angles = 10_000 ** (-np.arange(4) / 4), time * 10_000 ** (-np.arange(128) / 128)
    x = x + [np.concatenate([wave(n * rates) for n in (c, r) for wave in (np.sin, np.cos)]) for r, c in places]
    hidden = linear(net.time_layers[0], np.concatenate([np.cos(angles), np.sin(angles)]))
    condition = linear(net.time_layers[1], hidden * expit(hidden)) + net.class_table[2 if label < 0 else label]
    condition *= expit(condition)
    for layer in range(2):
        block = jax.tree.map(lambda x, layer=layer: x[layer], net.blocks)
        controls = np.split(linear(block.modulation, condition), 6)
        q, k, v = np.split(linear(block.attention.projection, modulated(x, *controls[:2])), 3, 1)
        heads = [softmax(q[:, h] @ k[:, h].T / np.sqrt(8), 1) @ v[:, h] for h in np.s_[:8, 8:]]
        x = x + controls[2] * linear(block.attention.output, np.hstack(heads))
        h = linear(block.forward.hidden, modulated(x, *controls[3:5]))
        x = x + controls[5] * linear(block.forward.output, h * (1 + np.tanh(0.7978845608 * (h + 0.044715 * h**3))) / 2)
    tokens = linear(net.output, modulated(x, *np.split(linear(net.output_modulation, condition), 2)))
    result = np.zeros((4, 6, 6))
    for (r, c), token in zip(places, tokens, strict=True):
        result[2 * r : 2 * r + 2, 2 * c : 2 * c + 2] = token.reshape(2, 2, 6)
    return result


def test_guidance_extrapolates_the_noise_from_no_class_and_leaves_the_variance(denoiser):
    asked, unasked = (
        np.array([by_hand(denoiser, *row) for row in zip(NOISY, TIMES, labels, strict=True)])
        for labels in (LABELS, [-1] * 3)
    )
    for guidance in (1, 3):
        generator = GuidedGenerator(denoiser, guidance, "ddpm", 2)
        noise, v = jax.jit(GuidedGenerator.predict)(generator, NOISY, TIMES, LABELS)
        assert noise == pytest.approx((unasked + guidance * (asked - unasked))[..., :3], abs=5e-3)
        assert v == pytest.approx(asked[..., 3:], abs=5e-3)
