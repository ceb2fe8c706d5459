"""Draws programs with masks, padding, lengths from data, gathers and sorts, for random_programs.py."""

import random

import numpy as np

HEAD = """import dace
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

def softmax(x):
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True)

"""
EPILOGUES = ["{0}", "{0}", "np.maximum({0}, 0)", "np.tanh({0}) * 0.5", "{0} * 0.5 + 0.25"]


class Irregular:
    """One layer in one of the ways in which people write it. Its values stay near 1, and only exact ones decide."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.values = np.random.default_rng(seed)
        self.dtype = rng.choice(["float32", "float32", "float64", "float16"])
        self.tolerance = {"float16": 4e-2, "float32": 2e-4, "float64": 1e-9}[self.dtype]
        self.arrays = {}
        kinds = [self._attention, self._triangle, self._masked_elements, self._convolution, self._guarded_convolution]
        kinds += [self._pooling, self._length_from_data, self._gathered, self._experts, self._sparse, self._ordered]
        kinds += [self._small_products, self._compaction]
        self.body = kinds[seed % len(kinds)]()
        self.changes = {"mesh__x": rng.randint(1, 5), "mesh__y": rng.randint(1, 5)}
        self.changes |= {"noc__flow_control": rng.random() < 0.7, "noc__multicast": rng.random() < 0.7}
        self.changes |= {"l1__bytes": rng.choice([393216, 100000, 40000, 16000])}
        self.changes |= {"routes": [["hbm", "l1"], ["l1", "hbm"]]} if rng.random() < 0.1 else {}
        self.arch = rng.choice(["generic-4x4"] * 4 + ["softhier-4x4"])

    @property
    def source(self):
        lines = "".join(f"    {line}\n" for line in self.body)
        return f"{HEAD}def drawn({', '.join(self.arrays)}):\n{lines}"

    def inputs(self):
        return {name: values.copy() for name, values in self.arrays.items()}

    def _floats(self, name, *shape, depth=1):
        self.arrays[name] = (self.values.uniform(-1, 1, shape) / depth**0.5).astype(self.dtype)

    def _integers(self, name, values):
        self.arrays[name] = np.asarray(values, self.rng.choice([np.int32, np.int64]))

    def _length(self, least, most):
        length = self.rng.randint(least, most)
        return self.rng.choice([length, max(least, length // 16 * 16)])

    def _epilogue(self, value):
        return self.rng.choice(EPILOGUES).format(value)

    def _condition(self, i, j, size):
        """It holds on the diagonal."""
        rng, width = self.rng, self.rng.randint(1, size)
        block = rng.choice([8, 16, 50])
        forms = ["{i} >= {j}", "{j} <= {i} + {w}", "{i} <= {j}", "({i} >= {j}) & ({i} - {j} < {w})"]
        forms += ["abs({i} - {j}) <= {w}", "({j} <= {i}) | ({j} < {w})", "{i} // {b} == {j} // {b}"]
        forms += ["{j} // {b} <= {i} // {b}", "({i} - {j}) % 3 == 0", "2 * {i} >= {j}"]
        return rng.choice(forms).format(i=i, j=j, w=width, b=block)

    def _attention(self):
        rng, heads = self.rng, self.rng.choice([(), (2,), (3,)])
        rows, depth = self._length(2, 300), self._length(8, 48)
        keys = rows + rng.choice([0, 0, rng.randint(1, 200)])
        self._floats("q", *heads, rows, depth, depth=depth)
        self._floats("k", *heads, keys, depth)
        self._floats("v", *heads, keys, depth)
        hidden = rng.choice(["-np.inf", "-np.inf", "-1e4"])
        positions = f"i, j = np.arange({keys - rows}, {keys})[:, None], np.arange({keys})"
        shown, shift = self._condition("i", "j", keys), keys - rows
        masking = rng.choice(
            [
                [f"s = np.where({shown}, s, {hidden})"],
                [f"s = s + np.where({shown}, 0, {hidden}).astype(s.dtype)"],
                [f"s = s + np.triu(np.full(({rows}, {keys}), {hidden}, s.dtype), k={shift + 1})"],
                [f"s = np.where(np.tri({rows}, {keys}, {shift}, dtype=bool), s, {hidden})"],
                [f"s[..., ~({shown})] = {hidden}"],
            ]
        )
        return [positions, "s = q @ k.swapaxes(-1, -2)", *masking, f"return {self._epilogue('(softmax(s) @ v)')}"]

    def _triangle(self):
        rng = self.rng
        n, k = self._length(40, 90), self._length(33, 60)
        self._floats("a", n, k, depth=k)
        self._floats("b", k, n)
        self._floats("c", n, n)
        self._floats("t", n, n, depth=n)
        shift, half = rng.randint(-9, 9), rng.choice(["np.tril", "np.triu"])
        span = rng.choice(["i + 1", f"i, {n}", "i", f"max(0, i - 20), min({n}, i + 7)"])
        part = rng.choice([":i + 1", "i:", "i + 1:", "max(0, i - 9):i + 1"])
        rows = f"for i in range({n}):"
        return rng.choice(
            [
                [f"return {half}(a @ b, {shift})"],
                [f"return {self._epilogue(f'({half}(t, {shift}) @ c)')}"],
                [f"return c @ {half}(t, {shift}) + {half}(c)"],
                [f"return {half}(a @ b, {shift}) @ t"],
                [rows, f"    c[i, {part}] += a[i] @ b[:, {part}]"],
                [rows, f"    c[i, {part}] = a[i] @ b[:, {part}]", f"    c[{part}, i] = c[i, {part}]"],
                [rows, f"    a[i] += t[i, {part}] @ b.T[{part}]"],
                [rows, f"    c[i] += t[i, {part}] @ c[{part}] / 8"],
                [rows, f"    for j in range({span}):", "        c[i, j] = 0.5 * c[i, j] + a[i] @ b[:, j]"],
                [
                    rows,
                    f"    for j in range({n}):",
                    f"        if {self._condition('i', 'j', n)}:",
                    "            " + rng.choice(["c[i, j] += a[i] @ b[:, j]", "a[i] += t[i, j] * b[:, j]"]),
                ],
            ]
        )

    def _masked_elements(self):
        rows, cols = self._length(2, 400), self._length(2, 400)
        self._floats("x", rows, cols)
        self._floats("y", rows, cols)
        shown, axis = self._condition("i", "j", cols), self.rng.choice([0, 1, None])
        uses = [f"y[:] = np.where({shown}, np.tanh(x), y)", f"y[{shown}] = 0.5", f"return x * ({shown}) + y"]
        uses += [f"return np.sum(np.where({shown}, x, 0), axis={axis}) / 30"]
        uses += [f"return np.max(np.where({shown}, x, -np.inf), axis={axis})"]
        uses += [f"np.add(x, y, out=y, where={shown})", f"return np.where({shown}, x, 1) * np.triu(y)"]
        return [f"i, j = np.arange({rows})[:, None], np.arange({cols})", self.rng.choice(uses)]

    def _image(self, channels, is_last):
        self.height, self.width = self.rng.randint(7, 24), self.rng.randint(7, 24)
        plane, batch = (self.height, self.width), self.rng.randint(1, 3)
        self._floats("x", batch, *((*plane, channels) if is_last else (channels, *plane)))
        return batch

    def _padded(self, is_last, fill):
        """Lines that make `p`, and its height and width."""
        top, bottom, left, right = (self.rng.randint(0, 2) for _ in range(4))
        widths = [(0, 0), (top, bottom), (left, right)]
        widths.insert(3 if is_last else 1, (0, 0))
        shape = tuple(n + sum(width) for n, width in zip(self.arrays["x"].shape, widths, strict=True))
        box = ", ".join(f"{a}:{n - b}" for n, (a, b) in zip(shape, widths, strict=True))
        forms = [[f"p = np.pad(x, {widths}, constant_values={fill})"]] * 2
        forms += [[f"p = np.full({shape}, {fill}, x.dtype)", f"p[{box}] = {self.rng.choice(['x', '0.5 * x'])}"]]
        return self.rng.choice(forms), self.height + top + bottom, self.width + left + right

    def _windows(self, is_last, height, width):
        """The taps, all windows as a view, and the elements of tap `r, s` as a slice."""
        rng = self.rng
        taps, stride, gap = (rng.randint(1, 3), rng.randint(1, 3)), rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 2])
        reach = tuple(gap * (n - 1) + 1 for n in taps)
        lead = ":, " if is_last else ":, :, "
        view = f"sliding_window_view(p, {reach}, axis={(1, 2) if is_last else (2, 3)})"
        view += f"[{lead}::{stride}, ::{stride}, ..., ::{gap}, ::{gap}]"
        ends = (n - r + 1 for n, r in zip((height, width), reach, strict=True))
        shifts = ", ".join(f"{gap} * {at}:{gap} * {at} + {n}:{stride}" for at, n in zip("rs", ends, strict=True))
        return taps, view, f"p[{lead}{shifts}]"

    def _convolution(self):
        rng, is_last = self.rng, self.rng.random() < 0.5
        groups, own, filters = rng.choice([1, 1, 1, 2, 4]), rng.choice([1, 3, 8, 32, 40]), self._length(1, 48)
        self._image(groups * own, is_last)
        lines, height, width = self._padded(is_last, 0)
        taps, view, tap = self._windows(is_last, height, width)
        image, result = ("nhwc", "nhwf") if is_last else ("nchw", "nfhw")
        order = rng.choice(["rscf", "fcrs"])
        lengths = {"r": taps[0], "s": taps[1], "c": own, "f": filters, "g": groups}
        self._floats("w", *map(lengths.get, "g" * (groups > 1) + order), depth=own * taps[0] * taps[1])
        weight, pair = ("w[r, s]", "cf") if order == "rscf" else ("w[:, :, r, s]", "fc")
        term = f"np.einsum('{image},{pair}->{result}', {tap}, {weight})"
        if groups > 1:
            at = image.index("c")
            lines += [f"v = {view}", f"v = v.reshape(*v.shape[:{at}], {groups}, {own}, *v.shape[{at + 1}:])"]
            formula = f"{image.replace('c', 'gc')}rs,g{order}->{result.replace('f', 'gf')}"
            return [*lines, "return " + self._epilogue(f"np.einsum('{formula}', v, w)")]
        lines += rng.choice(
            [
                [f"y = np.einsum('{image}rs,{order}->{result}', {view}, w)"],
                [f"y = sum({term} for r in range({taps[0]}) for s in range({taps[1]}))"],
                [
                    "r = s = 0",
                    f"y = np.zeros_like({term})",
                    f"for r in range({taps[0]}):",
                    f"    for s in range({taps[1]}):",
                    f"        y += {term}",
                ],
            ]
        )
        return [*lines, f"return {self._epilogue('y')}"]

    def _guarded_convolution(self):
        rng, (channels, filters) = self.rng, (self._length(4, 24), self._length(8, 40))
        batch, stride = self._image(channels, is_last=True), rng.choice([1, 2])
        rows, cols = (self.height + stride - 1) // stride, (self.width + stride - 1) // stride
        self._floats("w", 3, 3, channels, filters, depth=9 * channels)
        self._floats("y", batch, rows, cols, filters)
        inside, update = f"0 <= u < {self.height} and 0 <= v < {self.width}", "y[:, i, j] += x[:, u, v] @ w[r, s]"
        body = rng.choice(
            [[f"if {inside}:", f"    {update}"], [f"if not ({inside}):", "    continue", update]],
        )
        body = [f"u, v = {stride} * i + r - 1, {stride} * j + s - 1", *body]
        loops = [f"for {name} in range({n}):" for name, n in zip("ijrs", (rows, cols, 3, 3), strict=True)]
        return [*("    " * depth + loop for depth, loop in enumerate(loops)), *(16 * " " + line for line in body)]

    def _pooling(self):
        rng, is_last, channels = self.rng, self.rng.random() < 0.5, self._length(1, 70)
        self._image(channels, is_last)
        kind = rng.choice(["max", "mean", "depthwise"])
        lines, height, width = self._padded(is_last, "-np.inf" if kind == "max" else rng.choice([0, 0.5]))
        taps, view, _ = self._windows(is_last, height, width)
        self._floats("w", channels, *taps)
        image = "nhwc" if is_last else "nchw"
        value = f"np.einsum('{image}rs,crs->{image}', {view}, w)" if kind == "depthwise" else None
        return [*lines, f"return {self._epilogue(value or f'{view}.{kind}(axis=(-2, -1))')}"]

    def _length_from_data(self):
        rng = self.rng
        heads, rows, room, depth = rng.randint(1, 4), self._length(1, 70), self._length(3, 700), self._length(8, 64)
        self._floats("q", heads, rows, depth, depth=depth)
        self._floats("k", heads, room, depth)
        self._floats("v", heads, room, depth)
        self._integers("n", [rng.choice([1, room, rng.randint(1, room), rng.randint(1, room)]) for _ in range(heads)])
        scores, each = "q @ k.swapaxes(1, 2)", f"for h in range({heads}):"
        return rng.choice(
            [
                ["return softmax(q @ k[:, :n[0]].swapaxes(1, 2)) @ v[:, :n[0]]"],
                ["first = max(0, n[0] - 40)", "return softmax(q @ k[:, first:n[0]].swapaxes(1, 2)) @ v[:, first:n[0]]"],
                [f"return softmax(np.where(np.arange({room}) < n[0], {scores}, -np.inf)) @ v"],
                [f"return softmax(np.where(np.arange({room}) < n[:, None, None], {scores}, -np.inf)) @ v"],
                [each, "    q[h] = softmax(q[h] @ k[h, :n[h]].T) @ v[h, :n[h]]"],
                [f"return {self._epilogue('(k[0, :n[0] - 1] @ q[0].T)')}"],
                ["return k[0, :n[0] - 1].T @ v[0, :n[0] - 1] / 16"],
                ["v[0, :n[0]] += np.tanh(k[0, :n[0]] @ q[0].T) @ q[0]"],
            ]
        )

    def _gathered(self):
        rng = self.rng
        room, count, depth, cols = (self._length(8, most) for most in (300, 200, 200, 130))
        self._floats("x", room, depth)
        self._floats("w", depth, cols, depth=depth)
        self._floats("y", room, cols)
        self._integers("at", self.values.integers(-room, room, count))
        self._integers("distinct", self.values.permutation(room)[:count])
        self._integers("inner", self.values.integers(0, depth, min(count, depth)))
        self.arrays["chosen"] = self.values.random(room) < rng.choice([0, 0.1, 0.5, 1])
        uses = [f"return {self._epilogue('(x[at] @ w)')}", "return x[at].T @ y[at] / 16", "return x[chosen] @ w"]
        uses += [
            "y[distinct] = x[distinct] @ w",
            "y[distinct] += np.tanh(x[distinct] @ w)",
            "y[chosen] = x[chosen] @ w",
        ]
        uses += ["np.add.at(y, at, x[at] @ w)", "return x[:, inner] @ w[inner]", "return x @ x[at].T / 16"]
        return [rng.choice(uses)]

    def _experts(self):
        rng = self.rng
        tokens, width, hidden = (self._length(least, most) for least, most in ((8, 150), (40, 100), (40, 130)))
        experts, chosen = rng.randint(2, 6), rng.randint(1, 2)
        self._floats("x", tokens, width)
        self._floats("up", experts, width, hidden, depth=width)
        self._floats("down", experts, hidden, width, depth=hidden)
        self._floats("logits", tokens, experts)
        self.arrays["logits"][:, 0] -= rng.choice([0, 9])  # Then nobody chooses the first.
        if rng.random() < 0.3:
            return self._token_by_token(width)
        if rng.random() < 0.5:
            return self._given_groups(tokens, experts, width)
        layer = "(np.maximum(x[rows] @ up[e], 0) @ down[e])"
        body = rng.choice(
            [
                ["rows, slot = np.nonzero(top == e)", f"y[rows] += gates[rows, slot][:, None] * {layer}"],
                ["rows = np.any(top == e, axis=1)", f"y[rows] += {layer}"],
                ["rows = np.flatnonzero(top[:, 0] == e)", "if len(rows):", f"    y[rows] = {layer}"],
            ]
        )
        return [
            f"top = np.argsort(logits, axis=-1, kind='stable')[:, -{chosen}:]",
            "gates = softmax(np.take_along_axis(logits, top, axis=-1))",
            "y = np.zeros_like(x)",
            f"for e in range({experts}):",
            *(f"    {line}" for line in body),
            "return y",
        ]

    def _given_groups(self, tokens, experts, width):
        """A group may be empty, and may name a row twice."""
        rng, most = self.rng, self._length(60, 150)
        self._floats("y", tokens, width)
        self._floats("z", experts, most, width)
        self._integers("lists", self.values.integers(-tokens, tokens, (experts, most)))
        self._integers("sizes", self.values.integers(0, most + 1, experts) * self.values.integers(0, 4, experts) // 3)
        rows = rng.choice(["x[rows]", "x[rows]", "z[e, :n]", "y[rows]"])
        layer = rng.choice(["np.tanh({0} @ up[e]) @ down[e]", "(({0} @ up[e]) * ({0} @ up[0])) @ down[e]"]).format(rows)
        uses = ["y[rows] += h", "y[rows] = h", "y[rows] = 0.5 * y[rows] - h * logits[rows, :1]", "z[e, :n] = h"]
        uses += ["np.add.at(y, rows, h / 4)", "z[0, :n] += h", "y[rows] = y[rows[::-1]] + h", "y[rows, 1:] = h[:, :-1]"]
        uses += ["y[rows] *= h; z[e, :n] = y[rows]", "y[rows] += h - h.mean(axis=1, keepdims=True)"]
        return [
            f"for e in range({rng.choice([0, 0, 1])}, {experts}):",
            "    n = sizes[e]",
            "    rows = lists[e, :n]",
            f"    h = {layer}",
            f"    {rng.choice(uses)}",
        ]

    def _token_by_token(self, width):
        """With enough tokens and large enough matrices for groups to pay."""
        rng, tokens, cols = self.rng, self._length(150, 300), self._length(500, 700)
        self._floats("x", tokens, width)
        self._floats("w", 3, width, cols, depth=width)
        self._floats("y", tokens, cols)
        self._integers("route", self.values.integers(-3, rng.choice([-1, 3]), (tokens, 2)))
        product = "x[t] @ w[route[t, k]]"
        uses = [f"y[t] = {product}", f"y[t] += logits[0, k] * np.tanh({product})", f"y[t // 2] += {product} / 4"]
        uses += [f"y[t] = 0.5 * y[t - 1] + {product}", f"x[t] = ({product})[:{width}]", f"y[t, k:] = ({product})[k:]"]
        loops = [f"for t in range({tokens}):", f"    for k in range({rng.randint(1, 2)}):", 8 * " " + rng.choice(uses)]
        return rng.choice([loops, loops, ["return np.einsum('td,tkdf->tf', x, w[route])"]])

    def _sparse(self):
        rng = self.rng
        size, rows, depth, cols = rng.choice([32, 40, 64]), rng.randint(1, 4), rng.randint(2, 6), self._length(128, 200)
        present = self.values.random((rows, depth)) < rng.choice([0.2, 0.5, 1])
        present[0, 0] = True
        self._floats("b", size * depth, cols)
        self._floats("c", size * rows, cols)
        band, each = f"{size} * {{0}}:{size} * {{0}} + {size}".format, f"for i in range({rows}):"
        if rng.random() < 0.5:
            self._floats("a", size * rows, size * depth, depth=size * depth)
            self.arrays["present"] = present
            test = rng.choice(["present[i, k]", "not present[i, k]", "present[i, k] and k <= i"])
            update = f"c[{band('i')}] += a[{band('i')}, {band('k')}] @ b[{band('k')}]"
            return [each, f"    for k in range({depth}):", f"        if {test}:", f"            {update}"]
        self._floats("blocks", present.sum(), size, size, depth=size * depth)
        self._integers("starts", [0, *np.cumsum(present.sum(axis=1))])
        self._integers("columns", np.nonzero(present)[1])
        update = f"c[{band('i')}] += blocks[p] @ b[{band('columns[p]')}]"
        return [each, "    for p in range(starts[i], starts[i + 1]):", f"        {update}"]

    def _small_products(self):
        rng = self.rng
        count, rows, depth, cols = (self._length(least, most) for least, most in ((5, 70), (1, 40), (2, 90), (2, 90)))
        self._floats("x", count, rows, depth)
        self._floats("w", 7, depth, cols, depth=depth)
        self._floats("y", count, rows, cols)
        self._integers("at", self.values.integers(-7, 7, count))
        self._integers("n", self.values.integers(0, min(depth, cols) + 1, count))
        uses = ["y[i] += x[i] @ w[at[i]]", "y[i, 0] = np.tanh(x[i, 0] @ w[at[i]])", "x[i] = y[i] @ w[at[i]].T / 4"]
        uses += ["y[i] = x[i, :, :n[i]] @ w[at[i], :n[i]]", "y[i, :, :n[i]] = x[i] @ w[0, :, :n[i]]"]
        uses += ["x[i] = np.tanh(x[i] @ w[at[i]]) @ w[at[i - 1]].T / 4", "y[at[i] % 3] += x[i] @ w[at[i]] / 8"]
        uses += ["y[i] = softmax(x[i] @ w[at[i], :, :n[i] + 1]) @ w[1, :, :n[i] + 1].T @ w[2]"]
        body = rng.choice([[rng.choice(uses)]] * 3 + [["if at[i] > -3:", f"    {rng.choice(uses)}"]])
        return [f"for i in range({count}):", *(f"    {line}" for line in body)]

    def _compaction(self):
        rng, length = self.rng, self._length(2048, 6000)
        self._floats("x", length)
        self._floats("y", length)
        self._floats("rows", length, 3)
        self._integers("k", self.values.integers(0, 20, length))
        self._integers("end", [rng.choice([0, 1, length, rng.randint(0, length)])])
        stores = ["y[n] = x[i]", "x[n] = 0.5 * x[i]", "k[n] = i", "rows[n] = rows[i]", "y[n] = x[i - 1]", "y[n] += 1"]
        return [
            f"n = {rng.choice([0, 0, 2])}",
            f"for i in range({rng.choice([0, 1, 2])}, {rng.choice([length, 'end[0]'])}):",
            f"    if k[i] > {rng.randint(0, 20)}:",
            *(f"        {line}" for line in rng.sample(stores, rng.randint(1, 3))),
            "        n += 1",
            "return x[:n] * 1",
        ]

    def _ordered(self):
        rng = self.rng
        rows, length = rng.choice([(1, self._length(1025, 3000)), (3, self._length(257, 1500)), (60, 130)])
        self._floats("x", rows, length)
        self.arrays["x"][self.values.random((rows, length)) < rng.choice([0, 0.2, 0.999])] = rng.choice(
            [np.nan, np.inf, -np.inf, 0.5]
        )
        self._integers("k", self.values.integers(-20, 20, (rows, length)))
        keys, count = rng.choice(["x", "k", "-x"]), rng.randint(1, 6)
        end = rng.choice([f":, -{count}:", f":, :{count}", f":, :-{count + 1}:-1", f":, {count}", ":"])
        order = f"order = np.argsort({keys}, kind='stable')"
        return rng.choice(
            [
                [order, f"return order[{end}]"],
                [order, f"top = order[{end}]", "order[:, ::2] += 1", "return top * 1"],
                [f"return np.sort({keys})[{end}]"],
                [f"return np.cumsum(k, axis={rng.choice([1, None])}), np.maximum.accumulate(x, axis=1)"],
                [f"return np.nonzero(k > {rng.randint(-21, 21)})"],
                [f"return x[k > {rng.randint(-21, 21)}]"],
                [f"chosen = x[k > {rng.randint(-21, 19)}]", "return chosen.max(), len(chosen), k[x > 0].sum()"],
            ]
        )
