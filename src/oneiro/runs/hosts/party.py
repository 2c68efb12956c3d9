"""The hosts of a run once they have met: orders, exchanges, and how each learns that another has ended."""

import contextlib
import os
import queue
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from oneiro.core.errors import Interrupted, OneiroError, TrainingError, describe
from oneiro.runs.hosts.link import Link, Message
from oneiro.runs.hosts.meeting import require_same
from oneiro.runs.hosts.settings import Hosts

_SECONDS_OF_GRACE = 15
_LOOK_THERE = "its own output may say more; `oneiro resume` goes on from the last checkpoint"


class Party:
    def __init__(self, hosts: Hosts, links: dict[int, Link]) -> None:
        self.count, self.index, self.leads = hosts.number, hosts.own, hosts.own == 0
        self.asked_to_stop = False
        self._links = links
        self._inboxes = {host: queue.SimpleQueue[Message]() for host in links}
        self._ending: Message | None = None
        self._has_ended, self._has_left = threading.Event(), threading.Event()
        self._is_computing = False
        self._listeners = [threading.Thread(target=self._listen, args=(host,), daemon=True) for host in links]
        for thread in (*self._listeners, threading.Thread(target=self._break_deadlock, daemon=True)):
            thread.start()

    def order(self, kind: str, arrays: dict[str, np.ndarray] | None = None, **values: Any) -> None:
        """On host 0, have the others do what it is about to."""
        if self.leads:
            if self._ending:
                raise _error_of(self._ending)
            self._tell(Message(kind, values, arrays or {}))

    def next_order(self) -> Message:
        """The last one is `end`, which names the run's folder."""
        return self._receive(0, may_end=True)

    def ask_to_stop(self) -> None:
        self._tell(Message("stop"))

    def exchange(self, arrays: dict[str, np.ndarray] | None = None, **values: Any) -> list[Message]:
        """Give something, and return what each host gave, in their order."""
        own = Message("part", values, arrays or {})
        if not self.leads:
            self._tell(own)
            return [self._receive(0) for _ in range(self.count)]
        parts = [own, *map(self._receive, range(1, self.count))]
        for part in parts:
            self._tell(part)
        return parts

    def agree(self, terms: dict[str, Any]) -> None:
        first, *others = self.exchange(**terms)
        for host, other in enumerate(others, 1):
            require_same(first.values, other.values, host)

    @contextlib.contextmanager
    def computing(self) -> Iterator[None]:
        """Surround programs that span the hosts, which fail obscurely or wait for ever once one has gone."""
        self._is_computing = True
        try:
            yield
        except (ValueError, RuntimeError):
            if self._has_ended.wait(2) and self._ending:
                raise _error_of(self._ending) from None
            raise
        finally:
            self._is_computing = False

    def announce_end(self, outcome: str | BaseException) -> None:
        """Tell the others the finished run's folder, or why this host cannot go on."""
        if isinstance(outcome, str):
            self._tell(Message("end", {"run": outcome}))
        elif isinstance(outcome, KeyboardInterrupt) and self.leads:
            self._tell(Message("end", {"interrupted": str(outcome)} | vars(outcome)))
        else:
            known = isinstance(outcome, OneiroError)
            text = str(outcome) if known else "stopped" if isinstance(outcome, KeyboardInterrupt) else describe(outcome)
            is_refusal = known and not isinstance(outcome, TrainingError)
            self._tell(Message("end", {"error": f"on host {self.index}, {text}", "is_refusal": is_refusal}))

    def await_departures(self) -> None:
        """On host 0, wait a while for the others to leave, since JAX aborts those that outlast its coordinator."""
        deadline = time.monotonic() + 2 * _SECONDS_OF_GRACE
        for listener in self._listeners if self.leads else ():
            listener.join(max(0, deadline - time.monotonic()))

    def leave(self) -> None:
        self._has_left.set()
        for link in self._links.values():
            link.close()

    def _tell(self, message: Message) -> None:
        for link in self._links.values():
            with contextlib.suppress(OSError):  # Its listener reports a broken link.
                link.send(message)

    def _receive(self, host: int, *, may_end: bool = False) -> Message:
        message = self._inboxes[host].get()
        if message.kind == "end" and not (may_end and _is_success(message)):
            self._inboxes[host].put(message)
            raise _error_of(message)
        return message

    def _listen(self, host: int) -> None:
        try:
            while True:
                message = self._links[host].receive()
                if message.kind == "stop":
                    self.asked_to_stop = True
                elif message.kind == "end":
                    self._end(message)
                else:
                    self._inboxes[host].put(message)
        except OSError as error:
            self._end(Message("end", {"error": f"host {host} has gone: {error.strerror or error}\n{_LOOK_THERE}"}))

    def _end(self, message: Message) -> None:
        if self._ending is None:
            self._ending = message
            for inbox in self._inboxes.values():
                inbox.put(message)
            self._has_ended.set()

    def _break_deadlock(self) -> None:
        """No exception can reach a thread that waits inside a program, so the process has to end."""
        self._has_ended.wait()
        while not self._has_left.wait(_SECONDS_OF_GRACE):
            if self._is_computing and self._ending:
                print(f"error: {_error_of(self._ending)}", file=sys.stderr, flush=True)
                os._exit(TrainingError.exit_status)


def _is_success(ending: Message) -> bool:
    return not ending.values.keys() & {"error", "interrupted"}


def _error_of(ending: Message) -> BaseException:
    values = ending.values
    if "interrupted" in values:
        return Interrupted(values["interrupted"], run=values.get("run"), steps=values.get("steps"))
    return (OneiroError if values.get("is_refusal") else TrainingError)(values.get("error", "host 0 has finished"))
