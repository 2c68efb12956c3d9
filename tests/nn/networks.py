"""Tiny random weights in the names of real networks."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save_file


def saved(name, weights):
    Path(name).mkdir(exist_ok=True)
    save_file({key: np.float32(x) for key, x in weights.items()}, f"{name}/model.safetensors")
    return str(Path(name).absolute())


def resnet_weights():
    random, weights = np.random.default_rng(0), {}
    units = [("conv1", "bn1", 3, 7)]
    for block in (f"layer{stage}.0" for stage in range(1, 5)):
        units += [(f"{block}.conv{n}", f"{block}.bn{n}", 4, 3) for n in (1, 2)]
        units += [(f"{block}.downsample.0", f"{block}.downsample.1", 4, 1)] * (block != "layer1.0")
    for conv, norm, inputs, size in units:
        weights[f"{conv}.weight"] = random.normal(0, 1 / size / np.sqrt(inputs), (4, inputs, size, size))
        weights |= {f"{norm}.{part}": random.uniform(0.5, 1.5, 4) for part in ("weight", "running_var")}
        weights |= {f"{norm}.{part}": random.uniform(0, 0.2, 4) for part in ("bias", "running_mean")}
    return weights | {"fc.weight": np.zeros((10, 4))}


def tiny_resnet():
    return saved("resnet", resnet_weights())


def alexnet_weights(*, lpips):
    """As the lpips package names them, or as torchvision does."""
    random, weights = np.random.default_rng(0), {}
    for number, (index, size) in enumerate(((0, 11), (3, 5), (6, 3), (8, 3), (10, 3))):
        name = f"net.slice{number + 1}.{index}" if lpips else f"features.{index}"
        weights[f"{name}.weight"] = random.normal(0, 1 / size, (4, 4 if number else 3, size, size))
        weights[f"{name}.bias"], channels = random.uniform(size=(2, 4))
        weights |= {f"lin{number}.model.1.weight": channels.reshape(1, 4, 1, 1)} if lpips else {}
    return weights
