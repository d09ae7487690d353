"""The LLVM for a function: its blocks, its calls and, for a generator, its frame.

A function that can fail returns one more bool. The reason is in the context.
"""

from typing import TYPE_CHECKING

from lazymc.compiler.backend import mixed
from lazymc.compiler.backend.assembler import LLVM, Assembler, Words, typed
from lazymc.compiler.backend.frames import log_write
from lazymc.compiler.backend.instructions import LOWERINGS, tick
from lazymc.compiler.backend.tiers import OPTIMISE_AT_ONCE, work
from lazymc.compiler.ir import Block, Function, Instr, Value
from lazymc.compiler.layout import ABANDONED, POSITION_SHIFT, SIGNALLED, Context, words
from lazymc.compiler.mixed import encode
from lazymc.compiler.types import BOOL, FLOAT, INT, NUM, Const, Scalar, Type
from lazymc.errors import is_ours

if TYPE_CHECKING:
    from lazymc.compiler.backend.part import Part

INLINED = 24  # straight-line functions of up to this many instructions never reach LLVM


def in_order(function: Function) -> list[Block]:
    """The blocks, each after those that define its values."""
    done: dict[Block, None] = {}
    seen = {function.blocks[0]}
    stack = [(function.blocks[0], list(function.blocks[0].successors))]
    while stack:
        waiting = stack[-1][1]
        if not waiting:
            done[stack.pop()[0]] = None
        elif (following := waiting.pop()) not in seen:
            seen.add(following)
            stack.append((following, list(following.successors)))
    return list(reversed(done))


def is_short(function: Function) -> bool:
    instrs = function.blocks[0].instrs
    return len(function.blocks) == 1 and instrs[-1].op == "return" and len(instrs) <= INLINED


def frame_of(function: Function) -> tuple[dict[Value, int], int]:
    """Where a generator keeps each value that outlives its block, and the size of its frame.

    The frame starts with the number of the block to resume at, and the value last yielded.
    """
    frame: dict[Value, int] = {}
    size = 1 + len(words(function.result.type))
    for block in function.blocks:
        own = {instr.result for instr in block.instrs}
        foreign = [arg for instr in block.instrs for arg in instr.args if arg not in own]
        for value in block.params + foreign:
            if value not in frame:
                frame[value] = size
                size += len(words(value.type))
    return frame, size


def returned_kinds(function: Function) -> str:
    return "b" if function.generator else words(function.result.type)


def aggregate(kinds: str) -> str:
    return "{" + ", ".join(LLVM[kind] for kind in kinds) + "}"


