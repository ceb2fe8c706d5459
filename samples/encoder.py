"""One encoder block of a transformer, with the sizes of BERT-base. `benchmarks/fusion.py` runs it without fusion too.

Each product is divided by the root of its depth, so that weights between -1 and 1 keep the activations near 1.
"""

import dace
import numpy as np

TOKENS, HEADS, HEAD, HIDDEN = (dace.symbol(name) for name in ("TOKENS", "HEADS", "HEAD", "HIDDEN"))
SIZES = {"TOKENS": 256, "HEADS": 12, "HEAD": 64, "HIDDEN": 3072}  # for what -D leaves open
WIDTH, real = HEADS * HEAD, dace.float32


@dace.program
def encoder(
    x: real[TOKENS, WIDTH],
    wq: real[WIDTH, WIDTH],
    wk: real[WIDTH, WIDTH],
    wv: real[WIDTH, WIDTH],
    wo: real[WIDTH, WIDTH],
    w1: real[WIDTH, HIDDEN],
    b1: real[HIDDEN],
    w2: real[HIDDEN, WIDTH],
    b2: real[WIDTH],
    gains: real[2, WIDTH],
    biases: real[2, WIDTH],
):
    scale = 1 / np.sqrt(np.float32(WIDTH))
    q = np.reshape(x @ wq * scale, (TOKENS, HEADS, HEAD))
    k = np.reshape(x @ wk * scale, (TOKENS, HEADS, HEAD))
    v = np.reshape(x @ wv * scale, (TOKENS, HEADS, HEAD))
    scores = np.einsum("ihd,jhd->hij", q, k) / np.sqrt(np.float32(HEAD))
    weights = np.exp(scores - np.max(scores, axis=2, keepdims=True))
    heads = np.einsum("hij,jhd->ihd", weights / np.sum(weights, axis=2, keepdims=True), v)
    mixed = x + np.reshape(heads, (TOKENS, WIDTH)) @ wo * scale
    centred = mixed - np.mean(mixed, axis=1, keepdims=True)
    attended = centred / np.sqrt(np.mean(centred * centred, axis=1, keepdims=True) + 1e-5) * gains[0] + biases[0]

    hidden = np.maximum(attended @ w1 * scale + b1, 0)
    summed = attended + hidden @ w2 / np.sqrt(np.float32(HIDDEN)) + b2
    result = summed - np.mean(summed, axis=1, keepdims=True)
    return result / np.sqrt(np.mean(result * result, axis=1, keepdims=True) + 1e-5) * gains[1] + biases[1]
