"""The real client, in a process of its own, against a loopback server that answers as the Hub does."""

import hashlib
import io
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

from oneiro.core.errors import OneiroError
from oneiro.data.hub import download

CLIENT = """
import json, sys
from oneiro.core.errors import OneiroError
from oneiro.data.dataset import open_dataset

def outcome(address):
    try:
        return [episode.rows for episode in open_dataset(address)]
    except OneiroError as error:
        return str(error)

print(json.dumps({address: outcome(address) for address in sys.argv[1:]}))
"""


def clip(frames):
    np.save(content := io.BytesIO(), np.zeros((frames, 8, 8, 3), np.uint8))
    return content.getvalue()


COMMITS = {"a" * 40: {"day [1]/a.npy": clip(2), "day [1]z/b.npy": clip(3)}, "b" * 40: {"old.npy": clip(5)}}
REVISIONS = {"main": "a" * 40, "v1": "b" * 40, "refs/pr/1": "b" * 40}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = [unquote(part) for part in urlsplit(self.path).path.removeprefix("/api").split("/")]
        if len(parts) < 6 or parts[1] != "datasets":
            return self.answer(404)
        _, _, _, name, verb, revision, *path = parts
        commit = REVISIONS.get(revision, revision)
        if name == "absent":
            return self.answer(401, **{"X-Error-Code": "RepoNotFound"})
        if name == "broken":
            return self.answer(403, **{"X-Error-Message": "the token may not read"})
        if commit not in COMMITS:
            return self.answer(404, **{"X-Error-Code": "RevisionNotFound"})
        if verb == "revision":
            siblings = [{"rfilename": path} for path in COMMITS[commit]]
            return self.answer(200, json.dumps({"id": f"lab/{name}", "sha": commit, "siblings": siblings}).encode())
        digests = {path: hashlib.sha1(b"blob %d\0%s" % (len(x), x)).hexdigest() for path, x in COMMITS[commit].items()}
        if verb == "tree":
            files = [{"type": "file", "path": p, "size": len(x), "oid": digests[p]} for p, x in COMMITS[commit].items()]
            return self.answer(200, json.dumps(files).encode())
        if name == "gated":  # Anyone may list a gated dataset's files.
            return self.answer(401, **{"X-Error-Code": "GatedRepo"})
        file = "/".join(path)
        self.server.fetched.add((name, file))
        return self.answer(200, COMMITS[commit][file], ETag=f'"{digests[file]}"', **{"X-Repo-Commit": commit})

    do_HEAD = do_GET

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


ONLINE = {
    "hf://lab/clips": [2, 3],
    "hf://datasets/lab/clips/": [2, 3],
    "hf://lab/clips@v1": [5],
    "hf://lab/clips@refs/pr/1/old.npy": [5],
    "hf://lab/clips@refs%2Fpr%2F1": [5],
    "hf://lab/part/day [1]": [2],
    "hf://lab/clips/night": "lab/clips has nothing at night",
    "hf://lab/clips@v9": "the dataset lab/clips has no revision v9",
    "hf://lab/absent": "the Hub has no dataset lab/absent",
    "hf://lab/gated": "the dataset lab/gated is gated",
    "hf://lab/broken": "the token may not read",
}
OFFLINE = {
    "hf://lab/clips": [2, 3],
    "hf://lab/clips@v1": [5],
    "hf://lab/part/day [1]": [2],
    "hf://lab/other": "the Hub cannot be reached, and the cache has no whole copy of hf://lab/other",
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    pytest.importorskip("huggingface_hub")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.fetched = set()
    environment = {name: x for name, x in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
    environment |= {"HF_HOME": str(tmp_path_factory.mktemp("hub")), "HF_HUB_DISABLE_TELEMETRY": "1"}

    def ask(addresses):
        command = [sys.executable, "-c", CLIENT, *addresses]
        return json.loads(subprocess.check_output(command, env=environment, timeout=120))

    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        online = ask(ONLINE)
    finally:
        server.shutdown()
        server.server_close()
    return {"online": online, "offline": ask(OFFLINE), "fetched": server.fetched}


@pytest.mark.parametrize(
    ("state", "address", "wanted"),
    [("online", *case) for case in ONLINE.items()] + [("offline", *case) for case in OFFLINE.items()],
)
def test_an_address_gives_its_episodes_or_the_cause(outcomes, state, address, wanted):
    found = outcomes[state][address]
    assert wanted in found if isinstance(wanted, str) else found == wanted


def test_a_path_fetches_only_what_is_below_it(outcomes):
    assert {file for name, file in outcomes["fetched"] if name == "part"} == {"day [1]/a.npy"}


@pytest.mark.parametrize(
    "address",
    ["", "lab", "datasets/lab", "lab/", "/lab/a", "lab/a b", "lab/a@", "lab/a--b", "lab/a/../b", "lab/a@..%2Fb"],
)
def test_a_malformed_address_is_refused_before_the_client_is_asked(address, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(OneiroError, match="is not the address of a dataset"):
        download(f"hf://{address}")
