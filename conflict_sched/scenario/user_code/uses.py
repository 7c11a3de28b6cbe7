"""How code uses each name. This reads bytecode, since a notebook's or a worker's has no source."""

import dis
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType

#: Methods of containers that take something in, and give nothing back.
ADDERS = frozenset({"add", "append", "appendleft", "extend", "insert", "update"})
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_LOADS = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME", "IMPORT_FROM", *_ATTRIBUTES)
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
_DELETES = ("DELETE_GLOBAL", "DELETE_DEREF", "DELETE_ATTR")
#: With one of these, any text in the code may be the name of what it assigns.
_BY_TEXT = {"setattr", "globals", "vars", "__dict__"}


@dataclass
class Uses:
    """Names of variables and attributes alike."""

    read: set[str] = field(default_factory=set)
    #: Added to or counted up, by a statement that learns nothing from it: `log.append(x)`.
    written: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    #: Those of `assigned` that may be new attributes of a class, a function or a module.
    attached: set[str] = field(default_factory=set)
    of_module: set[str] = field(default_factory=set)  # its global variables
    imported: set[str] = field(default_factory=set)

    def add(self, other: "Uses") -> None:
        for kind, names in vars(other).items():
            getattr(self, kind).update(names)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


@lru_cache(maxsize=1024)
def uses_in(code: CodeType) -> Uses:
    """The answer is shared, so add it to another before changing it."""
    uses = Uses()
    for one in codes_in(code):
        steps = [step for step in dis.get_instructions(one) if step.opname != "EXTENDED_ARG"]
        for index in range(len(steps)):
            _note(uses, steps, index)
        texts = {text for text in one.co_consts if isinstance(text, str) and text.isidentifier()}
        if _BY_TEXT & {*one.co_names}:
            uses.add(Uses(read=texts, assigned=texts, attached=texts, of_module=texts))
        elif {"getattr", "hasattr"} & {*one.co_names}:
            uses.read |= texts
    return uses


def _note(uses: Uses, steps: list[dis.Instruction], index: int) -> None:
    operation, name = steps[index].opname, steps[index].argval
    if operation.endswith("_GLOBAL"):
        uses.of_module.add(name)
    if operation == "IMPORT_NAME":
        uses.imported.add(name)
    elif operation in _STORES + _DELETES:
        uses.assigned.add(name)
        if operation == "STORE_ATTR" and steps[index - 1].argval != "self":
            uses.attached.add(name)
    elif "LOAD_FAST" in operation and isinstance(name, tuple):  # two at once, from Python 3.13
        uses.read.update(name)
    elif operation.startswith(_LOADS):
        (uses.written if _only_writes(steps, index) else uses.read).add(name)


def _only_writes(steps: list[dis.Instruction], start: int) -> bool:
    """Follow a loaded value on the stack until it is used up. When in doubt, it is read."""
    depth, method, index = 1, None, start
    if _effect(steps[start]) > (steps[start].opname not in _ATTRIBUTES):  # it is to be called
        return False
    while depth > 0 and index + 1 < len(steps):
        index += 1
        step, before = steps[index], steps[index - 1].opname
        if step.opname.startswith("STORE_"):
            return _is_stored_into(step, before, depth, steps[start].argval)
        if depth == 1 and step.opname in _ATTRIBUTES:
            method = step.argval
        depth += _effect(step)
        if depth == 1 and step.opname.startswith("CALL") and method != "setdefault":
            return method in ADDERS
        if step.opname == "JUMP_FORWARD":
            index = next(i for i, one in enumerate(steps) if one.offset >= step.argval) - 1
        elif step.opname.startswith(("JUMP_BACKWARD", "RETURN")):
            break
    return False


def _is_stored_into(step: dis.Instruction, before: str, depth: int, name: str) -> bool:
    """Python swaps the stack just before it stores the result of `+=`."""
    if step.opname == "STORE_SUBSCR":
        return depth == (3 if before == "SWAP" else 2)
    if step.opname == "STORE_ATTR" and before != "SWAP":
        return depth == 1 and before != "BINARY_OP"
    if step.opname == "STORE_ATTR":
        return depth == 2 or (depth == 1 and step.argval == name)
    return step.opname in _STORES and depth == 1 and step.argval == name


def _effect(step: dis.Instruction) -> int:
    return dis.stack_effect(step.opcode, step.arg, jump=False)
