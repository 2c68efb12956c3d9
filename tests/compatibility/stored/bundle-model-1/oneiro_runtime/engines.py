"""Load a bundle's graph into the runtime of its format."""

import io
import json
import re
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from .files import BundleError, Files
from .interpreter import interpreted

Arrays = dict[str, np.ndarray]
Graph = Callable[[Arrays], Arrays]
"""From named inputs to named outputs, all with the batch first."""

WEIGHTS = "weights.npz"
# A custom call names native code, so only those that are XLA's own arithmetic are let through.
_KNOWN_CALLS = {
    "shape_assertion",
    "mhlo.topk",
    "mhlo.erf",
    "stablehlo.dynamic_top_k",
    "stablehlo.dynamic_reduce_window",
}


def load_graph(files: Files, name: str, threads: int = 1) -> Graph:
    """`threads` applies to ONNX Runtime. One is quickest for a single observation of all but large networks."""
    about, runtime = files.manifest["graphs"][name], files.manifest["runtime"]
    if runtime not in ("onnx", "stablehlo", "numpy"):
        raise BundleError(f"{files.folder} is for the runtime {runtime}, which is unknown", "upgrade oneiro")
    content, outputs = files.read(about["file"]), [port["name"] for port in about["outputs"]]
    try:
        if runtime == "onnx":
            return Onnx(content, outputs, threads)
        weights = read_arrays(files, WEIGHTS)
        if runtime == "numpy":
            return interpreted(json.loads(content), weights)
        return StableHLO(content, {key: weights[key] for key in about["weights"]})
    except BundleError:
        raise
    except Exception as error:
        problem = (str(error).splitlines() or [""])[0]
        cause = f"{files.folder / about['file']} cannot be loaded: {type(error).__name__}: {problem}"
        raise BundleError(cause, f"use the versions that made it: {files.manifest['versions']}") from error


def read_arrays(files: Files, name: str) -> Arrays:
    with np.load(io.BytesIO(files.read(name)), allow_pickle=False) as archive:
        return dict(archive)


def in_place(graph: Graph, about: dict[str, Any]) -> tuple[Arrays, Callable[[], Arrays]]:
    """Return one lane's inputs, to be written into, and a call on them. The next call may overwrite its outputs."""
    inputs, outputs = (
        {port["name"]: np.zeros((1, *port["shape"]), port["dtype"]) for port in about[side]}
        for side in ("inputs", "outputs")
    )
    return inputs, graph.bound(inputs, outputs) if isinstance(graph, Onnx) else lambda: graph(inputs)


class Onnx:
    def __init__(self, content: bytes, outputs: list[str], threads: int) -> None:
        self._runtime, self._outputs = _needed("onnxruntime"), outputs
        self._lent: list[np.ndarray] = []
        """The arrays whose memory the runtime uses, which must last as long as it does."""
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        self._session = self._runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])

    def __call__(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))

    def bound(self, inputs: Arrays, outputs: Arrays) -> Callable[[], Arrays]:
        """Handing arrays over takes as long as a small network does, so the runtime is given their memory once."""
        binding = self._session.io_binding()
        for arrays, bind in ((inputs, binding.bind_input), (outputs, binding.bind_output)):
            for name, x in arrays.items():
                bind(name, "cpu", 0, x.dtype.type, x.shape, x.ctypes.data)
        self._lent += [*inputs.values(), *outputs.values()]

        def call() -> Arrays:
            self._session.run_with_iobinding(binding)
            return outputs

        return call


class StableHLO:
    def __init__(self, content: bytes, weights: Arrays) -> None:
        jax, _ = _needed("jax"), _needed("flatbuffers")
        self.exported = jax.export.deserialize(bytearray(content))
        calls = re.findall(r'(?:custom_call @|call_target_name = )"?([^\s("]+)', self.exported.mlir_module())
        if unknown := set(calls) - _KNOWN_CALLS:
            raise BundleError(f"the graph calls {min(unknown)}, which is code outside it", "export it as onnx or numpy")
        self._call, self.weights = jax.jit(self.exported.call), jax.device_put(weights)

    def __call__(self, inputs: Arrays) -> Arrays:
        return {name: np.asarray(x) for name, x in self._call(self.weights, inputs).items()}


def _needed(package: str) -> ModuleType:
    try:
        return import_module(package)
    except ModuleNotFoundError:
        cause = f"this bundle needs {package}, which is not installed"
        raise BundleError(cause, f"run pip install {package}") from None
