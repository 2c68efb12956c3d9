"""A bundle's world model, which takes and gives values in the environment's own spaces."""

import os
from typing import Any

import numpy as np

from .engines import load_graph, read_arrays
from .files import BundleError, Files
from .values import as_input, builder, instruction_code, keyed, random_stream

STARTS = "starts.npz"


class Model:
    """States are values: any of them can be stepped again, to try other actions from the same place."""

    def __init__(self, bundle: "Files | str | os.PathLike[str]", *, seed: int | None = None, threads: int = 1) -> None:
        files = bundle if isinstance(bundle, Files) else Files(bundle)
        manifest = files.manifest
        if manifest["part"] != "world-model":
            raise BundleError(f"{files.folder} holds an agent alone", "export the run with --part world-model")
        self._graphs = {name: load_graph(files, name, threads) for name in manifest["graphs"]}
        self._ports = {name: graph["inputs"] for name, graph in manifest["graphs"].items()}
        self._starts, self._random = read_arrays(files, STARTS)["states"], random_stream(seed)
        self._observation_space = manifest["spaces"]["obs"]
        self._build = builder(manifest["spaces"]["decoded"], "obs") if "decode" in self._graphs else None

    def start(self) -> np.ndarray:
        """Return the state at one of the real episode starts that are stored in the bundle."""
        return self._starts[self._random.integers(len(self._starts))][None].copy()

    def observe(
        self, obs: Any, state: np.ndarray | None = None, action: Any = None, *, instruction: str | None = None
    ) -> np.ndarray:
        """Return the state after taking `action` in `state` and then seeing `obs`. Without them, `obs` is a start."""
        obs = keyed(obs, self._observation_space)
        if state is None:
            return self._call("observe", self._starts[:1] * 0, obs=obs, instruction=instruction)["next_state"]
        return self._call("observe", state, obs=obs, action=action, instruction=instruction)["next_state"]

    def step(self, state: np.ndarray, action: Any) -> tuple[np.ndarray, float, float]:
        """Return the state that an action leads to, the reward paid there, and the probability that it is terminal."""
        outputs = self._call("step", state, action=action)
        return outputs["next_state"], outputs["reward"].item(), outputs["end"].item()

    def decode(self, state: np.ndarray) -> Any:
        """Return the observation that the model expects in a state. Images are as it saw them, after any resizing."""
        if not self._build:
            raise BundleError("this world model has no decoder, so it predicts no observations", "use one that has")
        return self._build(self._call("decode", state))

    def _call(self, graph: str, state: np.ndarray, **given: Any) -> dict[str, np.ndarray]:
        if not isinstance(state, np.ndarray) or (state.shape, state.dtype) != (self._starts[:1].shape, np.float32):
            raise BundleError("that is not a state of this world model", "get one from start, observe or step")
        inputs = {}
        for port in self._ports[graph]:
            name, shape = port["name"], (1, *port["shape"])
            if name == "state":
                inputs[name] = state
            elif name == "noise":
                inputs[name] = self._random.random(shape, np.float32)
            elif name == "instruction":
                inputs[name] = instruction_code(given[name] or "", shape[1])
            elif (group := name.partition("/")[0]) in given:
                inputs[name] = as_input(port, given[group])
            else:
                inputs[name] = np.zeros(shape, port["dtype"])
        return self._graphs[graph](inputs)
