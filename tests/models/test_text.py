"""The sample that writes text, with a tiny random model."""

import json
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

SAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "samples/models/text.py"))
WIDTH, HEADS, GROUPS, HEAD, HIDDEN, WORDS, THETA = 48, 6, 2, 8, 80, 100, 500


def saved_model(layers):
    random = np.random.default_rng(0)
    shapes = {"model.embed_tokens": (WORDS, WIDTH), "model.norm": (WIDTH,)}
    in_a_layer = dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (WIDTH,))
    in_a_layer |= dict.fromkeys(["self_attn.q_proj", "self_attn.o_proj"], (WIDTH, WIDTH))
    in_a_layer |= dict.fromkeys(["self_attn.k_proj", "self_attn.v_proj"], (GROUPS * HEAD, WIDTH))
    in_a_layer |= dict.fromkeys(["mlp.gate_proj", "mlp.up_proj"], (HIDDEN, WIDTH)) | {"mlp.down_proj": (WIDTH, HIDDEN)}
    shapes |= {f"model.layers.{at}.{name}": shape for at in range(layers) for name, shape in in_a_layer.items()}
    tensors = {name: random.normal(0, 0.5, shape).astype(ml_dtypes.bfloat16) for name, shape in shapes.items()}
    save_file({f"{name}.weight": tensor for name, tensor in tensors.items()}, "model.safetensors")
    config = {"model_type": "llama", "hidden_act": "silu", "rms_norm_eps": 1e-5, "rope_theta": THETA}
    config |= {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_key_value_heads": GROUPS}
    Path("config.json").write_text(json.dumps(config | {"num_hidden_layers": layers}))
    return {name: tensor.astype(np.float64) for name, tensor in tensors.items()}


def greedy_token(tensors, layers, tokens):
    """Without a cache, head by head, and with the rotation as a complex product."""

    def normed(x, name):
        return x / np.sqrt(np.mean(x**2, 1, keepdims=True) + 1e-5) * tensors[name]

    def rotated(x):
        angles = np.outer(range(len(x)), THETA ** -np.linspace(0, 1, HEAD // 2, endpoint=False))
        return (x[:, : HEAD // 2] + 1j * x[:, HEAD // 2 :]) * np.exp(1j * angles)

    x = tensors["model.embed_tokens"][tokens]
    for layer in (f"model.layers.{at}" for at in range(layers)):
        h, heads = normed(x, f"{layer}.input_layernorm"), []
        q, k, v = ((h @ tensors[f"{layer}.self_attn.{n}_proj"].T).reshape(len(x), -1, HEAD) for n in "qkv")
        for head in range(HEADS):
            group = head // (HEADS // GROUPS)
            weights = np.tril(np.exp((rotated(q[:, head]) @ rotated(k[:, group]).conj().T).real / HEAD**0.5))
            heads.append(weights / weights.sum(1, keepdims=True) @ v[:, group])
        x = x + np.hstack(heads) @ tensors[f"{layer}.self_attn.o_proj"].T
        h = normed(x, f"{layer}.post_attention_layernorm")
        gate, up = (h @ tensors[f"{layer}.mlp.{name}_proj"].T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ tensors[f"{layer}.mlp.down_proj"].T
    return int(np.argmax(normed(x, "model.norm")[-1] @ tensors["model.embed_tokens"].T))


@pytest.mark.parametrize("layers", [1, pytest.param(8, marks=pytest.mark.thorough)])
def test_the_tokens_are_those_of_a_model_without_a_cache(layers):
    tensors, tokens, count = saved_model(layers), [3, 41, 59, 26, 5], 6
    model, cache = SAMPLE["load"](Path(), len(tokens) + count, "float32")
    for token, _ in SAMPLE["generate"](model, cache, list(tokens), count, "generic-4x4"):
        assert token == greedy_token(tensors, layers, tokens)
        tokens.append(token)
    assert len(tokens) == 11 and len(set(tokens[5:])) > 2
