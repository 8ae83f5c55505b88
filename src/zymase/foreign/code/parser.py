"""Parses the text that LLVM prints. Any text gives a module or a `ZymaseError`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from zymase.errors import ZymaseError
from zymase.foreign.code import types
from zymase.foreign.code.module import HOLE, Argument, Block, Constant, Function, Global, Instruction, Module, Value
from zymase.foreign.code.tokens import Tokens, address_numbers, plain_name
from zymase.foreign.code.types import I1, POINTER, VOID, Type

ARITHMETIC = frozenset("add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem".split())  # noqa: SIM905
CASTS = frozenset("trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp".split())  # noqa: SIM905
CASTS |= {"ptrtoint", "ptrtoaddr", "inttoptr", "bitcast", "addrspacecast"}

_NAME = r'(?:"[^"]*"|[-\w$.]+)'
_COMMENT = re.compile(r'^((?:[^";]|"[^"]*")*);.*')
_LABEL = re.compile(rf"({_NAME}):$")
_TYPE_DEFINITION = re.compile(rf"(%{_NAME}) = type (.*)")
_METADATA = re.compile(r"(!\d+) = (.*)")
_ATTACHMENT = re.compile(r",? !([-\w.]+) (!\d+)$")
_COMDAT = re.compile(rf",? comdat\b(\(\${_NAME}\))?")
_ENDS = ("ret", "br", "switch", "unreachable")


def parse(text: str) -> Module:
    parser = _Parser(text)
    try:
        return parser.module()
    except ZymaseError as error:
        cause = str(error)
    except (IndexError, ValueError, RecursionError):
        cause = "the types do not fit, or nest too deeply"
    raise ZymaseError(f"cannot read this LLVM IR: {cause}\n    {parser.line[:200]}")


def _detached(line: str) -> tuple[str, dict[str, str]]:
    """Split off the metadata at the end of a line."""
    attachments = {}
    while found := _ATTACHMENT.search(line, max(len(line) - 60, 0)):
        line, attachments[found[1]] = line[: found.start()], found[2]
    return line, attachments


class _Parser:
    def __init__(self, text: str) -> None:
        lines = (_COMMENT.sub(r"\1", line) if ";" in line else line for line in text.replace(HOLE, " ").split("\n"))
        self._lines = [stripped for line in lines if (stripped := line.strip())]
        self._bodies = {found[1]: found[2] for found in map(_TYPE_DEFINITION.match, self._lines) if found}
        self._types: dict[str, Type] = {}
        self.line = ""

    def _named_type(self, name: str) -> Type:
        if name not in self._bodies:
            raise ZymaseError(f"the type {name} is not defined")
        if name not in self._types:
            body = self._bodies[name]
            self._types[name] = Type(name, "other") if body == "opaque" else self.tokens(body).type(name)
        return self._types[name]

    def tokens(self, text: str) -> Tokens:
        return Tokens(text, self._named_type)

    def _statements(self) -> Iterator[str]:
        lines = iter(self._lines)
        for self.line in lines:
            while self.line.startswith("switch ") and not _detached(self.line)[0].endswith("]"):
                self.line += " " + next(lines, "]")
            yield self.line

    def module(self) -> Module:
        module, statements = Module(), self._statements()
        for line in statements:
            if found := _METADATA.match(line):
                module.metadata[found[1]] = found[2]
            elif line.startswith(("define ", "declare ")):
                function, names = self._header(line)
                if line.startswith("define "):
                    _Body(self, function, names).read(statements)
                module.add(function)
            elif line.startswith("@"):
                self._global(module, _COMDAT.sub("", _detached(line)[0]) if 'c"' not in line else line)
            elif line.startswith(("%", "attributes ", "!llvm.dbg.cu ", "!llvm.module.flags ", "module asm ")):
                module.verbatim.append(line)
            elif not line.startswith(("source_filename ", "target ", "$", "!")):
                raise ZymaseError("this is no definition or declaration")
        return module

    def _global(self, module: Module, line: str) -> None:
        tokens = self.tokens(_detached(line)[0])
        name = plain_name(tokens.take())
        tokens.expect("=")
        prefix = tokens.skip_until(lambda: tokens.next in ("global", "constant", "alias", "ifunc"))
        if (kind := tokens.take()) in ("alias", "ifunc"):
            module.verbatim.append(line)
            return
        type = tokens.type()
        initial = tokens.constant(type) if tokens.at_value() else None
        suffix = _COMDAT.sub("", tokens.text[tokens.start :])
        module.globals[name] = Global(name, type, initial, kind == "constant", prefix, suffix)

    def _header(self, line: str) -> tuple[Function, dict[str, Value]]:
        line = _detached(line.removesuffix("{").rstrip())[0]
        tokens = self.tokens(re.sub(r"^declare( ![\w.]+ !\d+)+", "declare", line))
        tokens.take()
        prefix, returns = tokens.skip_until(tokens.at_type), tokens.type()
        name = plain_name(tokens.take()) if tokens.next.startswith("@") else tokens.fail("a function's name")
        function = Function(name, returns, [], prefix=prefix)
        names: dict[str, Value] = {}

        def argument() -> None:
            function.variadic = tokens.accept("...")
            if not function.variadic:
                type = tokens.type()
                attributes = tokens.skip_until(lambda: tokens.next[:1] in (",", ")", "%"))
                _, is_copy, copied = attributes.partition("byval(")
                function.arguments.append(Argument(type, attributes, self.tokens(copied).type().size if is_copy else 0))
                names[tokens.take() if tokens.next.startswith("%") else f"%{len(names)}"] = function.arguments[-1]

        tokens.expect("(")
        tokens.listed(")", argument)
        function.suffix = _COMDAT.sub("", " " + tokens.text[tokens.start :]).partition(" personality ")[0].strip()
        return function, names


class _Reference(Value):
    """A local name, which may be defined further down."""

    def __init__(self, type: Type, name: str) -> None:
        super().__init__(type)
        self.name = name


class _Body:
    def __init__(self, parser: _Parser, function: Function, names: dict[str, Value]) -> None:
        self._parser, self._function, self._names = parser, function, names
        self._sources: dict[Instruction, list[str]] = {}

    def read(self, statements: Iterator[str]) -> None:
        blocks, unnamed = self._function.blocks, sum(name[1:].isdigit() for name in self._names)
        for line in statements:
            if line == "}":
                break
            if (label := _LABEL.match(line)) or not blocks:
                self._names[f"%{label[1] if label else unnamed}"] = self._function.new_block()
            if not label and not line.startswith("#dbg_"):
                blocks[-1].instructions.append(self._instruction(line))
                blocks[-1].terminator.block = blocks[-1]
        if not blocks or not all(block.instructions and block.terminator.opcode in _ENDS for block in blocks):
            raise ZymaseError(f"a block of {self._function.name} does not end")
        for x in self._function.instructions():
            x.operands = [self._find(v.name, v.type) if isinstance(v, _Reference) else v for v in x.operands]
        for phi, names in self._sources.items():
            incoming = dict(zip((self._find(name, types.LABEL) for name in names), phi.operands, strict=True))
            phi.sources, phi.operands = [x for x in incoming if isinstance(x, Block)], list(incoming.values())

    def _find(self, name: str, type: Type) -> Value:
        if name not in self._names or self._names[name].type != type:
            raise ZymaseError(f"{self._function.name} has no {type} called {name}")
        return self._names[name]

    def _instruction(self, line: str) -> Instruction:
        line, attachments = _detached(line)
        tokens = self._parser.tokens(line)
        name = tokens.take() if tokens.words[1:2] == ["="] else ""
        tokens.at += bool(name)
        tokens.at += tokens.next in ("tail", "musttail", "notail")
        reader = _Operands(tokens)
        opcode = tokens.take()
        form = _FORMS.get("add" if opcode in ARITHMETIC else "trunc" if opcode in CASTS else opcode)
        if form is None:
            raise ZymaseError(f"the instruction {opcode!r} is not supported")
        instruction = Instruction(form(reader), opcode, reader.template(), reader.values)
        instruction.numbers = reader.numbers
        instruction.location, instruction.alias_tag = attachments.get("dbg", ""), attachments.get("tbaa", "")
        self._names[name] = instruction
        if opcode == "phi":
            self._sources[instruction] = reader.sources
        return instruction


class _Operands:
    """Reads an instruction's operands, and cuts them out of its text. Each form returns the result's type."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self._from = tokens, tokens.start
        self._pieces: list[str] = []
        self.values: list[Value] = []
        self.sources: list[str] = []
        self.numbers: tuple[int, ...] = ()

    def template(self) -> str:
        return HOLE.join([*self._pieces, self.tokens.text[self._from :]])

    def _keep(self, start: int, value: Value) -> Type:
        self._pieces.append(self.tokens.text[self._from : start])
        self._from = self.tokens.end
        self.values.append(value)
        return value.type

    def value(self, type: Type) -> Type:
        tokens = self.tokens
        start = tokens.start
        return self._keep(start, _Reference(type, tokens.take()) if tokens.next[:1] == "%" else tokens.constant(type))

    def typed(self) -> Type:
        type = self.tokens.type()
        self.tokens.skip_until(self.tokens.at_value)
        return self.value(type)

    def several(self) -> list[Type]:
        """Read typed operands for as long as there are any."""
        found: list[Type] = []
        while not found or (self.tokens.accept(",") and self.tokens.at_type()):
            found.append(self.typed())
        return found

    def arithmetic(self) -> Type:
        type = self.typed()
        self.tokens.expect(",")
        return self.value(type)

    def comparison(self) -> Type:
        type = self.arithmetic()
        return types.vector(type.count, I1) if type.kind == "vector" else I1

    def cast(self) -> Type:
        self.typed()
        return self.tokens.type()

    def load(self) -> Type:
        type = self.tokens.type()
        self.typed()
        return type

    def alloca(self) -> Type:
        self.numbers = (self.tokens.type().size,)
        if self.tokens.accept(",") and self.tokens.at_type():
            self.typed()
        return POINTER

    def address(self) -> Type:
        source, found = self.tokens.type(), self.several()
        self.numbers = address_numbers(source, self.values[1:])
        return next((types.vector(type.count, POINTER) for type in found if type.kind == "vector"), POINTER)

    def member(self) -> Type:
        """Read the operands of `extractvalue` or `insertvalue`, and return the type of the member."""
        type = self.several()[0]
        self.numbers = tuple(self.tokens.listed("", self.tokens.number))
        self.tokens.at -= 1
        for index in self.numbers:
            type = type.member(index)[1]
        return type

    def shuffle(self) -> Type:
        first, _, mask = self.several()
        text = self.values[2].text if isinstance(self.values[2], Constant) else ""
        picks = [int(word) if word.isdecimal() else -1 for word in re.findall(r"i32 (\w+)", text)]
        fill = picks[0] if picks else 0 if text == "zeroinitializer" else -1
        self.numbers = tuple(picks) if len(picks) == mask.count else (fill,) * min(mask.count, 1 << 16)
        return types.vector(mask.count, first.members[0])

    def phi(self) -> Type:
        tokens = self.tokens
        type = tokens.type()
        while not self.values or tokens.accept(","):
            tokens.expect("[")
            self.value(type)
            tokens.expect(",")
            self.sources.append(tokens.take())
            tokens.expect("]")
        return type

    def call(self) -> Type:
        tokens = self.tokens
        returns = tokens.type()
        if tokens.next == "(":
            tokens.skip()
        if tokens.next == "asm":
            start = tokens.start
            self._keep(start, Constant(POINTER, tokens.skip_until(lambda: tokens.next == "(")))
        else:
            self.value(POINTER)
        tokens.expect("(")
        tokens.listed(")", self.typed)
        if "[" in tokens.words[tokens.at :]:  # An operand bundle holds only hints.
            tokens.skip_until(lambda: tokens.next == "[")
            tokens.text = tokens.text[: tokens.start]
        return returns

    def switch(self) -> Type:
        self.several()
        self.tokens.expect("[")
        while not self.tokens.accept("]"):
            self.several()
        return VOID

    def ret(self) -> Type:
        if not self.tokens.accept("void"):
            self.typed()
        return VOID


_FORMS: dict[str, Callable[[_Operands], Type]] = {
    "add": _Operands.arithmetic,
    "trunc": _Operands.cast,
    "va_arg": _Operands.cast,
    "icmp": _Operands.comparison,
    "fcmp": _Operands.comparison,
    "fneg": _Operands.typed,
    "freeze": _Operands.typed,
    "load": _Operands.load,
    "alloca": _Operands.alloca,
    "getelementptr": _Operands.address,
    "extractvalue": _Operands.member,
    "insertvalue": lambda reader: reader.member() and reader.values[0].type,
    "extractelement": lambda reader: reader.several()[0].members[0],
    "insertelement": lambda reader: reader.several()[0],
    "shufflevector": _Operands.shuffle,
    "select": lambda reader: reader.several()[1],
    "atomicrmw": lambda reader: reader.several()[1],
    "cmpxchg": lambda reader: types.struct([reader.several()[1], I1]),
    "phi": _Operands.phi,
    "call": _Operands.call,
    "switch": _Operands.switch,
    "ret": _Operands.ret,
    **dict.fromkeys(("store", "br"), lambda reader: reader.several()[0] and VOID),
    **dict.fromkeys(("fence", "unreachable"), lambda reader: VOID),
}
