"""Run a bundle in its own runtime through whole episodes, and hold every step against the original.

The bundle keeps its own state throughout. At each step the original starts from that state, with the same noise, and
must give the same outputs and the same next state. Its preprocessing is NumPy's, as in training on the host.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from oneiro.core.abilities import decodes
from oneiro.core.errors import TrainingError
from oneiro.core.interfaces import PyTree
from oneiro.core.step import Step
from oneiro.deploy import originals, ports
from oneiro.deploy.episodes import open_episodes
from oneiro.deploy.jitter import jittered
from oneiro.deploy.ports import FRAMES, PREVIOUS, SEEN, STEPS, Arrays, prefixed, under
from oneiro.deploy.stand_ins import Graphs, Placing
from oneiro.deploy.subject import Subject

TOLERANCE = 2e-4
"""Of the largest number in a lane's array, or of 1 if that is larger. A pixel may be one level off."""
_JITTERS, _MOST_TIES = 24, 0.5
_ROWS_ALONE, _DREAM_LENGTH = 2, 8


class _Expected(NamedTuple):
    """What a graph should give is `named(function(module, *arguments))`."""

    function: Callable[..., PyTree]
    arguments: tuple[PyTree, ...]
    named: Callable[[PyTree], Arrays]


def verify(subject: Subject, module: PyTree, graphs: Graphs, episodes: int) -> dict[str, Any]:
    """Return what was compared, or raise `TrainingError`. `module` has the weights that the bundle stores."""
    # Left to itself, a GPU multiplies with fewer bits than any of the runtimes.
    with open_episodes(subject, graphs, episodes) as source, jax.default_matmul_precision("highest"):
        first = next(source.rows)
        comparison = _Comparison(subject, module, Placing(graphs, source.codec, source.settings), len(first.first))
        for row in itertools.chain([first], source.rows):
            comparison.act(row) if subject.part == "agent" else comparison.predict(row)
    for graph, steps in comparison.steps.items():
        if (ties := comparison.ties[graph]) > _MOST_TIES * steps:
            raise TrainingError(
                f"the export differs from the original in {ties:,} of {steps:,} steps of the graph {graph}",
                "the original itself changes there with the slightest rounding, so no other runtime can repeat it",
            )
    counts = {"episodes": len(first.first), "steps": comparison.steps.total(), "ties": comparison.ties.total()}
    return {"source": source.source, **counts, "largest_error": comparison.largest_error, "tolerance": TOLERANCE}


