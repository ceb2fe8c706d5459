"""Tells models from other programs, and loads what reads them. onnx and torch are needed only then."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import dace

from softhier.errors import ArgumentError, UnsupportedError
from softhier.frontend.program import UntypedError
from softhier.sdfg import weights
from softhier.sdfg.notes import ModelNote

if TYPE_CHECKING:
    from softhier.frontend.onnx.model import OnnxModel


class ValuesNeededError(UntypedError):
    """The model cannot be read before a call brings its inputs."""


class Model:
    """What `softhier.load_model` gives. It can stand wherever a program can."""

    name: str

    def for_call(self, positional: Sequence[Any], named: Mapping[str, Any]) -> tuple["OnnxModel", dict[str, Any]]:
        """The model that such a call runs, and the call's inputs by the names that its SDFG has."""
        raise NotImplementedError

    def returned(self, results: Any) -> Any:
        """What a call gives back, from the model's one output or the tuple of all."""
        return results


def _is_a(program: object, module: str, name: str) -> bool:
    return isinstance(program, getattr(sys.modules.get(module), name, ()))


def is_model(program: object) -> bool:
    kinds = ("onnx", "ModelProto"), ("onnx_ir", "Model"), ("torch.nn", "Module")
    return isinstance(program, str | os.PathLike | Model) or any(_is_a(program, *kind) for kind in kinds)


def load_model(model: Any, dtype: Any = None) -> Model:
    """Of an ONNX model, its file or a module of PyTorch. With `dtype`, such as float16, its floats run in that format.

    Its inputs and outputs keep their own types.
    """
    if not is_model(model):
        raise ArgumentError("dtype is for models: give a function its arrays in that format, or narrow its products")
    if isinstance(model, Model):
        if dtype is not None:
            raise ArgumentError("this model is loaded already: give load_model the dtype")
        return model
    try:
        from softhier.frontend.onnx.model import OnnxModel
    except ModuleNotFoundError as error:
        raise UnsupportedError(f"models need {error.name}: install softhier with its extra, as in '.[onnx]'") from None
    if _is_a(model, "torch.nn", "Module"):
        from softhier.frontend.torch_modules import TorchModule

        return TorchModule(model, dtype)
    return OnnxModel(model, dtype)


def _read_again(note: ModelNote) -> dace.SDFG:
    return load_model(note.file, note.dtype or None).for_call((), {})[0].to_sdfg(note.sizes, {})


weights.read_again = _read_again
