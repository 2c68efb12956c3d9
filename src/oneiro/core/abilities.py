"""What an algorithm, or its class, says that it can do."""

from oneiro.core.spec import Spec


def action_kinds(algorithm: object) -> tuple[str, ...]:
    return getattr(algorithm, "action_kinds", ("discrete", "continuous"))


def takes(algorithm: object, spec: Spec) -> bool:
    return all(field.kind in action_kinds(algorithm) for field in spec.action)


def needs_images(algorithm: object) -> bool:
    return getattr(algorithm, "needs_images", False)


def loss_ranks_checkpoints(algorithm: object) -> bool:
    """If not, the latest checkpoint of a run on recordings counts as its best."""
    return getattr(algorithm, "loss_ranks_checkpoints", True)
