"""Interpreters for the tests, each a command that sets up stand-ins and then runs Python.

By default that is this Python with all but NumPy hidden. ONEIRO_TEST_PYTHON names an older one that has NumPy.
ONEIRO_TEST_MINERL and ONEIRO_TEST_MLAGENTS name ones with the real packages, which then drive the scripted games.
"""

import os
import shlex
import sys
from pathlib import Path

STAND_INS = Path(__file__).parent / "stand_ins"


def command(python=None, folders=("bare", "packages", "games")):
    python = python or os.environ.get("ONEIRO_TEST_PYTHON", sys.executable)
    path = os.pathsep.join(str(STAND_INS / folder) for folder in folders)
    return shlex.join(["env", f"PYTHONPATH={path}", python])


def with_minerl():
    real = os.environ.get("ONEIRO_TEST_MINERL")
    return command(real, ("real", "games")) if real else command()


def with_mlagents():
    real = os.environ.get("ONEIRO_TEST_MLAGENTS")
    return command(real, ("games",)) if real else command()


def write_build(folder, name):
    """Write a Unity build. Only the real package runs it; the stand-in plays the scene itself."""
    build = Path(folder, f"{name}.x86_64")
    build.parent.mkdir(parents=True, exist_ok=True)
    build.write_text(f'#!/bin/sh\nexec {with_mlagents()} -m unity_player {name} "$@"\n')
    build.chmod(0o755)
