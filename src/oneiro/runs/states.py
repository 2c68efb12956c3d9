"""An algorithm's first state, and its shapes. Both come from one trace of `init`."""

from typing import Any

import jax
import numpy as np

from oneiro.core.interfaces import Algorithm, PyTree, Setup


def first_state(algorithm: Algorithm, setup: Setup, seed: int) -> PyTree:
    return _init(algorithm, setup, np.random.SeedSequence(seed).generate_state(3)[1:])


def state_shapes(algorithm: Algorithm, setup: Setup) -> PyTree:
    return _init.eval_shape(algorithm, setup, np.zeros(2, np.uint32))


def _from_words(algorithm: Algorithm, setup: Setup, words: Any) -> PyTree:
    return algorithm.init(setup, jax.random.wrap_key_data(words, impl="threefry2x32"))


_init = jax.jit(_from_words, static_argnums=(0, 1))
