"""What Python raises is an error here too, and what cannot be read is refused. Both name the line."""

import numpy as np
import pytest

import softhier
from softhier.errors import ProgramError, UnsupportedError
from softhier.scripts import run_script

from python_cases import function_from, small_kernel

X, K = np.array([[1.0, 2], [2, 4], [0, -1]]), np.array([100, 100, 0], np.int8)


def function_of(text):
    """Its first line is line 4."""
    return function_from("def f(x, k):\n" + "".join(f"    {line}\n" for line in text.split(" | ")))


RAISING = {
    "x[:, 0] = x[:, :1]": "4: ValueError: could not broadcast",
    "return x @ x": r"4: ValueError: shapes \(3, 2\) and \(3, 2\)",
    "return x[3]": "4: IndexError",
    "k += 0.5": "4: TypeError",
    "k[0] = 300": "4: OverflowError",
    "k[0] = x[1, 1] * 99": "4: OverflowError",
    "x[:] = 0 | assert k[2], 'none'": "5: AssertionError",
    "if k[0] > 9: |     raise KeyError(k) | while k[2] == 0: |     x += 1": "5: the program raises KeyError",
    "if k[0] > 9: |     x = x[0, 0, 0]": "5: IndexError",
    "if k[2]: |     y = x | return y": "6: UnboundLocalError",
    "for i in range(3): |     x[i] = x[i + 1] if k[0] else x[i]": "5: (IndexError|the simulator stopped)",
    "unused = x[k[0]]": "4: IndexError",
    "return x[k]": "4: IndexError",
    "return x[x > 0] @ x[x < 0]": "4: ValueError",
    "return int(np.log(x[2, 1]))": "4: OverflowError or ValueError",
    "return 1 / max(x[2, 1], 0)": "4: this is an error for 1 and 0",
    "for i in range(0, 2, k[2]): |     x += 1": "4: ValueError: range",
    "return 1 / float(k[2])": "4: ZeroDivisionError",
    "return math.sqrt(x[2, 1])": "4: ValueError: math domain error",
    "return k ** (k - 1)": "4: ValueError: Integers to negative",
    "return x[x > 9].max()": "4: ValueError: zero-size array",
    "return np.linalg.inv(x[:2])": "4: LinAlgError: Singular",
    "return np.linalg.cholesky(x[1:])": "4: LinAlgError: Matrix is not positive definite",
    "np.broadcast_to(x, (3, 2))[0] = 1": "4: ValueError: .* read-only",
}


@pytest.mark.parametrize("text", RAISING)
def test_pythons_errors_are_raised_and_lose_nothing(text):
    function, x, k = function_of(text), X.copy(), K.copy()
    with pytest.raises(Exception):  # noqa: B017  (The message says which.)
        function(X.copy(), K.copy())
    with pytest.raises(softhier.SoftHierError, match=rf"generated_\d+\.py:{RAISING[text]}"):
        small_kernel(function)(x, k)
    np.testing.assert_equal((x, k), (X, K))


def test_a_check_that_does_not_fail_is_no_error():
    function = function_of("if k[2]: |     raise KeyError | assert (x < 9).all() | return 1 / float(k[0])")
    assert small_kernel(function)(X, K) == 0.01


def test_a_python_integer_does_not_wrap_around():
    with pytest.raises(ProgramError, match="outgrows the chip's 64 bits"):
        small_kernel(function_of("n = 1 | for v in k[:2].repeat(5): |     n *= int(v) | return n"))(X, K)


@pytest.mark.parametrize(
    "text",
    [
        "return max(k[2], 90) * 2",
        "return math.log(max(np.float16(x[2, 1]), 1e-12))",
        "return np.array([max(np.float32(x[2, 1]), 0), np.float32(1)])",
        "return np.array([max(x[2, 1], 0), 1])",
        "return k * min(2, np.int64(k[0]))",
    ],
)
def test_a_path_on_which_a_python_number_would_give_another_result_is_refused(text):
    with pytest.raises(ProgramError, match=r"4: .*give it one type from the start"):
        small_kernel(function_of(text))(X, K)


REFUSED = {
    "return [1, 2][:k[0]]": r"4: `\[1, 2\]\[:k\[0\]\]` needs a value that is known when compiling",
    "return isinstance(max(x[0, 0], 0), int)": "4: the type of this number depends on the path taken",
    "print(x)": "4: a call to Python's print cannot run on the chip: move it out",
    "x += np.random.rand(2)": "4: random numbers cannot be drawn on the chip: draw them outside",
    "return np.linalg.svd(x)": "4: np.linalg.svd is not supported .*: write it with",
    "return np.pad(x, 1, 'median')": "4: np.pad with mode='median' is not supported: assign",
    "return np.sort(x, order='a')": "4: this call of np.sort is not supported .* it takes a, axis",
    "try: |     pass | finally: |     pass": "4: `try` is not supported: test",
    "yield x": "4: `yield` is not supported: return a list",
    "return x.view(np.int64)": "4: viewing an array as another type is not supported: convert",
    "y = x if k[0] else x[0] | return y": r"4: .* of shape \(3, 2\) on one path and .* of shape \(2,\) on another",
    "y = x if k[0] else x * 2 | y += 1": r"5: y may or may not share its memory .* take a \.copy\(\)",
    "rows = [] | while k[0]: |     rows.append(x)": "6: changing a list in a loop .* fill it in place",
    "wide = np.zeros((3, 3), np.int32) | wide[:] = k[:, None] @ k[None]": r"5: .*dtype=np.int32\)`.*astype\(np.int32\)",
    "return f(x, k) if k[0] else x": "4: recursion",
}


@pytest.mark.parametrize("text", REFUSED)
def test_refusals_name_the_line_the_construct_and_a_way_out(text):
    with pytest.raises(UnsupportedError, match=rf"generated_\d+\.py:{REFUSED[text]}"):
        softhier.to_sdfg(function_of(text), X, K)


def test_a_file_that_was_edited_after_loading_is_not_read(tmp_path):
    (path := tmp_path / "edited.py").write_text("def f(x):\n    return x + 1\n")
    function = run_script(path)["f"]
    path.write_text("def f(x):\n    return x - 1\n")
    with pytest.raises(UnsupportedError, match="has changed since it was loaded"):
        softhier.to_sdfg(function, X)
    path.write_text("def f(x):\n    return x * 100\n")
    np.testing.assert_array_equal(small_kernel(run_script(path)["f"])(X), X * 100)


STATE = {"table": np.zeros(2), "calls": []}


def test_nothing_outside_the_function_is_changed():
    def writes(x):
        STATE["table"] += x[0]

    def appends(x):
        STATE["calls"].append(x)

    for function in (writes, appends):
        with pytest.raises(UnsupportedError, match=r"test_errors.py:\d+: .*from outside"):
            softhier.to_sdfg(function, X)
    assert not STATE["calls"]
    assert not STATE["table"].any()
