"""The handler that XLA's foreign function interface calls, as LLVM text. `ffi.py` is its side in Python.

When XLA builds an executable, `instantiate` takes a lease on the record of each call in it, and XLA keeps that as the
call's state. `execute` runs the record's code. XLA calls `end_lease` when the executable has gone and its last run has
ended, on any thread and perhaps after Python has stopped, so that only sets a flag.
"""

from __future__ import annotations

from zymase.llvm.writer import NULL, Module, Reg, Writer, i64

EXPORTS = ("instantiate", "end_lease", "take")

# The words of a record. Idle arenas wait in its last ones.
_ENTRY, _CALLBACK, _CONSTANT_COUNT, _CONSTANTS, FIRST_IDLE, RECORD_WORDS = 0, 1, 2, 3, 4, 20
# What the handler can ask of a record's callback.
LEND, RETIRE, EXPLAIN = range(3)
MESSAGE_BYTES = 4096

# Offsets in bytes, from xla/ffi/api/c_api.h.
_FRAME_EXTENSION, _FRAME_API, _FRAME_CONTEXT, _FRAME_ARGS, _FRAME_RESULTS, _FRAME_ATTRIBUTES = 8, 16, 24, 40, 80, 160
_LIST_SIZE, _LIST_ITEMS, _BUFFER_DATA, _SCALAR_VALUE, _STATE_VALUE = 16, 32, 24, 8, 40
_API_ERROR_CREATE, _API_STATE_SET, _API_STATE_GET = 48, 104, 112
_EXTENSION_KIND, _EXTENSION_METADATA, _METADATA_VERSION, _METADATA_TRAITS = 8, 24, 8, 32
_IS_METADATA, _UNKNOWN_ERROR, _INSTANTIATE_STAGE = 1, 2, 0

_FRAME, _LEASE_TYPE = Reg("ptr", "%frame"), Reg("ptr", "@lease_type")

# A lease is the address of a record, and `end_lease` clears it. `take` empties a word and gives what was there.
_FIXED_PART = """
@lease_type = external global i64
declare ptr @new_lease(i64, ptr)

define void @end_lease(ptr %lease) nounwind {
  store atomic ptr null, ptr %lease release, align 8
  ret void
}

define ptr @take(ptr %word) nounwind {
  %old = atomicrmw xchg ptr %word, ptr null acq_rel
  ret ptr %old
}
"""


