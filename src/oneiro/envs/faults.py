"""What a simulator can do wrong, worded once for host and compiled environments."""

from oneiro.core.errors import TrainingError

BAD_ACTION = "was given NaN or infinity as an action: training has diverged"
DIVERGED_FIX = "lower algo.learning_rate, or look for huge rewards or observations"
NO_ACTION = "masked every action"
NO_ACTION_FIX = "leave at least one action allowed until the episode ends"
NOT_FINITE_FIX = "make the environment return finite numbers, or end the episode before it diverges"
HUNG_FIX = "if the environment is only slow, raise env.worker_timeout"
OUTSIDE_SPACE_FIX = "widen that space"


class LaneError(Exception):
    """One lane's simulator failed. `HostEnv` adds the episode that it was playing."""

    def __init__(self, lane: int | None, problem: str, fix: str = "") -> None:
        super().__init__(lane, problem, fix)
        self.lane, self.problem, self.fix = lane, problem, fix


def not_finite(key: str | None) -> str:
    return "returned NaN or infinity " + ("as its reward" if key is None else f"in observation {key!r}")


def outside_space(key: str) -> str:
    return f"returned a value outside the space of observation {key!r}"


def lane_failure(lane: int, step: int, seed: int, problem: str, fix: str) -> TrainingError:
    return TrainingError(
        f"the environment {problem}", f"in lane {lane}, at step {step} of the episode with seed {seed}", fix
    )
