"""A row of the table that compares each supported function with the real one."""

from dataclasses import dataclass
from typing import Any


@dataclass
class Case:
    """`call(*args)` exercises what `covers` lists: functions, or methods and attributes such as "ndarray.sum".

    The arguments are traced, and whatever `call` spells out is constant. If it is `smooth`, its
    derivatives for the first argument are checked too.
    """

    covers: Any
    call: Any
    args: tuple
    smooth: bool = False
