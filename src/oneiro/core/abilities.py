"""Read the optional members of an algorithm or its class, and of a world model. Their protocols say what each means."""

from typing import Any

from oneiro.core.archive import ArchivePlan
from oneiro.core.interfaces import Setup
from oneiro.core.spec import Spec

FUSED_SUMS = (("xla_cpu_experimental_ynn_fusion_type", ""),)
"""Compiler options. Left alone, XLA's CPU backend hands sums to a library, and first writes out every broadcast that
feeds them."""


def action_kinds(algorithm: object) -> tuple[str, ...]:
    return getattr(algorithm, "action_kinds", ("discrete", "continuous"))


def takes(algorithm: object, spec: Spec) -> bool:
    return all(field.kind in action_kinds(algorithm) for field in spec.action)


def needs_bounds(algorithm: object) -> bool:
    return getattr(algorithm, "needs_bounds", False)


def needs_images(algorithm: object) -> bool:
    return getattr(algorithm, "needs_images", False)


def needs_data(algorithm: object) -> bool:
    return getattr(algorithm, "needs_data", False)


def takes_data(algorithm: object) -> bool:
    return hasattr(algorithm, "offline")


def takes_unlabelled(algorithm: object) -> bool:
    return getattr(algorithm, "takes_unlabelled", False)


def has_critic(algorithm: object) -> bool:
    return getattr(algorithm, "has_critic", True)


def has_policy(learner: object) -> bool:
    return hasattr(learner, "policy")


def has_world_model(learner: object) -> bool:
    return hasattr(learner, "world_model")


def has_generator(learner: object) -> bool:
    return hasattr(learner, "generator")


def has_picture_encoder(learner: object) -> bool:
    return hasattr(learner, "picture_encoder")


def has_replay(learner: object) -> bool:
    return hasattr(learner, "replay")


def loss_ranks_checkpoints(learner: object) -> bool:
    return getattr(learner, "loss_ranks_checkpoints", True)


def presets_of(algorithm: object) -> dict[str, dict[str, Any]]:
    return getattr(algorithm, "presets", {})


def compiler_options(algorithm: object) -> tuple[tuple[str, Any], ...]:
    return getattr(algorithm, "compiler_options", ())


def archive_plan(algorithm: Any, setup: Setup) -> ArchivePlan | None:
    return algorithm.archive(setup) if hasattr(algorithm, "archive") else None


def activation_bytes(algorithm: Any, setup: Setup) -> int:
    return algorithm.activation_bytes(setup) if hasattr(algorithm, "activation_bytes") else 0


def loops_over_lanes(policy: object) -> bool:
    """XLA would repeat such a loop on every device, so each is handed its own lanes."""
    return getattr(policy, "loops_over_lanes", False)


def decodes(model: object) -> bool:
    return hasattr(model, "decode")
