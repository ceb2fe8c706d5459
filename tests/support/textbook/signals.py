"""Signal and image processing."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .examples import example, flags, integers, normal, normal32, uniform

LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], dtype=np.float32)


@example(normal(201, 20))
def naive_dft(x):
    n = np.arange(len(x))
    k = n.reshape((-1, 1))
    return np.exp(-2j * np.pi * k * n / len(x)) @ x


@example(normal(202, 16) + 1j * normal(203, 16))
def radix2_fft(x):
    n = x.shape[0]
    if n == 1:
        return x
    assert n % 2 == 0
    even, odd = radix2_fft(x[::2]), radix2_fft(x[1::2])
    twiddled = np.exp(-2j * np.pi * np.arange(n // 2) / n) * odd
    return np.concatenate([even + twiddled, even - twiddled])


@example(normal(204, 64), 100.0, 17.0)
def fourier_low_pass(x, rate, cutoff):
    spectrum = np.fft.rfft(x)
    frequencies = np.fft.rfftfreq(x.size, d=1 / rate)
    spectrum[frequencies > cutoff] = 0
    return np.fft.irfft(spectrum, n=x.size)


@example(normal(205, 50), 0.15)
def windowed_sinc_filter(x, cutoff, taps=11):
    n = np.arange(taps) - (taps - 1) / 2
    h = np.sinc(2 * cutoff * n) * np.hamming(taps)
    h /= np.sum(h)
    return np.convolve(x, h, mode="same")


class Biquad:
    def __init__(self, b, a):
        self.b, self.a = b, a
        self.z1 = self.z2 = 0.0

    def step(self, x):
        b0, b1, b2 = self.b
        a1, a2 = self.a
        y = b0 * x + self.z1
        self.z1 = b1 * x - a1 * y + self.z2
        self.z2 = b2 * x - a2 * y
        return y


@example(normal32(206, 48), (0.2, 0.4, 0.2), (-0.4, 0.2))
def biquad_filter(samples, b, a):
    section = Biquad(b, a)
    out = np.empty_like(samples)
    for i, x in enumerate(samples):
        out[i] = section.step(x)
    return out


@example(normal(207, 80))
def spectrogram(x, size=16, hop=8):
    window = np.hanning(size)
    frames = np.stack([x[i : i + size] * window for i in range(0, len(x) - size + 1, hop)])
    power = np.abs(np.fft.rfft(frames, axis=1)) ** 2
    return 10 * np.log10(power.T + 1e-6)


@example(normal(208, 60), 5)
def linear_prediction(x, order):
    x = x - x.mean()
    r = np.correlate(x, x, mode="full")[len(x) - 1 :]
    a = np.array([1.0])
    error = r[0]
    for m in range(1, order + 1):
        k = -np.dot(a, r[m:0:-1]) / error
        a = np.append(a, 0.0)
        a = a + k * a[::-1]
        error *= 1 - k * k
    return a, error


@example(np.cos(0.7 * np.arange(48)) * np.linspace(1, 2, 48))
def envelope_and_phase(x):
    n = len(x)
    gain = np.zeros(n)
    gain[0] = gain[n // 2] = 1
    gain[1 : n // 2] = 2
    analytic = np.fft.ifft(np.fft.fft(x) * gain)
    return np.abs(analytic), np.unwrap(np.angle(analytic))


@example(normal(209, 60), 0.3)
def peaks_and_crossings(x, height):
    inner = x[1:-1]
    is_peak = np.logical_and(inner > x[:-2], inner > x[2:]) & (inner >= height)
    crossings = np.count_nonzero(np.diff(np.signbit(x)))
    return np.where(is_peak)[0] + 1, crossings


@example(normal(210, 32), 0.4)
def haar_denoise(x, threshold, levels=3):
    details = []
    for _ in range(levels):
        pairs = x.reshape(-1, 2)
        details.append((pairs[:, 0] - pairs[:, 1]) / np.sqrt(2))
        x = pairs.sum(axis=1) / np.sqrt(2)
    for d in reversed(details):
        d = np.sign(d) * np.maximum(np.abs(d) - threshold, 0)
        x = np.column_stack((x + d, x - d)).ravel() / np.sqrt(2)
    return x


@example(normal32(211, 60), normal32(212, 60))
def lms_filter(x, desired, taps=4, mu=0.05):
    w = np.zeros(taps, dtype=x.dtype)
    errors = []
    for n in range(taps, len(x)):
        recent = np.flip(x[n - taps : n])
        e = desired[n] - np.inner(w, recent)
        w += mu * e * recent
        errors.append(e)
    return w, np.asarray(errors)


def correlate2d(image, kernel):
    kh, kw = kernel.shape
    padded = np.pad(image, ((kh // 2, kh // 2), (kw // 2, kw // 2)), mode="edge")
    out = np.zeros_like(image)
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            out[i, j] = np.sum(padded[i : i + kh, j : j + kw] * kernel)
    return out


@example(uniform(213, 10, 12, 3, dtype=np.float32))
def sobel_edges(rgb):
    grey = rgb[..., :3] @ LUMA
    gx, gy = correlate2d(grey, SOBEL), correlate2d(grey, SOBEL.T)
    magnitude = np.hypot(gx, gy)
    return magnitude / magnitude.max(), np.arctan2(gy, gx)


@example(uniform(214, 14, 16), 1.2)
def gaussian_blur(image, sigma):
    radius = int(3 * sigma + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    kernel /= kernel.sum()
    out = np.pad(image, radius, mode="reflect")
    for axis in (0, 1):
        out = np.apply_along_axis(lambda line: np.convolve(line, kernel, "valid"), axis, out)
    return out


@example(uniform(215, 12, 12, dtype=np.float32))
def median_filter(image, size=3):
    windows = sliding_window_view(np.pad(image, size // 2), (size, size))
    return np.median(windows, axis=(-2, -1))


@example(integers(216, 16, 16, low=60, high=180, dtype=np.uint8))
def equalize_histogram(image):
    cdf = np.bincount(image.ravel(), minlength=256).cumsum()
    first = cdf[cdf > 0].min()
    table = np.clip((cdf - first) * 255 // (image.size - first), 0, 255).astype(np.uint8)
    return table[image]


@example(integers(217, 16, 16, high=16, dtype=np.uint8))
def otsu_threshold(image, levels=16):
    counts, _ = np.histogram(image, bins=levels, range=(0, levels))
    p = counts / counts.sum()
    grey = np.arange(levels)
    best, threshold = 0.0, 0
    for t in range(1, levels):
        w0, w1 = p[:t].sum(), p[t:].sum()
        if w0 == 0 or w1 == 0:
            continue
        gap = (grey[:t] * p[:t]).sum() / w0 - (grey[t:] * p[t:]).sum() / w1
        if w0 * w1 * gap**2 > best:
            best, threshold = w0 * w1 * gap**2, t
    return threshold, image >= threshold


@example(uniform(218, 8, 10, dtype=np.float32), 13, 15)
def bilinear_resize(image, height, width):
    h, w = image.shape
    y, x = np.meshgrid(np.linspace(0, h - 1, height), np.linspace(0, w - 1, width), indexing="ij")
    y0, x0 = np.floor(y).astype(int), np.floor(x).astype(int)
    y1, x1 = np.minimum(y0 + 1, h - 1), np.minimum(x0 + 1, w - 1)
    fy, fx = y - y0, x - x0
    top = (1 - fx) * image[y0, x0] + fx * image[y0, x1]
    bottom = (1 - fx) * image[y1, x0] + fx * image[y1, x1]
    return ((1 - fy) * top + fy * bottom).astype(image.dtype)


def dilate(mask):
    out = mask.copy()
    out[1:] |= mask[:-1]
    out[:-1] |= mask[1:]
    out[:, 1:] |= mask[:, :-1]
    out[:, :-1] |= mask[:, 1:]
    return out


@example(flags(219, 14, 14, density=0.8))
def opening_and_outline(mask):
    eroded = ~dilate(~mask)
    return dilate(eroded), np.logical_xor(mask, eroded)


@example(uniform(220, 16, 24, high=255.0))
def block_dct_compress(image, step=20.0):
    k, n = np.ogrid[:8, :8]
    basis = 0.5 * np.cos((2 * n + 1) * k * np.pi / 16)
    basis[0] /= np.sqrt(2)
    h, w = image.shape
    blocks = (image - 128).reshape(h // 8, 8, w // 8, 8).swapaxes(1, 2)
    quantized = np.round(basis @ blocks @ basis.T / step)
    restored = basis.T @ (quantized * step) @ basis
    return restored.transpose(0, 2, 1, 3).reshape(h, w) + 128


@example(normal(221, 12, 16), np.roll(normal(221, 12, 16), (3, 5), axis=(0, 1)))
def phase_correlation(first, second):
    cross = np.fft.fft2(second) * np.conj(np.fft.fft2(first))
    surface = np.fft.ifft2(cross / np.abs(cross)).real
    dy, dx = np.unravel_index(surface.argmax(), surface.shape)
    return dy, dx, np.fft.fftshift(surface)
