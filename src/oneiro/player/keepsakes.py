"""What a viewer can take away: a clip of the history, and their own play as a dataset."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from oneiro.core.errors import OneiroError
from oneiro.data.formats.own import Folder
from oneiro.data.video import write_frames
from oneiro.envs.codec import Codec
from oneiro.envs.seeds import recording_seeds
from oneiro.player.history import Moment
from oneiro.player.wire import number
from oneiro.player.worlds import Sight, Simulation
from oneiro.runs.recording import Take, open_writer

_HEIGHT, _BAND = 384, 28
_COLOURS = {"real": "#8ab4f0", "dream": "#f0a95a"}


def save_clip(run: Path, moments: list[Moment], codec: Codec, rate: float, *, latent: bool) -> dict[str, Any]:
    """Write the pictures as a video, and beside it what was done and paid at each of them."""
    pictures = {name: [(s := getattr(m, name)) and s.picture for m in moments] for name in _COLOURS}
    sizes = {name: _fitted(next(filter(None, each)).pixels()) for name, each in pictures.items() if any(each)}
    folder = _inside(run, "media")
    stem = next(name for n in itertools.count(1) if not (folder / f"{(name := f'clip-{n}')}.json").exists())

    def frame(time: int) -> np.ndarray:
        sheet, left = Image.new("RGB", (sum(width for width, _ in sizes.values()), _HEIGHT + _BAND), "#14161f"), 0
        for name, size in sizes.items():
            if picture := pictures[name][time]:
                sheet.paste(ImageOps.pad(Image.fromarray(picture.pixels()), size, Image.Resampling.BOX), (left, _BAND))
                label = f"{name}, step {moments[time].elapsed}"
                ImageDraw.Draw(sheet).text((left + 8, 5), label, _COLOURS[name], ImageFont.load_default(16))
            left += size[0]
        return np.asarray(sheet)

    rows = [_row(moment, codec, latent) for moment in moments]
    try:
        folder.mkdir(exist_ok=True)
        with (folder / f"{stem}.json").open("x") as file:
            json.dump({"format": 1, "frames_a_second": round(rate), "steps": rows}, file, indent=1)
    except OSError as error:
        raise OneiroError(f"cannot write in {folder}: {error.strerror}", "play a copy of the run") from None
    if sizes:
        write_frames(folder / f"{stem}.mp4", map(frame, range(len(moments))), round(rate))
    return {"video": f"{stem}.mp4" if sizes else None, "data": f"{stem}.json", "steps": len(moments)}


class Recorder:
    """Stores each episode that a simulation plays, from its start, in the run's `recordings`."""

    def __init__(self, run: Path, simulation: Simulation) -> None:
        self._simulation, self._take = simulation, list[Take]()
        folder = _inside(run, "recordings")
        try:
            self._writer = open_writer(folder, simulation.env, simulation.settings)
        except OneiroError as error:
            raise OneiroError(str(error).splitlines()[0], "move that folder away, or play a copy of the run") from None
        held = Folder(folder).seeds()
        self.seeds = (seed for seed in recording_seeds(0) if seed not in held)
        """New to the dataset, and none of them an evidence episode's."""
        self.is_touched = False
        """Whether a key has been held in this episode. An unfinished one without any is not worth cloning."""

    def note(self, moment: Moment) -> bool:
        """Take in the simulation's latest step. Return whether that stored an episode."""
        action, reward, obs = self._simulation.latest
        if not moment.elapsed:
            stored = self.finish()
            self._take.append(Take(self._simulation.env, obs, moment.seed))
            self.is_touched = False
            return stored
        self._take[0].add(action, reward, obs)
        self.is_touched |= moment.step.last.item()
        return moment.step.last.item() and self.finish(terminated=moment.step.terminal.item())

    def finish(self, *, terminated: bool = False) -> bool:
        if not self._take:
            return False
        take = self._take.pop()
        if is_kept := bool(take.rewards and self.is_touched):
            self._writer.append(take.episode(terminated=terminated))
        take.close()
        return is_kept


def _row(moment: Moment, codec: Codec, latent: bool) -> dict[str, Any]:
    """The action and the rewards are those that led to this frame."""

    def side(sight: Sight) -> dict[str, Any]:
        return {"reward": number(sight.step.reward.item()), "terminal": sight.step.terminal.item()}

    action: Any = moment.step.prev_action
    if moment.real or not latent:
        action = codec.actions.unflatten({key: x[0].tolist() for key, x in codec.write(action).items()}.get)
    else:
        action = {key: x[0].tolist() for key, x in action.items()}
    predicted = moment.dream and moment.end is not None and side(moment.dream) | {"end_probability": number(moment.end)}
    return {
        "seed": moment.seed,
        "step": moment.elapsed,
        "action": action if moment.elapsed else None,
        "human": moment.human,
        "real": side(moment.real) if moment.real else None,
        "dream": predicted or None,
    }


def _fitted(pixels: np.ndarray) -> tuple[int, int]:
    return round(_HEIGHT * pixels.shape[1] / pixels.shape[0]), _HEIGHT


def _inside(run: Path, name: str) -> Path:
    if not (run / name).resolve().is_relative_to(run.resolve()):
        raise OneiroError(f"{run / name} is a link to a place outside the run", "remove the link")
    return run / name
