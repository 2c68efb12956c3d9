import numpy as np
import pytest

from oneiro.core.spec import Field
from oneiro.player.controls import Controls


def discrete(count):
    return (Field("action", "discrete", (), (count,)),)


def chosen(controls, *keys, axes=()):
    action = controls.action(keys, axes)
    return action and {key: value[0].tolist() for key, value in action.items()}


@pytest.mark.parametrize(
    ("keys", "index"), [((), 0), (("Space",), 1), (("ArrowLeft", "ArrowUp"), 3), (("Space", "ArrowUp", "ArrowLeft"), 4)]
)
def test_named_actions_are_chords_and_the_longest_wins(keys, index):
    controls = Controls(discrete(5), "atari:pong", ["NOOP", "FIRE", "UP", "UPLEFT", "UPLEFTFIRE"])
    assert chosen(controls, *keys) == {"action": index}


def test_without_an_idle_action_the_world_waits_for_a_key():
    taxi, unknown = Controls(discrete(6), "Taxi-v4", None), Controls(discrete(12), "Mine-v0", None)
    assert (chosen(taxi), chosen(taxi, "ArrowUp"), chosen(taxi, "Digit2")) == (None, {"action": 1}, {"action": 5})
    assert (chosen(unknown), chosen(unknown, "Digit0")) == (None, {"action": 9})
    assert chosen(Controls(discrete(3), "compiled:Catch-v0", None)) == {"action": 1}


def test_a_forbidden_key_does_not_stand_in_the_way_of_an_allowed_one():
    taxi, mask = Controls(discrete(6), "Taxi-v4", None), np.array([[True] * 5 + [False]])
    assert taxi.action(["Digit2"], (), mask) is None
    assert taxi.action(["Digit2", "ArrowUp"], (), mask)["action"] == 1


def test_only_whole_words_name_a_key_and_no_two_actions_share_one():
    controls = Controls(discrete(3), None, ["turn_left", "strafe_left", "pickup"])
    assert [binding.keys for binding in controls.bindings] == [("ArrowLeft",), ("Digit1",), ("Digit2",)]


def test_each_element_of_a_mixed_action_has_its_keys_or_its_axis():
    controls = Controls((Field("arm", "continuous", (2,)), Field("gears", "discrete", (2,), (2, 5))), None, None)
    assert chosen(controls) == {"arm": [0, 0], "gears": [0, 2]}
    assert chosen(controls, "ArrowLeft", "Digit2", "Digit4") == {"arm": [-1, 0], "gears": [1, 4]}
    assert chosen(controls, "ArrowRight", axes=[0.5, -0.25, 1]) == {"arm": [0.5, 0.25], "gears": [0, 2]}


def test_each_element_keeps_to_its_own_part_of_a_mask():
    controls = Controls((Field("action", "discrete", (2,), (3, 3)),), None, None)
    mask = np.array([[False, True, True, False, False, True]])
    assert controls.action(["ArrowLeft"], (), mask) is None
    assert controls.action(["ArrowRight", "ArrowDown"], (), mask)["action"].tolist() == [[2, 2]]
