"""Value targets from rollouts."""

from types import ModuleType

import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int


def lambda_returns(
    reward: Float[Array, "time batch"],
    value: Float[Array, "time batch"],
    last: Bool[Array, "time batch"],
    terminal: Bool[Array, "time batch"],
    *,
    discount: float,
    trace_decay: float,
) -> Float[Array, "time-1 batch"]:
    """Return the TD(λ) target of rows 0 to T-1; minus the value, it is the generalised advantage.

    Rows follow `Step`, so the target of row t starts with `reward[t + 1]`. A `last` row starts no
    transition, and callers mask its target.
    """
    # An episode's end always stops the trace, but after a time limit its final value still counts.
    return discounted_returns(reward, value, discount * ~terminal, trace_decay * ~last)


def discounted_returns(
    reward: Float[Array, "time batch"],
    value: Float[Array, "time batch"],
    continuation: Float[Array, "time batch"],
    trace: Float[Array, "time batch"],
) -> Float[Array, "time-1 batch"]:
    """Return the same targets where each row has its own discount and λ, which apply on arriving there."""
    carry_over = continuation[1:] * trace[1:]
    one_step = reward[1:] + (continuation[1:] - carry_over) * value[1:]

    def back_up(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        target = row[0] + row[1] * later
        return target, target

    return lax.scan(back_up, value[-1], (one_step, carry_over), reverse=True)[1]


def n_step_returns(
    reward: Float[Array, "batch steps"],
    last: Bool[Array, "batch steps"],
    terminal: Bool[Array, "batch steps"],
    discount: float,
    xp: ModuleType,
) -> tuple[Float[Array, " batch"], Float[Array, " batch"], Int[Array, " batch"]]:
    """Return the discounted sum of rewards, the factor of the value that follows, and how many steps were taken.

    The columns are the rows after the one that is acted on. Nothing past the first `last` among them counts.
    """
    taken = xp.cumsum(last, 1) == last
    steps, powers = taken.sum(1), (discount ** np.arange(reward.shape[1] + 1)).astype(np.float32)
    total = (xp.where(taken, reward, 0) * powers[:-1]).sum(1)
    return total, xp.asarray(powers)[steps] * ~(terminal & taken).any(1), steps
