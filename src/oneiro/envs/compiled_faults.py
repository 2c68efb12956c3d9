"""Find unusable rows inside a compiled program, which cannot raise, and report them once it has ended."""

import jax.numpy as jnp
import numpy as np

from oneiro.core.spec import Spec
from oneiro.core.step import Array, Step
from oneiro.envs import faults
from oneiro.envs.masks import is_stuck


def _checks(step: Step, spec: Spec) -> list[tuple[str, str, Array]]:
    """Return each way in which rows can be unusable: the problem, its fix, and where it holds."""
    numbers = [
        *((faults.BAD_ACTION, faults.DIVERGED_FIX, x) for x in step.prev_action.values()),
        *((faults.not_finite(key), faults.NOT_FINITE_FIX, x) for key, x in step.obs.items()),
        (faults.not_finite(None), faults.NOT_FINITE_FIX, step.reward),
    ]
    checks = [
        (problem, fix, ~jnp.isfinite(x).all(range(step.reward.ndim, x.ndim)))
        for problem, fix, x in numbers
        if x.dtype == np.float32
    ]
    for field in spec.obs:
        if field.kind == "discrete":
            flat = step.obs[field.key].reshape(*step.reward.shape, -1)
            outside = ((flat < 0) | (flat >= np.array(field.classes))).any(-1)
            checks.append((faults.outside_space(field.key), faults.OUTSIDE_SPACE_FIX, outside))
    if "action_mask" in step.extras:
        checks.append((faults.NO_ACTION, faults.NO_ACTION_FIX, is_stuck(step.extras["action_mask"], spec.action)))
    return checks


def first_fault(rollout: Step, spec: Spec) -> Array:
    """Return the earliest failed check's index (-1 if none), its lane, its episode's step and seed."""
    failed = jnp.stack([where for _, _, where in _checks(rollout, spec)], -1)
    row, lane, check = jnp.unravel_index(failed.argmax(), failed.shape)
    episode = (rollout.extras[name][row, lane] for name in ("elapsed", "seed"))
    return jnp.stack([jnp.where(failed.any(), check, -1), lane, *episode])


def raise_fault(fault: np.ndarray, example: Step, spec: Spec) -> None:
    """Raise what `first_fault` found, if anything, in rows like `example`."""
    check, lane, step, seed = fault
    if check >= 0:
        problem, fix, _ = _checks(example, spec)[check]
        raise faults.lane_failure(lane, step, seed, problem, fix)
