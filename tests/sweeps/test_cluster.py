import http.server
import json
import socket
import sys
import threading
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

import oneiro
from tests.namespace import isolated
from tests.runs.outcome import outcome
from tests.sweeps.gated import caught, lay_out
from tests.sweeps.ray_nodes import kill_family, two_nodes


@pytest.fixture(scope="module")
def nodes():
    if not find_spec("ray"):
        pytest.skip("the ray extra is not installed")
    with isolated() as prefix:
        if prefix is None:
            pytest.skip("no network namespace can be made here, and Ray must not run outside one")
        with two_nodes(prefix) as nodes:
            yield nodes


@pytest.fixture
def gate(tmp_path_factory):
    lay_out(gate := tmp_path_factory.mktemp("gate") / "gate")
    yield gate
    sys.modules.pop("simulators", None)


def undisturbed(seed=0):
    return outcome(oneiro.train("recipe.yaml", seed=seed, quiet=True))


def test_a_trial_whose_worker_is_killed_ends_with_the_same_weights(nodes, gate):
    with nodes.start("sweep", "recipe.yaml", "--out", Path("bucket").absolute().as_uri()) as process:
        worker = caught(gate, process)
        assert Path(worker.cwd()) != Path.cwd()  # It has the recipe and the environment only as they were shipped.
        assert 0 < oneiro.load("bucket/000").steps < 2000
        first = Path("bucket/000/metrics.jsonl").read_text().splitlines()[0]
        worker.kill()
        out, err = process.communicate(timeout=600)
    assert (process.returncode, json.loads(out).get("finished")) == (0, 1), err
    # This row holds its own timing, so the trial went on and did not start again.
    assert Path("bucket/000/metrics.jsonl").read_text().splitlines()[0] == first
    assert outcome("bucket/000") == undisturbed()


@pytest.mark.long
def test_a_job_is_detached_listed_cancelled_and_submitted_again(nodes, gate):
    command = ("sweep", "recipe.yaml", "--out", "sweep", "--eval-cpus", "1")
    job = nodes.ask(*command, "--detach")[1]["job"]
    caught(gate)
    assert [each["status"] for each in nodes.ask("jobs", "list")[1]["jobs"] if each["job"] == job] == ["running"]
    assert "is running the sweep" in nodes.ask(*command)[1]["error"]
    with nodes.start("jobs", "cancel", job) as cancelling:
        time.sleep(20)
        assert cancelling.poll() is None  # It waits for the checkpoint.
        gate.unlink()
        assert json.loads(cancelling.communicate()[0])["status"] == "stopped"
    assert oneiro.load("sweep/000").status == "interrupted"
    assert nodes.ask("jobs", "follow", job)[0] == 130

    job = nodes.ask(*command, "--detach")[1]["job"]
    status, report = nodes.ask("jobs", "follow", job)
    assert (status, report["finished"]) == (0, 1)
    assert outcome("sweep/000") == undisturbed()
    status, report = nodes.ask("sweep", "recipe.yaml", "algo.lanes=2,0")
    assert (status, report["error"].splitlines()[0]) == (2, "algo.lanes cannot be 0 (algo.lanes=0)")
    assert nodes.ask("jobs", "follow", "nobody")[0] == 2


@pytest.mark.long
def test_a_trial_moves_to_another_node_when_its_own_dies(nodes, gate):
    # Only the nodes that join here have two CPUs.
    with nodes.start("sweep", "recipe.yaml", "--cpus", "2", "--out", Path("bucket").absolute().as_uri()) as process:
        assert any("waits until the cluster gains one" in line for line in process.stderr)
        nodes.join("--num-cpus=2")
        caught(gate, process)
        kill_family(nodes.processes[-1])
        nodes.join("--num-cpus=2")
        out, err = process.communicate(timeout=600)
    assert (process.returncode, json.loads(out).get("finished")) == (0, 1), err
    assert outcome("bucket/000") == undisturbed()


def test_an_address_without_a_cluster_is_an_error_within_seconds():
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as other:
            threading.Thread(target=other.handle_request, daemon=True).start()
            for server, problem in ((closed, "refused"), (silent, "no answer in 3 s"), (other.socket, "404")):
                start = time.monotonic()
                with pytest.raises(oneiro.OneiroError, match=f"cannot reach a Ray cluster .*{problem}"):
                    oneiro.sweep("cartpole", ray=f"127.0.0.1:{server.getsockname()[1]}")
                assert time.monotonic() - start < 6
    for address in ("ray://127.0.0.1:10001", "auto", "127.0.0.1:port", ""):
        with pytest.raises(oneiro.OneiroError, match="--ray cannot be"):
            oneiro.sweep("cartpole", ray=address)
