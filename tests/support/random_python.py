"""Draws functions that lean on Python's and NumPy's rules, and compares the simulator with Python.

They rebind and alias names, use views, axes of length one, mixed types and Python's numbers, in loops and branches.
`python tests/support/random_python.py FIRST LAST` tries a range of seeds.
"""

import collections
import copy
import random
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np

import softhier
from softhier.errors import UnsupportedError
from softhier.scripts import run_script

from helpers import machine

TYPES = ["float64"] * 3 + ["float32"] * 3 + ["int64", "int32", "int32", "float16", "int8", "uint8", "int16", "bool"]
# {a} and {b} are arrays, {s} a number, {x} either, {k} a small integer, {axis} an axis and {key} a subscript.
VIEWS = """{a}[{key}]; {a}[{key}]; {a}[{key}]; {a}.T; {a}.reshape(-1); {a}.ravel(); {a}.reshape(-1, 1)
    {a}.reshape(2, -1); np.flip({a}, {axis}); np.expand_dims({a}, {axis}); np.squeeze({a})
    np.swapaxes({a}, 0, -1); np.asarray({a}); {a}; np.split({a}, 2, {axis})[1]; np.array_split({a}, 2)[0]
    np.atleast_2d({a}); np.moveaxis({a}, 0, -1); np.rot90({a})"""
ARRAYS = """{a} + {x}; {x} - {a}; {a} * {x}; {a} // {k}; {a} % {k}; -{a}; abs({a}); {a} ** 2; {a} / 2; {a} > {x}
    {a} == {x}; {a} & {x}; {a} << 1; ~{a}; np.maximum({a}, {x}); np.minimum({x}, {a})
    np.where({a} > {s}, {x}, {x}); np.sign({a}); np.clip({a}, -1, 2); np.floor({a}); np.round({a})
    {a}.astype(np.{type}); {a}.copy(); {a}.flatten(); {a}[{key}]; {a}.sum({axis})
    {a}.max({axis}, keepdims=True); {a}.min({axis}); ({a} > 0).any({axis}); {a}.argmax({axis})
    np.cumsum({a}, {axis}); np.maximum.accumulate({a}); np.count_nonzero({a}, {axis}); np.diff({a}, axis={axis})
    {a} @ {b}; {a} @ {b}.T; np.outer({a}, {b}); np.dot({a}, {b}); np.einsum("...i,...i->...", {a}, {b})
    np.kron({a}, {b}); np.concatenate([{a}, {b}], {axis}); np.stack([{a}, {b}], {axis}); np.vstack(({a}, {b}))
    np.append({a}, {s}); np.repeat({a}, 2, {axis}); np.tile({a}, 2); np.roll({a}, {k}, {axis})
    np.roll({a}, {k}); np.pad({a}, 1); np.pad({a}, (1, 2), "{mode}"); np.triu({a}, {k} - 2); np.tril({a})
    np.diag({a}); np.diagonal({a}); np.delete({a}, 0, {axis})
    np.lib.stride_tricks.sliding_window_view({a}, 2, {axis}); np.broadcast_to({a}, (2, *{a}.shape))
    np.sort({a}, {axis}); np.argsort({a}, {axis}, kind="stable")
    np.take_along_axis({a}, np.argsort(-1.0 * {a}, kind="stable")[..., :1], -1)
    np.take({a}, [0, -1, 0], {axis}); {a}[{a} > {s}]; np.nonzero({a} > 0)[0]; {a}[({b} > 0).astype(int)]
    np.unique({a}); np.zeros_like({a}); np.full_like({a}, {k}); np.arange({a}.size).reshape({a}.shape)
    np.eye(len({a})); np.ones({a}.shape[-1]); np.array([{s}, {s}, 1]); np.array([2, 0, 1]); np.isin({a}, [1, 2])
    np.convolve({a}, [1, 2], "same"); np.searchsorted(np.sort({a}.ravel()), {b}); np.add.outer({a}, {b})
    np.insert({a}, 1, {s}); np.logical_xor({a}, {b})"""
# These keep the type and the shape of {a}, as does {c}.
ALIKE = """{c}; {c}.copy(); {a}[::-1]; np.roll({c}, 1); np.maximum({a}, {c}); {a} + {c}; {a} - 1
    {a} * ({c} > 0); np.sort({c}); np.where({a} > {s}, {c}, {a}); np.zeros_like({a})
    ({a} + {x}).astype({a}.dtype); np.flip({c}) * 1"""
