"""A folder of images, perhaps with a subfolder for each class. Each image is an episode of one row."""

from pathlib import Path

import numpy as np

from oneiro.core.episode import Episode
from oneiro.data.columns import Column
from oneiro.data.formats.manifests import SPLITS, choose_splits
from oneiro.data.reading import About, Options, Summary, listing, natural

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")


def recognise(path: Path, options: Options) -> "Images | None":
    if path.is_file():
        return Images(path.parent, [path], options) if path.suffix.lower() in SUFFIXES else None
    files = listing(path, SUFFIXES, deep=True)
    return Images(path, files, options) if files else None


class Images:
    """A `Reader`. Top folders called `train`, `test` and the like are splits, and the classes lie inside them."""

    def __init__(self, path: Path, files: list[Path], options: Options) -> None:
        depth = len(path.parts)
        tops = dict.fromkeys(file.parts[depth] for file in files if len(file.parts) > depth + 1)
        splits = choose_splits(tops if tops.keys() <= SPLITS else (), options.split)
        self._files = [file for file in files if not splits or file.parts[depth] in splits]
        self._class_depth = depth + bool(splits)
        # Taken from all splits, so that a label means the same in each.
        classes = sorted({name for file in files if (name := self._class_of(file))}, key=natural)
        self._labels = {name: label for label, name in enumerate(classes)}
        self.about = About("images", classes=tuple(classes))

    def __len__(self) -> int:
        return len(self._files)

    def name(self, index: int) -> str:
        return str(self._files[index])

    def summaries(self) -> list[Summary]:
        return [Summary(0)] * len(self)

    def read(self, index: int) -> Episode:
        from oneiro.data.formats.pictures import upright_rgb, upright_size

        file = self._files[index]
        image = Column((1, *upright_size(file), 3), np.dtype(np.uint8), lambda start, stop: upright_rgb(file)[None])
        return Episode({"image": image}, label=self._labels.get(self._class_of(file)))

    def _class_of(self, file: Path) -> str:
        return file.parts[self._class_depth] if len(file.parts) > self._class_depth + 1 else ""