class Emitter(Assembler):
    """Writes one function."""

    def __init__(self, part: "Part", function: Function) -> None:
        super().__init__(part)
        self.function = function
        self.values: dict[Value, Words] = {}
        self.frame = frame_of(function)[0] if function.generator else {}
        self.blocks = {block: f"b{i}" for i, block in enumerate(in_order(function))}
        self.incoming: dict[Block, list[tuple[Words, str]]] = {block: [] for block in self.blocks}
        self.starts: dict[Block, int] = {}  # the first line of each that has been written
        self.returns: list[tuple[Words, str]] = []
        self.resumptions: list[Block] = [function.blocks[0]]
        self.reserved = 0
        self.inlining = [function]
        self.position: tuple[str, int] | None = None  # the innermost line of the user's
        self.failures: dict[str, list[tuple[Words, str]]] = {"abandon": [], "fail": []}

    def note_failure(self, target: str) -> None:
        """Note that the current block may leave for `%abandon` or `%fail`, from the user's line."""
        self.can_fail = True
        number = self.module.position_number(self.position) if self.position else 0
        self.failures[target].append(([str(number << POSITION_SHIFT)], self.label))

    def require(self, condition: str, otherwise: str = "abandon") -> None:
        self.note_failure(otherwise)
        super().require(condition, otherwise)

    def operand(self, value: Value, to: Type | None = None) -> Words:
        """The words of a value, converted to a type if one is given."""
        of = value.type
        found = [] if type(of) is Const else self.values.get(value)
        if found is None:
            found = self.values[value] = self.load("%frame", self.frame[value], words(of), "frame")
        return found if to is None or to is of else self.convert(found, of, to)

    def number(self, value: Words, source: Type, target: Scalar) -> str:
        if source is NUM:
            return mixed.to_float(self, value[0])
        if target is NUM and source in (BOOL, INT):
            return (mixed.from_bool if source is BOOL else mixed.from_int)(self, value[0])
        if target is NUM and isinstance(source, Const) and abs(source.value) <= 2**53:
            return self.constant(encode(source.value), FLOAT)
        return super().number(value, source, target)

    def reserve(self, size: int) -> str:
        """Room on the stack, for the length of one instruction."""
        self.reserved = max(self.reserved, size)
        return "%reserved"

    def run(self, instrs: list[Instr]) -> None:
        filename, outer = self.inlining[-1].filename, self.position
        users = not is_ours(filename)
        for instr in instrs:
            if users:
                self.position = (filename, instr.line)
            lowering = LOWERINGS.get(instr.op)
            result = (
                lowering(self, instr) if lowering else getattr(self, instr.op + "_op")(instr)
            ) or []
            self.values[instr.result] = result
            if instr.result in self.frame:
                self.keep(self.frame[instr.result], words(instr.result.type), result)
        self.position = outer

    def keep(self, first: int, kinds: str, value: Words) -> None:
        """Write to this generator's frame."""
        log_write(self, "%frame", first, len(kinds))
        self.store("%frame", first, kinds, value, "frame")

    # --- Calls ---------------------------------------------------------------------------------

    def arguments(self, instr: Instr) -> list[Words]:
        return [self.operand(arg, of) for arg, of in zip(instr.args, instr.detail.params)]

    def invoke(self, callee: Function, operands: Words) -> tuple[Words, str | None]:
        """Call a function. Returns its result, and whether it succeeded if it may not."""
        code, can_fail = self.part.code(self, callee)
        kinds = "p" if callee.generator else "".join(map(words, callee.params))
        returned = returned_kinds(callee) + "b" * can_fail
        arguments = ", ".join(["ptr %ctx", *typed(kinds, operands)])
        cold = " cold" * ("cold" in callee.attributes)
        whole = self.let(f"call fastcc {aggregate(returned)} {code}({arguments}){cold}")
        parts = [
            self.let(f"extractvalue {aggregate(returned)} {whole}, {i}")
            for i in range(len(returned))
        ]
        return (parts[:-1], parts[-1]) if can_fail else (parts, None)

    def invoke_or_fail(self, callee: Function, operands: Words) -> Words:
        result, succeeded = self.invoke(callee, operands)
        if succeeded:
            self.require(succeeded, "fail")
        return result

    def call_op(self, instr: Instr) -> Words:
        callee, arguments = instr.detail, self.arguments(instr)
        block, last = callee.blocks[0], callee.blocks[0].instrs[-1]
        if not is_short(callee) or callee in self.inlining or "noinline" in callee.attributes:
            return self.invoke_or_fail(callee, [word for value in arguments for word in value])
        self.values.update(zip(block.params, arguments))
        self.inlining.append(callee)
        self.run(block.instrs[:-1])
        self.inlining.pop()
        return self.operand(last.args[0], callee.result.type)

    def attempt_op(self, instr: Instr) -> Words:
        operands = [word for value in self.arguments(instr) for word in value]
        _, succeeded = self.invoke(instr.detail, operands)
        if succeeded is None:
            return ["true"]
        signalled = self.let(f"icmp eq i64 {self.get(Context.STATUS, 'q')}, {SIGNALLED}")
        self.require(self.let(f"or i1 {succeeded}, {signalled}"), "fail")
        return [succeeded]

    def survives_op(self, instr: Instr) -> Words:
        operands = [word for value in self.arguments(instr) for word in value]
        return [self.invoke(instr.detail, operands)[1] or "true"]

    def address_op(self, instr: Instr) -> Words:
        """That of the function's cell, since the function may yet be optimised."""
        found = self.module.outline(instr.detail, self.part)
        assert found and found[1], "`indirect_op` expects one bool"
        assert not returned_kinds(instr.detail)
        return [self.let(f"ptrtoint ptr {self.part.cell(found[0])} to i64")]

    def indirect_op(self, instr: Instr) -> Words:
        address, *args = instr.args
        operands = [x for arg in args for x in typed(words(arg.type), self.operand(arg))]
        cell = self.let(f"inttoptr i64 {self.operand(address)[0]} to ptr")
        code = self.let(f"load ptr, ptr {cell}")
        whole = self.let(f"call fastcc {{i1}} {code}({', '.join(['ptr %ctx', *operands])})")
        return [self.let(f"extractvalue {{i1}} {whole}, 0")]

    def start_op(self, instr: Instr) -> Words:
        arguments, (frame, size) = self.arguments(instr), frame_of(instr.detail)
        made = self.allocate(size)
        self.store(made, 0, "q", ["0"], "frame")
        for param, value in zip(instr.detail.blocks[0].params, arguments):
            self.store(made, frame[param], words(param.type), value, "frame")
        return [made]

    def resume_op(self, instr: Instr) -> Words:
        return self.invoke_or_fail(instr.detail, self.operand(instr.args[0]))

    def yielded_op(self, instr: Instr) -> Words:
        return self.load(self.operand(instr.args[0])[0], 1, words(instr.result.type), "frame")

    # --- Terminators ---------------------------------------------------------------------------

    def jump_op(self, instr: Instr) -> None:
        (target,) = instr.detail
        values = [self.operand(arg, param.type) for arg, param in zip(instr.args, target.params)]
        if self.function.generator:
            for param, value in zip(target.params, values):
                self.keep(self.frame[param], words(param.type), value)
        if target in self.starts:  # this is the end of a loop
            self.do(work(len(self.lines) - self.starts[target]))
        self.incoming[target].append(([word for value in values for word in value], self.label))
        self.do(f"br label %{self.blocks[target]}")

    def branch_op(self, instr: Instr) -> None:
        yes, no = (self.blocks[block] for block in instr.detail)
        self.do(f"br i1 {self.operand(instr.args[0], BOOL)[0]}, label %{yes}, label %{no}")

    def leave(self, result: Words) -> None:
        self.returns.append((result, self.label))
        self.do("br label %exit")

    def return_op(self, instr: Instr) -> None:
        if self.function.generator:
            self.keep(0, "q", ["-1"])
            self.leave(["false"])
        else:
            self.leave(self.operand(instr.args[0], self.function.result.type))

    def yield_op(self, instr: Instr) -> None:
        of = self.function.result.type
        state = [str(len(self.resumptions)), *self.operand(instr.args[0], of)]
        self.resumptions.append(instr.detail[0])
        self.keep(0, "q" + words(of), state)
        self.leave(["true"])

    def abandon_op(self, instr: Instr) -> None:
        self.note_failure("abandon")
        self.do("br label %abandon")

    def signal_op(self, instr: Instr) -> None:
        self.note_failure("fail")
        self.put(Context.STATUS, "q", str(SIGNALLED))
        self.do("br label %fail")

    # --- The whole -----------------------------------------------------------------------------

    def text(self) -> str:
        """The definition, with `@SELF` for its name."""
        function, entry = self.function, self.function.blocks[0]
        for block, label in self.blocks.items():
            if function.generator:
                self.values.clear()
            else:
                for param in block.params:
                    self.values[param] = [f"%{self.name()}" for _ in words(param.type)]
            self.start(label)
            self.starts[block] = len(self.lines) - 1
            self.run(block.instrs)
        params = ["ptr %frame"]
        if not function.generator:
            params = [x for p in entry.params for x in typed(words(p.type), self.values[p])]
            for block in list(self.blocks)[1:]:
                names = [word for param in block.params for word in self.values[param]]
                kinds = "".join(words(param.type) for param in block.params)
                self.lines[self.starts[block]] += self.phis(names, kinds, self.incoming[block])
        body, self.lines = self.lines, []
        self.prologue(len(body))
        self.lines += body
        returned = self.epilogue()
        head = f"define internal fastcc {returned} @SELF({', '.join(['ptr %ctx', *params])})"
        return "\n".join([f"{head} nounwind {function.attributes} {{", *self.lines, "}"])

    def phis(self, names: Words, kinds: str, incoming: list[tuple[Words, str]]) -> str:
        return "".join(
            f"\n{name} = phi {LLVM[kind]} " + ", ".join(f"[{w[i]}, %{end}]" for w, end in incoming)
            for i, (name, kind) in enumerate(zip(names, kinds))
        )

    def prologue(self, lines: int) -> None:
        self.start("entry")
        if self.reserved:
            self.do(f"%reserved = alloca i64, i64 {self.reserved}")
        self.do(work(lines))
        if self.function in self.part.recursive:
            self.do(OPTIMISE_AT_ONCE)  # or else larger frames would fill the stack sooner
            here = self.let(f"call ptr {self.part.external('llvm.stacksave.p0', 'ptr', [])}()")
            self.require(self.let(f"icmp ugt ptr {here}, {self.get(Context.STACK_LIMIT, 'p')}"))
            tick(self)
        if not self.function.generator:
            self.do("br label %b0")
            return
        (state,) = self.load("%frame", 0, "q", "frame")
        table = (f"i64 {i}, label %{self.blocks[x]}" for i, x in enumerate(self.resumptions))
        self.do(f"switch i64 {state}, label %finished [{' '.join(table)}]")
        self.start("finished")
        self.leave(["false"])

    def failing(self) -> None:
        """The first of the user's functions that an abandoned step leaves notes its line."""
        own, passed = self.failures["abandon"], self.failures["fail"]
        placed = any(number != ["0"] for number, _ in own + passed)
        self.do("abandon:" + (self.phis(["%own"], "q", own) if placed and own else ""))
        self.put(Context.STATUS, "q", str(ABANDONED))
        self.do("br label %fail\nfail:")
        if placed:
            self.do(self.phis(["%place"], "q", [*passed, (["%own" if own else "0"], "abandon")]))
            unit = self.let(f"ptrtoint ptr {self.get(Context.DATA, 'p')} to i64")
            status, code = self.get(Context.STATUS, "q"), self.let(f"or i64 {unit}, %place")
            fresh = self.let(f"icmp eq i64 {status}, {ABANDONED}")
            fresh = self.let(f"and i1 {fresh}, {self.let('icmp ne i64 %place, 0')}")
            status = self.let(f"select i1 {fresh}, i64 {code}, i64 {status}")
            self.put(Context.STATUS, "q", status)
        self.do("br label %exit")

    def epilogue(self) -> str:
        """The blocks that leave the function. Returns the type of what they return."""
        kinds, returns = returned_kinds(self.function), self.returns
        if self.can_fail:
            self.failing()
            returns = [([*result, "true"], label) for result, label in returns]
            returns.append((["poison"] * len(kinds) + ["false"], "fail"))
            kinds += "b"
        names = [f"%{self.name()}" for _ in kinds]
        self.do("exit:" + self.phis(names, kinds, returns) if returns else "exit:\nunreachable")
        whole = "poison"
        if returns:
            for i, operand in enumerate(typed(kinds, names)):
                whole = self.let(f"insertvalue {aggregate(kinds)} {whole}, {operand}, {i}")
            self.do(f"ret {aggregate(kinds)} {whole}")
        return aggregate(kinds)
