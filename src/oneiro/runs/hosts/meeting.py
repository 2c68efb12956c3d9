"""Link the hosts up, and check that they are all there for the same run.

This comes before `jax.distributed`, which answers a missing host by aborting the process.
"""

import contextlib
import json
import socket
import time
from typing import Any

from oneiro.core.errors import OneiroError
from oneiro.runs.hosts.link import Link, Message
from oneiro.runs.hosts.settings import Hosts

_SECONDS_TO_GREET, _SECONDS_BETWEEN_TRIES = 5, 0.2
_SAME_COMMAND = "start the same command on every host, with only hosts.index changed"
_LOOPBACK = {"localhost": "127.0.0.1", "127.0.0.1": "127.0.0.1", "::1": "::1"}


def meet(hosts: Hosts, terms: dict[str, Any]) -> dict[int, Link]:
    """Return links by the host that they lead to: from host 0 to every other, and from those to host 0."""
    terms = json.loads(json.dumps({"hosts.count": hosts.number} | terms))
    links = {0: _visit(hosts, terms)} if hosts.own else _welcome(hosts, terms)
    for link in links.values():
        link.set_timeout(None)
    return links


def loopback_of(hosts: Hosts) -> str | None:
    """Return the one address to listen on, if the hosts are processes of one machine."""
    return _LOOPBACK.get(hosts.name)


def require_same(first: dict[str, Any], other: dict[str, Any], host: int) -> None:
    if differing := [name for name in first | other if first.get(name) != other.get(name)]:
        shown = [
            f"{name} is {first.get(name)!r} on host 0, and {other.get(name)!r} on host {host}" for name in differing
        ]
        raise OneiroError(f"the hosts disagree: {'; '.join(shown[:3])}", _SAME_COMMAND)


def _welcome(hosts: Hosts, terms: dict[str, Any]) -> dict[int, Link]:
    deadline, links = time.monotonic() + hosts.timeout, list[tuple[int, Link]]()
    try:
        with _listener(hosts) as listener:
            while missing := sorted({*range(1, hosts.number)} - {host for host, _ in links}):
                if (left := deadline - time.monotonic()) <= 0:
                    raise OneiroError(
                        f"host {', '.join(map(str, missing))} did not reach {hosts.coordinator} in {hosts.timeout:g} s",
                        f"{_SAME_COMMAND}; check hosts.coordinator and the firewall, or raise hosts.timeout",
                    )
                if guest := _greeted(listener, left):
                    link, host, own_terms = guest
                    links.append((host, link))
                    require_same(terms, own_terms, host)
                    if host not in missing:
                        raise OneiroError(f"two hosts have hosts.index={host}", "give each its own")
    except BaseException as error:
        refusal = Message("refused", {"reason": str(error) or "host 0 was stopped"})
        for _, link in links:
            with contextlib.suppress(OSError), contextlib.closing(link):
                link.send(refusal)
        raise
    # The listener is closed by now, since JAX takes its port over.
    for _, link in links:
        with contextlib.suppress(OSError):  # A broken link shows when it is next used.
            link.send(Message("welcome"))
    return dict(links)


def _listener(hosts: Hosts) -> socket.socket:
    address = loopback_of(hosts) or ""
    both = not address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, hosts.port), family=family, dualstack_ipv6=both, backlog=hosts.number)
    except OSError as error:
        raise OneiroError(
            f"host 0 cannot listen on port {hosts.port}: {error.strerror}",
            "choose a free one in hosts.coordinator, and give hosts.index=0 to one host only",
        ) from None


def _greeted(listener: socket.socket, seconds: float) -> tuple[Link, int, dict[str, Any]] | None:
    """Return the next caller with its index and its terms, unless there is none in time, or it is no host."""
    listener.settimeout(seconds)
    with contextlib.suppress(OSError, KeyError, TypeError, ValueError), contextlib.ExitStack() as stack:
        link = stack.enter_context(contextlib.closing(Link(listener.accept()[0])))
        link.set_timeout(_SECONDS_TO_GREET)
        values = link.receive().values
        guest = (link, int(values["index"]), dict(values["terms"]))
        stack.pop_all()
        return guest
    return None


def _visit(hosts: Hosts, terms: dict[str, Any]) -> Link:
    fix = "start host 0 too; check hosts.coordinator and the firewall, or raise hosts.timeout"
    deadline = time.monotonic() + hosts.timeout
    while True:
        try:
            seconds = max(deadline - time.monotonic(), _SECONDS_BETWEEN_TRIES)
            link = Link(socket.create_connection((hosts.name, hosts.port), seconds))
            break
        except (OSError, UnicodeError) as error:  # Even a name may come to exist, when its machine has started.
            if time.monotonic() >= deadline:
                cause = f"host 0 could not be reached at {hosts.coordinator} in {hosts.timeout:g} s: {_reason(error)}"
                raise OneiroError(cause, fix) from None
            time.sleep(_SECONDS_BETWEEN_TRIES)
    with contextlib.ExitStack() as stack:
        stack.callback(link.close)
        link.set_timeout(hosts.timeout + 1)  # By then host 0 has given up on the others, and said so.
        try:
            link.send(Message("greeting", {"index": hosts.own, "terms": terms}))
            answer = link.receive()
        except OSError as error:
            raise OneiroError(f"no run let this host join at {hosts.coordinator}: {_reason(error)}", fix) from None
        if answer.kind != "welcome":
            raise OneiroError(str(answer.values.get("reason")))
        stack.pop_all()
    return link


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
