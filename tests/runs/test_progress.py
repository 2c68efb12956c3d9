import contextlib
import os
import pty
import re

from tests.runs import process, toys


def test_without_a_terminal_progress_is_a_plain_line_for_each_tenth(capfd, monkeypatch):
    monkeypatch.setattr("oneiro.runs.progress._SECONDS_BETWEEN_LINES", float("inf"))
    toys.train(steps=400, quiet=False)
    out, err = capfd.readouterr()
    heading, *lines = err.splitlines()
    assert (out, heading, len(lines)) == ("", "training in run", 11)
    assert re.fullmatch(r"100%  400 steps  return [\d.]+  [\d,]+ steps/s  0:00 left", lines[-1])
    assert "\x1b" not in err


def test_a_quiet_run_prints_nothing(capfd):
    toys.train()
    assert capfd.readouterr() == ("", "")


def test_on_a_terminal_progress_is_a_bar():
    screen, terminal = pty.openpty()
    shown = b""
    with process.start("train", "toy", f"env={toys.ECHO}", "steps=60", stderr=terminal) as command:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):  # noqa: PTH123
            while chunk := file.read(4096):
                shown += chunk
        report = command.stdout.read()
    assert re.search(r"━.*100%.*60 steps  return .* steps/s  0:00 left", shown.decode())
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l"), "the cursor is shown again"
    assert "finished at step 60" in report
