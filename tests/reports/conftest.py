import json
from pathlib import Path

import pytest

from tests.cli.conftest import oneiro  # noqa: F401
from tests.runs.fixtures import original, run, toy_algorithm  # noqa: F401


@pytest.fixture
def runs(original):  # noqa: F811
    """Return what writes one copy of a real run for each score, with other settings, under runs/."""
    info, evidence = (json.loads((original / name).read_text()) for name in ("run.json", "evidence.json"))

    def write(name, scores, settings=None, *, status="finished", rows=None, **changes):
        paths = [Path("runs", f"{name}-{seed}") for seed in range(len(scores))]
        for seed, (path, score) in enumerate(zip(paths, scores, strict=True)):
            path.mkdir(parents=True)
            fixed = info["fixed_settings"] | {"seed": seed} | (settings or {})
            (path / "run.json").write_text(json.dumps(info | {"fixed_settings": fixed, "status": status} | changes))
            if status == "finished":
                (path / "evidence.json").write_text(json.dumps(evidence | {"mean_return": score, "passed": score >= 7}))
            logged = rows or [(20, 1, 0), (60, 5, 1)]
            lines = [{"step": step, "time/seconds": time, "episode/return": x * score} for step, time, x in logged]
            (path / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        return paths

    return write
