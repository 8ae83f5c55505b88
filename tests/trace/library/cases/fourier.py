import numpy as np
import scipy.fft

from tests.support import wave
from tests.trace.library.case import Case

SIGNAL = wave(3, 4)
SPECTRUM = wave(2, 3) + 1j * wave(2, 3, phase=2.0)


def cases_of(fft, *, smooth):
    def along_one(*functions):
        return lambda x: [(f(x), f(x, 5, 0, "ortho"), f(x, n=3, norm="forward")) for f in functions]

    def along_many(*functions):
        return lambda x: [(f(x), f(x, (3, 5), (1, 0), "ortho"), f(x, (-1,), axes=(0,))) for f in functions]

    groups = [
        ((fft.fft, fft.ifft, fft.irfft, fft.hfft), along_one, SPECTRUM),
        ((fft.rfft, fft.ihfft, fft.fft), along_one, SIGNAL),
        ((fft.fft2, fft.ifft2, fft.irfft2, fft.fftn, fft.ifftn, fft.irfftn), along_many, SPECTRUM),
        ((fft.rfft2, fft.rfftn), along_many, SIGNAL),
    ]
    return [
        *(Case(functions, call(*functions), (x,), smooth and call is along_one) for functions, call, x in groups),
        Case(
            (fft.fft, fft.rfft, fft.irfft),
            lambda *xs: [(fft.fft(x), fft.irfft(fft.rfft(x, norm="ortho"))) for x in xs],
            (SIGNAL.astype(np.float32), np.arange(4, dtype=np.int8), SIGNAL > 0),
        ),
        Case(
            (fft.fftfreq, fft.rfftfreq, fft.fftshift, fft.ifftshift),
            lambda d, x, n: (
                (fft.fftfreq(n, d), fft.fftfreq(4), fft.rfftfreq(n, d=d)),
                (fft.fftshift(x), fft.ifftshift(x), fft.fftshift(x, 0), fft.ifftshift(x, axes=(-1,))),
            ),
            (0.1, SIGNAL, 5),
        ),
    ]


CASES = [
    *cases_of(np.fft, smooth=True),
    *cases_of(scipy.fft, smooth=False),
    Case(np.fft.rfft, lambda x, out: np.fft.rfft(x, out=out), (wave(4), np.zeros(3, complex))),
    Case(scipy.fft.fftn, lambda x, n: scipy.fft.fftn(x, scipy.fft.next_fast_len(n), 0, workers=2), (SIGNAL, 13)),
]
