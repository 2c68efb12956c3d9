"""VGG16 and AlexNet, the two plain stacks of convolutions that LPIPS reads, in torchvision's names."""

from collections.abc import Iterator

from jax.nn import relu

from oneiro.nn.conv import Planes, swap_layout
from oneiro.nn.pretrained.layers import Pictures, Weights, conv, max_pool, standardised


def vgg16_maps(weights: Weights, pictures: Pictures) -> Iterator[Planes]:
    x = swap_layout(standardised(pictures))
    for stage in ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)):
        for index in stage:
            x = relu(conv(weights, f"features.{index}", x))
        yield x
        x = max_pool(x, 2, 2)


def alexnet_maps(weights: Weights, pictures: Pictures) -> Iterator[Planes]:
    yield (x := relu(conv(weights, "features.0", swap_layout(standardised(pictures)), 4, 2)))
    for index in (3, 6, 8, 10):
        yield (x := relu(conv(weights, f"features.{index}", max_pool(x, 3, 2) if index < 8 else x)))
