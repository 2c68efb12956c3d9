"""All that two equal runs must have in common."""

import json

import numpy as np

import oneiro
from oneiro.runs.run import files_of


def outcome(run):
    run = oneiro.load(run)
    lines = (run.path / "metrics.jsonl").read_text().splitlines()
    latest = max((run.path / "checkpoints").glob("step-*"))
    return {
        "status": run.status,
        "latest": latest.name,
        "files": {file.name: file.read_bytes() for file in latest.glob("*.safetensors")},
        "metrics": [{k: v for k, v in json.loads(line).items() if not k.startswith("time/")} for line in lines],
        "evidence": run.evidence,
    }


def assert_alike(run, other):
    """Assert that the latest states of two runs are equal within rounding."""
    assert run.steps == other.steps
    found, expected = (files_of(each).checkpoint("latest").stores["state"] for each in (run, other))
    for name, x in expected.items():
        # A bias on attention's keys changes nothing. Its gradient is only rounding, which Adam scales to whole steps.
        counts = (..., np.arange(x.shape[-1]) * 3 // x.shape[-1] != 1) if name.endswith("projection.bias") else ...
        np.testing.assert_allclose(found[name][counts], x[counts], rtol=1e-3, atol=2e-4, err_msg=name)


def contents(folder):
    """Return the bytes of every file but the lock."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def edit_json(path, change):
    values = json.loads(path.read_text())
    change(values)
    path.write_text(json.dumps(values))
