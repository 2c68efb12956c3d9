"""All that two equal runs must have in common."""

import json

import oneiro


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


def contents(folder):
    """Return the bytes of every file but the lock."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def edit_json(path, change):
    values = json.loads(path.read_text())
    change(values)
    path.write_text(json.dumps(values))
