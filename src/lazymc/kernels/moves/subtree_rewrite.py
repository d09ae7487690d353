"""Replaces a few successive choices by others, by rules that warm-up has seen to work.

The choices of a tree come in prefix order, so a rule such as `x` for `x * 1` is a swap of two short
blocks of values, wherever in the tree it applies. Rules are learned from the accepted moves that
changed a trace's length, which seldom succeed when they must guess.

A rule that only inserts, as `1 * e` for `e` does, is also tried with a gap after its first choice.
That gives `e * 1`, if the gap happens to be as long as `e`.
"""

import math
from array import array
from collections.abc import Sequence
from dataclasses import field
from typing import Self

import numpy as np

from lazymc.compiler.primitives import float_bits
from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.warmup_draws import PooledDraws
from lazymc.kernels.moves.base import Arm, Move
from lazymc.kernels.moves.site_scan import SiteScan
from lazymc.kernels.walker import STEEPEST, Walker
from lazymc.language.columns import floats, integers
from lazymc.language.constraints import BY_POSITION
from lazymc.language.trace import CONTINUOUS, DISCRETE, EDGE, Trace, label_of

LONGEST = 6  # choices of a block
MOST_RULES, MOST_NOTED = 64, 200
MOST_POSITIONS = 256
GAP_SHARE, LONGEST_GAP = 0.4, 12
NONE = -1
FRESH = math.inf  # stands for a continuous value
# A block's row of numbers, which ends in its values.
TRIES, SUCCESSES, SIGHTINGS, LOG_PRIOR, SIZE, VALUES = range(6)
WIDTH = VALUES + LONGEST


@dataclass
class Trie:
    """Finds blocks by their label, and then value by value. Node 0 is the root."""

    keys: "array[int]" = integers()  # this and the next three are by node
    children: "array[int]" = integers()  # the first
    siblings: "array[int]" = integers()  # the next
    blocks: "array[int]" = integers()  # the first that ends there
    following: "array[int]" = integers()  # by block: the next that ends at its node

    def child(self, node: int, key: int) -> int:
        node = self.children[node]
        while node != NONE and self.keys[node] != key:
            node = self.siblings[node]
        return node

    def add(self, keys: list[int]) -> None:
        """Add the next block."""
        node = 0 if self.keys else self.new_node(0, NONE)
        for key in keys:
            parent, node = node, self.child(node, key)
            if node == NONE:
                node = self.children[parent] = self.new_node(key, self.children[parent])
        self.following.append(self.blocks[node])
        self.blocks[node] = len(self.following) - 1

    def new_node(self, key: int, sibling: int) -> int:
        self.keys.append(key)
        self.children.append(NONE)
        self.siblings.append(sibling)
        self.blocks.append(NONE)
        return len(self.keys) - 1


