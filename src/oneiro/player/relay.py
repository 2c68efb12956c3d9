"""Join each WebSocket to a process of its own, so that no simulator can harm the server or another viewer."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from asyncio.subprocess import PIPE, Process
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from oneiro.player.wire import packet

MOST_VIEWERS = 8
_SECONDS_TO_END, _SECONDS_TO_LISTEN = 5, 120
# A dream's GPU must not be taken from the run that is training on it, and no simulator may open a window.
_ENVIRONMENT = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}


class Relay:
    """Keeps one process waiting, with its imports done."""

    def __init__(self) -> None:
        self._spare: asyncio.Task[Process] | None = None
        self._viewers = 0

    def prepare(self) -> None:
        self._spare = self._spare or asyncio.create_task(_spawn())

    async def close(self) -> None:
        if self._spare:
            await _end(await self._spare, 0)

    async def join(self, socket: WebSocket, wanted: dict[str, Any]) -> None:
        if self._viewers >= MOST_VIEWERS:
            await refuse(socket, f"{MOST_VIEWERS} players are open, which is the limit\nclose one of their tabs")
            return
        self._viewers += 1
        try:
            spare, self._spare = self._spare, None
            await self._relay(socket, await (spare or _spawn()), wanted)
        finally:
            self._viewers -= 1

    async def _relay(self, socket: WebSocket, process: Process, wanted: dict[str, Any]) -> None:
        tasks = list(map(asyncio.create_task, (_inwards(socket, process, wanted), self._outwards(socket, process))))
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await _end(process, _SECONDS_TO_END)

    async def _outwards(self, socket: WebSocket, process: Process) -> None:
        assert process.stdout is not None
        with contextlib.suppress(asyncio.IncompleteReadError):
            while True:
                length = int.from_bytes(await process.stdout.readexactly(4))
                await socket.send_bytes(await process.stdout.readexactly(length))
                self.prepare()  # Only now, so that two do not start at once.
        if status := await process.wait():
            await refuse(socket, f"the simulator's process ended with status {status}\nreconnect to start it again")
        else:
            await socket.close()


async def refuse(socket: WebSocket, text: str) -> None:
    with contextlib.suppress(WebSocketDisconnect):
        await socket.send_bytes(packet({"type": "error", "text": text, "fatal": True}))
        await socket.close()


async def _inwards(socket: WebSocket, process: Process, wanted: dict[str, Any]) -> None:
    assert process.stdin is not None
    line = json.dumps(wanted)
    while True:
        with contextlib.suppress(ConnectionError):  # The other direction reports on a process that has ended.
            process.stdin.write(line.replace("\n", " ").encode() + b"\n")
            # This ends the relay if the process has hung, or a closed tab would go unnoticed.
            await asyncio.wait_for(process.stdin.drain(), _SECONDS_TO_LISTEN)
        if (message := await socket.receive())["type"] == "websocket.disconnect":
            return
        line = message.get("text") or ""


async def _spawn() -> Process:
    # -P keeps the working folder, which may be a stranger's run, off the path. In a group of its own, the process
    # does not see the terminal's Ctrl-C, and ends when its input does.
    command = (sys.executable, "-P", "-m", "oneiro.player.session_main")
    environment = _ENVIRONMENT | dict(os.environ)
    return await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, env=environment, start_new_session=True
    )


async def _end(process: Process, patience: float) -> None:
    """Let it store a recording, but do not wait for a simulator that hangs."""
    assert process.stdin is not None
    process.stdin.close()
    try:
        await asyncio.wait_for(process.communicate(), patience)
    except (TimeoutError, asyncio.CancelledError):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
        await process.wait()
