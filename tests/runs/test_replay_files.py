"""A replay's segments, and the checkpoints that share them."""

import errno
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

import oneiro
from oneiro.core.errors import TrainingError
from oneiro.data.allocation import size_in_bytes
from oneiro.runs import checkpoints as checkpoints_module
from oneiro.runs import replay_files
from oneiro.runs.checkpoints import Checkpoints
from oneiro.runs.ledger import Ledger
from oneiro.runs.replay_files import ReplayFiles
from tests.data.streams import Stream, assert_same
from tests.runs.outcome import contents, edit_json
from tests.runs.test_checkpoints import flip_last_bit

RUN, FOLDER = Path("run"), Path("run/checkpoints/replay")


@pytest.fixture(autouse=True)
def _without_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)


def snapshot(ring):
    return jax.tree.map(np.array, (ring.tables, ring.written, ring.served))


def restored(stream, index, files=None):
    ring = stream.empty()
    (files or ReplayFiles(FOLDER)).restore(ring, index)
    return ring


def rehearse(stream, seed, batch=2):
    windows = stream.sample(seed, batch, newest_first=True)
    stream.refresh(windows, np.random.default_rng(seed).random((batch, 2), np.float32))
    return stream


def rows_in(segments, table):
    return sum(segment.rows for segment in segments if segment.table == table)


def paths(*indices):
    return {FOLDER / f"{segment.sha256}.safetensors" for index in indices for segment in index.segments}


@pytest.mark.parametrize("home", ["host", "device"])
def test_a_save_writes_only_new_and_changed_rows(home):
    stream, files = Stream(home).add(3, times=2), ReplayFiles(FOLDER)
    first = files.save(stream.ring)
    stamps = {path: path.stat().st_ino for path in FOLDER.iterdir()}
    assert files.save(stream.ring) == first
    second = files.save(rehearse(stream.add(1), 0).ring)
    new = set(second.segments) - set(first.segments)
    assert (rows_in(new, "rows"), rows_in(new, "carry")) == (2, 2 + 4)
    assert set(FOLDER.iterdir()) == paths(second)
    assert stamps == {path: path.stat().st_ino for path in stamps}


@pytest.mark.parametrize("home", ["host", "device"])
def test_every_save_restores_the_ring_as_it_was(home):
    stream, files = Stream(home), ReplayFiles(FOLDER)
    saves = [(files.save(stream.ring), snapshot(stream.ring))]
    for seed in range(8):
        saves.append((files.save(rehearse(stream.add(3), seed).ring), snapshot(stream.ring)))
    for index, expected in saves:
        assert_same(snapshot(restored(stream, index)), expected)


def test_saving_goes_on_after_a_restore_without_writing_anything_again():
    stream, files = Stream(depth=20).add(12), ReplayFiles(FOLDER)
    index = ReplayFiles(FOLDER).save(stream.ring)
    stream.ring = restored(stream, index, files)
    assert files.save(stream.ring) == index
    index = files.save(stream.add(1).ring)
    assert rows_in(index.segments, "rows") == 26
    assert_same(snapshot(restored(stream, index)), snapshot(stream.ring))


@pytest.mark.parametrize("added", [0, 1], ids=["still", "growing"])
def test_the_disk_holds_at_most_three_times_the_replay_however_often_it_is_refreshed(added):
    stream, files = Stream(depth=100).add(100), ReplayFiles(FOLDER)
    for seed in range(60):
        index = files.save(rehearse(stream.add(1, times=added), seed, batch=20).ring)
        files.keep_only([index])
        assert set(FOLDER.iterdir()) == paths(index)
        assert rows_in(index.segments, "carry") <= 3 * 200
        assert rows_in(index.segments, "rows") <= 2 * 200
    assert_same(snapshot(restored(stream, index)), snapshot(stream.ring))