NUMBERS = """{a}.sum(); {a}.max(); {a}.flat[0]; {a}.ravel()[-1]; {a}[{key}]; {s} + {s}; {s} * 2; {s} / 2
    {s} // 2; {s} % 3; -{s}; abs({s}); int({s}); float({s}); max({s}, {s}); min({s}, 1); {s} > {s}
    ({s} if {test} else {s}); ({s} or 2); len({a}); {a}.size; np.trace({a}); {a}.argmin(); {a}[{a} > 0].sum()
    sum(v for v in {a}.ravel()); np.float32({s})"""
UPDATES = """{a}[{key}] = {x}; {a}[{key}] = {x}; {a}[{key}] += {x}; {a}[...] = {b}; {a} += {x}; {a} -= {x}
    {a} *= {k}; {a}[{a} > {s}] = {s}; {a}[{b} > 0] += 1; np.add({a}, {x}, out={b})
    np.negative({a}, out={a}, where={b} > 0); np.add.at({a}, [0, 0, -1], 1); {a}[[0, -1]] = {a}[[-1, 0]]
    {a}.fill({k}); {a}.sort(); np.fill_diagonal({a}, {s}); {a}[{key}] = {a}[{key}]
    {a}[({b} > 0).astype(int).ravel()[:1]] = {s}"""
TESTS = "{a}.sum() > {s}; {a}.flat[0] > 0; {s} < {s}; ({a} > 1).any(); {s} > 0 and {a}.max() < 3; not {s}; 0 < {s} < 3"
ROUNDED = """np.tanh({a}); np.sqrt(abs({a})); {a} / 3; {a}.mean({axis}); {a}.var({axis})
    np.linalg.norm({a} * 1.0); np.exp({a} / 600); np.median({a}, {axis}); {s} / 3; np.hypot({a}, {x})
    {a} * 0.1 + {x}"""
# What the manual says is refused: things that depend on which way the chip goes.
PATH_DEPENDENT = (
    "still a Python",
    "path",
    "share its memory",
    "must be known when compiling",
    "known when compiling, but",
    "may change its length",
    "may or may not be one",
)


def _forms(text):
    return [form.strip() for line in text.splitlines() for form in line.split(";")]


def _indented(lines):
    return [f"    {line}" for line in lines]


def _is_exact(value):
    """Such numbers are added and compared without rounding, even in float16."""
    array = np.asarray(value)
    if array.dtype.kind in "iub":
        return array.size <= 200 and np.abs(array.astype(float)).max(initial=0) < 400
    return array.dtype.kind == "f" and array.size <= 200 and bool(np.all((np.abs(array) < 64) & (array * 4 % 1 == 0)))


