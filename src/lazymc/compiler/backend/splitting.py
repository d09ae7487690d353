"""Splits a long function into pieces, since LLVM's time grows faster than a function's length.

A piece is a set of blocks with one way in. It becomes a function that returns the number of the
next piece, and the original function only calls them in turn. A value that is used outside its
piece is kept in a frame on the stack.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from lazymc.compiler.backend.function import in_order
from lazymc.compiler.ir import NOTHING, Block, Function, Instr, Value
from lazymc.compiler.layout import words
from lazymc.compiler.types import ADDRESS, BOOL, INT, NONE, Const, Slot, Type, const
from lazymc.errors import is_ours

# Sizes are in instructions. A call counts as its callee, up to what LLVM is likely to inline.
LONGEST_WHOLE = 16_000
PIECE_SIZE = 4_000
LONGEST_CALL = 100


class Piece(Function):
    """Part of a long function. It is compiled together with the rest, but never inlined."""


class Splitter:
    """Splits the long functions of one program. The program's own IR is left as it is."""

    def __init__(self) -> None:
        self.sizes: dict[Function, int] = {}
        self.results: dict[Function, Function] = {}

    def split(self, function: Function) -> Function:
        """What to compile for a function: itself, unless it is a long one of the user's."""
        if isinstance(function, Piece) or function.generator or is_ours(function.filename):
            return function
        if function not in self.results:
            self.results[function] = function
            if self.size(function) > LONGEST_WHOLE:
                blocks = self.short_blocks(function)
                self.results[function] = Driver(function, self.pieces(blocks)).function
        return self.results[function]

    def size(self, function: Function) -> int:
        if function not in self.sizes:
            self.sizes[function] = 0  # for a recursive call
            self.sizes[function] = sum(map(self.cost, function.instrs()))
        return self.sizes[function]

    def cost(self, instr: Instr) -> int:
        return min(self.size(instr.detail), LONGEST_CALL) if instr.op == "call" else 1

    def short_blocks(self, function: Function) -> list[Block]:
        """A copy of the blocks, in order, with each long one cut into several."""
        copies = {block: Block(block.params) for block in in_order(function)}
        blocks = []
        for block, copy in copies.items():
            blocks.append(copy)
            size, (*body, last) = 0, block.instrs
            for instr in body:
                if size > PIECE_SIZE:
                    blocks.append(following := Block())
                    copy.instrs.append(Instr("jump", (), (following,), NOTHING, instr.line))
                    copy, size = following, 0
                copy.instrs.append(instr)
                size += self.cost(instr)
            targets = tuple(copies[each] for each in block.successors)
            copy.instrs.append(replace(last, detail=targets or last.detail))
        return blocks

    def pieces(self, blocks: list[Block]) -> list[list[Block]]:
        """The blocks of each piece, of which the first is the way in. A short loop is never cut."""
        sizes = {block: sum(map(self.cost, block.instrs)) for block in blocks}
        earlier: dict[Block, list[Block]] = {block: [] for block in blocks}
        later: dict[Block, list[Block]] = defaultdict(list)  # the sources of a loop's back edges
        seen = set()
        for block in blocks:
            seen.add(block)
            for target in block.successors:
                (later if target in seen else earlier)[target].append(block)
        starts, inside = set(), set()
        for head, ends in later.items():
            body = loop_body(head, ends, earlier, later)
            if sum(sizes[block] for block in body) > PIECE_SIZE:
                starts.add(head)
            else:
                inside |= body - {head}
        pieces: list[list[Block]] = []
        numbers: dict[Block, int] = {}
        totals: dict[int, int] = defaultdict(int)
        for block in blocks:
            sources = {numbers[each] for each in earlier[block]}
            number = sources.pop() if len(sources) == 1 and block not in starts else None
            if number is None or (totals[number] > PIECE_SIZE and block not in inside):
                number = len(pieces)
                pieces.append([])
            pieces[number].append(block)
            numbers[block] = number
            totals[number] += sizes[block]
        return pieces


def loop_body(head: Block, ends: list[Block], *sources: dict[Block, list[Block]]) -> set[Block]:
    """The natural loop of a head: the blocks that reach its back edges without passing it."""
    body, waiting = {head}, list(ends)
    while waiting:
        if (block := waiting.pop()) not in body:
            body.add(block)
            waiting += [each for edges in sources for each in edges.get(block, ())]
    return body


