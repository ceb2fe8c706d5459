"""Draws programs made of a network's layers, for random_programs.py. Most of them have something to fuse."""

import random

import numpy as np

ACTIVATIONS = ["np.maximum({0}, 0)", "np.tanh({0})", "({0} / (1 + np.exp(-{0})))", "(0.5 * {0})", "np.abs({0})"]


class Layers:
    """Each line gives a new matrix or overwrites one, and keeps the values near 1."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.dtype = rng.choice(["float32", "float64"])
        self.tolerance = {"float32": 2e-4, "float64": 1e-9}[self.dtype]
        self.lengths = [rng.randint(1, rng.choice([6, 40, 150])) + 1 for _ in range(3)]
        self.batch = (rng.randint(2, 5),) * (rng.random() < 0.25)
        self.arrays, self.known, self.body, self.indent = {}, {}, [], ""
        self._given((self._length(), self._length()))
        for _ in range(rng.randint(1, 4)):
            rng.choice([self._layer] * 6 + [self._loop])()
        last = list(self.known)[-1]
        results = dict.fromkeys([last, rng.choice([last, last, *self.known])])
        self.body.append(f"return {', '.join(f'{name} * 1' if name in self.arrays else name for name in results)}")
        self.changes = {"mesh__x": rng.randint(1, 5), "mesh__y": rng.randint(1, 5)}
        self.changes |= {"noc__flow_control": rng.random() < 0.7, "noc__multicast": rng.random() < 0.7}
        self.changes |= {"l1__bytes": rng.choice([393216, 100000, 40000, 12000])}
        self.changes |= {"routes": [["hbm", "l1"], ["l1", "hbm"]]} if rng.random() < 0.1 else {}
        self.arch = rng.choice(["generic-4x4"] * 5 + ["softhier-4x4"])

    @property
    def source(self):
        arguments = ", ".join(f"{name}: dace.{self.dtype}{list(shape)}" for name, shape in self.arrays.items())
        lines = "".join(f"    {line}\n" for line in self.body)
        return f"import dace\nimport numpy as np\n\n@dace.program\ndef drawn({arguments}):\n{lines}"

    def inputs(self):
        rng = np.random.default_rng(0)
        return {name: rng.uniform(-1, 1, shape).astype(self.dtype) for name, shape in self.arrays.items()}

    def _length(self):
        return self.rng.choice(self.lengths)

    def _argument(self, shape):
        self.arrays[name := f"w{len(self.arrays)}"] = shape
        return name

    def _given(self, shape):
        self.known[name := self._argument(self.batch + shape)] = shape
        return name

    def _matrix(self, shape):
        fitting = [name for name, found in self.known.items() if found == shape]
        return self.rng.choice(fitting) if fitting and self.rng.random() < 0.6 else self._given(shape)

    def _let(self, value, shape):
        self.known[name := f"t{len(self.body)}"] = shape
        self.body.append(f"{self.indent}{name} = {value}")
        return name

    def _product(self, left, cols):
        (rows, depth), rng = self.known[left], self.rng
        if rng.random() < 0.6:
            return self._let(f"{left} @ {self._matrix((depth, cols))} * {depth**-0.5:.3f}", (rows, cols))
        letter, right = "b" * len(self.batch), self._matrix((cols, depth))
        return self._let(
            f"np.einsum('{letter}ik,{letter}jk->{letter}ij', {left}, {right}) * {depth**-0.5:.3f}", (rows, cols)
        )

    def _along(self, function, value, is_row=True):
        return f"np.{function}({value}, axis={len(self.batch) + is_row}, keepdims=True)"

    def _weights(self, x):
        return self._let(f"np.exp({self.rng.choice(['', '2 * '])}({x} - {self._along('max', x)}))", self.known[x])

    def _layer(self, x=None):
        x = x or self.rng.choice([*[list(self.known)[-1]] * 6, *self.known])
        shape = self.known[x]
        kinds = [self._dense, self._dense, self._gated, self._softmax, self._norm, self._attention, self._attention]
        return self.rng.choice([*kinds, self._residual, self._turned, self._shifted, self._overwritten])(x, *shape)

    def _dense(self, x, rows, _):
        y = self._product(x, cols := self._length())
        y = self._let(f"{y} + {self._argument(self.rng.choice([(cols,), (rows, 1)]))}", (rows, cols))
        return self._let(self.rng.choice(ACTIVATIONS).format(y), (rows, cols))

    def _gated(self, x, rows, cols):
        gate, value = (self._product(x, hidden) for hidden in [self._length()] * 2)
        return self._product(
            self._let(f"{self.rng.choice(ACTIVATIONS).format(gate)} * {value}", self.known[gate]), cols
        )

    def _softmax(self, x, *shape):
        weights = self._weights(x)
        return self._let(f"{weights} / {self._along('sum', weights)}", shape)

    def _norm(self, x, *shape):
        is_row = self.rng.random() < 0.7
        centred = self._let(f"{x} - {self._along('mean', x, is_row)}", shape)
        spread = self._along("mean", f"{centred} * {centred}", is_row)
        return self._let(f"{centred} / np.sqrt({spread} + 0.5) * {self._argument(shape[1:])}", shape)

    def _attention(self, x, rows, _):
        weights = self._weights(self._product(x, self._length()))
        total, cols = self._along("sum", weights), self._length()
        values = self._matrix((self.known[weights][1], cols))
        forms = [f"({weights} @ {values}) / {total}", f"({weights} / {total}) @ {values}"]
        return self._let(self.rng.choice(forms), (rows, cols))

    def _residual(self, x, *shape):
        return self._let(f"0.5 * ({x} + {self._matrix(shape)})", shape)

    def _turned(self, x, rows, cols):
        turned = f"np.transpose({x}, (0, 2, 1))" if self.batch else f"{x}.T"
        return self._let(f"{turned} + {self._matrix((cols, rows))}", (cols, rows))

    def _shifted(self, x, *shape):
        return self._let(f"0.5 * ({x} + {x}[{':, ' * self.rng.randint(0, len(self.batch) + 1)}::-1])", shape)

    def _overwritten(self, x, *shape):
        target = self._matrix(shape)
        self.body.append(f"{self.indent}{target}[:] = 0.5 * ({self._product(x, shape[1])} + {target})")
        return target

    def _loop(self):
        state, before = self.rng.choice(list(self.known)), dict(self.known)
        self.body.append(f"for turn{len(self.body)} in range({self.rng.randint(2, 4)}):")
        self.indent = "    "
        last = self._layer(state)
        rows, cols = self.known[state]
        last = last if self.known[last][0] == rows else self._turned(last, *self.known[last])
        last = last if self.known[last][1] == cols else self._product(last, cols)
        self.body.append(f"    {state}[:] = np.tanh({last})")
        self.indent, self.known = (
            "",
            {**{name: shape for name, shape in before.items() if name != state}, state: (rows, cols)},
        )
