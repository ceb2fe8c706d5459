"""A seeded sample of ONNX's own node cases. `benchmarks/onnx_cases.py` runs them all."""

import random

import onnx_cases
import pytest

from softhier.errors import UnsupportedError

SAMPLES, CASES_IN_EACH = 12, 12


@pytest.mark.sampled
@pytest.mark.parametrize("number", range(SAMPLES))
def test_cases_pass_or_are_refused_by_name(number):
    names = sorted(onnx_cases.cases())
    random.Random(0).shuffle(names)
    refused = []
    for name in names[number * CASES_IN_EACH :][:CASES_IN_EACH]:
        try:
            onnx_cases.check(onnx_cases.cases()[name])
        except UnsupportedError as error:
            refused.append((name, str(error)))
    assert len(refused) <= CASES_IN_EACH // 2, refused


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["attention_4d_gqa_with_past_and_present", "causal_conv_with_state_silu"])
def test_float16_is_rounded_no_more_often_than_needed(name):
    if not (case := onnx_cases.cases().get(f"test_{name}_fp16_expanded")):
        pytest.skip("this version of onnx lacks the case")
    onnx_cases.check(case)