class Driver:
    """Makes the pieces into functions, and the function that calls them.

    The parameters of a piece's first block, and the result, are passed in the frame too.
    """

    def __init__(self, original: Function, pieces: list[list[Block]]) -> None:
        self.original, self.frame = original, Value(ADDRESS)
        self.result = Value(original.result.type)
        self.line = pieces[0][0].instrs[0].line
        self.offsets: dict[Value, int] = {}
        self.words = 0
        self.numbers = {piece[0]: number for number, piece in enumerate(pieces)}
        self.params = [[Value(x.type) for x in piece[0].params] for piece in pieces]
        self.params.append([self.result])
        needs = (params + inputs(piece) for params, piece in zip(self.params, pieces))
        reloads = [[self.reload(value) for value in values] for values in needs]
        self.callers = [Block() for _ in range(len(pieces) + 1)]  # the last one returns
        self.blocks = list(self.callers)
        for piece, first, caller in zip(pieces, reloads, self.callers):
            self.call(caller, *self.as_function(piece, first))
        self.callers[-1].instrs += [self.reload(self.result), self.instr("return", self.result)]
        entry = Block(self.params[0], self.passing(0, self.params[0]))
        entry.instrs.insert(0, self.instr("frame", detail=self.words, result=self.frame))
        entry.instrs.append(self.instr("jump", detail=(self.callers[0],)))
        self.function = self.like(Function, original.params, original.result, [entry, *self.blocks])

    def like(
        self, cls: type[Function], params: tuple[Type, ...], result: Slot, blocks: list[Block]
    ) -> Function:
        attributes = "noinline" if cls is Piece else self.original.attributes
        name, filename = self.original.name, self.original.filename
        return cls(name, filename, params, False, attributes, result, blocks)

    def instr(
        self, op: str, *args: Value, detail: object = None, result: Value | None = None
    ) -> Instr:
        return Instr(op, args, detail, result or Value(NONE), self.line)

    def offset(self, value: Value) -> int:
        if value not in self.offsets:
            self.offsets[value] = self.words
            self.words += len(words(value.type))
        return self.offsets[value]

    def reload(self, value: Value) -> Instr:
        return self.instr("reload", self.frame, detail=self.offset(value), result=value)

    def spill(self, value: Value, place: Value) -> Instr:
        return self.instr("spill", self.frame, value, detail=(self.offset(place), place.type))

    def passing(self, number: int, values: Sequence[Value]) -> list[Instr]:
        return [self.spill(value, param) for value, param in zip(values, self.params[number])]

    def as_function(self, piece: list[Block], reloads: list[Instr]) -> tuple[Function, list[int]]:
        """A piece as a function, and the numbers that it may return."""
        self.line = piece[0].instrs[0].line
        enter = self.instr("jump", *self.params[self.numbers[piece[0]]], detail=(piece[0],))
        blocks, own = [Block([self.frame], [*reloads, enter]), *piece], set(piece)
        exits: dict[int, None] = {}

        def leaving(number: int, values: tuple[Value, ...]) -> list[Instr]:
            exits[number] = None
            return [*self.passing(number, values), self.instr("return", Value(const(number)))]

        def way_to(target: Block) -> Block:
            if target in own:
                return target
            blocks.append(Block([], leaving(self.numbers[target], ())))
            return blocks[-1]

        for block in piece:
            *body, last = block.instrs
            block.instrs = [self.spill(x, x) for x in block.params if x in self.offsets]
            for instr in body:
                block.instrs.append(instr)
                if instr.result in self.offsets:
                    block.instrs.append(self.spill(instr.result, instr.result))
            if last.op == "return":
                block.instrs += leaving(len(self.numbers), last.args)
            elif last.op == "jump" and last.detail[0] not in own:
                block.instrs += leaving(self.numbers[last.detail[0]], last.args)
            elif last.op == "branch":
                block.instrs.append(replace(last, detail=tuple(map(way_to, last.detail))))
            else:
                block.instrs.append(last)
        return self.like(Piece, (ADDRESS,), Slot(INT), blocks), list(exits)

    def call(self, block: Block, piece: Function, exits: list[int]) -> None:
        """Fill a block with a call of a piece, and go on to the piece that it names."""
        number = Value(INT)
        block.instrs.append(self.instr("call", self.frame, detail=piece, result=number))
        for each in exits[1:]:
            self.blocks.append(otherwise := Block())
            found = Value(BOOL)
            block.instrs += [
                self.instr("machine", number, Value(const(each)), detail="icmp eq", result=found),
                self.instr("branch", found, detail=(self.callers[each], otherwise)),
            ]
            block = otherwise
        if exits:
            block.instrs.append(self.instr("jump", detail=(self.callers[exits[0]],)))
        else:
            block.instrs.append(self.instr("abandon"))  # the piece never returns


def inputs(piece: list[Block]) -> list[Value]:
    """The values that a piece uses and does not define, in a fixed order."""
    instrs = [instr for block in piece for instr in block.instrs]
    own = {instr.result for instr in instrs}.union(*(block.params for block in piece))
    used = dict.fromkeys(arg for instr in instrs for arg in instr.args)
    return [value for value in used if value not in own and not isinstance(value.type, Const)]
