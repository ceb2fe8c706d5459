"""Classical machine learning and neural networks from scratch."""

import numpy as np

from .examples import blobs, example, integers, normal, normal32, stochastic, uniform

EPSILON = 1e-5


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def relu(z):
    return np.maximum(0, z)


def softmax(z, axis=-1):
    e = np.exp(z - np.max(z, axis=axis, keepdims=True))
    return e / np.sum(e, axis=axis, keepdims=True)


@example(normal(401, 30, 4), integers(402, 30, high=2))
def logistic_regression(x, y, rate=0.3, epochs=25):
    w, b = np.zeros(x.shape[1]), 0
    losses = []
    for _ in range(epochs):
        p = sigmoid(np.dot(x, w) + b)
        losses.append(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))
        w -= rate * np.dot(x.T, p - y) / len(y)
        b -= rate * np.mean(p - y)
    return w, b, np.array(losses)


class Perceptron:
    def __init__(self, features, rate=0.1):
        self.w = np.zeros(features + 1)
        self.rate = rate

    def predict(self, x):
        return np.where(x @ self.w[1:] + self.w[0] >= 0, 1, -1)

    def fit(self, x, y, epochs=10):
        for _ in range(epochs):
            mistakes = 0
            for row, target in zip(x, y, strict=True):
                update = self.rate * (target - self.predict(row))
                self.w[1:] += update * row
                self.w[0] += update
                mistakes += int(update != 0)
            if mistakes == 0:
                break
        return self


@example(blobs(403, 20, 3, 2), np.tile([1, -1], 10))
def train_perceptron(x, y):
    model = Perceptron(x.shape[1]).fit(x, y)
    return model.w, (model.predict(x) == y).mean()


@example(blobs(405, 36, 2, 3), 3)
def k_means(points, k, max_iterations=20):
    centres = points[:k].copy()
    for _ in range(max_iterations):
        labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        moved = np.array([points[labels == j].mean(axis=0) for j in range(k)])
        if np.allclose(moved, centres):
            break
        centres = moved
    return centres, labels


@example(normal32(407, 30, 4), integers(408, 30, high=2), normal32(409, 8, 4))
def nearest_neighbours(train, labels, test, k=5):
    distances = (test**2).sum(1)[:, None] - 2 * test @ train.T + (train**2).sum(1)
    nearest = np.argsort(distances, axis=1)[:, :k]
    return np.array([np.bincount(votes).argmax() for votes in labels[nearest]])


@example(blobs(410, 30, 3, 3), np.arange(30) % 3, normal(412, 6, 3))
def gaussian_naive_bayes(x, y, queries):
    classes = np.unique(y)
    scores = np.empty((len(queries), len(classes)))
    for i, c in enumerate(classes):
        members = x[y == c]
        mean, var = members.mean(axis=0), members.var(axis=0) + EPSILON
        log_density = -0.5 * (np.log(2 * np.pi * var) + (queries - mean) ** 2 / var)
        scores[:, i] = np.log(len(members) / len(x)) + log_density.sum(axis=1)
    return classes[np.argmax(scores, axis=1)], scores


@example(normal(413, 20, 3), normal(414, 20))
def best_regression_split(x, y):
    best = {"cost": np.inf, "feature": -1, "threshold": 0.0}
    for feature, column in enumerate(x.T):
        ordered = np.sort(column)
        for threshold in (ordered[1:] + ordered[:-1]) / 2:
            left = column <= threshold
            cost = left.sum() * np.var(y[left]) + (~left).sum() * np.var(y[~left])
            if cost < best["cost"]:
                best = {"cost": cost, "feature": feature, "threshold": threshold}
    return best["feature"], best["threshold"], best["cost"]


def rbf_kernel(a, b, length=0.8):
    return np.exp(-0.5 * np.subtract.outer(a, b) ** 2 / length**2)


@example(uniform(415, 12, high=5.0), normal(416, 12), np.linspace(0, 5, 20))
def gaussian_process(x, y, queries, noise=0.1):
    chol = np.linalg.cholesky(rbf_kernel(x, x) + noise * np.eye(len(x)))
    alpha = np.linalg.solve(chol.T, np.linalg.solve(chol, y))
    cross = rbf_kernel(x, queries)
    v = np.linalg.solve(chol, cross)
    evidence = -0.5 * y @ alpha - np.log(chol.diagonal()).sum() - len(x) / 2 * np.log(2 * np.pi)
    return cross.T @ alpha, 1 - np.sum(v * v, axis=0), evidence


