import numpy as np

from tests.support import wave
from tests.trace.library.case import Case

CASES = [
    Case(np.matmul, lambda a, b: a @ b, (wave(3, 4), wave(4, 2)), smooth=True),
    Case((np.dot, "ndarray.dot"), lambda a, b: (np.dot(a, b), b.dot(b)), (wave(3, 4), wave(4)), smooth=True),
]
