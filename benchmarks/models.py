"""Runs whole models, and prints the rows of their table in docs/results.md.

python benchmarks/models.py [--arch softhier-4x4 --dtype float16] [MODEL...]

It needs the extras `onnx` and `text`, torch and onnxscript, and downloads the models.
"""

import runpy
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numpy as np
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download, snapshot_download

import softhier

Rows = Iterator[tuple[str, softhier.Report, float, float, str]]  # with the seconds to compile and to run, and a verdict
RANDOM = np.random.default_rng(0)


def timed(action: Callable) -> tuple:
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def compared(title: str, model: object, inputs: tuple, wanted: np.ndarray, arch: str, dtype: str) -> Rows:
    kernel, compiling = timed(lambda: softhier.compile(model, arch, dtype=dtype, example_inputs=inputs))
    found, running = timed(lambda: kernel(*inputs))
    error, same = np.abs(found - wanted).max() / np.abs(wanted).max(), found.argmax(-1) == wanted.argmax(-1)
    yield title, kernel.report, compiling, running, f"error {error:.0e}, {same.mean():.0%} of the argmaxes"


def from_onnx(title: str, path: str, inputs: tuple, arch: str, dtype: str) -> Rows:
    session = onnxruntime.InferenceSession(path)
    wanted = session.run(None, {own.name: value for own, value in zip(session.get_inputs(), inputs, strict=True)})
    return compared(title, path, inputs, wanted[0], arch, dtype)


class Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x).logits


def from_torch(title: str, model: torch.nn.Module, x: np.ndarray, arch: str, dtype: str) -> Rows:
    module = Logits(model).eval()
    return compared(title, module, (x,), module(torch.tensor(x)).detach().numpy(), arch, dtype)


def minilm(*target: str) -> Rows:
    path, ids = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), RANDOM.integers(1000, 9000, (4, 128))
    return from_onnx("MiniLM, 4 x 128 tokens", path, (ids, np.ones_like(ids), np.zeros_like(ids)), *target)


def image() -> np.ndarray:
    return RANDOM.normal(size=(1, 3, 224, 224)).astype(np.float32)


def resnet(*target: str) -> Rows:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return from_torch("ResNet-50", model, image(), *target)


def vit(*target: str) -> Rows:
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return from_torch("ViT-base", model, image(), *target)


def gpt2(*target: str) -> Rows:
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False)
    return from_torch("distilgpt2, 256 tokens", model, RANDOM.integers(1000, 9000, (1, 256)), *target)


def smollm(arch: str, dtype: str) -> Rows:
    """The prompt's time to compile includes its run, and the compilation for decoding."""
    sample = runpy.run_path(str(Path(__file__).parents[1] / "samples/models/text.py"))
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"])
    story = "The mesh has sixteen clusters, and each of them multiplies its own tiles. " * 40
    prompt, count = transformers.AutoTokenizer.from_pretrained(folder)(story)["input_ids"][:512], 32
    steps = sample["generate"](*sample["load"](Path(folder), len(prompt) + count, dtype), prompt, count, arch)
    results, seconds = zip(*(timed(lambda: next(steps)) for _ in range(count)), strict=True)
    original = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    wanted = original.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)[0, len(prompt) :]
    verdict = f"{sum(own[0] == other for own, other in zip(results, wanted.tolist(), strict=False))} of {count} tokens"
    yield "SmolLM2-135M, prompt of 512", results[0][1], seconds[0], np.nan, verdict
    yield "SmolLM2-135M, decoding", results[-1][1], np.nan, seconds[-1], verdict


MODELS = {model.__name__: model for model in (minilm, resnet, vit, gpt2, smollm)}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(MODELS)))
@click.option("--arch", default="generic-4x4")
@click.option("--dtype", default="float32")
def main(names: tuple[str, ...], arch: str, dtype: str) -> None:
    rate = softhier.load_machine(arch).hbm_bytes_per_cycle
    for name in names or MODELS:
        for title, report, compiling, running, verdict in MODELS[name](arch, dtype):
            mmu, hbm = report.mmu_utilization, (report.hbm_read_bytes + report.hbm_write_bytes) / rate / report.cycles
            times = " | ".join("" if np.isnan(seconds) else f"{seconds:.0f} s" for seconds in (compiling, running))
            cells = f"{report.cycles:,} | {mmu:.0%} | {hbm:.0%} | {times}"
            print(f"| {title} | {arch} | {cells} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