class _Comparison:
    def __init__(self, subject: Subject, module: PyTree, placing: Placing, lanes: int) -> None:
        self._codec, self._module, self._lanes = subject.codec, jax.device_put(module), lanes
        self._placing, self._graphs, self._layout = placing, placing.graphs, placing.graphs.layout
        self._state = self._dream = np.zeros((lanes, self._layout.size), np.float32)
        self._random, self._time, self._elapsed = np.random.default_rng(0), 0, np.zeros(lanes, np.int32)
        self._frames: Arrays | None = None
        self.steps, self.ties, self.largest_error = Counter[str](), Counter[str](), 0.0

    def act(self, row: Step) -> None:
        noise, given = self._inputs(row)
        found, held = self._graphs("act", given), self._layout.unpack(given["state"])
        step, kept = self._row(row, given, found)
        step = step._replace(prev_action=self._codec.spec.zero_action(self._lanes) | under(PREVIOUS, held))

        def named(result: PyTree) -> Arrays:
            carry, action, details = result
            return details | ports.action_outputs(self._codec, action, np) | kept | carry | prefixed(PREVIOUS, action)

        self._compare("act", given, found, _Expected(originals.act, (held, step, noise), named))
        self._state, self._time = found.get("next_state", self._state), self._time + 1

    def predict(self, row: Step) -> None:
        if self._module.spec.actions == "latent":
            row = row._replace(prev_action=originals.any_action(self._codec, self._random, self._lanes))
        noise, given = self._inputs(row._replace(extras={k: x for k, x in row.extras.items() if k == "instruction"}))
        given |= ports.action_inputs(self._codec, row.prev_action, np)
        found, held = self._graphs("observe", given), self._layout.unpack(given["state"])
        step, kept = self._row(row, given, found)
        self._compare("observe", given, found, _Expected(originals.observe, (held, step, noise), lambda x: kept | x))
        self._state = found["next_state"]
        self._dream = self._imagine(self._dream if self._time % _DREAM_LENGTH else self._state)
        if decodes(self._module):
            given, named = {"state": self._dream}, functools.partial(originals.as_decoded, self._codec, self._module)
            expected = _Expected(originals.decode, (self._layout.unpack(self._dream),), named)
            self._compare("decode", given, self._graphs("decode", given), expected)
        self._time += 1

    def _imagine(self, state: np.ndarray) -> np.ndarray:
        noise, uniforms = originals.draw_noise(self._module, self._random, self._lanes)
        action = originals.any_action(self._codec, self._random, self._lanes)
        given = {"state": state, "noise": uniforms} | ports.action_inputs(self._codec, action, np)
        found, held = self._graphs("step", given), self._layout.unpack(state)
        kept = held | {STEPS: held[STEPS] + 1}
        self._compare("step", given, found, _Expected(originals.step, (held, action, noise), lambda x: kept | x))
        return found["next_state"]

    def _inputs(self, row: Step) -> tuple[PyTree, Arrays]:
        self._elapsed = np.where(row.first, 0, self._elapsed + 1)
        noise, uniforms = originals.draw_noise(self._module, self._random, self._lanes)
        return noise, self._placing.inputs(self._state, row, uniforms, np)

    def _row(self, row: Step, given: Arrays, found: Arrays) -> tuple[Step, Arrays]:
        """Return the row that the original sees, and what the bundle should make of it."""
        raw = ports.from_ports("obs", self._codec.observations, given)
        frame = {key: self._codec.readers[key](x, np) for key, x in raw.items()}
        # A pixel that was rounded the other way is checked by itself, and then not held against what follows.
        self._frames = self._codec.stack(self._frames, frame | under(SEEN, found), row.first)
        extras = {name: x for name, x in row.extras.items() if name in ("action_mask", "instruction")}
        action = originals.as_taken(self._codec, row.prev_action)
        action = {key: np.where(row.first, 0, x.T).T for key, x in action.items()}
        no = np.zeros_like(row.first)
        step = Step(self._frames, action, row.reward, row.first, no, no, extras | {"elapsed": self._elapsed})
        return step, {STEPS: self._elapsed + 1} | prefixed(FRAMES, self._frames) | prefixed(SEEN, frame)

    def _compare(self, graph: str, given: Arrays, found: Arrays, original: _Expected) -> None:
        expected = original.named(jax.device_get(original.function(self._module, *original.arguments)))
        results = [found]
        if self._time < _ROWS_ALONE:
            results.append(self._graphs(graph, {name: x[:1] for name, x in given.items()}))
        for outputs in map(self._unpacked, results):
            errors = _errors(outputs, expected)
            wrong = {(name, lane) for name, x in errors.items() for lane in np.flatnonzero(x > 1)}
            broken = {(name, lane) for name, lane in wrong if not np.isfinite(outputs[name][lane]).all()}
            if unexplained := broken or self._without_ties(wrong, original, expected):
                name, lane = min(unexplained)
                raise _mismatch(graph, name, self._time, outputs[name][lane], expected[name][lane])
            matched = np.max(list(errors.values()), 0) <= 1
            self.steps[graph] += len(matched)
            self.ties[graph] += int((~matched).sum())
            exact = [x[matched] for name, x in errors.items() if outputs[name].dtype.kind == "f"]
            self.largest_error = max(self.largest_error, TOLERANCE * float(np.max(exact, initial=0)))

    def _without_ties(self, wrong: set[tuple[str, Any]], original: _Expected, expected: Arrays) -> set[tuple[str, Any]]:
        """Leave out each array and lane in which the original is so near a tie that its own rounding decides it."""
        for seed in range(_JITTERS):
            if not wrong:
                break
            result = jittered(original.function, np.uint32(seed), self._module, *original.arguments)
            other = original.named(jax.device_get(result))
            moved = _errors({name: other[name] for name, _ in wrong}, expected)
            wrong = {(name, lane) for name, lane in wrong if moved[name][lane] <= 1}
        return wrong

    def _unpacked(self, outputs: Arrays) -> Arrays:
        held = self._layout.unpack(outputs["next_state"]) if "next_state" in outputs else {}
        return {name: x for name, x in (outputs | held).items() if name != "next_state"}


def _errors(found: Arrays, expected: Arrays) -> Arrays:
    """Return each lane's error in each array, in units of what is allowed."""

    def error(x: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        if x.shape[1:] != wanted.shape[1:]:
            return np.full(len(x), np.inf)
        ours, theirs = (y.reshape(len(y), -1)[: len(x)].astype(np.float64) for y in (x, wanted))
        with np.errstate(invalid="ignore"):
            gap = np.nan_to_num(np.where(ours == theirs, 0, np.abs(ours - theirs)), nan=np.inf).max(1)
        if x.dtype.kind != "f":
            return gap if x.dtype == np.uint8 and x.ndim == 4 else np.where(gap, np.inf, 0)
        return gap / (TOLERANCE * np.abs(theirs).max(1, initial=1, where=np.isfinite(theirs)))

    return {name: error(x, expected[name]) for name, x in found.items()}


def _mismatch(graph: str, name: str, time: int, found: np.ndarray, expected: np.ndarray) -> TrainingError:
    values = f"has shape {found.shape} and not {expected.shape}"
    if found.shape == expected.shape:
        place = np.argmax(np.abs(np.ravel(found).astype(float) - np.ravel(expected)))
        values = f"is {np.ravel(found)[place]:.6g} where the original has {np.ravel(expected)[place]:.6g}"
    cause = f"the export does not match the original: at step {time} of the graph {graph}, {name} {values}"
    return TrainingError(cause, "no bundle was written; try another --format, and please report this")
