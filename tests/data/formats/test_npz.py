import io
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oneiro.core.errors import OneiroError
from oneiro.data.columns import Column
from oneiro.data.formats.npz import Archive
from tests.data.formats.array_files import noise, quick, scratch

SAVERS = [np.savez, np.savez_compressed]


def column_of(array, save, folder):
    save(folder / "a.npz", before=np.arange(3), a=array)
    with Archive(folder / "a.npz") as archive:
        return archive.column("a")


@quick
@given(
    st.sampled_from(SAVERS),
    st.sampled_from(["u1", "<f4", ">i2"]),
    st.sampled_from([1, 3, 255]),
    st.sampled_from("CCF"),
    st.lists(st.tuples(st.integers(0, 90), st.integers(0, 90)), min_size=1, max_size=6),
)
def test_any_rows_in_any_order_equal_numpys(save, dtype, largest, order, spans):
    array = (noise(90, 50, 100) & largest).astype(dtype, order=order)
    column = column_of(array, save, scratch())
    for start, stop in [*spans, (0, 90)]:
        np.testing.assert_array_equal(column[start:stop], array[start:stop])


def test_pieces_in_order_inflate_the_array_once(tmp_path, monkeypatch):
    starts, real = [], zlib.decompressobj
    column = column_of(array := np.repeat(noise(200, 1), 2000, 1), np.savez_compressed, tmp_path)
    monkeypatch.setattr(zlib, "decompressobj", lambda *arguments: starts.append(1) or real(*arguments))
    assert isinstance(column, Column)
    np.testing.assert_array_equal(np.concatenate([column[row : row + 7] for row in range(0, 200, 7)]), array)
    assert not starts
    column[:1]
    assert len(starts) == 1


def test_threads_share_a_column(tmp_path):
    column = column_of(array := noise(64, 20_000) & 7, np.savez_compressed, tmp_path)
    rows = np.random.default_rng(0).permutation(64).tolist()
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            np.concatenate(list(pool.map(lambda row: column[row : row + 1], rows))), array[rows]
        )


@pytest.mark.parametrize("save", SAVERS)
def test_a_flipped_bit_is_noticed(tmp_path, save):
    column = column_of(noise(100, 1000), save, tmp_path)
    content = bytearray((tmp_path / "a.npz").read_bytes())
    content[50_000] ^= 1
    (tmp_path / "a.npz").write_bytes(content)
    with pytest.raises(OneiroError, match=r"a\.npz.*checksum"):
        column[:50], column[50:]


def test_a_claimed_size_is_not_allocated(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (2**40,)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("a.npy", header.getvalue())
    with Archive(tmp_path / "a.npz") as archive, pytest.raises(OneiroError, match="claims the shape"):
        archive.array("a")


def test_nothing_is_unpickled(tmp_path):
    with pytest.raises(OneiroError, match="pickled"):
        column_of(np.array([{}], object), np.savez, tmp_path)
