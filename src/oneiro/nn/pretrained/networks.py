"""Tell from its tensors which network a file holds, and so what it can measure and under which name."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from oneiro.core.errors import OneiroError
from oneiro.nn.conv import Planes
from oneiro.nn.pretrained import dinov2, i3d, inception, resnet, stacks
from oneiro.nn.pretrained.layers import Pictures, Weights
from oneiro.nn.pretrained.weights import read_weights

CHANNEL_WEIGHTS = tuple(f"lin{index}.model.1.weight" for index in range(5))
"""What LPIPS has learned from people's judgements, for each feature map."""
_UNUSED = re.compile(r"(fc|classifier|head|pre_logits|AuxLogits|scaling_layer|lins)\.|.*(mask_token|batches_tracked)$")
_KNOWN = "give a ResNet, DINOv2, VGG16, AlexNet, FID's Inception or FVD's I3D, in the names that docs/measures.md lists"


@dataclass(frozen=True)
class Architecture:
    name: str
    maps: Callable[[Weights, Pictures], Iterator[Planes]] | None = None
    """Feature maps at the pictures' own size, for a perceptual distance."""
    features: Callable[[Weights, Pictures], Array] | None = None
    """A vector for each picture, for a Fréchet distance."""
    clip_features: Callable[[Weights, Array], Array] | None = None
    standard: str | None = None
    """The published measure that this network defines."""
    smallest_side: int = 1
    """Of the pictures that `maps` takes."""


class Network(eqx.Module):
    weights: dict[str, Any]
    architecture: Architecture = eqx.field(static=True)
    sha256: str = eqx.field(static=True)

    def name_of(self, measure: str) -> str:
        """Only the network that defines a measure may use its published name. Any other is named in it."""
        return self.architecture.standard or f"{measure}_{self.architecture.name}"


@functools.lru_cache(maxsize=4)
def load_network(source: str) -> Network:
    """Read `hf://owner/name`, a folder or a file. The weights are NumPy's, so a traced function may call this."""
    stored, digest = read_weights(source)
    weights: Any = {
        re.sub(r"^net\.slice\d\.", "features.", name): np.ascontiguousarray(np.moveaxis(x, (1, 0), (-2, -1)))
        if x.ndim > 3
        else x
        for name, x in stored.items()
    }
    architecture = _recognise(source, weights)
    weights = {name: x for name, x in weights.items() if not _UNUSED.match(name)}
    _check(source, architecture, weights)
    return Network(weights, architecture, digest)


def _recognise(source: str, weights: Weights) -> Architecture:
    def last_side(name: str) -> int:
        return weights[name].shape[-1] if name in weights and weights[name].ndim else 0

    if "layer4.0.conv1.weight" in weights:
        return Architecture(f"resnet{resnet.depth(weights)}", resnet.maps, resnet.features)
    if size := dinov2.SIZES.get(last_side("embeddings.cls_token")):
        return Architecture(f"dinov2_{size}", features=dinov2.features)
    for name, last, maps, side in (("vgg16", 28, stacks.vgg16_maps, 16), ("alexnet", 8, stacks.alexnet_maps, 31)):
        if f"features.{last}.weight" in weights:
            standard = f"lpips_{name}" if CHANNEL_WEIGHTS[0] in weights else None
            return Architecture(name, maps, standard=standard, smallest_side=side)
    if "Mixed_7c.branch_pool.conv.weight" in weights:
        if last_side("fc.bias") != 1008:
            raise OneiroError(
                f"{source} is an Inception-v3, but not the one with 1,008 classes that defines FID",
                "convert pytorch-fid's weights as docs/measures.md shows, or give hf://facebook/dinov2-small",
            )
        return Architecture("inception_v3", features=inception.features, standard="fid")
    if classes := last_side("logits.conv3d.bias"):
        return Architecture("i3d", clip_features=i3d.clip_features, standard="fvd" if classes == 400 else None)
    raise OneiroError(f"{source} holds no network that oneiro knows", _KNOWN)


class _Noting(dict[str, Any]):
    """Weights that note which of them are read."""

    def __init__(self, weights: Weights, read: set[str]) -> None:
        super().__init__(weights)
        self._read = read

    def __getitem__(self, name: str) -> Any:
        self._read.add(name)
        return super().__getitem__(name)


def _check(source: str, architecture: Architecture, weights: Weights) -> None:
    """Trace the network once. A variant that has further tensors would otherwise give wrong numbers in silence."""
    read: set[str] = set()

    def trace(weights: Weights, clips: Array) -> None:
        weights = _Noting(weights, read)
        if forward := architecture.features or architecture.clip_features:
            forward(weights, clips[0] if architecture.features else clips)
        elif architecture.maps:
            for name, x in zip(CHANNEL_WEIGHTS, architecture.maps(weights, clips[0]), strict=True):
                if architecture.standard:
                    weights[name].reshape(len(x))

    try:
        jax.eval_shape(trace, weights, jax.ShapeDtypeStruct((1, i3d.FEWEST_FRAMES, 32, 32, 3), np.float32))
    except KeyError as error:
        problem = f"lacks {error.args[0]}"
    except (TypeError, ValueError, IndexError):
        problem = "has tensors of other shapes"
    else:
        problem = f"also has {min(unread)}" if (unread := weights.keys() - read) else ""
    if problem:
        raise OneiroError(f"{source} looks like {architecture.name}, but {problem}", _KNOWN)
