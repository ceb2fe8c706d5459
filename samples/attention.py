"""Attention in three lines. Its scores never reach HBM, and the keys and values are multicast.

Try `-D KEYS=700`, for which whole rows fit L1 and the running form is not needed.
"""

import dace
import numpy as np

QUERIES, KEYS, HEAD = (dace.symbol(name) for name in ("QUERIES", "KEYS", "HEAD"))
SIZES = {"QUERIES": 2048, "KEYS": 4096, "HEAD": 128}  # for what -D leaves open


@dace.program
def attention(q: dace.float32[QUERIES, HEAD], k: dace.float32[KEYS, HEAD], v: dace.float32[KEYS, HEAD]):
    scores = q @ k.T / np.sqrt(np.float32(HEAD))
    weights = np.exp(scores - np.max(scores, axis=1, keepdims=True))
    return weights @ v / np.sum(weights, axis=1, keepdims=True)