class Drawn:
    """Each statement is tried in Python as it is drawn, and kept if it works and its values stay exact."""

    def __init__(self, seed):
        self.rng, values = random.Random(seed), np.random.default_rng(seed)
        rows, cols = self.rng.randint(1, 4), self.rng.randint(2, 6)
        shapes = [(rows, cols), self.rng.choice([(rows, cols), (cols,), (rows, 1), (cols, rows), (2, rows, cols)])]
        shapes[1] = shapes[1] if self.rng.random() < 0.7 else shapes[0]
        types = self.rng.choices(TYPES, k=2) if self.rng.random() < 0.5 else [self.rng.choice(TYPES)] * 2
        self.arguments = [
            (values.integers(0 if dtype in ("uint8", "bool") else -4, 2 if dtype == "bool" else 5, shape)).astype(dtype)
            for shape, dtype in zip(shapes, types, strict=True)
        ]
        self.arguments.append(self.rng.choice([2, 0.5, np.float32(1.5), np.int32(-1), np.float64(2), True]))
        self.lines, self.counters, self.count = [], [], 0
        self.variables = self._run([])
        for _ in range(self.rng.randint(2, 4)):
            self._add(lambda: self._statement(0))
        self.raises = self.rng.random() < 0.05 and self._add_fault()
        results = self.rng.sample(list(self.variables)[-4:], 2)
        self.is_rounded = self.rng.random() < 0.25 and not self.raises
        if self.is_rounded:
            self._add(lambda: [f"last = {self._filled(ROUNDED)}"], may_round=True)
            results += ["last"] if "last" in self.variables else []
        self.source = self._source([*self.lines, f"return {', '.join(results)}"])

    @staticmethod
    def _source(lines):
        return "\n".join(["import numpy as np", "", "", "def drawn(a, b, s):", *_indented(lines), ""])

    def _run(self, lines):
        """The variables after these lines, or None if any value on the way is not exact."""
        names, seen = {}, []

        def watch(frame, event, argument):
            if frame.f_code.co_name != "drawn":
                return None
            seen.append(all(map(_is_exact, frame.f_locals.values())))
            if len(seen) > 400:
                raise TimeoutError
            return watch

        exec(self._source([*lines, "return locals()"]), names)
        before = sys.gettrace()
        sys.settrace(watch)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                variables = dict(names["drawn"](*copy.deepcopy(self.arguments)))
        finally:
            sys.settrace(before)
        self.is_exact = all(seen)
        return variables

    def _add(self, draw, may_round=False):
        for _ in range(60):
            self.counters, known = [], dict(self.variables)
            try:
                lines = draw()
                variables = self._run([*self.lines, *lines])
            except Exception:
                variables = None
            if variables and (self.is_exact or may_round):
                self.lines, self.variables = [*self.lines, *lines], variables
                return
            self.variables = known

    def _add_fault(self):
        for _ in range(20):
            line = self._filled(self.rng.choice([ARRAYS, UPDATES]))
            line = line if "=" in line.replace("==", "").partition("(")[0] else f"b[...] = np.sum({line}) > 0"
            try:
                self._run([*self.lines, line])
            except (ValueError, IndexError, TypeError, OverflowError):
                self.lines.append(line)
                return True
            except Exception:
                continue
        return False

    def _names(self, are_arrays):
        return [name for name, value in self.variables.items() if isinstance(value, np.ndarray) == are_arrays]

    def _key(self):
        def end():
            return self.rng.choice(
                ["", "", "", "1", "2", "-1", "-2", "9", *self.counters, *(f"{i} + 1" for i in self.counters)]
            )

        def entry():
            places = [
                "0",
                "1",
                "-1",
                *self.counters * 3,
                *(f"{i} - 1" for i in self.counters),
                *(f"{i} % 2" for i in self.counters),
            ]
            slices = [f"{end()}:{end()}", f"{end()}:{end()}", ":", f"{end()}::{self.rng.choice([2, -1, -2])}"]
            from_data = ["int(a.flat[0] > 0)", ":int(a.flat[0])", "int(b.flat[-1]):"]
            return self.rng.choice([*places, *slices * 2, "None", "...", "[0, -1]", self.rng.choice(from_data)])

        return ", ".join(entry() for _ in range(self.rng.choice([1, 1, 2, 2, 3])))

    def _alike(self, name):
        kinds = {other: (self.variables[other].dtype, self.variables[other].shape) for other in self._names(True)}
        return [other for other in kinds if kinds[other] == kinds[name] and other != name] or [name]

    def _filled(self, forms, first=None):
        rng, arrays = self.rng, self._names(True)
        first = first or rng.choice(arrays)

        def number():
            return rng.choice([*self._names(False) * 2, *self.counters * 2, "1", "2", "0.5", "-1"])

        parts = {
            "a": lambda: first,
            "b": lambda: rng.choice(arrays),
            "c": lambda: rng.choice(self._alike(first)),
            "s": number,
            "x": lambda: rng.choice([rng.choice(arrays), number()]),
            "k": lambda: rng.randint(1, 3),
            "axis": lambda: rng.choice([0, -1, 1]),
            "type": lambda: rng.choice(TYPES),
            "mode": lambda: rng.choice(["edge", "reflect", "wrap", "symmetric"]),
            "key": self._key,
            "test": lambda: self._filled(TESTS),
        }
        return rng.choice(_forms(forms)).format_map(type("Parts", (), {"__getitem__": lambda _, key: parts[key]()})())

    def _target(self, is_array, is_nested):
        """An old name or a new one. Inside a loop or a branch, old ones are the interesting case."""
        old = self._names(is_array)
        self.count += 1
        return self.rng.choice(old) if old and self.rng.random() < (0.8 if is_nested else 0.3) else f"v{self.count}"

    def _statement(self, depth):
        rng, is_nested = self.rng, depth > 0
        kind = rng.choice(
            ["view", "array", "array", "number", "update", "update", "swap", "step"]
            + ["for", "for", "if", "while"] * (2 - depth > 0)
        )
        if kind in ("view", "array") and is_nested and rng.random() < 0.85:
            name = rng.choice(self._names(True))
            return [f"{name} = {self._filled(ALIKE, name)}"]
        if kind in ("view", "array"):
            return [f"{self._target(True, is_nested)} = {self._filled(VIEWS if kind == 'view' else ARRAYS)}"]
        if kind == "number":
            return [f"{self._target(False, is_nested)} = {self._filled(NUMBERS)}"]
        if kind == "update":
            return [self._filled(UPDATES)]
        if kind == "swap":
            first = rng.choice(self._names(True))
            second = rng.choice(self._alike(first) if is_nested else self._names(True))
            return [f"{first}, {second} = {second}, {first}"]
        if kind == "step":
            name = rng.choice(self._names(False))
            return [
                rng.choice(
                    [
                        f"{name} += {self._filled(NUMBERS)}",
                        f"{name} = {name} + {self._filled('{s}' if is_nested else '{x}')}",
                    ]
                )
            ]
        return self._compound(kind, depth)

    def _compound(self, kind, depth):
        rng = self.rng
        self.count += 1
        name, start = (
            f"i{self.count}",
            [f"t{self.count} = {rng.choice(['0', '0.0', '1'])}"] if rng.random() < 0.4 else [],
        )
        self.variables |= {f"t{self.count}": 0} if start else {}

        def block(jumps):
            lines = [line for _ in range(rng.randint(1, 2)) for line in self._statement(depth + 1)]
            if jumps and rng.random() < 0.25:
                jump = [f"if {self._filled(TESTS)}:", f"    {rng.choice(jumps)}"]
                lines = [*jump, *lines] if rng.random() < 0.5 else [*lines, *jump]
            return _indented(lines)

        if kind == "if":
            return [
                *start,
                f"if {self._filled(TESTS)}:",
                *block([]),
                *(["else:", *block([])] if rng.random() < 0.5 else []),
            ]
        if kind == "while":
            test = f"{name} < 3 and {self._filled(TESTS)}" if rng.random() < 0.5 else f"{name} < {rng.randint(2, 3)}"
            return [*start, f"{name} = 0", f"while {test}:", f"    {name} += 1", *block(["break", "continue"])]
        array = rng.choice(self._names(True))
        items = rng.choice(
            ["range(2)", "range(3)", "range(1, 4)", "range(2, -1, -1)", f"range(len({array}))", "range(int(a.flat[0]))"]
        )
        self.counters.append(name)
        body = block(["break", "continue"])
        self.counters.pop()
        return [*start, f"for {name} in {items}:", *body]


