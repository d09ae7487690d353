"""The LLVM for the instructions of `compiler.continuations`, and for its undo log."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lazymc.compiler.backend.assembler import Words
from lazymc.compiler.backend.tiers import OPTIMISE_AT_ONCE
from lazymc.compiler.continuations import CALLER, CODE, HEADER, POINT, SITES
from lazymc.compiler.ir import Instr
from lazymc.compiler.layout import PAUSED, WORD, Context, words
from lazymc.compiler.undo_log import MOST_STORED

if TYPE_CHECKING:
    from lazymc.compiler.backend.function import Emitter

POINTERS = (Context.TOP, Context.SLOT, Context.LINK, Context.RETURNED)


def context(e: "Emitter", instr: Instr) -> Words | None:
    """A word of the context, as an integer or an address; with an argument, sets it."""
    kind = "p" if instr.detail in POINTERS else "q"
    if instr.args:
        (word,) = e.operand(instr.args[0])
        e.put(instr.detail, kind, e.let(f"inttoptr i64 {word} to ptr") if kind == "p" else word)
        if instr.detail is Context.TOP:  # the memory will be reused for other kinds
            e.do('fence syncscope("singlethread") seq_cst')
        return None
    word = e.get(instr.detail, kind)
    return [word if words(instr.result.type) == kind else e.let(f"ptrtoint ptr {word} to i64")]


def cast(e: "Emitter", instr: Instr) -> Words:
    (word,) = e.operand(instr.args[0])
    to_address = words(instr.result.type) == "p"
    return [e.let(f"inttoptr i64 {word} to ptr" if to_address else f"ptrtoint ptr {word} to i64")]


def resume_frame(e: "Emitter", instr: Instr) -> Words:
    frame = e.let(f"inttoptr i64 {e.operand(instr.args[0])[0]} to ptr")
    (code,) = e.load(frame, CODE, "p", "spilled")
    whole = e.let(f"call fastcc {{i1}} {code}(ptr %ctx, ptr {frame})")
    return [e.let(f"extractvalue {{i1}} {whole}, 0")]


def branch_off(e: "Emitter", condition: str, arm: Callable[[], None]) -> None:
    """Leave the function if a condition holds, after some instructions."""
    leaving, onward = e.name(), e.name()
    e.do(f"br i1 {condition}, label %{leaving}, label %{onward}")
    e.start(leaving)
    arm()
    e.note_failure("fail")
    e.do("br label %fail")
    e.start(onward)


def write_frame(e: "Emitter", instr: Instr, frame: str) -> None:
    """Fill a frame, all but the address of its caller's, for which it leaves the link."""
    point = instr.detail
    code = "@SELF" if point.resumer is e.function else e.part.code(e, point.resumer)[0]
    e.do(OPTIMISE_AT_ONCE)  # since a paused run keeps to the code that it began in
    e.store(frame, CODE, "p", [code], "spilled")
    e.store(frame, POINT, "q", [str(point.number)], "spilled")
    live = instr.args[len(instr.args) - len(point.live) :]
    kinds = "".join(words(value.type) for value in live)
    e.store(frame, HEADER, kinds, [word for x in live for word in e.operand(x)], "spilled")
    e.put(Context.LINK, "p", e.address(frame, CALLER))


def pause_point(e: "Emitter", instr: Instr) -> None:
    wanted = e.let(f"and i64 {e.get(Context.PAUSE_SITES, 'q')}, {1 << instr.detail.number % SITES}")
    e.put(Context.PAUSE_SITES, "q", "0")

    def pause() -> None:
        write_frame(e, instr, e.get(Context.SLOT, "p"))
        e.put(Context.STATUS, "q", str(PAUSED))

    branch_off(e, e.let(f"icmp ne i64 {wanted}, 0"), pause)


def pausable_call(e: "Emitter", instr: Instr) -> Words:
    point = instr.detail
    arguments = (e.operand(arg, of) for arg, of in zip(instr.args, point.callee.params))
    result, succeeded = e.invoke(point.callee, [word for value in arguments for word in value])

    def unwind() -> None:
        e.require(e.let(f"icmp eq i64 {e.get(Context.STATUS, 'q')}, {PAUSED}"), "fail")
        frame = e.allocate(HEADER + sum(len(words(value.type)) for value in point.live))
        e.store(e.get(Context.LINK, "p"), 0, "p", [frame], "spilled")
        write_frame(e, instr, frame)

    if succeeded:
        branch_off(e, e.let(f"xor i1 {succeeded}, true"), unwind)
    return result


def log_write(e: "Emitter", base: str, first: int, count: int) -> None:
    """Put some words in the undo log before they are written, if they are old enough."""
    if not (count and e.function in e.module.pausing.logged):
        return
    start = e.address(base, first)
    address = e.let(f"ptrtoint ptr {start} to i64")
    height = e.let(f"sub i64 {address}, {e.get(Context.LOG_FLOOR, 'q')}")
    old = e.let(f"icmp ult i64 {height}, {e.get(Context.LOG_SPAN, 'q')}")
    logging, onward = e.name(), e.name()
    e.do(f"br i1 {old}, label %{logging}, label %{onward}")
    e.start(logging)
    top = e.get(Context.LOG_TOP, "q")
    end = e.let(f"add i64 {top}, {2 * count}")
    e.require("true" if count <= MOST_STORED else "false")
    e.require(e.let(f"icmp ult i64 {end}, {e.get(Context.WORKSPACE_WORDS, 'q')}"))
    entries = e.address(e.get(Context.WORKSPACE, "p"), top)
    for i in range(count):
        word = e.let(f"load i64, ptr {e.address(start, i)}")  # of no one region
        e.store(entries, 2 * i, "qq", [e.let(f"add i64 {address}, {WORD * i}"), word], "element")
    e.put(Context.LOG_TOP, "q", end)
    e.do(f"br label %{onward}")
    e.start(onward)


LOWERINGS: dict[str, Callable[["Emitter", Instr], Words | None]] = {
    "context": context,
    "cast": cast,
    "frame words": lambda e, instr: [str(e.module.pausing.frame_words)],
    "resume frame": resume_frame,
    "pause point": pause_point,
    "pausable call": pausable_call,
}
