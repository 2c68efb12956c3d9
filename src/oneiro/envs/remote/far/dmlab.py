"""One level of DeepMind Lab, under DreamerV3's protocol."""

from __future__ import annotations

import os
import re
import zlib
from typing import Any

import deepmind_lab
import numpy as np

from oneiro.envs.remote.far.serving import InputError, box, discrete, parts

_TOKENS, _WIDTH, _BUCKETS = 32, 32, 2**16
_HELD_OUT = {"allowHoldOutLevels": "true", "mixerSeed": 0x600D5EED}
_NEED_PHOTOGRAPHS = ("psychlab_arbitrary_visuomotor_mapping", "psychlab_continuous_recognition")


class Level:
    def __init__(
        self, level: str, actions: list[list[int]], size: int, repeat: int, held_out: bool, terminal: bool
    ) -> None:
        self._actions, self._size, self._repeat, self._terminal = np.array(actions, np.intc), size, repeat, terminal
        config = {"width": size, "height": size, "logLevel": "WARN", **(_HELD_OUT if held_out else {})}
        if level in _NEED_PHOTOGRAPHS:
            config["datasetPath"] = _photographs(level)
        self._speaks = level.startswith("language")
        if self._speaks:
            self._vectors = np.random.default_rng(0).normal(size=(_BUCKETS, _WIDTH)).astype(np.float32)
        self._lab = deepmind_lab.Lab(
            f"contributed/dmlab30/{level}",
            ["RGB_INTERLEAVED", "INSTR"] if self._speaks else ["RGB_INTERLEAVED"],
            config={key: str(value) for key, value in config.items()},
        )
        self.instruction = ""
        self._obs: dict[str, np.ndarray] = {"image": np.zeros((size, size, 3), np.uint8)}

    def spaces(self) -> list[dict[str, Any]]:
        observed = {"image": box(0, 255, (self._size, self._size, 3), "uint8")}
        if self._speaks:
            observed["instruction"] = box("-inf", "inf", (_TOKENS * _WIDTH,))
        return [parts(observed), discrete(len(self._actions))]

    def reset(self, seed: int, options: Any) -> tuple[dict[str, np.ndarray], dict]:
        self._lab.reset(seed=seed % 2**31)
        self._look()
        return self._obs, {}

    def step(self, action: int) -> tuple[dict[str, np.ndarray], float, bool, bool, dict]:
        reward = self._lab.step(self._actions[action], num_steps=self._repeat)
        ended = not self._lab.is_running()
        if not ended:  # Afterwards the engine shows nothing, so the last observation is repeated.
            self._look()
        return self._obs, reward, ended and self._terminal, ended and not self._terminal, {}

    def render(self) -> np.ndarray:
        return self._obs["image"]

    def close(self) -> None:
        self._lab.close()

    def _look(self) -> None:
        seen = self._lab.observations()
        self._obs["image"] = seen["RGB_INTERLEAVED"]
        if self._speaks and (seen["INSTR"] != self.instruction or "instruction" not in self._obs):
            self.instruction = seen["INSTR"]
            tokens = re.findall(r"[a-z_]+|[^a-z_ ]+", self.instruction.lower())[:_TOKENS]
            rows = [zlib.crc32(token.encode()) % _BUCKETS for token in tokens]
            self._obs["instruction"] = self._vectors[rows + [0] * (_TOKENS - len(rows))].ravel()


def _photographs(level: str) -> str:
    folder = os.environ.get("ONEIRO_DMLAB_DATASET", "")
    if not os.path.isdir(folder):  # noqa: PTH112
        raise InputError(
            f"dmlab:{level} shows photographs that DeepMind Lab does not carry\n"
            "prepare them as its data/brady_konkle_oliva2008/README.md says, and set ONEIRO_DMLAB_DATASET to the folder"
        )
    return folder
