"""What a worker process runs: it steps some lanes for its parent."""

import contextlib
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

from oneiro.core.errors import OneiroError, describe
from oneiro.core.spaces import to_json
from oneiro.envs import wire
from oneiro.envs.faults import LaneError
from oneiro.envs.lanes import Lanes
from oneiro.envs.remote.far.channel import Channel


def serve(read: Callable[[int], bytes], write: Callable[[bytes], None]) -> None:
    channel = Channel(read, write)
    job, count = channel.receive()
    try:
        factory, settings = cloudpickle.loads(job.tobytes())
        lanes = Lanes([factory() for _ in range(count)], settings)
    except Exception as error:
        channel.send(
            {"refusal": str(error) if isinstance(error, OneiroError) else f"a worker raised {describe(error)}"}
        )
        return
    with contextlib.closing(lanes):
        codec = lanes.codec
        reply: dict[str, Any] = {"obs": to_json(codec.observations.space), "action": to_json(codec.actions.space)}
        while True:
            channel.send(reply)
            request = channel.receive()
            try:
                reply = _answer(lanes, *request)
            except LaneError as error:
                reply = {"lane": error.lane, "problem": error.problem, "fix": error.fix}
            except OneiroError as error:
                reply = {"refusal": str(error)}


def _answer(lanes: Lanes, asked: str | list[int], given: Any) -> dict[str, Any]:
    """A request is the lanes' commands with their action, or the name of a `Returning` method with its arguments."""
    if not isinstance(asked, str):
        return {"outcome": wire.from_outcome(lanes.advance(asked, given))}
    result = getattr(lanes, asked)(*(x.tobytes() if isinstance(x, np.ndarray) else x for x in given))
    return {"result": np.frombuffer(result, np.uint8) if isinstance(result, bytes) else result}
