"""Small recordings whose content says where it came from."""

from pathlib import Path

import numpy as np

from oneiro import Episode
from oneiro.data.formats.own import Writer
from oneiro.data.reading import About


def write(path, episodes, **about):
    writer = Writer(Path(path), About("oneiro", **about))
    for episode in episodes:
        writer.append(episode)
    return Path(path)


def counting(number, steps, *, final=True, **details):
    """Observation t is 100 × number + t; the action on it is that plus 0.25, and the reward that plus 0.5."""
    times = 100 * number + np.arange(steps + 1, dtype=np.float32)
    observations = {"obs": times[: steps + final, None]}
    return Episode(observations, times[:-1, None] + 0.25, times[:-1] + 0.5, **details)


def dial_episodes(count, steps=6, instructions=(None,)):
    """The button is the lit half of the picture, the other half if told so. The dial is 15 + 2 × the number."""
    random = np.random.default_rng(0)
    for index in range(count):
        side, number = random.integers(2, size=steps), random.uniform(-1, 1, (steps, 1)).astype(np.float32)
        picture = np.zeros((steps, 12, 16, 3), np.uint8)
        picture[side == 0, :, :8] = picture[side == 1, :, 8:] = 200
        task = index % len(instructions)
        actions = {"button": side ^ task, "dial": 15 + 2 * number}
        yield Episode({"picture": picture, "number": number}, actions, instruction=instructions[task])
