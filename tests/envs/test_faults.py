"""What a host simulator can return that cannot be learned from."""

from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from oneiro import OneiroError, TrainingError
from tests.envs.driving import rollout
from tests.envs.toys import Counter, Faulty, Shows

PLACE = "\nin lane 1, at step 3 of the episode with seed 12"
FAULTS = {
    "nan obs": "NaN or infinity in observation 'obs'",
    "inf obs": "NaN or infinity in observation 'obs'",
    "nan reward": "NaN or infinity as its reward",
    "inf reward": "NaN or infinity as its reward",
    "huge reward": "NaN or infinity as its reward",
    "mask": "masked every action",
}


@pytest.mark.parametrize(
    ("fault", "how"),
    [
        *((fault, how) for fault in FAULTS for how in ("lanes", "wrapped NEXT_STEP", "wrapped SAME_STEP")),
        *((fault, "workers") for fault in ("nan obs", "inf reward", "mask")),
    ],
)
def test_a_bad_number_stops_with_its_lane_step_and_key(fault, how):
    with pytest.raises(TrainingError, match=FAULTS[fault] + PLACE):
        rollout(partial(Faulty, fault), how)


def test_an_exception_keeps_its_message_place_and_cause():
    with pytest.raises(
        TrainingError, match=rf"RuntimeError: the gearbox broke \(.*toys.py, line \d+\){PLACE}"
    ) as error:
        rollout(partial(Faulty, "raise"))
    assert isinstance(error.value.__cause__, RuntimeError)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (Box(0, 1, (3,)), np.zeros(4), r"'part' has shape \(4,\), but its space has \(3,\)"),
        (Box(0, 1, (3,)), 0.5, r"'part' has shape \(\)"),
        (Box(0, 1, (2, 3)), np.zeros((3, 2)), r"'part' has shape \(3, 2\)"),
        (Dict(inner=Discrete(2)), {}, "no part 'part/inner'"),
        (Discrete(3, start=-1), 2, "outside the space of observation 'part'"),
        (Discrete(3), -1, "outside the space of observation 'part'"),
        (MultiDiscrete([2, 5]), [4, 1], "outside the space of observation 'part'"),
        (MultiBinary(2), np.array([0, np.nan]), "'part' holds NaN"),
        (Box(0, 255, (8, 8), np.uint8), np.full((8, 8), np.nan), "'part' holds NaN"),
        (Box(0, 1, (8, 8, 3)), np.full((8, 8, 3), np.inf), "infinity in observation 'part'"),
        (Box(-np.inf, np.inf, (1,), np.float64), [1e300], "infinity in observation 'part'"),
    ],
)
def test_an_observation_that_does_not_fit_is_named(space, value, message):
    with pytest.raises(TrainingError, match=message):
        rollout(lambda: Shows(Dict(part=space), {"part": value}))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"step": lambda self, action: (self.observe(), 0.0, False, {})}, "terminated, truncated"),
        ({"reset": lambda self, seed=None: np.zeros(3)}, r"reset returns \(obs, info\)"),
        ({"step": lambda self, action: (self.observe(), None, False, False, {})}, "reward"),
        ({"info": lambda self: {"action_mask": [1]}}, "action_mask has 1 entries for 3 actions"),
        ({"info": lambda self: {"action_mask": [1, 1, 1]} if self.steps else {}}, "but reset did not"),
        ({"info": lambda self: {"action_mask": [1, 1]}, "action_space": MultiBinary(2)}, "env.action_mask=false"),
    ],
)
def test_a_broken_interface_is_explained(members, message):
    with pytest.raises(OneiroError, match=message):
        rollout(type("Broken", (Counter,), members))
