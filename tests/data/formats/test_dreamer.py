import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oneiro.core.errors import OneiroError, OneiroWarning
from oneiro.data.dataset import open_dataset
from tests.data.formats.array_files import damage, quick, read_damaged, scratch

NAME = f"20240101T120000-{'0a' * 16}-4.npz"


def rows_of(steps, number=0, *, terminated=True, chunked=False):
    """Observation x is followed by the action x + 0.25 and the reward x + 0.5."""
    seen, row = 100.0 * number + np.arange(steps + 1), np.arange(steps + 1)
    action = np.append(seen[:-1] + 0.25, 0) if chunked else np.append(0, seen[:-1] + 0.25)
    rows = {"position": seen, "action": action, "reward": np.append(0, seen[:-1] + 0.5), "log_score": seen}
    rows |= {"is_first": row == 0, "is_last": row == steps, "is_terminal": (row == steps) & terminated}
    return rows | ({"stepid": np.zeros((steps + 1, 20), np.uint8), "dyn/deter": seen} if chunked else {})


def save_chain(folder, episodes, size, chain=0):
    stream = {key: np.concatenate([rows[key] for rows in episodes]) for key in episodes[0]}
    files = []
    for number, start in enumerate(range(0, len(stream["reward"]), size)):
        chunk = {key: x[start : start + size] for key, x in stream.items()}
        # Only the ids give the order: these times run backwards.
        name = f"20240101T1200{99 - number}F0-{chain}{number:021}-{chain}{number + 1:021}-{len(chunk['reward'])}.npz"
        np.savez_compressed(folder / name, **chunk)
        files.append(folder / name)
    return files


def outline(episode):
    """Check the alignment, and return the first and last observations and whether the episode terminated."""
    (seen,) = episode.observations.values()
    np.testing.assert_array_equal(np.diff(seen), np.ones(episode.steps))
    np.testing.assert_array_equal(episode.actions, seen[:-1] + 0.25)
    np.testing.assert_array_equal(episode.rewards, seen[:-1] + 0.5)
    assert episode.truncated != episode.terminated
    return seen[0], seen[-1], episode.terminated


@pytest.mark.parametrize("name", [NAME, "renamed é.NPZ"])
@pytest.mark.parametrize("terminated", [True, False])
def test_the_first_row_is_padding_whatever_the_file_is_called(tmp_path, name, terminated):
    rows = rows_of(4, terminated=terminated)
    rows["obs"] = rows.pop("position")  # The key by which a plain folder is known.
    with (tmp_path / name).open("wb") as file:
        np.savez(file, **rows)
    assert outline(open_dataset(tmp_path)[0]) == outline(open_dataset(tmp_path / name)[0]) == (0, 4, terminated)


def test_a_discount_of_zero_is_terminal_where_there_are_no_flags(tmp_path):
    rows = {key: x for key, x in rows_of(2).items() if not key.startswith("is_")}
    np.savez(tmp_path / NAME, **rows, discount=[1, 1, 0])
    assert outline(open_dataset(tmp_path)[0]) == (0, 2, True)


def test_dreamers_keys_with_the_padding_last_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", **rows_of(3) | {"action": [1, 2, 3, 0]})
    with pytest.raises(OneiroError, match=r"a\.npz.*not Dreamer's zero padding"):
        open_dataset(tmp_path)[0]


def test_evaluation_episodes_are_a_split_of_their_own(tmp_path):
    for number, name in enumerate(["train_eps", "eval_eps"]):
        (tmp_path / name).mkdir()
        np.savez(tmp_path / name / NAME, **rows_of(1, number))
    assert list(map(outline, open_dataset(tmp_path))) == [(0, 1, True)]
    assert list(map(outline, open_dataset(tmp_path, split="eval"))) == [(100, 101, True)]
    with pytest.raises(OneiroError, match="did you mean eval"):
        open_dataset(tmp_path, split="evil")


def test_other_archives_are_left_out_with_a_warning(tmp_path):
    np.savez(tmp_path / NAME, **rows_of(1)), np.savez(tmp_path / "scores.npz", score=[1])
    with pytest.warns(OneiroWarning, match=r"left out .*scores\.npz"):
        assert len(open_dataset(tmp_path)) == 1


def test_unequal_lengths_are_named(tmp_path):
    np.savez(tmp_path / NAME, **rows_of(3) | {"action": np.zeros(3)})
    with pytest.raises(OneiroError, match=rf"{NAME}.*position 4, action 3"):
        open_dataset(tmp_path)[0]


@quick
@given(
    st.lists(st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=3), min_size=1, max_size=2),
    st.integers(1, 9),
)
def test_chains_of_chunks_give_back_their_episodes(chains, size):
    folder, wanted = scratch(), []
    for chain, plans in enumerate(chains):
        episodes = [rows_of(n, 10 * chain + i, terminated=ends, chunked=True) for i, (n, ends) in enumerate(plans)]
        wanted += [(*rows["position"][[0, -1]], rows["is_terminal"][-1]) for rows in episodes]
        save_chain(folder, episodes, size, chain)
    assert sorted(map(outline, open_dataset(folder))) == wanted


def test_no_step_is_invented_across_a_missing_or_damaged_chunk(tmp_path):
    files = save_chain(tmp_path, [rows_of(16, chunked=True)], 3)
    files[1].unlink()
    files[3].write_bytes(files[3].read_bytes()[:100])
    with pytest.warns(OneiroWarning, match=f"skipped 1 of 4 .*{files[3].name}: it is cut off"):
        dataset = open_dataset(tmp_path, skip_bad=True)
    assert sorted(map(outline, dataset)) == [(0, 2, False), (6, 8, False), (12, 16, True)]


def test_a_restart_in_mid_episode_truncates_it(tmp_path):
    abandoned = {key: x[:3] for key, x in rows_of(5, chunked=True).items()}
    lone = {key: x[:1] for key, x in abandoned.items()}
    save_chain(tmp_path, [abandoned, rows_of(2, 1, chunked=True), lone], 4)
    assert list(map(outline, open_dataset(tmp_path))) == [(0, 2, False), (100, 102, True)]


def test_a_chunk_that_is_its_own_successor_is_read_once(tmp_path):
    np.savez(tmp_path / f"0-{'a' * 22}-{'a' * 22}-3.npz", **rows_of(2, chunked=True))
    assert list(map(outline, open_dataset(tmp_path))) == [(0, 2, True)]


def test_a_renamed_chunk_keeps_its_alignment(tmp_path):
    np.savez(tmp_path / "a.npz", **rows_of(2, chunked=True))
    assert outline(open_dataset(tmp_path)[0]) == (0, 2, True)


def test_a_chunks_name_must_state_its_rows(tmp_path):
    np.savez(tmp_path / f"0-{'a' * 22}-{'b' * 22}-9.npz", **rows_of(2, chunked=True))
    with pytest.raises(OneiroError, match="states 9 rows, but it holds 3"):
        open_dataset(tmp_path)[0]


def test_chunks_and_episodes_do_not_mix(tmp_path):
    save_chain(tmp_path, [rows_of(2, chunked=True)], 9), np.savez(tmp_path / NAME, **rows_of(2))
    with pytest.raises(OneiroError, match="mixes DreamerV3's chunks with whole episodes"):
        open_dataset(tmp_path)


@quick
@given(st.booleans(), damage)
def test_damage_gives_only_oneiros_errors(chunked, harm):
    folder = scratch()
    if chunked:
        file = save_chain(folder, [rows_of(5, chunked=True)], 3)[1]
    else:
        np.savez_compressed(file := folder / NAME, **rows_of(5))
    read_damaged(folder, file, harm)
