"""Write TensorBoard's event files, with its own writer and without TensorFlow."""

import io
import json
import math
import time
from pathlib import Path
from typing import Any

import av
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.summary.writer.event_file_writer import EventFileWriter
from tensorboard.util.tensor_util import make_tensor_proto

from oneiro.runs.logs.follower import FOLDER, Position

_LONGEST_SIDE, _HIGHEST_RATE = 320, 25


class Log:
    def __init__(self, run: Path, settings: dict[str, Any], position: Position) -> None:
        self._writer = EventFileWriter(str(run / FOLDER / "tensorboard"), max_queue_size=1000)
        # Readers drop what an earlier file holds from this step on, which a crash may have left unrecorded.
        start = max(position.sent.values(), default=-1) + 1
        self._writer.add_event(Event(wall_time=time.time(), step=start, session_log=SessionLog(status="START")))
        if not start:
            text = "\n".join(f"    {key}: {json.dumps(value)}" for key, value in sorted(settings.items()))
            metadata = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name="text"))
            self._add(0, [Summary.Value(tag="settings", metadata=metadata, tensor=make_tensor_proto(text))])

    def scalars(self, step: int, values: dict[str, float]) -> None:
        self._add(step, [Summary.Value(tag=name, simple_value=value) for name, value in values.items()])

    def media(self, step: int, name: str, file: Path) -> None:
        content = _as_gif(file) if file.suffix == ".mp4" else file.read_bytes()
        width, height = Image.open(io.BytesIO(content)).size
        image = Summary.Image(width=width, height=height, colorspace=3, encoded_image_string=content)
        self._add(step, [Summary.Value(tag=f"media/{name}", image=image)])

    def flush(self) -> None:
        self._writer.flush()

    def close(self, status: str) -> None:
        self._writer.close()

    def _add(self, step: int, values: list[Any]) -> None:
        self._writer.add_event(Event(wall_time=time.time(), step=step, summary=Summary(value=values)))


def _as_gif(file: Path) -> bytes:
    """TensorBoard plays no video but animated GIFs, which are large, so the film is made smaller and thinner."""
    with av.open(file) as container:
        rate = float(container.streams.video[0].average_rate or _HIGHEST_RATE)
        stride, pictures = math.ceil(rate / _HIGHEST_RATE), []
        for index, frame in enumerate(container.decode(video=0)):
            if index % stride == 0:
                pictures.append(picture := frame.to_image())
                picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    first, *rest = (picture.quantize(method=Image.Quantize.FASTOCTREE) for picture in pictures)
    first.save(gif := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=1000 * stride / rate, loop=0)
    return gif.getvalue()