def assert_same(wanted, given, is_rounded):
    """A number's type may depend on the path taken, and then the chip has one that holds both."""
    if isinstance(wanted, np.ndarray):
        assert isinstance(given, np.ndarray)
        assert (given.dtype, given.shape) == (wanted.dtype, wanted.shape)
    if is_rounded and np.asarray(wanted).dtype.kind == "f":
        tolerance = 16 * max(float(np.finfo(np.asarray(value).dtype).eps) for value in (wanted, given))
        np.testing.assert_allclose(given, wanted, tolerance, tolerance)
    else:
        np.testing.assert_array_equal(given, wanted)


def check(seed, folder, compiled=None):
    """Gives "same", "raises" or "refused"."""
    drawn, path = Drawn(seed), Path(folder, f"drawn_{seed}.py")
    path.write_text(drawn.source)
    function, rng = run_script(path)["drawn"], random.Random(seed)
    kernel = (
        compiled(function)
        if compiled
        else softhier.compile(function, machine(mesh__x=rng.randint(1, 3), mesh__y=rng.randint(1, 2)), perturb=seed)
    )
    ours, theirs = copy.deepcopy(drawn.arguments), copy.deepcopy(drawn.arguments)
    try:
        results = kernel(*ours)
    except softhier.SoftHierError as error:
        assert f"{path.name}:" in str(error), error
        if drawn.raises:
            return "raises"
        if isinstance(error, UnsupportedError) and any(words in str(error) for words in PATH_DEPENDENT):
            return "refused"
        if "one type from the start" in str(error):  # The call has found that it takes such a path.
            return "refused"
        raise
    assert not drawn.raises, "Python raises an exception, and the kernel does not"
    for at, (wanted, given) in enumerate(zip([*theirs, *function(*theirs)], [*ours, *results], strict=True)):
        assert_same(wanted, given, drawn.is_rounded and at == len(ours) + 2)
    return "same"


def main(first, last, compiled=None):
    outcomes = collections.Counter()
    for seed in range(first, last + 1):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                outcomes[check(seed, scratch, compiled)] += 1
            except Exception:
                outcomes["FAILED"] += 1
                drawn = Drawn(seed)
                types = [f"{np.asarray(value).dtype}{list(np.shape(value))}" for value in drawn.arguments]
                print(
                    seed, "FAILED", *types, drawn.source[20:], traceback.format_exc(limit=-1, chain=False), flush=True
                )
        if seed % 100 == 99 or seed == last:
            print(f"up to {seed}: {dict(outcomes)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]))
