import subprocess
import sys

NOTEBOOK = r'''
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance(colors="nocolor")
shell.run_cell("import zlib, numpy as np, zymase as zy", store_history=True)
shell.run_cell("""
def total(x):
    for i in range(len(x)):
        x[i] += x[i - 1]
    return x

def hashed(x):
    y = total(x)
    z = y * zlib.crc32(y)
    return z
""".lstrip(), store_history=True)
shell.run_cell("print(zy.compile(total, np.ones(9), backend='interpreter').explain())", store_history=True)
shell.run_cell("zy.jit(hashed)(np.ones(3))", store_history=True)
'''


def test_a_notebook_is_told_the_cell_and_shown_the_right_line(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shown = subprocess.check_output([sys.executable, "-c", NOTEBOOK], text=True, timeout=120)
    assert "In[2]:2  for i in range(len(x)):" in shown
    assert "----> 8     z = y * zlib.crc32(y)" in shown
    assert "Cell In[2], line 8\n    z = y * zlib.crc32(y)" in shown
