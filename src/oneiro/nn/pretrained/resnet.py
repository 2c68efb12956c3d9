"""Residual networks (He et al., 2016), in the names that torchvision and timm share."""

import itertools
from collections.abc import Iterator

from jax.nn import relu
from jaxtyping import Array, Float

from oneiro.nn.conv import Planes, swap_layout
from oneiro.nn.pretrained.layers import Pictures, Weights, batch_norm, conv, max_pool, resized, standardised


def depth(weights: Weights) -> int:
    return 2 + sum(name.startswith("layer") and ".conv" in name for name in weights)


def maps(weights: Weights, pictures: Pictures) -> Iterator[Planes]:
    """Yield the outputs of the stem and of the four stages."""
    yield (x := relu(batch_norm(weights, "bn1", conv(weights, "conv1", swap_layout(standardised(pictures)), 2))))
    x = max_pool(x, 3, 2, 1)
    for stage in range(1, 5):
        names = (f"layer{stage}.{index}" for index in itertools.count(1))
        x = _block(weights, f"layer{stage}.0", x, 1 if stage == 1 else 2)
        for name in itertools.takewhile(lambda name: f"{name}.conv1.weight" in weights, names):
            x = _block(weights, name, x, 1)
        yield x


def features(weights: Weights, pictures: Pictures) -> Float[Array, "batch features"]:
    *_, last = maps(weights, resized(pictures, 224))
    return last.mean((1, 2)).T


def _block(weights: Weights, name: str, x: Planes, stride: int) -> Planes:
    strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
    y = x
    for index, its_stride in enumerate(strides, 1):
        y = conv(weights, f"{name}.conv{index}", y if index == 1 else relu(y), its_stride)
        y = batch_norm(weights, f"{name}.bn{index}", y)
    if f"{name}.downsample.0.weight" in weights:
        x = batch_norm(weights, f"{name}.downsample.1", conv(weights, f"{name}.downsample.0", x, stride))
    return relu(x + y)
