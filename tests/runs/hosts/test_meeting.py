"""What is refused before JAX is asked to connect."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import oneiro
from oneiro.core.errors import OneiroError
from oneiro.runs.hosts.meeting import meet
from oneiro.runs.hosts.settings import Hosts, take_hosts


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def errors_of(port, *hosts, timeout=2):
    """Let hosts meet, each given as its count, index and terms, and return how each is refused."""
    with ThreadPoolExecutor(len(hosts)) as pool:
        meetings = [
            pool.submit(meet, Hosts(count, index, "127.0.0.1", port, timeout), terms) for count, index, terms in hosts
        ]
    assert all(isinstance(meeting.exception(), OneiroError) for meeting in meetings)
    return [str(meeting.exception()) for meeting in meetings]


@pytest.mark.parametrize(
    ("hosts", "message"),
    [
        ([(2, 0, {"seed": 0}), (2, 1, {"seed": 4})], "seed is 0 on host 0, and 4 on host 1"),
        ([(2, 0, {}), (3, 1, {})], "hosts.count is 2 on host 0, and 3 on host 1"),
        ([(3, 0, {}), (3, 1, {}), (3, 1, {})], "two hosts have hosts.index=1"),
        ([(3, 0, {}), (3, 1, {})], "host 2 did not reach 127.0.0.1:"),
        ([(2, 1, {})], "host 0 could not be reached at 127.0.0.1:"),
    ],
)
def test_hosts_that_differ_or_are_missing_are_named_to_all_in_time(hosts, message, port):
    began = time.monotonic()
    for error in errors_of(port, *hosts):
        assert message in error
    assert time.monotonic() - began < 10


def test_a_port_that_another_program_has_is_named_on_both_sides(port):
    with socket.create_server(("127.0.0.1", port)):
        first, second = errors_of(port, (2, 0, {}), (2, 1, {}), timeout=0.2)
    assert f"host 0 cannot listen on port {port}" in first
    assert "no run let this host join" in second


def test_a_caller_that_is_no_host_is_passed_over(port):
    with ThreadPoolExecutor() as pool:
        leader = pool.submit(meet, Hosts(2, 0, "127.0.0.1", port, 20), {})
        while True:
            with socket.socket() as stranger:
                if stranger.connect_ex(("127.0.0.1", port)) == 0:
                    stranger.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
                    break
            time.sleep(0.05)
        with closing(meet(Hosts(2, 1, "127.0.0.1", port, 20), {})[0]), closing(leader.result()[1]):
            assert list(leader.result()) == [1]


@pytest.mark.parametrize(
    ("hosts", "message"),
    [
        (2, "hosts cannot be 2"),
        ({"cuont": 2}, "did you mean hosts.count"),
        ({"count": 2, "index": 2, "coordinator": "localhost:7000"}, "number the hosts from 0 to 1"),
        ({"count": 2, "index": 0, "coordinator": "localhost"}, "give NAME:PORT"),
        ({"count": 2, "index": 0, "coordinator": "localhost:70000"}, "give NAME:PORT"),
    ],
)
def test_unusable_settings_are_refused(hosts, message):
    with pytest.raises(OneiroError, match=message):
        oneiro.train("ppo", env="CartPole-v1", hosts=hosts)


@pytest.fixture
def slurm_alone(monkeypatch):
    """JAX's other detectors may ask a cloud's or a cluster's servers."""
    from jax._src.clusters import ClusterEnv, SlurmCluster

    monkeypatch.setattr(ClusterEnv, "_cluster_types", [SlurmCluster])
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)


def test_a_launcher_fills_in_what_is_left_out(slurm_alone, monkeypatch):
    with pytest.raises(OneiroError, match=r"no job launcher .* hosts\.coordinator and hosts\.index"):
        take_hosts({"hosts.count": 2})
    for name, value in {"JOB_ID": 5, "STEP_NODELIST": "node[03-06]", "NTASKS": 8, "PROCID": 5, "LOCALID": 1}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert take_hosts({"hosts": "auto", "seed": 1}) == ({"seed": 1}, Hosts(8, 5, "node03", 61445, 120, place=1))
    assert take_hosts({"hosts.coordinator": "[fd00::1]:80"})[1][:4] == (8, 5, "fd00::1", 80)
    assert take_hosts({"seed": 1}) == ({"seed": 1}, None)
    assert take_hosts({"hosts.count": 1}) == ({}, None)


def test_a_process_in_which_jax_has_started_cannot_join(port):
    import jax

    jax.devices()
    with pytest.raises(OneiroError, match="JAX has already started"):
        oneiro.train("ppo", env="CartPole-v1", hosts={"count": 2, "index": 0, "coordinator": f"127.0.0.1:{port}"})
