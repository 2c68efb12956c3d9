"""Reading pretrained weights, and the perceptual distance. benchmarks/ported_networks.py runs the originals."""

from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from oneiro import OneiroError
from oneiro.nn.perceptual import Perceptual, load_perceptual
from oneiro.nn.pretrained.networks import load_network
from tests.nn.networks import alexnet_weights, resnet_weights, saved, tiny_resnet

X, Y = np.random.default_rng(0).random((2, 2, 35, 48, 3), np.float32)


def lpips_by_hand(weights):
    def windows(x, size, stride, margin):
        padded = np.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
        return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]

    x, total = (2 * np.concatenate([X, Y]) - 1 - [-0.030, -0.088, -0.188]) / [0.458, 0.448, 0.450], 0
    for n, (index, size, stride, margin) in enumerate(
        [(0, 11, 4, 2), (3, 5, 1, 2), *((i, 3, 1, 1) for i in (6, 8, 10))]
    ):
        kernel, bias = (weights[f"net.slice{n + 1}.{index}.{part}"] for part in ("weight", "bias"))
        x = windows(x, 3, 2, 0).max((-2, -1)) if n in (1, 2) else x
        x = np.maximum(0, np.einsum("bhwcij,ocij->bhwo", windows(x, size, stride, margin), kernel) + bias)
        unit = x / (np.linalg.norm(x, axis=-1, keepdims=True) + 1e-10)
        total += ((unit[:2] - unit[2:]) ** 2 @ weights[f"lin{n}.model.1.weight"].ravel()).mean((1, 2))
    return total


def test_lpips_follows_its_definition_and_only_it_has_that_name():
    weights = alexnet_weights(lpips=True)
    distance = load_perceptual(source := saved("lpips", weights))
    assert jax.jit(Perceptual.__call__)(distance, X, Y) == pytest.approx(lpips_by_hand(weights), rel=1e-4)
    others = [
        load_perceptual(source, 2),
        *map(load_perceptual, [saved("plain", alexnet_weights(lpips=False)), tiny_resnet()]),
    ]
    assert distance.name == "lpips_alexnet"
    assert [other.name for other in others] == [
        "perceptual_alexnet_2_maps",
        "perceptual_alexnet",
        "perceptual_resnet10",
    ]
    with pytest.raises(OneiroError, match="16 × 48 are too small for alexnet\nit takes 31 × 31"):
        distance(X[:, :16], Y[:, :16])


def test_descending_the_distance_brings_grey_pictures_closer_and_equal_ones_are_at_its_minimum():
    source, x, y = tiny_resnet(), X[:, :8, :8, :1], Y[:, :8, :8, :1]
    slope = jax.jit(jax.value_and_grad(lambda x, y: load_perceptual(source, 1)(x, y).sum()))
    before, gradient = jax.device_get(slope(x, y))
    step = 1e-3 / np.linalg.norm(gradient)
    assert before - float(slope(x - step * gradient, y)[0]) == pytest.approx(step * np.sum(gradient**2), rel=0.05)
    value, gradient = slope(y, y)
    assert (float(value), np.abs(gradient).max()) == pytest.approx((0, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"bn1.bias": None}, "looks like resnet10, but lacks bn1.bias"),
        ({"layer1.0.se.fc1.weight": np.zeros(4)}, "but also has layer1.0.se.fc1.weight"),
        ({"conv1.weight": np.zeros((4, 1, 7, 7))}, "tensors of other shapes"),
        ({"bn1.bias": np.full(4, np.nan)}, "bn1.bias .* holds NaN"),
        ({"layer4.0.conv1.weight": None}, "no network that oneiro knows"),
        (
            {"layer4.0.conv1.weight": None, "Mixed_7c.branch_pool.conv.weight": np.zeros(1)},
            "not the one .* defines FID",
        ),
    ],
)
def test_weights_of_another_network_are_refused(change, said):
    with pytest.raises(OneiroError, match=said):
        load_network(saved("weights", {key: x for key, x in (resnet_weights() | change).items() if x is not None}))


@pytest.mark.parametrize(
    ("files", "source", "said"),
    [
        ([], "absent", "no weights at absent\n.*hf://owner/name"),
        (["model.pth"], "model.pth", "no other format is read\nconvert"),
        (["model.bin"], ".", "no other format is read"),
        (["model.safetensors"], ".", "cannot read model.safetensors as safetensors"),
        (["a.safetensors", "b.safetensors"], ".", "several sets of weights\nname one, such as a.safetensors"),
        ([], "hf://resnet18", "not the address of a model"),
    ],
)
def test_what_is_not_one_safetensors_file_is_refused(files, source, said):
    for name in files:
        Path(name).write_bytes(b"something else")
    with pytest.raises(OneiroError, match=said):
        load_network(source)


def test_offline_missing_weights_are_an_error_with_the_way_round_it(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(
        OneiroError, match=r"(?s)not in the cache.*`hf download owner/name model.safetensors --local-dir"
    ):
        load_network("hf://owner/name")


@pytest.mark.long
@pytest.mark.parametrize(
    ("source", "name", "expected"),
    [
        ("hf://timm/resnet18.a1_in1k", "frechet_resnet18", [14.137, 14.186, 11.18, 7.949]),
        ("hf://facebook/dinov2-small", "frechet_dinov2_small", [1.124, 48.032, -43.601, -0.296]),
    ],
)
def test_published_weights_give_what_torchvision_and_transformers_give(source, name, expected):
    """The expected values are the sums of each quarter of the features, for the first picture of the benchmark."""
    blocks = np.random.default_rng(0).random((1, 12, 16, 3), np.float32).repeat(4, 1).repeat(4, 2)
    picture = 0.8 * blocks + 0.2 * np.random.default_rng(1).random((1, 48, 64, 3), np.float32)
    network = load_network(source)
    assert network.name_of("frechet") == name
    assert jax.jit(network.architecture.features)(network.weights, picture).reshape(4, -1).sum(1) == pytest.approx(
        expected, abs=5e-3
    )
