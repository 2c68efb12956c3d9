"""Write a dataset's pictures as videos that browsers play: one for each episode and camera."""

import re
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from oneiro.core.errors import OneiroError
from oneiro.data.columns import is_image, pieces
from oneiro.data.video import USUAL_RATE, Encoder

if TYPE_CHECKING:
    from oneiro.data.dataset import Dataset


def write(dataset: "Dataset", out: Path) -> None:
    """With several cameras, each has a folder, which can itself be opened as a dataset."""
    for index in range(len(dataset)):
        observations = dataset.lazy(index).observations
        cameras = file_names(key for key, column in observations.items() if is_image(column))
        if not cameras:
            raise OneiroError(
                f"{dataset.name(index)} has no pictures to make a video of, only {', '.join(observations)}",
                "convert it to another format, or record it with pixels",
            )
        for key, name in cameras.items():
            folder = out / name if len(cameras) > 1 else out
            folder.mkdir(exist_ok=True)
            with closing(Encoder(folder / f"episode-{index:06d}.mp4", dataset.about.fps or USUAL_RATE)) as encoder:
                for piece in pieces(observations[key]):
                    for frame in piece:
                        encoder.add(frame)


def file_names(keys: Iterable[str]) -> dict[str, str]:
    """Give each key a name that is safe in a path, and is its own even where case is ignored."""
    return distinct({key: re.sub(r"[^\w.-]", "_", key.replace("/", ".")).strip(".") or "_" for key in keys})


def distinct(names: dict[str, str]) -> dict[str, str]:
    chosen: dict[str, str] = {}
    for key, name in names.items():
        while name.casefold() in map(str.casefold, chosen.values()):
            name += "_"
        chosen[key] = name
    return chosen
