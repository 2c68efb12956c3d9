"""Imagine a few steps. It needs numpy, onnxruntime."""

from pathlib import Path

import numpy as np
from oneiro_runtime import Model

model = Model(Path(__file__).parent, seed=0)
state = model.start()  # Or model.observe(obs), and then model.observe(obs, state, action).
for _ in range(3):
    state, reward, end = model.step(state, 0)
    print("reward", reward, "end", end)
print("observation", model.decode(state))