def test_a_large_save_is_cut_into_segments_of_bounded_size(monkeypatch):
    stream = Stream().add(8)
    monkeypatch.setattr(replay_files, "_SEGMENT_BYTES", size_in_bytes(stream.ring.tables["rows"]) // 3)
    index = ReplayFiles(FOLDER).save(stream.ring)
    assert [segment.rows for segment in index.segments if segment.table == "rows"] == [5, 5, 5, 1]
    assert_same(snapshot(restored(stream, index)), snapshot(stream.ring))


def test_a_policy_that_carries_nothing_can_be_saved():
    ring = Stream().add(3).ring
    ring.tables["carry"] = ()
    assert rows_in(ReplayFiles(FOLDER).save(ring).segments, "rows") == 6


@pytest.mark.parametrize("other", [{"depth": 4}, {"depth": 16}])
def test_a_replay_is_not_restored_into_a_ring_of_another_size(other):
    index = ReplayFiles(FOLDER).save(Stream().add(12).ring)
    with pytest.raises(oneiro.OneiroError, match="does not fit"):
        restored(Stream(**other), index)


def test_an_index_that_lacks_rows_is_not_restored():
    index = ReplayFiles(FOLDER).save(Stream().add(6).ring)
    with pytest.raises(oneiro.OneiroError, match="does not fit"):
        restored(Stream(), replace(index, segments=index.segments[1:]))


def test_clearing_away_touches_only_segments():
    files = ReplayFiles(FOLDER)
    files.save(Stream().add(3).ring)
    (FOLDER / ".partial").touch()
    (FOLDER / "notes.txt").touch()
    (FOLDER / "copies").mkdir()
    files.keep_only([])
    assert {path.name for path in FOLDER.iterdir()} == {"notes.txt", "copies"}


class Saving:
    """Saves as a trainer does. Steps count the rows of a lane."""

    def __init__(self, keep=3, depth=8):
        self.stream, self.checkpoints, self.keep, self.seen = Stream(depth=depth), Checkpoints(RUN), keep, {}
        self.save()

    def save(self, best=None):
        ring = self.stream.ring
        ledger = Ledger(None, None, steps=int(ring.written), best_step=best)
        self.checkpoints.save(ledger, {"state": {"x": np.zeros(1)}, "lanes": {}}, ring)
        self.checkpoints.prune(self.keep)
        self.seen[ledger.steps] = snapshot(ring)

    def go_on(self, times, best=None):
        for _ in range(times):
            rehearse(self.stream.add(3), len(self.stream.rows))
            self.save(best)
        return self

    def resume(self):
        self.checkpoints = Checkpoints(RUN)
        checkpoint = self.checkpoints.latest(with_replay=True)
        self.checkpoints.discard_after(step := checkpoint.ledger.steps)
        self.stream.ring = restored(self.stream, checkpoint.replay, self.checkpoints.replay_files)
        assert_same(snapshot(self.stream.ring), self.seen[step])
        self.save()
        return step

    def index(self, step):
        return self.checkpoints.load(step).replay

    def check(self, *steps):
        """Assert that the folder holds all that these checkpoints need, and nothing else."""
        assert set(FOLDER.iterdir()) == paths(*map(self.index, steps))
        for step in steps:
            index = self.checkpoints.load(step, with_replay=True).replay
            assert_same(snapshot(restored(self.stream, index)), self.seen[step])


def test_segments_last_as_long_as_a_checkpoint_that_can_be_resumed_needs_them():
    saving = Saving()
    for step in range(3, 31, 3):
        saving.go_on(1, best=3).check(*range(max(0, step - 6), step + 1, 3))
    assert saving.checkpoints.steps() == [3, 24, 27, 30]
    assert saving.checkpoints.load(3).stores["state"]


def test_the_checkpoint_at_step_0_resumes_with_an_empty_replay():
    saving = Saving()
    shutil.rmtree(FOLDER)  # Copying tools drop empty folders.
    assert saving.resume() == 0
    saving.go_on(2).check(0, 3, 6)


@pytest.mark.parametrize("harm", [flip_last_bit, Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_harmed_segment_gives_way_to_the_checkpoint_before(harm):
    saving = Saving().go_on(5)
    harm(min(paths(saving.index(15)) - paths(saving.index(12))))
    assert saving.checkpoints.latest().ledger.steps == 15
    with pytest.warns(oneiro.OneiroWarning, match="step-0000000015.*replay.*using another checkpoint"):
        assert saving.resume() == 12
    saving.check(9, 12)
    saving.go_on(2).check(12, 15, 18)


@pytest.mark.filterwarnings("ignore::oneiro.OneiroWarning")
def test_harm_to_a_segment_that_all_checkpoints_share_is_refused_and_nothing_is_removed():
    saving = Saving(depth=100).go_on(5)
    flip_last_bit(min(set.intersection(*(paths(saving.index(step)) for step in (9, 12, 15)))))
    before = contents(RUN)
    with pytest.raises(oneiro.OneiroError, match="no whole checkpoint"):
        saving.resume()
    assert contents(RUN) == before


def test_a_run_that_came_without_its_replay_is_not_trained_again_from_step_0():
    saving = Saving().go_on(2)
    shutil.rmtree(FOLDER)
    with pytest.raises(oneiro.OneiroError, match="replay is missing"):
        saving.resume()
    assert saving.checkpoints.steps() == [0, 3, 6]


def fail_on_writing(monkeypatch, module, name, error):
    def write(path, content):
        path.write_bytes(content[: len(content) // 2] if path.name == name else content)
        if path.name == name:
            raise error

    monkeypatch.setattr(module, "write_durably", write)


@pytest.mark.parametrize("where", [(replay_files, ".partial"), (checkpoints_module, "manifest.json")])
def test_a_crash_while_saving_harms_no_checkpoint_and_its_segments_are_cleared_away(monkeypatch, where):
    saving = Saving().go_on(4)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        fail_on_writing(patch, *where, SystemExit)
        saving.go_on(1)
    with pytest.warns(oneiro.OneiroWarning, match="ended while it was saving"):
        assert saving.resume() == 12
    saving.check(6, 9, 12)


@pytest.mark.parametrize("where", [(replay_files, ".partial"), (checkpoints_module, "manifest.json")])
def test_a_full_disk_harms_no_checkpoint(monkeypatch, where):
    saving = Saving().go_on(4)
    with monkeypatch.context() as patch, pytest.raises(TrainingError, match="No space left"):
        fail_on_writing(patch, *where, OSError(errno.ENOSPC, "No space left on device"))
        saving.go_on(1)
    assert saving.resume() == 12
    saving.check(6, 9, 12)


EDITS = {
    "a path outside the folder": lambda replay: replay["segments"][0].update(sha256="../../outside"),
    "an absolute path": lambda replay: replay["segments"][0].update(sha256=str(RUN.absolute() / "outside")),
    "a negative count": lambda replay: replay.update(served=-1),
    "too large a count": lambda replay: replay.update(written=2**40),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_manifest_with_a_senseless_replay_counts_as_damaged(edit):
    saving = Saving().go_on(2)
    outside = shutil.copy(FOLDER / f"{saving.index(6).segments[0].sha256}.safetensors", RUN / "outside.safetensors")
    edit_json(saving.checkpoints.path(6) / "manifest.json", lambda manifest: EDITS[edit](manifest["replay"]))
    with pytest.warns(oneiro.OneiroWarning, match="manifest.json cannot be read: replay"):
        assert saving.resume() == 3
    assert outside.exists()
