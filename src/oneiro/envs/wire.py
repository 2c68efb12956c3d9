"""An `Outcome` as flat arrays, which workers send and their parent joins."""

import numpy as np

from oneiro.envs.backend import Outcome

_FRAME, _EXTRA = "frame/", "extra/"


def from_outcome(outcome: Outcome) -> dict[str, np.ndarray]:
    arrays = {name: value for name, value in outcome._asdict().items() if isinstance(value, np.ndarray)}
    arrays |= {_EXTRA + key: value for key, value in outcome.extras.items()}
    return arrays | {_FRAME + key: value for key, value in outcome.frame.items()}


def to_outcome(arrays: dict[str, np.ndarray]) -> Outcome:
    frame, extras = (
        {key.removeprefix(prefix): value for key, value in arrays.items() if key.startswith(prefix)}
        for prefix in (_FRAME, _EXTRA)
    )
    return Outcome(frame, arrays["reward"], arrays["terminal"], arrays["last"], arrays.get("mask"), extras)
