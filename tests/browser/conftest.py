"""One real server over a folder of tiny runs, and Chromium to look at it."""

import contextlib
import re
import shutil
import signal
import subprocess
import sys
from urllib.parse import urlencode

import pytest

import oneiro
from tests.algorithms.quick import QUICK
from tests.browser.samples import BRIEFLY, HOSTILE
from tests.data import toys

PATIENCE_MILLISECONDS = 60_000


@pytest.fixture(scope="session")
def chromium():
    pytest.importorskip("playwright")
    return shutil.which("chromium") or pytest.skip("there is no chromium on PATH")


@pytest.fixture(scope="session")
def folder(chromium, tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    oneiro.train("cartpole", out=root / "pole", steps=2048, **BRIEFLY)
    oneiro.train("cartpole", out=root / HOSTILE, steps=2048, seed=7, **BRIEFLY)
    # Too few steps for an update: an untrained model dreams all the same, and costs no compilation.
    with pytest.warns(oneiro.OneiroWarning, match="before learning began"):
        oneiro.train("catch-dreamer", out=root / "catch", steps=32, algo=QUICK["dreamer-v3"], **BRIEFLY)
    toys.write(root / "dials", toys.dial_episodes(52, instructions=(HOSTILE,)))
    toys.write(root / "counts", [toys.counting(number, 5) for number in range(2)])
    (root / "broken").mkdir()
    (root / "broken" / "run.json").write_text("{")
    return root


@pytest.fixture(scope="session")
def server(folder):
    command = [sys.executable, "-m", "oneiro", "play", folder, "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line)))
        finally:
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=30)[1]


# Playwright runs an event loop in this thread, which must end before other modules' tests begin.
@pytest.fixture(scope="module")
def browser(chromium):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def tab(browser, server):
    """Return a context manager that opens a page, and fails if it logs an error or asks anything of another host."""

    @contextlib.contextmanager
    def open_tab(route="", **query):
        troubles, inside = [], re.compile(f"(blob:)?(http|ws){re.escape(server.removeprefix('http'))}")
        with browser.new_context(viewport={"width": 1400, "height": 1000}, color_scheme="light") as context:
            context.set_default_timeout(PATIENCE_MILLISECONDS)
            context.on("request", lambda request: inside.match(request.url) or troubles.append(request.url))
            page = context.new_page()
            page.on("websocket", lambda socket: inside.match(socket.url) or troubles.append(socket.url))
            page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
            page.on("pageerror", lambda error: troubles.append(error.stack))
            page.goto(f"{server}#/{route}?{urlencode(query)}")
            yield page
        assert troubles == []

    return open_tab
