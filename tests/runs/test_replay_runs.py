"""Whole runs of an algorithm with a replay, wherever that replay lives."""

import logging
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import oneiro
from oneiro.runs import lifecycle
from oneiro.runs.checkpoints import Checkpoints
from tests.envs.compiled_toys import Walker
from tests.runs import replay_toys
from tests.runs.outcome import outcome
from tests.runs.replay_toys import interrupted, train
from tests.runs.test_checkpoints import flip_last_bit
from tests.runs.toys import ECHO

pytestmark = pytest.mark.filterwarnings("ignore:.*will be kept on disk:oneiro.OneiroWarning")

COMPILED, HOST = {"id": Walker, "frame_stack": 2}, {"id": ECHO, "frame_stack": 2}
HOMES = {
    "device": {"env": COMPILED},
    "spilled": {"env": COMPILED, "trainer": {"replay_gigabytes": 1e-5}},
    "host": {"env": HOST},
    "two devices": {"env": COMPILED, "trainer": {"devices": 2}},
}


@pytest.fixture(autouse=True, scope="module")
def _rehearser():
    with replay_toys.registered():
        yield


class Watch(logging.Handler):
    """Notes after each advance where the replay's pictures are, and how much has been compiled."""

    def __init__(self):
        super().__init__()
        self.compiled, self.counts, self.addresses = 0, [], []

    def emit(self, record):
        self.compiled += "Compiling" in record.getMessage()

    def __call__(self, progress):
        column = max(jax.tree.leaves(self.collector.replay.tables), key=lambda x: x.nbytes)
        self.kind = type(column)
        if progress.stage == "train":
            self.counts.append(self.compiled)
            if isinstance(column, jax.Array):
                self.addresses.append([shard.data.unsafe_buffer_pointer() for shard in column.addressable_shards])

    def train(self, *arguments, **settings):
        def give_replay(files, rig, *rest, original=lifecycle._give_replay):
            self.collector = rig.source
            original(files, rig, *rest)

        with pytest.MonkeyPatch.context() as patch, jax.log_compiles():
            patch.setattr(lifecycle, "_give_replay", give_replay)
            patch.setattr(logging.getLogger("jax"), "handlers", [self])
            self.run = train(*arguments, callbacks=self, **settings)
        return self


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    made = {}

    def of(home):
        if home not in made:
            made[home] = Watch().train(tmp_path_factory.mktemp("whole") / "run", **HOMES[home])
        return made[home]

    return of


def with_replay(run):
    """Segments are named by their hashes, so equal indices are equal replays."""
    return outcome(run) | {"replay": Checkpoints(Path(run)).latest(with_replay=True).replay}


@pytest.mark.parametrize("home", HOMES)
def test_a_run_stopped_with_a_wrapped_replay_resumes_exactly(undisturbed, home):
    whole = undisturbed(home).run
    # Every advance is saved, so that both runs cut their replay into the same segments.
    interrupted(train, **HOMES[home], at=55)
    assert Checkpoints(Path("run")).latest().replay.written > 20
    assert with_replay(oneiro.resume("run", env=HOMES[home]["env"]["id"], quiet=True)) == with_replay(whole)


@pytest.mark.parametrize(("home", "kind"), [("device", jax.Array), ("spilled", np.memmap), ("host", np.ndarray)])
def test_the_replay_lives_where_the_environment_and_the_budget_put_it(undisturbed, home, kind):
    found = undisturbed(home).kind
    assert issubclass(found, kind)
    assert (found is np.memmap) == (home == "spilled")


@pytest.mark.parametrize("home", ["spilled", "two devices"])
def test_where_the_replay_lives_does_not_change_what_is_learned(undisturbed, home):
    found, expected = (with_replay(undisturbed(name).run) for name in (home, "device"))
    assert found["files"] == expected["files"]
    assert found["replay"] == expected["replay"]


@pytest.mark.parametrize("home", HOMES)
def test_stored_carries_belong_to_the_stacks_that_the_policy_saw(undisturbed, home):
    rows = [row for row in undisturbed(home).run.metrics() if row["stage"] == "train"]
    assert {row["strays"] for row in rows} == {0}
    assert 0 < np.mean([row["refreshed"] for row in rows]) < 4


@pytest.mark.parametrize("home", HOMES)
def test_later_advances_and_saves_compile_nothing(undisturbed, home):
    counts = undisturbed(home).counts
    assert len(counts) > 5
    assert counts[-1] == counts[0] > 0


@pytest.mark.parametrize("home", ["device", "two devices"])
def test_a_replay_on_the_device_stays_in_place_through_advances_and_saves(undisturbed, home):
    addresses = undisturbed(home).addresses
    assert addresses == [addresses[0]] * len(addresses)


def test_an_advance_makes_no_working_copy_of_a_replay_on_the_device(undisturbed):
    collector, algorithm, slots = undisturbed("device").collector, replay_toys.Rehearser(), 1_000_000
    ring = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape and (slots, *x.shape[1:]), x.dtype), collector.replay)
    ring.plan = replay_toys.Rehearser(capacity=slots).replay(collector.setup)
    state = algorithm.init(collector.setup, jax.random.key(0))
    program = collector._run.lower(algorithm.advance, state, collector.position, ring, np.float32(0)).compile()
    assert program.memory_analysis().temp_size_in_bytes < slots


def test_restarts_do_not_double_the_replay():
    interrupted(train, algo={"capacity": 1000}, at=20)
    for steps in (30, 40):
        interrupted(oneiro.resume, "run", at=steps)
        index = Checkpoints(Path("run")).latest().replay
        assert index.written == 6 * steps // 10
        assert sum(segment.rows for segment in index.segments if segment.table == "rows") == 2 * index.written


def test_a_copy_with_a_damaged_segment_is_made_again_from_the_checkpoint_before(undisturbed):
    whole = undisturbed("host").run
    expected, run = with_replay(whole), Path(shutil.copytree(whole.path, "run"))
    flip_last_bit(run / f"checkpoints/replay/{expected['replay'].segments[-1].sha256}.safetensors")
    with pytest.warns(oneiro.OneiroWarning, match="does not match its hash; using another checkpoint"):
        assert with_replay(oneiro.resume(run, quiet=True)) == expected
    assert with_replay(whole) == expected


def test_an_agent_needs_no_replay_files(undisturbed):
    run = Path(shutil.copytree(undisturbed("host").run.path, "run", ignore=shutil.ignore_patterns("replay")))
    assert oneiro.load(run).agent().act([0.5]) in (0, 1)


def test_episodes_that_a_resume_abandons_end_in_the_replay():
    interrupted(train, env="tests.runs.toys:Unrepeatable", algo={"rollout_length": 4}, at=14)
    watch = Checkpoints(Path("run"))
    cut = watch.latest().replay.written
    with pytest.warns(oneiro.OneiroWarning, match="new episodes were started"), pytest.MonkeyPatch.context() as patch:
        rings = []
        patch.setattr(lifecycle.Trainer, "_progress", _noting_replay(rings))
        interrupted(oneiro.resume, "run", at=15)
    rows = rings[0].read(np.arange(2), np.full(2, cut - 1), 2)
    assert (rows.extras["elapsed"] == [1, 0]).all()
    assert (rows.last == [True, False]).all()
    assert not rows.terminal.any()


def _noting_replay(rings, original=lifecycle.Trainer._progress):
    def progress(trainer, metrics):
        rings.append(trainer._rig.source.replay)
        return original(trainer, metrics)

    return progress
