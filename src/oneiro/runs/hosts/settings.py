"""Which hosts train together. That describes one launch and differs between them, so no recipe or run stores it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from oneiro.core import settings
from oneiro.core.errors import OneiroError, describe
from oneiro.core.settings import Count, Positive, Whole

_EXAMPLE = "hosts.count=2 hosts.index=0 hosts.coordinator=FIRST-HOST:7000"


@dataclass(frozen=True, kw_only=True)
class HostSettings:
    """They are given with each command. JAX detects those left out from a job launcher; `hosts=auto` leaves all out."""

    count: Count | None = None
    """How many processes train the run together."""
    index: Whole | None = None
    """Which of them this is, from 0. Host 0 evaluates, and writes the run."""
    coordinator: str | None = None
    """Host 0's name or address, and a port that is free there, as `NAME:PORT`."""
    timeout: Positive = 120.0
    """Seconds to wait for the other hosts at the start."""


class Hosts(NamedTuple):
    number: int
    """How many there are."""
    own: int
    """This one's index."""
    name: str
    port: int
    timeout: float
    place: int | None = None
    """Which of its machine's processes this is, if a launcher says."""

    @property
    def coordinator(self) -> str:
        return f"[{self.name}]:{self.port}" if ":" in self.name else f"{self.name}:{self.port}"


def take_hosts(overrides: Mapping[str, Any]) -> tuple[dict[str, Any], Hosts | None]:
    """Take `hosts` and `hosts.*` out of the overrides. There is nobody to meet if they name only one host."""
    rest = {key: value for key, value in overrides.items() if str(key).partition(".")[0] != "hosts"}
    section = overrides.get("hosts")
    dotted = {key.partition(".")[2]: value for key, value in overrides.items() if key not in rest and key != "hosts"}
    if section is None and not dotted:
        return rest, None
    if not (section is None or section == "auto" or isinstance(section, Mapping)):
        raise OneiroError(f"hosts cannot be {section!r}", f"give hosts=auto under a job launcher, or {_EXAMPLE}")
    values = (dict(section) if isinstance(section, Mapping) else {}) | dotted
    given = settings.build(HostSettings, values, prefix="hosts.")
    hosts = None if given.count == 1 and not given.index else _completed(given)
    return rest, hosts if hosts and hosts.number > 1 else None


def _completed(given: HostSettings) -> Hosts:
    found: dict[str, Any] = {"coordinator": given.coordinator, "count": given.count, "index": given.index}
    place = None
    if None in found.values():
        *detected, devices = _detected(given)
        found, place = dict(zip(found, detected, strict=True)), devices[0] if devices else None
    if missing := [f"hosts.{name}" for name, value in found.items() if value is None]:
        raise OneiroError(
            f"no job launcher that JAX knows gives {' and '.join(missing)}",
            f"start the command with srun or mpirun, or give all three, as in {_EXAMPLE}",
        )
    if found["index"] >= found["count"]:
        raise OneiroError(
            f"hosts.index is {found['index']}, and hosts.count only {found['count']}",
            f"number the hosts from 0 to {found['count'] - 1}",
        )
    name, _, port = found["coordinator"].rpartition(":")
    if not (name.strip("[]") and port.isdecimal() and 0 < int(port) < 2**16):
        raise OneiroError(f"hosts.coordinator cannot be {found['coordinator']!r}", "give NAME:PORT, as in node1:7000")
    return Hosts(found["count"], found["index"], name.strip("[]"), int(port), given.timeout, place)


def _detected(given: HostSettings) -> tuple[Any, ...]:
    # JAX's public call detects and connects in one go, and ends the process if a host is missing.
    from jax._src.clusters import ClusterEnv

    coordinator = given.coordinator or os.environ.get("JAX_COORDINATOR_ADDRESS")
    try:
        return ClusterEnv.auto_detect_unset_distributed_params(
            coordinator, given.count, given.index, None, None, round(given.timeout)
        )
    except Exception as error:
        raise OneiroError(f"JAX's detection of the hosts failed with {describe(error)}", f"give {_EXAMPLE}") from error
