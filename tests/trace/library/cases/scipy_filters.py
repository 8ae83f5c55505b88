import numpy as np
from scipy import fft, ndimage, signal

from tests.support import wave
from tests.trace.library.case import Case

MODES = ("reflect", "constant", "nearest", "mirror", "wrap")
SECTIONS = signal.butter(3, 0.3, output="sos")


def filtered(x):
    kernel = x[:2, :2]
    along = [ndimage.convolve1d(x, x[0, :2], 0, mode=mode, cval=2) for mode in MODES]
    return along, ndimage.convolve(x, kernel, origin=(-1, 0)), ndimage.correlate1d(x, x[0, :3], origin=1)


def sampled(x):
    points = 4 * x[:2] + 1
    linear = [ndimage.map_coordinates(x, points, order=1, mode=mode) for mode in ("nearest", "reflect", "grid-wrap")]
    moved = ndimage.shift(x, x[0, :2], order=1), ndimage.affine_transform(x, x[:2, :2], 1, (2, 2), order=1)
    return linear, moved, ndimage.map_coordinates(x, points, order=0, cval=2)


def convolved(x):
    kernel = x[:2, :2]
    return (
        signal.convolve2d(x, kernel, "same", "symm"),
        signal.correlate2d(x, kernel),
        signal.correlate2d(kernel, x, "valid"),
    )


def recursive(x):
    return signal.lfilter(x[0, :2], [2, x[1, 0], 0.1], x, 0, x[:2]), signal.sosfilt(SECTIONS, x[0])


def cosines(x):
    ortho = [f(x, type, norm="ortho") for f in (fft.dct, fft.dst) for type in (1, 2, 3, 4)]
    return ortho, fft.idct(x, 1, 3, 0), fft.idst(x, norm="forward"), [f(x) for f in MANY]


MANY = (fft.dctn, fft.idctn, fft.dstn, fft.idstn)

CASES = [
    Case((ndimage.convolve, ndimage.convolve1d, ndimage.correlate1d), filtered, (wave(3, 4),), dtypes="fD"),
    Case(ndimage.correlate, lambda k, x: ndimage.correlate(x, k), (np.eye(2), wave(2, 3)), smooth=True),
    Case(ndimage.correlate, lambda x: ndimage.correlate(x, [1, 0, 2]), (np.array([1, 2, np.nan, 4]),)),
    Case(ndimage.uniform_filter1d, lambda x: ndimage.uniform_filter1d(x, 4), (wave(3),)),
    Case((ndimage.map_coordinates, ndimage.shift, ndimage.affine_transform), sampled, (wave(3, 4),)),
    Case(ndimage.map_coordinates, lambda x: ndimage.map_coordinates(x, [2 * x + 1]), (wave(4),), smooth=True),
    Case((signal.convolve2d, signal.correlate2d), convolved, (wave(3, 4),), dtypes="Dl"),
    Case((signal.lfilter, signal.sosfilt), recursive, (wave(3, 4),), smooth=True),
    Case(signal.lfilter, lambda x: signal.lfilter(x[:3], 2, x, zi=x[:2]), (wave(5),), dtypes="fD"),
    Case((fft.dct, fft.dst, fft.idct, fft.idst, *MANY), cosines, (wave(2, 4),)),
]