@example(normal32(417, 12, 5), integers(418, 12, high=5))
def cross_entropy_with_gradient(logits, targets):
    if logits.ndim == 1:
        logits = logits.reshape(1, -1)
    n = logits.shape[0]
    p = softmax(logits)
    loss = -np.log(p[np.arange(n), targets]).mean()
    p[range(n), targets] -= 1
    return loss, p / n


@example(
    {
        "w1": normal(419, 4, 8, scale=0.5),
        "b1": np.zeros(8),
        "w2": normal(420, 8, 3, scale=0.5),
        "b2": np.zeros(3),
    },
    normal(421, 16, 4),
    integers(422, 16, high=3),
)
def two_layer_training_step(params, x, labels, rate=0.1):
    hidden = np.tanh(x @ params["w1"] + params["b1"])
    p = softmax(hidden @ params["w2"] + params["b2"])
    one_hot = np.eye(p.shape[1])[labels]
    d_out = (p - one_hot) / len(x)
    d_hidden = d_out @ params["w2"].T * (1 - hidden**2)
    grads = {
        "w1": x.T @ d_hidden,
        "b1": d_hidden.sum(axis=0),
        "w2": hidden.T @ d_out,
        "b2": d_out.sum(axis=0),
    }
    for key, grad in grads.items():
        params[key] -= rate * grad
    return -np.sum(one_hot * np.log(p)) / len(x)


class Dense:
    def __init__(self, w):
        self.w = w
        self.x = None
        self.grad = None

    def forward(self, x):
        self.x = x
        return x @ self.w

    def backward(self, upstream):
        self.grad = self.x.T @ upstream
        return upstream @ self.w.T


class Rectifier:
    def forward(self, x):
        self.off = x <= 0
        out = x.copy()
        out[self.off] = 0
        return out

    def backward(self, upstream):
        upstream[self.off] = 0
        return upstream


@example(normal32(423, 10, 6), normal32(424, 10, 2), normal32(425, 6, 8), normal32(426, 8, 2))
def layered_backpropagation(x, target, w1, w2):
    layers = [Dense(w1), Rectifier(), Dense(w2)]
    for layer in layers:
        x = layer.forward(x)
    grad = 2 * (x - target) / target.size
    for layer in layers[::-1]:
        grad = layer.backward(grad)
    return tuple(layer.grad for layer in layers if isinstance(layer, Dense))


def rosenbrock(p):
    return np.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)


def numerical_gradient(f, x, h=1e-3):
    grad = np.zeros_like(x)
    for i in range(x.size):
        saved = x[i]
        x[i] = saved + h
        above = f(x)
        x[i] = saved - h
        grad[i] = (above - f(x)) / (2 * h)
        x[i] = saved
    return grad


@example(np.array([-1.2, 0.7, 0.2]))
def adam_descent(start, rate=0.02, betas=(0.9, 0.999), steps=20):
    p = np.array(start)
    m, v = np.zeros_like(p), np.zeros_like(p)
    beta1, beta2 = betas
    for t in range(1, steps + 1):
        g = numerical_gradient(rosenbrock, p)
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * np.power(g, 2)
        p -= rate * (m / (1 - beta1**t)) / (np.sqrt(v / (1 - beta2**t)) + 1e-8)
    return p, rosenbrock(p)


@example(
    normal32(427, 16, 6),
    normal32(428, 6),
    normal32(429, 6),
    np.zeros(6, np.float32),
    np.ones(6, np.float32),
)
def batch_norm(x, gamma, beta, running_mean, running_var, training=True, momentum=0.9):
    if training:
        mean, var = x.mean(axis=0), x.var(axis=0)
        running_mean *= momentum
        running_mean += (1 - momentum) * mean
        running_var[:] = momentum * running_var + (1 - momentum) * var
    else:
        mean, var = running_mean, running_var
    return gamma * (x - mean) / np.sqrt(var + EPSILON) + beta


@example(normal32(430, 2, 3, 8, 8), normal32(431, 4, 3, 3, 3), normal32(432, 4))
def convolution_layer(x, filters, bias, stride=1, pad=1):
    n, c, h, w = x.shape
    f, _, kh, kw = filters.shape
    oh, ow = (h + 2 * pad - kh) // stride + 1, (w + 2 * pad - kw) // stride + 1
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    patches = np.zeros((n, c, kh, kw, oh, ow), dtype=x.dtype)
    for i in range(kh):
        for j in range(kw):
            patches[:, :, i, j] = padded[:, :, i : i + stride * oh : stride, j : j + stride * ow : stride]
    out = np.tensordot(patches, filters, axes=([1, 2, 3], [1, 2, 3])) + bias
    return relu(np.moveaxis(out, -1, 1)).reshape(n, f, oh, ow)


