"""The op table. Each op is defined once, with its type rule and its meaning in NumPy."""

from zymase.ir.ops.arrays import *  # noqa: F403
from zymase.ir.ops.calls import *  # noqa: F403
from zymase.ir.ops.control import *  # noqa: F403
from zymase.ir.ops.elementwise import *  # noqa: F403
from zymase.ir.ops.imported import *  # noqa: F403
from zymase.ir.ops.matrices import *  # noqa: F403
from zymase.ir.ops.products import *  # noqa: F403
from zymase.ir.ops.sequences import *  # noqa: F403
from zymase.ir.ops.table import TABLE as TABLE
from zymase.ir.ops.table import registrar as registrar
from zymase.ir.ops.windows import *  # noqa: F403
