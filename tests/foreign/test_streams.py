"""C++ that prints to `std::cout`, with g++'s build of it as the oracle."""

import numpy as np
import pytest

import zymase as zy
from tests.foreign.support import built_with_gcc, library, needs_gcc, oracle_of

SOURCE = """
#include <iomanip>
#include <iostream>
#include <sstream>
struct Point { double x, y; };
static std::ostream& operator<<(std::ostream& out, Point p) { return out << '(' << p.x << ", " << p.y << ')'; }

extern "C" double reports(const double* x, long n) {
  using namespace std;
  cout << defaultfloat << setprecision(6) << right << setfill(' ') << dec << noboolalpha << noshowpos;
  for (int i = 0; i < n; i++) cout << setw(3) << i - 1 << setw(12) << x[i] / 3 << "\\n";
  cout << Point{x[0], 1e-7} << string(" and ") << fixed << setprecision(2) << float(x[1]) << scientific << x[0] << endl;
  cout << left << setfill('.') << setw(6) << (n > 1) << boolalpha << (n > 1);
  cout << hex << -int(n) << showpos << 2.5L << endl;
  cout << internal << setw(12) << x[1] << showbase << setw(6) << n << setw(3) << "-" << noshowbase << endl;
  cerr << size_t(n) << endl;
  return x[0] * x[1];
}

extern "C" double collects(double x) { std::ostringstream text; text << x; return text.str().size(); }
"""


@needs_gcc
def test_value_prints_as_gcc_does_and_derivative_adds_nothing(tmp_path, capfd):
    (path := tmp_path / "streams.cpp").write_text(SOURCE)
    lib, x = library(path), np.array([2.0, 3.0])
    oracle_of(built_with_gcc(path), "reports")(x)
    expected = capfd.readouterr()
    for _ in range(2):
        np.testing.assert_array_equal(zy.grad(lib.reports)(x, 2), [3, 2])
        assert capfd.readouterr() == expected
    with pytest.raises(zy.ZymaseError, match="string streams"):
        lib.collects(1.0)
