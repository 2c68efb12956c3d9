"""Read HDF5 files without locking them, holding them open or following them into other files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.core.extras import import_extra
from oneiro.data.columns import Column, check_size

SUFFIXES = (".h5", ".hdf5")
_MOST_LINKS = 8
_MOST_MEMBERS = 4096


def library() -> ModuleType:
    return import_extra("h5py", "data")


def open_file(file: Path) -> Any:
    """Return an `h5py.File` for a `with` statement."""
    try:
        return library().File(file, "r", locking=False)
    except OSError as error:
        if "locking" in str(error):  # This process has the file open already, and HDF5 insists on the same flags.
            return library().File(file, "r")
        if "truncated file" in str(error):
            raise OneiroError("it is cut off", "copy or download it again") from None
        if "signature not found" in str(error):
            raise OneiroError("it is not an HDF5 file") from None
        raise


def top_names(file: Path) -> set[str]:
    """Return the names at the root of a file, or none if it is damaged."""
    library()
    try:
        with open_file(file) as root:
            return set(root)
    except Exception:  # Whichever reader takes the file names the fault.
        return set()


def member(group: Any, name: str, links_left: int = _MOST_LINKS) -> Any:
    """Return a group or an array, unless any part of it lies in another file."""
    h5py = library()
    found = group.file if name.startswith("/") else group
    for part in filter(None, name.split("/")):
        link = found.get(part, getlink=True) if isinstance(found, h5py.Group) else None
        if link is None:
            raise OneiroError(f"it lacks {name}")
        if isinstance(link, h5py.ExternalLink):
            raise _outside(name)
        if isinstance(link, h5py.SoftLink):
            # HDF5 itself would follow the link's path through an external link.
            if not links_left:
                raise OneiroError(f"{name} is a link that leads nowhere")
            found = member(found, link.path, links_left - 1)
        else:
            found = found[part]
    if isinstance(found, h5py.Dataset) and (found.is_virtual or found.external):
        raise _outside(name)
    return found


def arrays(group: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield every array at or below `name`, with its path from `group`."""
    waiting = [name]
    for count, path in enumerate(waiting):
        if count > _MOST_MEMBERS:
            raise OneiroError(f"it has more than {_MOST_MEMBERS:,} arrays and groups, or a group that holds itself")
        if isinstance(found := member(group, path), library().Group):
            waiting += (f"{path}/{child}".lstrip("/") for child in found)
        elif isinstance(found, library().Dataset):
            yield path, found


def column(file: Path, array: Any) -> Column:
    """Return an array that `member` gave as a column, which outlives the open file."""
    if not isinstance(array, library().Dataset) or not array.shape:
        raise OneiroError(f"{array.name} is not an array with a row for each step")
    check_size(array.chunks or (), array.dtype)
    return Column(array.shape, array.dtype, partial(read, file, array.name))


def open_column(array: Any) -> Column:
    """As `column`, but quicker, for use only while the file is open."""
    described = column(Path(), array)
    return Column(described.shape, described.dtype, lambda start, stop: array[start:stop])


def read(file: Path, name: str, start: int, stop: int, *, within: tuple[int, ...] = ()) -> np.ndarray:
    with open_file(file) as root:
        return member(root, name)[(*within, slice(start, stop))]


def _outside(name: str) -> OneiroError:
    return OneiroError(f"{name} is stored in another file, which is never followed", "copy the data into this file")
