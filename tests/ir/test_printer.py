import numpy as np

from tests.ir_support import build_for
from zymase.ir import build
from zymase.ir.printer import to_text


def test_text_shows_regions_and_run_time_extents():
    def body(n):
        return build.loop(n, [build.iota((n,))], lambda _, x: [build.neg(x)])

    assert to_text(build_for(body, np.int64(0))).splitlines() == [
        "function(%0: int64):",
        "  %1: int64[%0] = iota(%0)",
        "  %2: int64[%0] = for(%0, %1)",
        "    region(%3: int64, %4: int64[%0]):",
        "      %5: int64[%0] = neg(%4)",
        "      yield %5",
        "  yield %2",
    ]