@example(normal32(433, 3, 8, 8), normal32(434, 3, 4, 4))
def max_pool_both_ways(x, upstream, size=2):
    c, h, w = x.shape
    pooled = x.reshape(c, h // size, size, w // size, size).max(axis=(2, 4))
    winners = x == pooled.repeat(size, axis=1).repeat(size, axis=2)
    return pooled, winners * np.kron(upstream, np.ones((1, size, size), dtype=x.dtype))


@example(normal(435, 7, 3), normal(436, 7, 5), normal(437, 5, 3, scale=0.5), normal(438, 5, 5, scale=0.4))
def rnn_through_time(inputs, targets, w_in, w_rec):
    states = {-1: np.zeros(len(w_rec))}
    loss = 0
    for t, x in enumerate(inputs):
        states[t] = np.tanh(w_in @ x + w_rec @ states[t - 1])
        loss += 0.5 * np.sum((states[t] - targets[t]) ** 2)
    d_in, d_rec = np.zeros_like(w_in), np.zeros_like(w_rec)
    carried = np.zeros(len(w_rec))
    for t in reversed(range(len(inputs))):
        raw = (states[t] - targets[t] + carried) * (1 - states[t] ** 2)
        d_in += np.outer(raw, inputs[t])
        d_rec += np.outer(raw, states[t - 1])
        carried = w_rec.T @ raw
    for grad in (d_in, d_rec):
        np.clip(grad, -5, 5, out=grad)
    return loss, d_in, d_rec


@example(normal32(439, 6, 2, 4), normal32(440, 9, 20, scale=0.4), normal32(441, 20, scale=0.1))
def lstm_forward(sequence, weights, bias):
    steps, batch, _ = sequence.shape
    size = bias.size // 4
    h = np.zeros((batch, size), dtype=np.float32)
    c = np.zeros_like(h)
    outputs = np.empty((steps, *h.shape), dtype=np.float32)
    for t in range(steps):
        i, f, o, g = np.split(np.concatenate((sequence[t], h), axis=1) @ weights + bias, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        outputs[t] = h
    return outputs, c


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + EPSILON)


@example(normal32(442, 6, 8), [normal32(443 + i, 8, 8, scale=0.35) for i in range(4)])
def causal_attention(x, weights, heads=2):
    length, width = x.shape
    assert width % heads == 0
    *projections, w_out = weights
    normed = layer_norm(x)
    q, k, v = ((normed @ w).reshape(length, heads, -1).transpose(1, 0, 2) for w in projections)
    scores = np.matmul(q, k.swapaxes(-1, -2)) / (width // heads) ** 0.5
    scores = np.where(np.tri(length, dtype=bool), scores, -np.inf)
    return x + np.hstack(list(softmax(scores) @ v)) @ w_out


@example(integers(447, 3, 7, high=12), normal32(448, 12, 8))
def embed_and_pool(tokens, table, padding=0):
    length, width = tokens.shape[1], table.shape[1]
    angles = np.arange(length)[:, None] / np.power(10000, np.arange(0, width, 2) / width)
    positions = np.zeros((length, width), dtype=table.dtype)
    positions[:, 0::2] = np.sin(angles)
    positions[:, 1::2] = np.cos(angles)
    real = np.expand_dims(tokens != padding, -1)
    pooled = ((table[tokens] + positions) * real).sum(axis=1) / real.sum(axis=1).clip(min=1)
    unit = pooled / np.linalg.norm(pooled, axis=-1, keepdims=True)
    return unit @ unit.T


@example(stochastic(449, 6, 3, 6), normal(450, 6, 3))
def value_iteration(transition, reward, discount=0.7, tol=1e-6):
    value = np.zeros(len(reward))
    converged = False
    while not converged:
        q = reward + discount * transition @ value
        best = np.amax(q, axis=1)
        converged = np.abs(best - value).max() < tol
        value = best
    return value, q.argmax(axis=1)


@example(uniform(451, 40), integers(452, 40, high=2).astype(bool))
def classifier_metrics(scores, truth, threshold=0.5):
    predicted = scores >= threshold
    hits = np.sum(predicted & truth)
    precision = hits / predicted.sum() if predicted.any() else 0.0
    recall = hits / truth.sum()
    ranked = truth[np.argsort(-scores)]
    tpr = np.r_[0, np.cumsum(ranked)] / ranked.sum()
    fpr = np.r_[0, np.cumsum(~ranked)] / np.logical_not(ranked).sum()
    return precision, recall, np.trapezoid(tpr, fpr)