@dataclass
class SubtreeRewrite(Move):
    """At each position in turn, perhaps swaps a block that starts there for its partner.

    Each swap is a Metropolis step. The other choices keep their values and their order, so they may
    move to new addresses. Continuous choices within a block come from their priors.
    """

    # By block: 2n and 2n + 1 are partners. Those that have no chance yet were noted in this round.
    labels: "array[int]" = integers()  # of the choice at which it starts; negated, if it has a gap
    rows: "array[float]" = floats()
    chances: "array[float]" = floats()  # of being picked, where it is found
    trie: Trie = field(default_factory=Trie)
    gap: int = 0  # in the present scan
    found: list[int] = field(default_factory=list)  # the blocks at its position
    template: Trace = field(default_factory=Trace)  # stands in for the state during a proposal
    tuning: bool = True

    def move(self, walker: Walker, arm: int, sites: SiteScan) -> bool:
        moved, position, rng = False, 0, walker.rng
        self.gap = 1 + rng.below(LONGEST_GAP) if rng.uniform() < GAP_SHARE else 0
        while position < min(len(walker.current.values), MOST_POSITIONS):
            total = self.search(walker.current, position)
            left = rng.uniform() * total
            for block in self.found:
                left -= self.chances[block]
                if left < 0:
                    moved = self.swap(walker, position, block, total) or moved
                    break
            position += 1
        walker.run.work += position // 2
        return moved

    def search(self, trace: Trace, position: int) -> float:
        """Find the blocks at a position. Gives what their chances are to be divided by."""
        self.found.clear()
        trie, label, total, i = self.trie, label_of(trace, position), 0.0, position
        node = trie.child(0, ~label if self.gap else label)
        while node != NONE:
            block = trie.blocks[node]
            while block != NONE:
                self.found.append(block)
                total += self.chances[block]
                block = trie.following[block]
            if i >= len(trace.values):
                break
            node = trie.child(node, float_bits(pattern(trace, i)))
            i += 1 + self.gap * (i == position)
        return max(total, 1.0)

    def swap(self, walker: Walker, position: int, block: int, total: float) -> bool:
        log_ratio = self.propose(walker, position, block)
        if log_ratio > -math.inf:
            back = self.chances[block ^ 1] / self.search(walker.proposed, position)
            log_ratio += math.log(back * total / self.chances[block])
        accepted = walker.decide(log_ratio)
        if self.tuning:
            self.rows[block * WIDTH + TRIES] += 1
            self.rows[block * WIDTH + SUCCESSES] += float(accepted)
        return accepted

    def propose(self, walker: Walker, position: int, block: int) -> float:
        """Run the model with a block's partner in its place. Gives the log ratio of masses."""
        run, old, size = walker.run, walker.current, int(self.rows[block * WIDTH + SIZE])
        middle, end = position + min(size, 1), position + size + self.gap
        if end > len(old.values) or not is_plain(old):
            return -math.inf
        self.template.clear()
        log_prior = self.keep(old, 0, position)
        self.insert(block ^ 1, 0, 1)
        log_prior += self.keep(old, middle, middle + self.gap)
        self.insert(block ^ 1, 1, LONGEST)
        log_prior += self.keep(old, end, len(old.values))
        log_prior += log_mass(old, position, middle) + log_mass(old, middle + self.gap, end)
        walker.constrain(self.template, BY_POSITION)
        held = walker.hold_values()
        for i in range(position, len(held)):
            if held[i] == FRESH:
                held[i], run.by_value[i] = walker.rng.normal(), False
        log_ratio, new = walker.propose_near(), walker.proposed
        whole = len(new.values) == len(held) > position and is_plain(new)
        return log_ratio - log_prior if whole else -math.inf

    def keep(self, trace: Trace, start: int, end: int) -> float:
        """Add some of a trace's choices to the template, and give their log prior."""
        log_prior = 0.0
        for i in range(start, end):
            self.template.add(0, trace.values[i], 0.0, 0.0, trace.kinds[i])
            log_prior += trace.log_priors[i]
        return log_prior

    def insert(self, block: int, start: int, end: int) -> None:
        """Add some of a block's choices to the template."""
        for i in range(start, min(end, int(self.rows[block * WIDTH + SIZE]))):
            value = self.rows[block * WIDTH + VALUES + i]
            self.template.add(0, value, 0.0, 0.0, CONTINUOUS if value == FRESH else DISCRETE)

    def notice(self, one: Trace, other: Trace) -> None:
        """Note how two successive states differ, if that is by one block and changes the length."""
        count, growth = len(one.values), len(other.values) - len(one.values)
        if not 0 < abs(growth) <= LONGEST or len(self.labels) > len(self.chances) + 2 * MOST_NOTED:
            return
        start, end, shorter = 0, count, min(count, count + growth)
        while start < shorter and one.values[start] == other.values[start]:
            start += 1
        while (
            count - end < shorter - start and one.values[end - 1] == other.values[end + growth - 1]
        ):
            end -= 1
        if start < shorter and max(end, end + growth) <= start + LONGEST:
            label, inserting = label_of(one, start), min(end, end + growth) == start
            for own in [label, ~label] if inserting and abs(growth) > 1 else [label]:
                self.note(own, one, start, end)
                self.note(own, other, start, end + growth)

    def note(self, label: int, trace: Trace, start: int, end: int) -> None:
        row = [0.0] * WIDTH
        row[SIGHTINGS], row[LOG_PRIOR], row[SIZE] = 1.0, log_mass(trace, start, end), end - start
        for i in range(start, end):
            row[VALUES + i - start] = pattern(trace, i)
        self.labels.append(label)
        self.rows.extend(row)

    def arms(self) -> list[Arm]:
        return [Arm("rewrite", bool(self.chances), exploration=0.2)]

    def freeze(self) -> None:
        self.tuning = False

    @classmethod
    def learn(cls, copies: Sequence[Self], pooled: PooledDraws) -> None:
        """Pool the rules, and keep those that worked most often. Not compiled."""
        labels = np.concatenate([each.labels for each in copies])[::2]
        if not len(labels):
            return
        rules = np.concatenate([each.rows for each in copies]).reshape(-1, 2, WIDTH)
        shrinking = rules[:, 0, SIZE] > rules[:, 1, SIZE]
        rules[shrinking] = rules[shrinking, ::-1]
        numbers: dict[tuple[int, bytes], int] = {}
        keys = zip(labels.tolist(), map(np.ndarray.tobytes, rules[:, :, SIZE:]))
        firsts = np.array([numbers.setdefault(key, i) for i, key in enumerate(keys)])
        counts = np.zeros((len(rules), LOG_PRIOR))
        np.add.at(counts, firsts, rules[:, :, :LOG_PRIOR].sum(axis=1))
        worth = counts[:, SUCCESSES] + counts[:, SIGHTINGS]
        kept = np.argsort(-worth, kind="stable")[: min(len(numbers), MOST_RULES)]
        labels, rules, counts = labels[kept].repeat(2), rules[kept], counts[kept]
        rules[:, :, :LOG_PRIOR] = counts[:, None] / (2 * len(copies))
        # With these chances the priors cancel, so that the likelihood alone refuses a swap.
        odds = (rules[:, ::-1, LOG_PRIOR] - rules[:, :, LOG_PRIOR]).clip(-STEEPEST, 0)
        chances = np.exp(odds) * ((counts[:, SUCCESSES] + 1) / (counts[:, TRIES] + 2))[:, None]
        trie = Trie()
        for label, row in zip(labels.tolist(), rules.reshape(-1, WIDTH).tolist()):
            trie.add([label, *map(float_bits, row[VALUES : VALUES + int(row[SIZE])])])
        for each in copies:
            each.labels, each.rows = array("q", labels.tolist()), array("d", rules.tobytes())
            each.chances, each.trie = array("d", chances.tobytes()), trie


def pattern(trace: Trace, position: int) -> float:
    return trace.values[position] if trace.kinds[position] == DISCRETE else FRESH


def log_mass(trace: Trace, start: int, end: int) -> float:
    """The log prior of the discrete choices in a stretch."""
    return sum((trace.log_priors[i] for i in range(start, end) if trace.kinds[i] == DISCRETE), 0.0)


def is_plain(trace: Trace) -> bool:
    """Whether a run could be given a trace's values, knowing nothing of their priors."""
    return EDGE not in trace.kinds and all(abs(own) < STEEPEST for own in trace.log_priors)
