"""Where a replay's columns live."""

import jax
import numpy as np

from oneiro.data.allocation import size_in_bytes
from oneiro.numerics.trees import leaves_by_name
from tests.data.streams import Stream


def on_disk(stream):
    return {name for name, column in leaves_by_name(stream.ring.tables).items() if isinstance(column, np.memmap)}


def test_only_what_exceeds_the_budget_goes_to_disk_the_largest_column_first(tmp_path):
    size = size_in_bytes(Stream().ring.tables)
    assert on_disk(Stream(budget=size, folder=tmp_path)) == set()
    assert on_disk(Stream(budget=size - 1, folder=tmp_path)) == {"rows.obs.picture"}
    assert len(on_disk(Stream(budget=1, folder=tmp_path))) == len(jax.tree.leaves(Stream().ring.tables))


def test_a_spilled_column_stays_in_a_file_that_has_no_name_to_leave_behind(tmp_path):
    stream = Stream(budget=1000, folder=tmp_path).add(3, times=4)
    column = stream.ring.tables["rows"].obs["picture"]
    assert column.base.size() == column.nbytes  # The size of the mapped file.
    assert column.any()
    assert not list(tmp_path.iterdir())
    stream.check(stream.sample())
