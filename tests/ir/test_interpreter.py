import numpy as np

from tests.ir_support import build_for
from tests.support import assert_same, wave
from zymase.ir import build, interpreter
from zymase.ir.ops import Span


def test_a_loop_of_writes_copies_its_array_once(monkeypatch):
    written, evaluate = [], interpreter.evaluate

    def recording(*args, **kwargs):
        results = evaluate(*args, **kwargs)
        written.extend(x for x in results if x.shape)
        return results

    monkeypatch.setattr(interpreter, "evaluate", recording)
    x = wave(9)
    block = build_for(lambda x: build.loop(9, [x], lambda k, y: [build.update(y, 2, (Span(k),))]), x)
    assert_same(interpreter.interpret(block, [x]), [np.full(9, 2.0)])
    assert_same(x, wave(9))
    assert len(written) == 9
    assert all(each is written[0] for each in written)


def test_a_write_spares_the_versions_and_views_that_are_still_used():
    def body(x):
        first = build.update(x, 1, (Span(0),))
        head = build.read(first, (Span(0, 2, 1),))
        second = build.update(first, 2, (Span(1),))
        return [head, second, *build.loop(1, [second, second], lambda k, a, b: [build.update(a, 3, (Span(2),)), b])]

    got = interpreter.interpret(build_for(body, np.zeros(3)), [np.zeros(3)])
    assert [x.tolist() for x in got] == [[1, 0], [1, 2, 0], [1, 2, 3], [1, 2, 0]]
