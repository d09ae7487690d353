"""The LLVM for each instruction of the IR, other than calls and jumps."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lazymc.compiler.backend import frames, mixed, tokens
from lazymc.compiler.backend.assembler import LLVM, Words, typed, zeros
from lazymc.compiler.backend.operations import operation
from lazymc.compiler.ir import Instr
from lazymc.compiler.layout import (
    FUEL,
    REMEMBERED,
    SIGNALLED,
    WORD,
    Context,
    field_range,
    object_fields,
    words,
)
from lazymc.compiler.types import (
    FLOAT,
    NUM,
    UNBOUND,
    Object,
    Pointer,
    Struct,
    Type,
    Union,
    item_type,
    members_of,
    widened,
)
from lazymc.errors import is_ours

if TYPE_CHECKING:
    from lazymc.compiler.backend.function import Emitter

LINE = 8  # the words in a line of the processor's cache
USERS_TURN = 4  # a turn of a model's own loop counts as so many of the library's, which do little


def convert(e: "Emitter", instr: Instr) -> Words:
    return e.operand(instr.args[0], instr.result.type)


def struct(e: "Emitter", instr: Instr) -> Words:
    assert isinstance(instr.result.type, Struct)
    return [w for arg, of in zip(instr.args, instr.result.type.fields) for w in e.operand(arg, of)]


def field(e: "Emitter", instr: Instr) -> Words:
    (whole,) = instr.args
    assert isinstance(whole.type, Struct)
    return e.operand(whole)[field_range(whole.type, instr.detail)]


def is_member(e: "Emitter", instr: Instr) -> Words:
    (value,) = instr.args
    assert isinstance(value.type, Union)
    tag = e.operand(value)[0]
    result, *others = (
        e.let(f"icmp eq i64 {tag}, {value.type.members.index(m)}") for m in instr.detail
    )
    for other in others:
        result = e.let(f"or i1 {result}, {other}")
    return [result]


def machine(e: "Emitter", instr: Instr) -> Words:
    name, result = instr.detail, words(instr.result.type)
    types = [widened(arg.type) for arg in instr.args]
    if name in mixed.OPERATIONS:
        return [
            mixed.OPERATIONS[name](e, *(e.operand(x, of)[0] for x, of in zip(instr.args, types)))
        ]
    kinds = "".join(map(words, types))
    bare = [e.operand(x, FLOAT if of is NUM else of)[0] for x, of in zip(instr.args, types)]
    if name == "is token":
        return [tokens.any_token(e, bare)]
    if e.part.hook:
        return tokens.intercepted(e, name, kinds, bare, result)
    return [operation(e, name, kinds, bare, result)]


def checked(e: "Emitter", instr: Instr) -> Words:
    operands = typed("qq", [e.operand(arg)[0] for arg in instr.args])
    symbol = e.part.external(f"llvm.s{instr.detail}.with.overflow.i64", "{i64, i1}", operands)
    pair = e.let(f"call {{i64, i1}} {symbol}({', '.join(operands)})")
    e.require(e.let(f"xor i1 {e.let(f'extractvalue {{i64, i1}} {pair}, 1')}, true"))
    return [e.let(f"extractvalue {{i64, i1}} {pair}, 0")]


def tick(e: "Emitter", instr: Instr | None = None) -> None:
    fuel = e.let(f"sub i64 {e.get(Context.FUEL, 'q')}, 1")
    e.put(Context.FUEL, "q", fuel)
    e.require(e.let(f"icmp sgt i64 {fuel}, 0"))


def count(e: "Emitter", instr: Instr) -> None:
    weight = 1 if is_ours(e.inlining[-1].filename) else USERS_TURN
    turns = e.let(f"mul i64 {e.operand(instr.args[0])[0]}, {weight}")
    e.put(Context.TURNS, "q", e.let(f"add i64 {e.get(Context.TURNS, 'q')}, {turns}"))


def progress(e: "Emitter", instr: Instr) -> None:
    e.put(Context.PROGRESS, "q", e.let(f"add i64 {e.get(Context.PROGRESS, 'q')}, 1"))
    e.put(Context.FUEL, "q", str(FUEL))


# --- Memory ------------------------------------------------------------------------------------


def region(owner: Object, name: str) -> str:
    return f"{owner.cls.__name__}.{name}"


def new(e: "Emitter", instr: Instr) -> Words:
    of = instr.result.type
    assert isinstance(of, Object)
    fields, size = object_fields(of)
    made = e.allocate(max(size, 1))
    for name, (first, held) in fields.items():
        if UNBOUND in members_of(held):
            e.store(made, first, words(held), e.convert([], UNBOUND, held), region(of, name))
    return [made]


def allocate(e: "Emitter", instr: Instr) -> Words:
    (count,) = e.operand(instr.args[0])
    e.require(e.let(f"icmp ult i64 {count}, {2**40}"))
    size = e.let(f"mul i64 {count}, {len(words(item_type(instr.result.type)))}")
    if isinstance(instr.result.type, Pointer):  # a vector that straddles two lines is slow to store
        room = e.address(e.allocate(e.let(f"add i64 {size}, {LINE - 1}")), LINE - 1)
        mask = e.part.external("llvm.ptrmask.p0.i64", "ptr", ["ptr", "i64"])
        return [e.let(f"call ptr {mask}(ptr {room}, i64 {-LINE * WORD})")]
    owner = instr.args[-1]
    if not (isinstance(owner.type, Object) and "state" in owner.type.root.origins):
        return [e.allocate(size)]
    lasting = e.let(f"icmp ult ptr {e.operand(owner)[0]}, {e.get(Context.SCRATCH, 'p')}")
    arms = {1: lambda: [e.allocate(size, Context.STATE_TOP)], 0: lambda: [e.allocate(size)]}
    return e.cases(e.let(f"zext i1 {lasting} to i64"), "p", arms)


def copy(e: "Emitter", instr: Instr) -> None:
    (target,), (source,), (count,) = map(e.operand, instr.args)
    size = e.let(f"mul i64 {count}, {WORD * len(words(item_type(instr.args[0].type)))}")
    operands = [f"ptr {target}", f"ptr {source}", f"i64 {size}", "i1 false"]
    symbol = e.part.external("llvm.memcpy.p0.p0.i64", "void", operands)
    e.do(f"call void {symbol}({', '.join(operands)})")


def guard(e: "Emitter", of: Type, owner: str, kinds: str, stored: Words) -> None:
    """Abandon a step that would change data, or leave state pointing into the arena."""
    origins = of.root.origins if isinstance(of, Object) else ()
    if "data" in origins:
        e.require(e.within(owner, Context.BASE, Context.END))
    for kind, word in zip(kinds, stored):
        if "state" in origins and kind == "p":
            brief = e.within(word, Context.SCRATCH, Context.END)
            owner_brief = e.within(owner, Context.SCRATCH, Context.END)
            e.require(e.let(f"icmp ule i1 {brief}, {owner_brief}"))


def is_state(of: Type) -> bool:
    """Whether no object of a type is in the arena."""
    return isinstance(of, Object) and of.root.origins == {"state"}


def load(e: "Emitter", instr: Instr) -> Words:
    (owner,) = instr.args
    assert isinstance(owner.type, Object)
    first, held = e.module.fields(owner.type)[instr.detail]
    assert held is instr.result.type, "a reader was not told that its slot had grown"
    return e.load(e.operand(owner)[0], first, words(held), region(owner.type, instr.detail))


def store(e: "Emitter", instr: Instr) -> None:
    owner, value = instr.args
    assert isinstance(owner.type, Object)
    first, held = e.module.fields(owner.type)[instr.detail]
    (base,), stored = e.operand(owner), e.operand(value, held)
    guard(e, owner.type, base, words(held), stored)
    frames.log_write(e, base, first, 0 if is_state(owner.type) else len(stored))
    e.store(base, first, words(held), stored, region(owner.type, instr.detail))


def item_address(e: "Emitter", instr: Instr) -> tuple[str, Type, str]:
    items, index = instr.args[:2]
    held, (position,) = item_type(items.type), e.operand(index)
    if len(words(held)) != 1:
        position = e.let(f"mul nsw i64 {position}, {len(words(held))}")
    area = "element" if isinstance(items.type, Pointer) else "item"
    return e.address(e.operand(items)[0], position), held, area


def get(e: "Emitter", instr: Instr) -> Words:
    address, held, area = item_address(e, instr)
    return e.load(address, 0, words(held), area)


def set_item(e: "Emitter", instr: Instr) -> None:
    address, held, area = item_address(e, instr)
    stored = e.operand(instr.args[2], held)
    guard(e, instr.args[0].type, e.operand(instr.args[0])[0], words(held), stored)
    frames.log_write(e, address, 0, 0 if is_state(instr.args[0].type) else len(stored))
    e.store(address, 0, words(held), stored, area)


def global_datum(e: "Emitter", instr: Instr) -> Words:
    first = e.let(f"load i64, ptr {e.part.offset(instr.detail)}")
    return e.load(e.address(e.get(Context.DATA, "p"), first), 0, words(instr.result.type), "data")


def variable(e: "Emitter", instr: Instr) -> Words | None:
    first, held = e.module.variable_offsets[instr.detail], instr.detail.type
    if not instr.args:
        return e.load("%ctx", first, words(held), "variable")
    e.store("%ctx", first, words(held), e.operand(instr.args[0], held), "variable")
    return None


def notepad(e: "Emitter", instr: Instr) -> Words:
    return [
        e.get(Context.RESULTS, "p") if instr.detail else e.address("%ctx", Context.NOTEPAD.value)
    ]


def workspace(e: "Emitter", instr: Instr) -> Words:
    return [e.get(Context.WORKSPACE_WORDS, "q") if instr.detail else e.get(Context.WORKSPACE, "p")]


def spill(e: "Emitter", instr: Instr) -> None:
    (frame, value), (first, held) = instr.args, instr.detail
    e.store(e.operand(frame)[0], first, words(held), e.operand(value, held), "spilled")


def reload(e: "Emitter", instr: Instr) -> Words:
    return e.load(e.operand(instr.args[0])[0], instr.detail, words(instr.result.type), "spilled")


def release(e: "Emitter", instr: Instr) -> None:
    top, handles = e.operand(instr.args[0])
    e.put(Context.TOP, "p", top)
    e.put(Context.HANDLES, "q", handles)
    e.do('fence syncscope("singlethread") seq_cst')  # the memory will be reused for other kinds


# --- Other code --------------------------------------------------------------------------------


def linked(e: "Emitter", instr: Instr) -> None:
    (cell, data), (state,) = map(e.operand, instr.args)
    e.put(Context.RUNS, "q", e.let(f"add i64 {e.get(Context.RUNS, 'q')}, 1"))
    code = e.let(f"load ptr, ptr {cell}")
    failed = e.let(f"call i64 {code}(ptr %ctx, ptr {data}, ptr {state})")
    e.require(e.let(f"icmp eq i64 {failed}, 0"), "fail")


def python(e: "Emitter", instr: Instr) -> Words:
    site, result = instr.detail, words(instr.result.type)
    number = e.module.site_number(site)
    kinds = "".join(words(arg.type) for arg in instr.args)
    operands = [word for arg in instr.args for word in e.operand(arg)]
    if e.part.hook:
        tokens.leaving(e, kinds, operands)
    data = e.get(Context.DATA, "p")
    buffer = e.reserve(max(len(kinds), len(result), 1))

    def call() -> str:
        """Leaves the result in the buffer. Gives 1, or the address of a copy that will last."""
        e.store(buffer, 0, kinds, operands, "callout")
        callback = e.get(Context.CALLBACK, "p")
        answer = e.let(f"call i64 {callback}(ptr {data}, i64 {number}, ptr {buffer})")
        e.require(e.let(f"icmp ne i64 {answer}, 0"))
        status = e.let(f"icmp sgt i64 {answer}, 0")  # or else the call has signalled
        e.put(Context.STATUS, "q", str(SIGNALLED))
        e.require(status, "fail")
        return answer

    if not (site.remembered or (site.lasting and site.keyed)):
        call()
        return e.load(buffer, 0, result, "callout")
    key = e.let(f"add i64 {e.let(f'ptrtoint ptr {data} to i64')}, {number + 1 << 48}")
    for kind, word in zip(kinds + "q", [*operands, "0"]):
        cast = {"b": "zext", "p": "ptrtoint"}.get(kind, "bitcast")
        key = e.let(f"mul i64 {key}, {0x5851F42D4C957F2D}")
        key = e.let(f"xor i64 {key}, {e.let(f'lshr i64 {key}, 32')}")
        key = e.let(f"mul i64 {key}, {0x14D049BB133111EB}")
        key = e.let(f"add i64 {key}, {e.let(f'{cast} {LLVM[kind]} {word} to i64')}")
    place = e.let(f"and i64 {e.let(f'lshr i64 {key}, 40')}, {2 * REMEMBERED - 2}")
    entry = e.address(e.address("%ctx", Context.MEMO.value), place)

    def recall() -> Words:
        if site.remembered:
            return e.load(entry, 1, result, "memo")
        address = e.let(f"inttoptr i64 {e.load(entry, 1, 'q', 'memo')[0]} to ptr")
        return e.load(address, 0, result, "callout")

    def remember() -> Words:
        answer = call()
        found = e.load(buffer, 0, result, "callout")
        if site.remembered:
            e.store(entry, 0, "q" + result, [key, *found], "memo")
        else:
            e.cases(answer, "", {1: list, 0: lambda: note(answer)})
        return found

    def note(address: str) -> Words:
        e.store(entry, 0, "qq", [key, address], "memo")
        return []

    differs = e.let(f"xor i64 {key}, {e.load(entry, 0, 'q', 'memo')[0]}")
    return e.cases(differs, result, {0: recall, 1: remember})


LOWERINGS: dict[str, Callable[["Emitter", Instr], Words | None]] = {
    "convert": convert,
    "zero": lambda e, instr: zeros(instr.result.type),
    "struct": struct,
    "field": field,
    "is": is_member,
    "machine": machine,
    "checked": checked,
    "require": lambda e, instr: e.require(e.operand(instr.args[0])[0]),
    "tick": tick,
    "count": count,
    "progress": progress,
    "new": new,
    "allocate": allocate,
    "copy": copy,
    "load": load,
    "store": store,
    "get": get,
    "set": set_item,
    "notepad": notepad,
    "workspace": workspace,
    "writable": lambda e, i: [e.within(e.operand(i.args[0])[0], Context.BASE, Context.END)],
    "global": global_datum,
    "variable": variable,
    "frame": lambda e, instr: [e.let(f"alloca i64, i64 {instr.detail}")],
    "spill": spill,
    "reload": reload,
    "mark": lambda e, instr: [e.get(Context.TOP, "p"), e.get(Context.HANDLES, "q")],
    "release": release,
    "linked": linked,
    "python": python,
    **frames.LOWERINGS,
}
