"""Makes the functions that `compiler.continuations` needs. The program's own IR is left as it is.

A function that may be paused gets two copies. The starter is called in its place. The resumer takes
a frame, and goes on from the point at which that was written.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from lazymc.compiler.backend.function import in_order
from lazymc.compiler.backend.splitting import Piece, Splitter
from lazymc.compiler.continuations import HEADER, POINT, RESUMABLE, SITES, allow_pause
from lazymc.compiler.frontend.program import Instance
from lazymc.compiler.ir import NOTHING, Block, Function, Instr, Value
from lazymc.compiler.layout import Context, words
from lazymc.compiler.types import ADDRESS, BOOL, INT, NONE, Const, Slot, Type, const
from lazymc.deferred import dataclass

RUNNING = ("call", "attempt", "survives", "resume")


@dataclass(eq=False)
class Point:
    """A place from which a function can go on. Its instruction's last arguments are `live`."""

    number: int
    live: list[Value]
    resumer: Function
    callee: Function | None  # the starter that is called here; None at a pause point


class Pausing:
    """The copies of one program's functions."""

    def __init__(self, functions: Sequence[Instance], splitter: Splitter) -> None:
        roots = [function for function in functions if RESUMABLE in function.attributes]
        self.logged = reached(roots)  # the functions whose writes go to the undo log
        inside = [function for function in functions if function in self.logged]
        for whole in map(splitter.split, inside):
            self.logged |= {x.detail for x in whole.instrs() if isinstance(x.detail, Piece)}
        self.asking = callers([x for x in inside if x.routine.code is allow_pause.__code__], inside)
        # Pauses come after the library's own calls have returned, as every frame costs time.
        users = callers([x for x in inside if x in self.asking and not x.routine.ours], inside)
        self.starters = {
            function: like(function, function.params, function.result)
            for function in inside
            if function in roots or (function in users and can_pause(function, splitter))
        }
        self.entries: dict[Function, Function] = {root: self.starters[root] for root in roots}
        self.frame_words: int = HEADER
        self.points = 0
        self.sites: dict[Hashable, int] = {}  # the instances of a function share theirs
        for function, starter in self.starters.items():
            resumer = like(function, (ADDRESS,), Slot(NONE))
            starter.blocks = self.with_points(function, resumer)
            resumer.blocks = Resumer(starter).blocks
            self.logged |= {starter, resumer}
            self.frame_words = max(self.frame_words, len(words(function.result.type)))

    def with_points(self, function: Instance, resumer: Function) -> list[Block]:
        blocks = in_order(function)
        copies, live_in = {block: Block(block.params) for block in blocks}, liveness(blocks)
        for block, copy in copies.items():
            live = {value: None for target in block.successors for value in live_in[target]}
            for instr in reversed(block.instrs):
                copy.instrs[:0] = self.instructions(function, instr, list(live), resumer)
                live.pop(instr.result, None)
                live.update(dict.fromkeys(variables(instr.args)))
            if block.successors:
                targets = tuple(copies[target] for target in block.successors)
                copy.instrs[-1] = replace(copy.instrs[-1], detail=targets)
        return list(copies.values())

    def instructions(
        self, function: Instance, instr: Instr, live: list[Value], resumer: Function
    ) -> list[Instr]:
        """What stands for an instruction, after which some values are live."""
        if instr.op == "call" and (callee := self.starters.get(instr.detail)):
            live = [value for value in live if value is not instr.result]
            self.points += 1
            point = Point(self.points * SITES, live, resumer, callee)
            return [replace(instr, op="pausable call", args=(*instr.args, *live), detail=point)]
        if instr.op not in RUNNING or instr.detail not in self.asking:
            return [instr]
        site = self.sites.setdefault((function.routine.code, instr.statement), len(self.sites))
        self.points += 1
        point = Point(self.points * SITES + site % SITES, live, resumer, None)
        self.frame_words = max(self.frame_words, HEADER + size_of(live))
        return [instr, Instr("pause point", tuple(live), point, NOTHING, instr.line)]


def like(function: Function, params: tuple[Type, ...], result: Slot) -> Function:
    return Function(function.name, function.filename, params, False, function.attributes, result)


def can_pause(function: Instance, splitter: Splitter) -> bool:
    """Whether all that a function needs to go on is in its variables, and in the arena."""
    whole = splitter.split(function) is function and not function.attributes
    return whole and not function.generator and all(x.op != "mark" for x in function.instrs())


def reached(roots: Sequence[Instance]) -> set[Function]:
    found: set[Function] = set(roots)
    waiting = list(roots)
    while waiting:
        new = set(waiting.pop().callees) - found
        found |= new
        waiting += new
    return found


def callers(callees: Sequence[Instance], functions: Sequence[Instance]) -> set[Function]:
    """Some functions, and those of some others that lead to them."""
    found: set[Function] = set(callees)
    count = 0
    while count < len(found):
        count = len(found)
        for function in functions:
            if not found.isdisjoint(function.callees):
                found.add(function)
    return found


def variables(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if not isinstance(value.type, Const)]


def size_of(values: Iterable[Value]) -> int:
    return sum(len(words(value.type)) for value in values)


