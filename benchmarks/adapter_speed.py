"""Measure each adapter beside its bare simulator, and print the table in docs/performance.md. Keep the machine quiet.

The files in `adapters/` hold the cases. A case returns two functions, bare and adapted, that do the same work and
return how many steps they made. Each case runs in a process of its own, and its two functions take turns.
"""

import argparse
import json
import runpy
import statistics
import sys
import time
from collections.abc import Callable

from processes import HERE, run

Work = Callable[[], int]


def cases() -> dict[str, Callable[[], tuple[Work, Work]]]:
    files = sorted((HERE / "adapters").glob("*.py"))
    return {name: case for file in files for name, case in runpy.run_path(str(file))["CASES"].items()}


def speed(work: Work) -> float:
    start = time.perf_counter()
    return work() / (time.perf_counter() - start)


def measure(name: str, rounds: int) -> list[list[float]]:
    pair = cases()[name]()
    return [[speed(work) for work in pair] for _ in range(rounds + 1)][1:]  # The first round compiles.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="by default, every case")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--here", action="store_true", help="measure one case in this process, and print JSON")
    arguments = parser.parse_args()
    if arguments.here:
        print(json.dumps(measure(*arguments.names, arguments.rounds)))
        return

    print("| Simulator | Bare, in steps a second | Through the adapter | Share |\n| --- | --- | --- | --- |")
    for name in arguments.names or cases():
        output = run(sys.executable, __file__, name, "--here", f"--rounds={arguments.rounds}").output
        rounds = json.loads(output.splitlines()[-1])
        bare, adapted = map(statistics.median, zip(*rounds, strict=True))
        share = statistics.median(ours / theirs for theirs, ours in rounds)
        print(f"| `{name}` | {bare:,.0f} | {adapted:,.0f} | {share:.0%} |", flush=True)


if __name__ == "__main__":
    main()
