from collections import Counter

import numpy as np
import pytest

import oneiro
from oneiro.core.archive import ArchivePlan, Cells, Place, Trail
from oneiro.core.errors import OneiroWarning
from oneiro.core.spec import Field, Spec
from oneiro.core.step import Step
from oneiro.envs.archive.archive import Archive
from oneiro.envs.archive.cells import CellKeys


def new_archive(megabytes=1):
    return Archive(ArchivePlan(cells=Cells(), megabytes=megabytes, returns=True))


def offer(archive, key, earned, steps, size=0):
    place = Place(Trail(b"", b""), steps, earned, False, bytes(size))
    archive.claim(*(np.array([x]) for x in (0, key, earned, steps)))
    archive.visit(key)
    archive.settle(lambda rows: [place])


def keys_of(cells, field=None, values=None, **signals):
    obs, extras = {"x": np.array(values)} if field else {}, {f"signal/{k}": np.array(v) for k, v in signals.items()}
    count = len(next(iter((obs | extras).values())))
    rows = Step(obs, {}, None, np.zeros(count, bool), None, None, extras)
    keys = CellKeys(cells, Spec((field,) if field else (), ()), signals)(rows).tolist()
    return [keys.index(key) for key in keys]


def test_a_cell_keeps_the_higher_total_and_then_the_shorter_trail_and_is_then_unseen():
    archive, found = new_archive(), []
    for earned, steps in ((1, 9), (0, 2), (1, 9), (1, 8), (1, 20), (2, 30)):
        offer(archive, 7, earned, steps)
        cell = archive.cells[7]
        found.append((cell.place.earned, cell.place.steps, cell.seen))
    assert found == [(1, 9, 0), (1, 9, 1), (1, 9, 2), (1, 8, 0), (1, 8, 1), (2, 30, 0)]
    assert cell.visits == 6


def test_cells_are_drawn_by_the_inverse_root_of_how_often_they_were_seen():
    archive = new_archive()
    for key, seen in enumerate((0, 3, 15)):
        for _ in range(seen + 1):
            offer(archive, key, 0, key)
    drawn = Counter(place.steps for place in archive.draw(np.random.default_rng(0), 70_000))
    assert [drawn[key] for key in range(3)] == pytest.approx([40_000, 20_000, 10_000], rel=0.03)


@pytest.mark.parametrize("size", [0, 5000])
def test_the_bound_holds_and_the_most_seen_go_first(size):
    archive = new_archive(0.1)
    for _ in range(5):
        offer(archive, 0, 0, 0, size)
    with pytest.warns(OneiroWarning, match="reached its 0.1 MB.*\n?.*archive_megabytes") as warnings:
        for key in range(1, 1000):
            offer(archive, key, 0, key, size)
            held = [cell.place for cell in archive.cells.values() if cell.place]
            assert sum(place.size for place in held) < archive.size <= 100_000
    assert len(warnings) == 1
    assert held
    assert 0 not in [place.steps for place in held]
    assert archive.size == sum(cell.size for cell in archive.cells.values())


def test_an_archive_that_only_counts_keeps_its_most_visited_cells():
    archive = Archive(ArchivePlan(cells=Cells(), megabytes=0.01, returns=False))
    for key in [0, 0, *range(100)]:
        archive.visit(key)
    with pytest.warns(OneiroWarning, match="reached"):
        archive.settle(list)
    assert len(archive.cells) < 50
    assert archive.visit(0) == 4


def test_a_newer_archive_is_refused():
    with pytest.raises(oneiro.OneiroError, match="format 2"):
        new_archive().restore(new_archive().save() | {"format": np.array(2)})


def test_signals_share_a_cell_within_their_buckets():
    cells = Cells(signals={"x": 4, "room": 1})
    assert keys_of(cells, x=[0, 3.9, 4, -0.1, 0, 4], room=[1, 1, 1, 1, 2, 0], other=range(6)) == [0, 0, 2, 3, 4, 5]


def test_numbers_are_bucketed_and_discrete_values_are_not():
    assert keys_of(Cells(bucket=2), Field("x", "continuous", (1,)), [[0.1], [1.9], [2.1], [3e38]]) == [0, 0, 2, 3]
    assert keys_of(Cells(bucket=2), Field("x", "discrete", (), (3,)), [0, 1, 0]) == [0, 1, 0]


@pytest.mark.parametrize("channels", [1, 3])
def test_frames_share_a_cell_unless_an_area_changes_its_shade(channels):
    frames = np.zeros((5, 8, 8, channels), np.uint8)
    frames[1, 0, 0] = 255  # A mean of 16, where a shade is 64 wide.
    frames[2, :2, :4] = frames[3, :4, :2] = frames[4, 4:6, :4] = 200
    assert keys_of(Cells(size=(2, 2), shades=4), Field("x", "image", frames.shape[1:]), frames) == [0, 0, 2, 2, 4]