def inputs(block: Block) -> list[Value]:
    """The values that a block uses and does not define."""
    own = {*block.params, *(instr.result for instr in block.instrs)}
    used = dict.fromkeys(variables(arg for instr in block.instrs for arg in instr.args))
    return [value for value in used if value not in own]


def liveness(blocks: Sequence[Block]) -> dict[Block, dict[Value, None]]:
    """The values that are live where each block starts, its parameters apart, in a fixed order."""
    live = {block: dict.fromkeys(inputs(block)) for block in blocks}
    own = {x: {*x.params, *(instr.result for instr in x.instrs)} for x in blocks}
    count = -1
    while count < (count := sum(map(len, live.values()))):
        for block in reversed(blocks):
            later = [value for target in block.successors for value in live[target]]
            live[block].update((value, None) for value in later if value not in own[block])
    return live


class Resumer:
    """The blocks of a function that goes on from any point of a starter.

    A value then has several definitions, so it is passed between blocks on the stack. LLVM puts it
    back in registers.
    """

    def __init__(self, starter: Function) -> None:
        self.line = starter.blocks[0].instrs[0].line
        self.frame, self.stack = Value(ADDRESS), Value(ADDRESS)
        self.result = starter.result.type
        self.offsets: dict[Value, int] = {}
        self.words = 0
        pieces, after = self.cut(starter.blocks)
        needs = {piece: inputs(piece) for piece in pieces}
        for value in (value for values in needs.values() for value in values):
            if value not in self.offsets:
                self.offsets[value], self.words = self.words, self.words + size_of([value])
        for piece in pieces:
            self.pass_values(piece, needs[piece])
        number = Value(INT)
        entry = Block([self.frame])
        entry.instrs += [
            self.instr("frame", detail=self.words, result=self.stack),
            self.instr("reload", self.frame, detail=POINT, result=number),
        ]
        self.blocks, test = [entry, *pieces], entry
        for instr, target in after.items():
            found, otherwise, way = Value(BOOL), Block(), self.way_in(instr, target)
            own = Value(const(instr.detail.number))
            test.instrs += [
                self.instr("machine", number, own, detail="icmp eq", result=found),
                self.instr("branch", found, detail=(way, otherwise)),
            ]
            self.blocks += [way, otherwise]
            test = otherwise
        test.instrs.append(self.instr("abandon"))

    def instr(self, op: str, *args: Value, detail: object = None, result: Value = NOTHING) -> Instr:
        return Instr(op, args, detail, result, self.line)

    def cut(self, blocks: Sequence[Block]) -> tuple[list[Block], dict[Instr, Block]]:
        """A copy of the blocks in which one starts after each point; and those, by the point."""
        copies = {block: Block(block.params) for block in blocks}
        pieces, after = [], {}
        for block, piece in copies.items():
            pieces.append(piece)
            for instr in block.instrs[:-1]:
                piece.instrs.append(instr)
                if isinstance(instr.detail, Point):
                    piece.instrs.append(self.instr("jump", detail=(following := Block(),)))
                    piece = after[instr] = following
                    pieces.append(piece)
            last, targets = block.instrs[-1], tuple(copies[each] for each in block.successors)
            piece.instrs.append(replace(last, detail=targets or last.detail))
        return pieces, after

    def spill(self, value: Value, copy: Value) -> list[Instr]:
        """Hand on a value, or a copy that stands for it, if another block needs it."""
        if value not in self.offsets:
            return []
        return [self.instr("spill", self.stack, copy, detail=(self.offsets[value], value.type))]

    def reload(self, source: Value, offset: int, value: Value) -> Instr:
        return self.instr("reload", source, detail=offset, result=Value(value.type))

    def pass_values(self, piece: Block, needed: Sequence[Value]) -> None:
        reloads = {value: self.reload(self.stack, self.offsets[value], value) for value in needed}
        instrs = [*reloads.values(), *(x for own in piece.params for x in self.spill(own, own))]
        for instr in piece.instrs:
            args = tuple(reloads[arg].result if arg in reloads else arg for arg in instr.args)
            if instr.op == "return":
                place = self.returned()
                spill = self.instr("spill", place.result, *args, detail=(0, self.result))
                instrs += [place, spill, self.instr("return", NOTHING)]
            else:
                instrs += [replace(instr, args=args), *self.spill(instr.result, instr.result)]
        piece.instrs = instrs

    def returned(self) -> Instr:
        """Gives the place through which a resumer hands its result to that of its caller."""
        return self.instr("context", detail=Context.RETURNED, result=Value(ADDRESS))

    def way_in(self, instr: Instr, target: Block) -> Block:
        """Takes the live values of a point out of the frame."""
        block, point, offset = Block([], [place := self.returned()]), instr.detail, HEADER
        reloads = {instr.result: self.reload(place.result, 0, instr.result)} if point.callee else {}
        for value in point.live:
            reloads[value] = self.reload(self.frame, offset, value)
            offset += size_of([value])
        for value, reload in reloads.items():
            block.instrs += [reload, *self.spill(value, reload.result)]
        block.instrs.append(self.instr("jump", detail=(target,)))
        return block
