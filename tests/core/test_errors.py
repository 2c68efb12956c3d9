import pytest

from oneiro.core.errors import TrainingError, blaming, suggest


@pytest.mark.parametrize(
    ("name", "otherwise", "fix"),
    [
        ("TAXI-V3", "", "did you mean Taxi-v4?"),
        ("zzz", "", "choose from Pong, Taxi-v4"),
        ("zzz", "see the list", "see the list"),
    ],
)
def test_a_suggestion_is_the_nearest_name_or_else_all_of_them(name, otherwise, fix):
    assert suggest(name, ["Taxi-v4", "Pong"], otherwise) == fix


def test_a_place_joins_the_cause_and_keeps_the_kind_and_the_fix():
    with pytest.raises(TrainingError, match=r"^cause \(here\)\nfix$"), blaming("here"):
        raise TrainingError("cause", "fix")
