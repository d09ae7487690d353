"""Moves on whole subtrees, which keep their values when they go to other addresses."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import Self

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.warmup_draws import PooledDraws
from lazymc.kernels.moves.base import Arm, Move
from lazymc.kernels.moves.one_site import shift_coordinate
from lazymc.kernels.moves.site_scan import SiteScan
from lazymc.kernels.trees.discovery import Grammar, Wrapper
from lazymc.kernels.trees.parsing import OUTSIDE, Parse, descend
from lazymc.kernels.walker import Walker
from lazymc.language.constraints import BY_POSITION
from lazymc.language.trace import DISCRETE, Trace

GRAFT, REGENERATE, RELABEL = range(3)
FIRST_CHANCE = 0.1
MOST_CLAIM, OFTEN = 0.45, 0.15  # the share of the work for grafts, at this acceptance rate
TRIES = 4  # of a graft or prune in one move, since most prunes do not apply


@dataclass
class SubtreeMoves(Move):
    """Picks a node, most often near the root, and changes its subtree alone.

    It may regenerate the subtree from the prior (Goodman et al. 2008); or give the node another
    production, with the same children; or graft, which puts the subtree inside a new node, as `e`
    becomes `And(e, ...)`. Pruning undoes a graft. New choices come from their priors, so they
    cancel, and the ratio has the chances of picking the node in both trees.
    """

    grammar: Grammar
    most_claim: float = MOST_CLAIM
    claim: float = 0.0
    grafts: int = 0  # moves of that arm in this round of warm-up
    grafted: int = 0  # those that were accepted
    needed: float = 0.0  # the log ratio above which the present proposal is accepted
    old: Parse = field(default_factory=Parse)
    new: Parse = field(default_factory=Parse)
    template: Trace = field(default_factory=Trace)  # stands in for the state during a proposal
    fitting: list[int] = field(default_factory=list)  # the wrappers of a node's kind
    calls: list[int] = field(default_factory=list)  # the new addresses of the nodes that move

    def move(self, walker: Walker, arm: int, sites: SiteScan) -> bool:
        moved = False
        for _ in range(TRIES if arm == GRAFT else 1):
            self.old.read(walker.current.addresses, self.grammar.routes)
            node = self.old.pick(walker.rng.uniform())
            if node == OUTSIDE:
                break
            self.needed = math.log(walker.rng.uniform())
            if arm == GRAFT:
                log_ratio = self.graft_or_prune(walker, node)
            elif arm == REGENERATE:
                self.start(walker.current, node)
                log_ratio = self.propose(walker, node, 0.0)
            else:
                log_ratio = self.relabel(walker, node)
            if log_ratio > self.needed:
                walker.accept()
                self.old, self.new, moved = self.new, self.old, True
        if arm == GRAFT:
            self.grafts, self.grafted = self.grafts + 1, self.grafted + int(moved)
        return moved

    def graft_or_prune(self, walker: Walker, node: int) -> float:
        """The odds of a graft are the wrapper's chance, which so cancels its prior."""
        wrappers, routes, kind = self.grammar.wrappers, self.grammar.routes, self.old.kinds[node]
        self.fitting.clear()
        for i in range(len(wrappers)):
            if routes[wrappers[i].routes[0]].owner == kind:
                self.fitting.append(i)
        walker.run.work += 1  # or a try that makes no run would seem free
        if len(self.fitting) == 0:
            return -math.inf
        wrapper = wrappers[self.fitting[walker.rng.below(len(self.fitting))]]
        if walker.rng.uniform() * (1 + wrapper.chance) < wrapper.chance:
            return self.graft(walker, node, wrapper)
        return self.prune(walker, node, wrapper)

    def graft(self, walker: Walker, node: int, wrapper: Wrapper) -> float:
        old, routes = self.old, self.grammar.routes
        self.start(walker.current, node)
        call, head = old.calls[node], old.addresses[node]
        for i in range(len(wrapper.routes)):
            if not math.isnan(wrapper.heads[i]):
                self.template.add(head, wrapper.heads[i], 0.0, 0.0, DISCRETE)
            call = descend(call, routes[wrapper.routes[i]].to_node)
            head = routes[wrapper.routes[i]].choice_in(call)
        first = len(self.template.addresses)
        self.add_subtree(walker.current, node, call)
        log_ratio = self.propose(walker, node, -math.log(wrapper.chance))
        if log_ratio == -math.inf:
            return log_ratio
        inner = inner_node(self.new, walker.proposed, node, wrapper)
        whole = inner != OUTSIDE and self.has_moved(node, inner, first)
        return log_ratio if whole else -math.inf

    def prune(self, walker: Walker, node: int, wrapper: Wrapper) -> float:
        old, trace = self.old, walker.current
        inner = inner_node(old, trace, node, wrapper)
        if inner == OUTSIDE:
            return -math.inf
        log_heads, outer = 0.0, inner
        for i in range(len(wrapper.heads) - 1, -1, -1):
            outer = old.owners[outer]
            log_heads += 0.0 if math.isnan(wrapper.heads[i]) else trace.log_priors[outer]
        self.start(trace, node)
        self.add_subtree(trace, inner, old.calls[node])
        log_ratio = self.propose(walker, node, math.log(wrapper.chance) - log_heads)
        whole = log_ratio > -math.inf and self.has_moved(inner, node, node)
        return log_ratio if whole else -math.inf

    def relabel(self, walker: Walker, node: int) -> float:
        """Change a head, and hold all other values in order, whatever their addresses."""
        if walker.current.kinds[node] != DISCRETE or not self.has_children(self.old, node):
            return -math.inf
        walker.constrain(walker.current, BY_POSITION)
        log_ratio = shift_coordinate(walker, node, 1.0, True)
        walker.release()
        if log_ratio == -math.inf or len(walker.proposed.values) != len(self.old.addresses):
            return -math.inf
        log_ratio += self.log_odds_in(walker.proposed)
        return log_ratio if self.has_children(self.new, node) else -math.inf

    def has_children(self, parse: Parse, node: int) -> bool:
        for position in range(node + 1, parse.ends[node]):
            if parse.kinds[position] != OUTSIDE:
                return True
        return False

    def start(self, trace: Trace, node: int) -> None:
        """Begin the template with the choices before a node."""
        self.template.clear()
        for i in range(node):
            self.keep(trace, i, trace.addresses[i])

    def keep(self, trace: Trace, i: int, address: int) -> None:
        value, z, log_prior = trace.values[i], trace.coordinates[i], trace.log_priors[i]
        self.template.add(address, value, z, log_prior, trace.kinds[i])

    def add_subtree(self, trace: Trace, node: int, call: int) -> None:
        """Add a node's choices to the template, as they would be if it had another address."""
        old = self.old
        self.calls.clear()
        for i in range(node, old.ends[node]):
            route = self.grammar.routes[old.routes[i]]
            if i > node:
                call = descend(self.calls[old.owners[i] - node], route.to_node)
            self.calls.append(call)
            self.keep(trace, i, route.choice_in(call))

    def propose(self, walker: Walker, node: int, log_rest: float) -> float:
        """End the template with the choices after a node, and run it. Those must all remain.

        `log_rest` is the move's own part of the ratio. A run that is sure to fail is not parsed.
        """
        trace, after = walker.current, len(self.old.addresses) - self.old.ends[node]
        for i in range(len(trace.addresses) - after, len(trace.addresses)):
            self.keep(trace, i, trace.addresses[i])
        walker.constrain(self.template)
        walker.hold_values()
        log_ratio, new = walker.propose() + log_rest, walker.proposed
        if not log_ratio + math.log(self.old.total / self.old.total_without(node)) > self.needed:
            return -math.inf
        log_ratio += self.log_odds_in(new)
        if len(new.addresses) - self.new.ends[node] != after:
            return -math.inf
        for i in range(-after, 0):
            if new.addresses[i] != trace.addresses[i]:
                return -math.inf
        return log_ratio

    def log_odds_in(self, proposed: Trace) -> float:
        """Parse a proposal, and compare the chances of picking a node there and here."""
        self.new.read(proposed.addresses, self.grammar.routes)
        return math.log(self.old.total / self.new.total)

    def has_moved(self, source: int, target: int, first: int) -> bool:
        """Whether a new subtree is just an old one, which the template has from `first` on."""
        size = self.old.ends[source] - source
        if self.new.ends[target] - target != size:
            return False
        for i in range(size):
            if self.new.addresses[target + i] != self.template.addresses[first + i]:
                return False
            if i > 0 and self.new.routes[target + i] != self.old.routes[source + i]:
                return False
        return True

    def arms(self) -> list[Arm]:
        return [
            Arm("graft or prune", first_chance=FIRST_CHANCE, claim=self.claim, from_prior=True),
            Arm("regenerate a subtree", first_chance=FIRST_CHANCE, from_prior=True),
            Arm("relabel a node", first_chance=FIRST_CHANCE),
        ]

    @classmethod
    def learn(cls, copies: Sequence[Self], pooled: PooledDraws) -> None:
        """Grafts lead to and from large trees, which the squared jumps of a round seldom show."""
        rate = sum(each.grafted for each in copies) / (sum(each.grafts for each in copies) + 1)
        for each in copies:
            each.claim, each.grafts, each.grafted = each.most_claim * min(rate / OFTEN, 1.0), 0, 0


def inner_node(parse: Parse, trace: Trace, node: int, wrapper: Wrapper) -> int:
    """The node that another holds in a wrapper, if it has that wrapper."""
    for i in range(len(wrapper.routes)):
        head = wrapper.heads[i]
        if trace.kinds[node] == DISCRETE if math.isnan(head) else trace.values[node] != head:
            return OUTSIDE
        node = parse.child(node, wrapper.routes[i])
        if node == OUTSIDE:
            break
    return node
