"""The program that a worker process runs: it steps some lanes for its parent."""

import contextlib
import fcntl
import json
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection

import cloudpickle

from oneiro.core.errors import OneiroError, describe
from oneiro.core.spaces import to_json
from oneiro.envs import wire
from oneiro.envs.faults import LaneError
from oneiro.envs.lanes import Lanes


def serve(connection: Connection, count: int) -> None:
    job = connection.recv_bytes()
    try:
        factory, settings = cloudpickle.loads(job)
        lanes = Lanes([factory() for _ in range(count)], settings)
    except Exception as error:
        reason = str(error) if isinstance(error, OneiroError) else f"a worker raised {describe(error)}"
        connection.send_bytes(wire.pack({"refusal": reason}))
        return
    with contextlib.closing(lanes):
        codec = lanes.codec
        reply = wire.pack({"obs": to_json(codec.observations.space), "action": to_json(codec.actions.space)})
        while True:
            connection.send_bytes(reply)
            header, action = wire.unpack(connection.recv_bytes())
            try:
                reply = wire.pack({}, wire.from_outcome(lanes.advance(header["commands"], action)))
            except LaneError as error:
                reply = wire.pack({"lane": error.lane, "problem": error.problem, "fix": error.fix})
            except OneiroError as error:
                reply = wire.pack({"refusal": str(error)})


def _die_with_parent() -> None:
    """The parent never writes to standard input, so this read returns only once the parent is gone."""
    if sys.platform == "linux":
        # The kernel then kills us itself, even if a stuck simulator holds the interpreter's lock.
        with contextlib.suppress(OSError):
            fcntl.fcntl(0, fcntl.F_SETOWN, -os.getpgrp())
            fcntl.fcntl(0, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    # A cluster sends SIGTERM to every process of a job; the parent still needs us for its checkpoint.
    signal.signal(signal.SIGTERM, lambda *_: None)
    sys.path[:] = json.loads(sys.argv[3])
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
