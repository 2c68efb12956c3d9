import pytest

import oneiro
from oneiro.runs.ledger import Ledger


@pytest.mark.parametrize(("steps", "episodes", "progress"), [(1000, 40, 0.1), (None, 40, 0.25), (None, None, 0.5)])
def test_schedules_follow_steps_or_else_episodes_or_else_the_clock(steps, episodes, progress):
    ledger = Ledger(steps, 60.0, horizon_episodes=episodes, steps=100, episodes=10, seconds=30.0)
    assert ledger.progress_after(0) == progress


def test_a_budget_of_episodes_is_refused_on_recordings_where_it_would_never_run_out():
    with pytest.raises(oneiro.OneiroError, match="plays no episodes"):
        oneiro.train("bc", data="recordings", episodes=10)
