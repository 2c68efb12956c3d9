"""An instruction as a vector, with no vocabulary and no pretrained model."""

import functools
import hashlib
import itertools
import re
import unicodedata

import numpy as np

WIDTH = 128


@functools.lru_cache(maxsize=4096)
def hashed_words(text: str) -> np.ndarray:
    """Sum a fixed random code for each word and each pair of neighbours. Case and punctuation do not count."""
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())
    terms = [*words, *map(" ".join, itertools.pairwise(words))]
    codes = [np.unpackbits(np.frombuffer(_digest(term), np.uint8)) * 2.0 - 1 for term in terms]
    return (sum(codes, np.zeros(WIDTH)) / np.sqrt(max(1, len(terms)))).astype(np.float32)


def _digest(term: str) -> bytes:
    return hashlib.shake_128(term.encode(errors="replace")).digest(WIDTH // 8)
