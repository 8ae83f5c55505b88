"""A function that compiles itself for each kind of call."""

from __future__ import annotations

import inspect
import itertools
import sys
import traceback
import types
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from zymase.api import engines, progress
from zymase.api.budgets import Trust
from zymase.api.options import Options
from zymase.api.variants import Key, Variant, Variants
from zymase.api.wrappers import Wrapper
from zymase.errors import Position, UsersFrames, ZymaseError
from zymase.trace.context import refuse, tracing
from zymase.trace.program import Program, Request, trace_call
from zymase.trace.python.calls import call
from zymase.trace.structure import Flattener, Structure

_COMPILES_UNTIL_WARNING = 8


class Compiled(Wrapper):
    """Runs `traced` as compiled code. Called from traced code, it becomes part of that trace instead."""

    copies_of_residuals = 1
    transform = ""
    is_atomic = False  # Whether a call that fails must leave the arrays on a device as they were.

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        if not callable(function):
            raise ZymaseError(f"only a function can be compiled, not a {type(function).__name__}")
        super().__init__(function)
        self.options = options.around(options_of(function))
        self._variants = Variants()

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self.target(), *args, **kwargs)

    def __repr__(self) -> str:
        return f"<compiled {self.title}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if tracing():
            return self.traced(*args, **kwargs)
        # This is the cost of every call, so it spells out what `UsersFrames` and `Key` would do more slowly.
        try:
            arguments = Flattener()
            key = arguments.visit_all((*args, *kwargs.values()) if kwargs else args), tuple(kwargs)
            while True:
                variant, inputs = self._variants.find(key, arguments) or self._compile(Key(*key), arguments)
                try:
                    return variant.program.run(variant.runner, inputs)
                except variant.outgrown:
                    self._variants.drop_outgrown(variant.key)
        except ZymaseError:
            with UsersFrames():
                raise

    def compile_for(self, args: tuple[Any, ...]) -> tuple[Program, dict[str, Structure], list[Any]]:
        """Compile afresh, and run nothing. Also return each argument's structure, and the program's inputs."""
        if tracing():
            refuse("compiled code cannot compile ahead of time; do that outside it")
        with UsersFrames():
            arguments = Flattener()
            key = Key(arguments.visit_all(args), ())
            variant, inputs = self._compile(key, arguments, afresh=True)
        sources = [source.fetch(inputs.leaves) for source in variant.program.sources]
        return variant.program, dict(zip(self._labels(key), key.structures, strict=True)), sources

    def inputs_of(self, args: tuple[Any, ...], variant: Variant | None = None) -> tuple[Variant, list[Any]] | None:
        """Return the code for a call, and the numbers and arrays that it reads, captured ones included.

        Return None if there is no code yet, or if the given `variant` does not suit the call.
        """
        arguments = Flattener()
        key = Key(arguments.visit_all(args), ())
        if variant is None:
            return (found := self._variants.find(key, arguments)) and (found[0], found[1].leaves)
        inputs = variant.program.match(arguments) if key == variant.key else None
        return (variant, inputs.leaves) if inputs else None

    @property
    def title(self) -> str:
        """The function's name, inside those of its transforms."""
        inner = self._function.title if isinstance(self._function, Compiled) else getattr(self, "__name__", None)
        name = inner or type(self._function).__name__
        return f"{self.transform}({name})" if self.transform else name

    def parameter_names(self) -> list[str]:
        return positional_names(self._function)

    def _labels(self, key: Key) -> list[str]:
        return [*argument_names(self.parameter_names(), len(key.structures) - len(key.keywords)), *key.keywords]

    def _compile(self, key: Key, arguments: Flattener, *, afresh: bool = False) -> tuple[Variant, Flattener]:
        variants, labels = self._variants, self._labels(key)
        with variants.lock, progress.shown(self.title):
            if not afresh and (found := variants.find(key, arguments)):
                return found
            causes = variants.note_miss(key, arguments, labels)
            request = Request(self, arguments, key.structures, labels, len(key.keywords), variants.volatile)
            try:
                variant, inputs = self._build(key, request, on_trust=key not in variants.outgrown)
            except ZymaseError as error:
                error.position = error.position or self._definition()
                raise
            variants.keep(variant)
            if variants.count_made == _COMPILES_UNTIL_WARNING:
                self._warn(causes)
            return variant, inputs

    def _build(
        self, key: Key, request: Request, *, on_trust: bool, on_device: bool = False
    ) -> tuple[Variant, Flattener]:
        """Trace and compile. The trace may show that it was made on the wrong terms, and must be made again."""
        on_device = on_device or request.flattened.has_residents
        options = replace(self.options, backend="xla") if on_device and self.options.backend == "auto" else self.options
        trust = Trust(options, granted=on_trust, copies=self.copies_of_residuals)
        with trust.extended():
            program, inputs = trace_call(request)
        if inputs.has_residents and not on_device:
            return self._build(key, request, on_trust=on_trust, on_device=True)
        if not (terms := trust.terms(program.function)) or (terms.outgrown and inputs.is_abstract):
            return self._build(key, request, on_trust=False, on_device=on_device)
        # A call that may be made again must leave its arguments as they were.
        replaces = {} if terms.outgrown else program.replaces

        def prepare() -> engines.Runner:
            if on_device:
                from zymase.api.devices import OnDevice

                runner: engines.Runner = OnDevice(program.function, options, replaces, atomic=self.is_atomic)
            else:
                runner = engines.prepare(program.function, options, replaces, terms.limit)
            if isinstance(runner, engines.Lazy):
                runner.compile_for([source.fetch(inputs.leaves) for source in program.sources])
            return runner

        if inputs.guests:
            from zymase.jax.numpy_code import runner_for_jax

            runner = runner_for_jax(program, inputs, self.options, self.title, prepare)
        else:
            runner = prepare()
        return Variant(key, program, runner, terms.outgrown), inputs

    def _definition(self) -> Position | None:
        """Return the place to blame for a fault in no line of the function, such as in how it is called."""
        code = getattr(inspect.unwrap(self._function), "__code__", None)
        return Position(code.co_filename, code.co_firstlineno, code.co_name) if code else None

    def _warn(self, causes: list[str]) -> None:
        name, what = getattr(self, "__name__", "a function"), ", ".join(map(repr, causes)) or "its arguments"
        frames = itertools.takewhile(_is_ours, (frame for frame, _ in traceback.walk_stack(sys._getframe())))
        message = f"{name} is being compiled again and again, because of changes in {what}"
        warnings.warn(message, stacklevel=1 + len(list(frames)))


def options_of(function: object) -> Options:
    """Return the options of a transformed function, and the defaults for any other."""
    return function.options if isinstance(function, Compiled) else Options()


def positional_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def argument_names(known: list[str], count: int) -> list[str]:
    return [known[k] if k < len(known) else f"args[{k}]" for k in range(count)]


def _is_ours(frame: types.FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("zymase.")