class _HandlerWriter(Writer):
    def field(self, pointer: Reg, offset: int, type: str = "ptr") -> Reg:
        return self.load(type, self.offset(pointer, "i8", offset))

    def fill(self, pointer: Reg, offset: int, *fields: Reg) -> None:
        for value in fields:
            self.store(value, self.offset(pointer, "i8", offset))
            offset += 4 if value.type == "i32" else 8

    def call_xla(self, function: int, *fields: Reg) -> tuple[Reg, Reg]:
        """Call a function of the interface on a structure with some fields. Return its error, and the structure."""
        size, structure = 16 + sum(4 if x.type == "i32" else 8 for x in fields), self.alloca("ptr", 2 + len(fields))
        self.fill(structure, 0, i64(size), NULL, *fields)
        return self.call("ptr", self.field(self.field(_FRAME, _FRAME_API), function).name, structure), structure

    def pass_state(self, function: int, lease: Reg) -> tuple[Reg, Reg]:
        return self.call_xla(function, self.field(_FRAME, _FRAME_CONTEXT), i64(_INSTANTIATE_STAGE), _LEASE_TYPE, lease)

    def empty_message(self) -> Reg:
        message = self.alloca("i8", MESSAGE_BYTES)
        self.store(Reg("i8", "0"), message)
        return message

    def fail_and_finish(self, name: str, message: Reg) -> None:
        self.do(f"ret {self.call_xla(_API_ERROR_CREATE, message, Reg('i32', str(_UNKNOWN_ERROR)))[0]}")
        self.finish(name, f"define ptr @{name}({_FRAME}) nounwind")

    def answer_metadata_query(self) -> None:
        extension = self.field(_FRAME, _FRAME_EXTENSION)
        with self.when(self.binary("icmp ne", extension, NULL), rarely=True):  # noqa: SIM117
            with self.when(self.binary("icmp eq", self.field(extension, _EXTENSION_KIND, "i32"), _IS_METADATA)):
                metadata = self.field(extension, _EXTENSION_METADATA)
                self.fill(metadata, _METADATA_VERSION, i64(24), NULL, Reg("i32", "0"), Reg("i32", "1"))
                self.fill(metadata, _METADATA_TRAITS, Reg("i32", "0"))
                self.return_now(NULL)

    def table(self, record: Reg) -> Reg:
        arg_count, result_count = (self.field(_FRAME, at + _LIST_SIZE, "i64") for at in (_FRAME_ARGS, _FRAME_RESULTS))
        constant_count = self.field(record, 8 * _CONSTANT_COUNT, "i64")
        first_result = self.add(arg_count, constant_count)
        table = self.let("ptr", f"alloca ptr, {self.add(first_result, result_count)}")
        constants = self.field(record, 8 * _CONSTANTS)
        self.copy_bytes(self.offset(table, "ptr", arg_count), constants, self.mul(constant_count, 8))
        for at, start, count in ((_FRAME_ARGS, 0, arg_count), (_FRAME_RESULTS, first_result, result_count)):
            with self.counted(count) as k:
                buffer = self.load("ptr", self.offset(self.field(_FRAME, at + _LIST_ITEMS), "ptr", k))
                self.store(self.field(buffer, _BUFFER_DATA), self.offset(table, "ptr", self.add(start, k)))
        return table

    def ask(self, record: Reg, request: int, arena: Reg, message: Reg) -> Reg:
        return self.call("ptr", self.field(record, 8 * _CALLBACK).name, i64(request), arena, message)

    def idle_word(self, record: Reg, k: Reg) -> Reg:
        return self.offset(record, "ptr", self.add(k, FIRST_IDLE))

    def take_arena(self, record: Reg, message: Reg) -> Reg:
        found, searching = self.spill(NULL), self.spill(Reg("i1", "true"))
        with self.counted(RECORD_WORDS - FIRST_IDLE, flag=searching) as k:
            arena = self.let("ptr", f"atomicrmw xchg {self.idle_word(record, k)}, {NULL} acq_rel")
            self.store(arena, found)
            self.store(self.binary("icmp eq", arena, NULL), searching)
        with self.when(self.load("i1", searching), rarely=True):
            self.store(self.ask(record, LEND, NULL, message), found)
        return self.load("ptr", found)

    def give_back(self, record: Reg, arena: Reg) -> None:
        with self.counted(RECORD_WORDS - FIRST_IDLE) as k:
            swap = self.let("{ptr, i1}", f"cmpxchg {self.idle_word(record, k)}, {NULL}, {arena} acq_rel monotonic")
            with self.when(self.let("i1", f"extractvalue {swap}, 1")):
                self.return_now(NULL)
        self.ask(record, RETIRE, arena, NULL)
        self.return_now(NULL)


def _write_instantiate(w: _HandlerWriter) -> None:
    w.answer_metadata_query()
    number = w.load("i64", w.field(w.load("ptr", w.field(_FRAME, _FRAME_ATTRIBUTES)), _SCALAR_VALUE))
    message = w.empty_message()
    lease = w.call("ptr", "@new_lease", number, message)
    with w.when(w.binary("icmp ne", lease, NULL)):
        w.return_now(w.pass_state(_API_STATE_SET, lease)[0])
    w.fail_and_finish("instantiate", message)


def _write_execute(w: _HandlerWriter) -> None:
    w.answer_metadata_query()
    error, state = w.pass_state(_API_STATE_GET, NULL)
    with w.when(w.binary("icmp ne", error, NULL), rarely=True):
        w.return_now(error)
    record, message = w.load("ptr", w.field(state, _STATE_VALUE)), w.empty_message()
    table, arena = w.table(record), w.take_arena(record, message)
    with w.when(w.binary("icmp ne", arena, NULL)):
        with w.when(w.binary("icmp eq", w.call("i32", w.field(record, 8 * _ENTRY).name, arena, table), 0)):
            w.give_back(record, arena)
        w.ask(record, EXPLAIN, arena, message)
    w.fail_and_finish("execute", message)


def text() -> str:
    """Return a module with `execute` and the `EXPORTS`. It imports `lease_type` and `new_lease(number, message)`."""
    module = Module()
    _write_instantiate(_HandlerWriter(module))
    _write_execute(_HandlerWriter(module))
    return f"{module}{_FIXED_PART}"
