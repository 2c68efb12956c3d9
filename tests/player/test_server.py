"""The real command, its guards, and the processes behind its viewers."""

import contextlib
import http.client
import json
import re
import shutil
import signal
import subprocess
import sys
from urllib.parse import quote

import psutil
import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import oneiro
from oneiro.player.guard import Guard
from tests.data.toys import counting, dial_episodes, write
from tests.player.viewer import unpack


class Server:
    def __init__(self, root):
        self.root = root
        command = [sys.executable, "-m", "oneiro", "play", root, "--port", "0", "--no-browser"]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.port = int(re.search(r"http://127\.0\.0\.1:(\d+)/$", self.process.stderr.readline())[1])

    def get(self, path, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET", path, headers={name.replace("_", "-"): x for name, x in headers.items()})
            response = connection.getresponse()
            body = response.read()
        return response.status, json.loads(body) if "json" in response.getheader("Content-Type") else body

    def watch(self, run, **options):
        return connect(f"ws://127.0.0.1:{self.port}/ws?id={quote(run)}", proxy=None, **options)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.communicate(timeout=60)[1]


def until(socket, kind):
    while (message := unpack(socket.recv(120)))["type"] != kind:
        assert not message.get("fatal"), message["text"]
    return message


def is_playing(socket):
    socket.send('{"type": "ack"}')
    return until(socket, "view")["state"]["playing"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    base = tmp_path_factory.mktemp("served")
    run = oneiro.train("bandit", steps=500, goal={"episodes": 4}, out=base / "root" / "good é", quiet=True).path
    for name in ("root/deep/damaged", "root/hollow", "outside"):
        shutil.copytree(run, base / name)
    (base / "root/deep/damaged/run.json").write_text("{")
    shutil.rmtree(base / "root/hollow/checkpoints")
    (base / "root/link").symlink_to(base / "outside")
    write(base / "root/dials", dial_episodes(2))
    (write(base / "root/leaky", []) / "episode-000000.npz").symlink_to(
        write(base / "private", [counting(0, 2)]) / "episode-000000.npz"
    )
    server = Server(base / "root")
    yield server
    children = psutil.Process(server.process.pid).children()
    assert "Traceback" not in server.stop()
    assert (server.process.returncode, psutil.wait_procs(children, 10)[1]) == (0, [])


def test_runs_and_datasets_are_listed_and_a_damaged_run_is_named(server):
    home = server.get("/api/home")[1]
    assert {run["id"]: run["status"] for run in home["runs"]} == {
        "deep/damaged": "damaged",
        "good é": "finished",
        "hollow": "finished",
    }
    assert [dataset["id"] for dataset in home["datasets"]] == ["dials", "leaky"]
    run, rows = server.get(f"/api/run?id={quote('good é')}")[1], oneiro.load(server.root / "good é").metrics()
    assert run["config"]["algo.name"] == "ppo"
    assert run["curves"]["episode/return"]["value"] == pytest.approx([row["episode/return"] for row in rows], rel=1e-5)


def test_a_dataset_is_browsed(server):
    assert [row["steps"] for row in server.get("/api/dataset?id=dials")[1]["page"]] == [6, 6]
    episode = server.get("/api/episode?id=dials&index=1")[1]
    assert (episode["cameras"], list(episode["actions"])) == (["picture"], ["button", "dial"])
    assert server.get("/api/frame?id=dials&index=1&camera=picture&row=5")[1].startswith(b"\x89PNG")
    assert "no frame 6" in server.get("/api/frame?id=dials&index=1&camera=picture&row=6")[1]["error"]


@pytest.mark.parametrize(
    "path",
    [
        "/api/run?id=../outside",
        "/api/run?id=link",
        "/api/run?id={base}/outside",
        "/api/run?id=%00",
        "/api/run",
        "/api/dataset?id=../private",
        "/api/dataset?id=leaky",
        "/api/episode?id=dials&index=-1",
        "/api/clip?id=hollow&name=../run.json",
        "/static/../server.py",
    ],
)
def test_nothing_outside_the_folder_is_served(server, path):
    assert server.get(path.format(base=server.root.parent))[0] in (400, 404)


def test_other_sites_are_refused_and_a_tunnel_is_not(server):
    assert server.get("/api/home", Host="localhost:9999", Origin="http://localhost:9999")[0] == 200
    for headers in ({"Host": "example.org"}, {"Origin": "http://localhost:1"}, {"Sec_Fetch_Site": "cross-site"}):
        assert server.get("/api/home", **headers)[0] == 403
    with pytest.raises(InvalidStatus, match="403"):
        server.watch("good é", origin="http://example.org")


def test_with_a_token_only_who_has_opened_its_address_gets_in():
    client = TestClient(Guard(PlainTextResponse("the page"), "secret"))
    assert [client.get(path).status_code for path in ("/", "/?token=guess", "/api/home?token=secret")] == [403] * 3
    assert client.get("/?token=secret").text == client.get("/api/home").text == "the page"
    assert client.get("/api/home", headers={"Origin": "http://example.org"}).status_code == 403


def test_no_other_viewer_disturbs_one_who_is_watching(server):
    def sessions():
        return set(psutil.Process(server.process.pid).children())

    with server.watch("good é") as calm:
        until(calm, "view")
        with server.watch("hollow") as damaged:
            assert "no whole checkpoint" in until(damaged, "error")["text"]
        with server.watch("../outside") as straying:
            assert "there is no" in until(straying, "error")["text"]
        with server.watch("good é") as rude:
            rude.send(b"\x00\n")
            assert not until(rude, "error")["fatal"]
            rude.send("x" * 10**5)
            with pytest.raises(ConnectionClosed):
                until(rude, "nothing")
        assert is_playing(calm)
        before = sorted(sessions(), key=psutil.Process.create_time)
        with server.watch("good é") as doomed:
            until(doomed, "view")
            before[-1].kill()
            assert "ended with status -9" in until(doomed, "error")["text"]
        assert is_playing(calm)


def test_a_port_in_use_or_a_missing_folder_is_explained(server):
    for arguments, message in ((["--port", str(server.port)], "is in use"), (["nowhere"], "there is no nowhere")):
        result = subprocess.run([sys.executable, "-m", "oneiro", "play", *arguments], capture_output=True, text=True)
        assert (result.returncode, message in result.stderr) == (2, True)
