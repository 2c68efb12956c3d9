"""Draw comparisons: images side by side, and everything else as a plot of predicted against real."""

from collections.abc import Iterator

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageDraw, ImageFont

from oneiro.runs.comparison import Comparison

_PAPER, _INK, _BLUE, _ORANGE = "#ffffff", "#30323d", "#3b6fb6", "#d9822b"
_MARGIN, _LABEL = 12, 28
_TILE, _SMALL_TILE, _MOST_TILES = 256, 96, 14
_MOST_CURVES, _MOST_PANELS = 11, 6


def frames(episode: Comparison) -> Iterator[np.ndarray]:
    """Yield one picture for each row, all of one size."""
    plot = _Plot(episode) if _has_numbers(episode) else None
    for time in range(len(episode)):
        yield _one_above_another([*_side_by_side(episode, time), *([plot.until(time)] if plot else [])])


def still(episode: Comparison) -> np.ndarray:
    plots = [_Plot(episode).until(len(episode))] if _has_numbers(episode) else []
    return _one_above_another([*_filmstrips(episode), *plots])


def panels(dreams: dict[str, np.ndarray]) -> Iterator[np.ndarray]:
    """Yield pictures of several named clips side by side."""
    names, size = list(dreams), _TILE // 2
    for time in range(len(dreams[names[0]])):
        tiles = {name: _tile(dreams[name][time], size) for name in names}
        rows = (names[start : start + _MOST_PANELS] for start in range(0, len(names), _MOST_PANELS))
        yield _one_above_another([_labelled({name: tiles[name] for name in row}) for row in rows])


def strips(dreams: dict[str, np.ndarray]) -> np.ndarray:
    """Return one row for each named clip, of which only the first frame was seen."""
    return _one_above_another([_filmstrip(dreams, 1)])


def _side_by_side(episode: Comparison, time: int) -> Iterator[Image.Image]:
    labels = (f"real, step {time}", "reconstructed" if time < episode.context else "imagined", "difference")
    for key in _image_keys(episode):
        tiles = (_tile(frame, _TILE) for frame in _trio(episode, key, time))
        yield _labelled(dict(zip(labels, tiles, strict=True)))


def _labelled(tiles: dict[str, Image.Image]) -> Image.Image:
    width, height = next(iter(tiles.values())).size
    picture, pen = _sheet(len(tiles) * (width + _MARGIN) + _MARGIN, height + _LABEL + _MARGIN)
    for index, (label, tile) in enumerate(tiles.items()):
        left = _MARGIN + index * (width + _MARGIN)
        picture.paste(tile, (left, _LABEL))
        pen.text((left, 5), label, _ORANGE if label == "imagined" else _INK, ImageFont.load_default(16))
    return picture


def _filmstrips(episode: Comparison) -> Iterator[Image.Image]:
    for key in _image_keys(episode):
        clips = zip(("real", "model", "difference"), _trio(episode, key, np.s_[:]), strict=True)
        yield _filmstrip(dict(clips), episode.context)


def _filmstrip(clips: dict[str, np.ndarray], context: int) -> Image.Image:
    clip, font = next(iter(clips.values())), ImageFont.load_default(14)
    times = np.unique(np.linspace(0, len(clip) - 1, _MOST_TILES).round().astype(int))
    width, height = (side + 4 for side in _tile(clip[0], _SMALL_TILE).size)
    picture, pen = _sheet(_SMALL_TILE + len(times) * width + _MARGIN, _LABEL + len(clips) * height + _MARGIN)
    for row, (label, clip) in enumerate(clips.items()):
        pen.text((_MARGIN, _LABEL + (row + 0.5) * height), label, _INK, font, anchor="lm")
        for column, time in enumerate(times):
            picture.paste(_tile(clip[time], _SMALL_TILE), (_SMALL_TILE + column * width, _LABEL + row * height))
    for column, time in enumerate(times):
        label, colour = (f"{time}, seen", _INK) if time < context else (f"{time}", _ORANGE)
        pen.text((_SMALL_TILE + column * width, 7), label, colour, font)
    return picture


def _trio(episode: Comparison, key: str, time: int | slice) -> tuple[np.ndarray, ...]:
    real, imagined = episode.real[key][time], episode.imagined[key][time]
    return real, imagined, np.abs(real.astype(np.int16) - imagined)


def _tile(image: np.ndarray, size: int) -> Image.Image:
    zoom, colours = max(1, size // max(image.shape[:2])), image if image.shape[2] == 3 else image.mean(2)
    return Image.fromarray(colours.astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1))


class _Plot:
    """Drawn twice, without the model's curves and with them, so that a frame is only a matter of cutting."""

    def __init__(self, episode: Comparison) -> None:
        curves = list(_curves(episode))
        shown = [*curves[:_MOST_CURVES], ("reward", episode.real_reward, episode.imagined_reward)]
        columns = 2 if len(shown) <= 4 else 3
        rows = -(-len(shown) // columns)
        figure = Figure(figsize=(8.16, 0.7 + 1.7 * rows), dpi=100, layout="constrained")
        self._axes, predictions = [], []
        for index, (name, real, imagined) in enumerate(shown):
            axes = figure.add_subplot(rows, columns, index + 1)
            handles = [
                *axes.plot(real, color=_BLUE, label="real"),
                *axes.plot(imagined, color=_ORANGE, linestyle=(0, (3, 1)), label="predicted"),
                axes.axvspan(0, episode.context - 1, color="0.9", label="steps that the model saw"),
            ]
            axes.set_title(name, loc="left", fontsize=10, parse_math=False)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=8)
            axes.margins(x=0)
            self._axes.append(axes)
            predictions.append(handles[1])
        left_out = f"the first {_MOST_CURVES} of {len(curves)} numbers" if len(curves) > _MOST_CURVES else None
        figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False, title=left_out)
        self._whole = _pixels(figure)
        figure.set_layout_engine("none")
        for line in predictions:
            line.set_visible(False)
        self._bare = _pixels(figure)

    def until(self, time: int) -> Image.Image:
        pixels = self._whole.copy()
        for axes in self._axes:
            box, now = axes.bbox, min(axes.transData.transform((time, 0))[0], axes.bbox.x1)
            later = np.s_[len(pixels) - round(box.y1) : len(pixels) - round(box.y0), round(now) : round(box.x1)]
            pixels[later] = self._bare[later]
        return Image.fromarray(pixels)


def _curves(episode: Comparison) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for field in episode.fields:
        real, imagined = (side[field.key].reshape(len(episode), -1) for side in (episode.real, episode.imagined))
        for index in range(field.size if field.kind != "image" else 0):
            yield f"{field.key}[{index}]" if field.size > 1 else field.key, real[:, index], imagined[:, index]


def _pixels(figure: Figure) -> np.ndarray:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def _image_keys(episode: Comparison) -> list[str]:
    return [field.key for field in episode.fields if field.kind == "image"]


def _has_numbers(episode: Comparison) -> bool:
    return len(_image_keys(episode)) < len(episode.fields)


def _sheet(width: int, height: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    picture = Image.new("RGB", (width, height), _PAPER)
    return picture, ImageDraw.Draw(picture)


def _one_above_another(parts: list[Image.Image]) -> np.ndarray:
    picture, _ = _sheet(max(part.width for part in parts), sum(part.height for part in parts))
    for part, top in zip(parts, np.cumsum([0, *(part.height for part in parts)]), strict=False):
        picture.paste(part, (0, int(top)))
    return np.asarray(picture)
