"""Reads the tree of recursive calls off the addresses of a trace.

A *node* is a call of a recursive function. It is known by the position of its first choice, its
*head*, and its subtree is the block of choices that starts there. Nodes of one *kind* are calls of
one function, so that one can stand in for another.
"""

from dataclasses import field

from lazymc.compiler.hashing import mix
from lazymc.deferred import dataclass
from lazymc.language.addresses import ROOT

OUTSIDE = -1  # as a kind, or as the position of a node: there is none
DECAY = 0.7  # of a node's chance of being picked, with each level of depth


def descend(address: int, links: list[int]) -> int:
    """The address of a call within another. Each call on the way has a site and then an index."""
    for i in range(0, len(links), 2):
        address = mix(address ^ links[i], links[i + 1])
    return address


@dataclass
class Route:
    """The way from the address of a node, or of the model, to that of a choice."""

    owner: int  # the kind of node that it starts from
    kind: int  # that of the node whose head the choice is
    to_node: list[int]  # the links to that node
    to_choice: list[int]  # and those from there on
    leaf: int

    def choice_in(self, node: int) -> int:
        """The address of the choice, given the address at which `to_node` ends."""
        return descend(node, self.to_choice) ^ self.leaf


@dataclass
class Parse:
    """The tree of one trace. Each list has an item for each choice."""

    addresses: list[int] = field(default_factory=list)
    routes: list[int] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)  # the node that the route starts from
    kinds: list[int] = field(default_factory=list)  # this and the rest are for heads
    calls: list[int] = field(default_factory=list)  # the address of the node
    ends: list[int] = field(default_factory=list)  # of its subtree
    chances: list[float] = field(default_factory=list)  # of being picked, times `total`
    total: float = 0.0

    def read(self, addresses: list[int], routes: list[Route]) -> None:
        """Parse a trace. A choice that no route leads to ends all the nodes that are open."""
        if self.addresses == addresses:
            return
        self.addresses[:] = addresses
        del self.routes[:], self.owners[:], self.kinds[:], self.calls[:]
        del self.ends[:], self.chances[:]
        node, self.total = OUTSIDE, 0.0
        for position in range(len(addresses)):
            number = self.route_to(addresses[position], node, routes)
            while number == OUTSIDE and node != OUTSIDE:
                self.ends[node], node = position, self.owners[node]
                number = self.route_to(addresses[position], node, routes)
            kind, call, chance = OUTSIDE, 0, 0.0
            if number != OUTSIDE and routes[number].kind != OUTSIDE:
                kind, call = routes[number].kind, descend(self.call(node), routes[number].to_node)
                chance = 1.0 if node == OUTSIDE else DECAY * self.chances[node]
            self.routes.append(number)
            self.owners.append(node)
            self.kinds.append(kind)
            self.calls.append(call)
            self.ends.append(len(addresses))
            self.chances.append(chance)
            self.total += chance
            node = node if kind == OUTSIDE else position

    def call(self, node: int) -> int:
        return ROOT if node == OUTSIDE else self.calls[node]

    def route_to(self, address: int, node: int, routes: list[Route]) -> int:
        """The number of the route that leads from a node to an address."""
        kind, call = OUTSIDE if node == OUTSIDE else self.kinds[node], self.call(node)
        for number in range(len(routes)):
            route = routes[number]
            if route.owner == kind and route.choice_in(descend(call, route.to_node)) == address:
                return number
        return OUTSIDE

    def pick(self, uniform: float) -> int:
        """A node, by the chances."""
        left = uniform * self.total
        for position in range(len(self.chances)):
            left -= self.chances[position]
            if left < 0:
                return position
        return OUTSIDE

    def total_without(self, node: int) -> float:
        """The `total` of the tree, had a node no descendants."""
        total = self.total
        for position in range(node + 1, self.ends[node]):
            total -= self.chances[position]
        return total

    def child(self, node: int, route: int) -> int:
        """The node that a route leads to from another."""
        position = node + 1
        while position < self.ends[node]:
            if self.routes[position] == route:
                return position
            position = position + 1 if self.kinds[position] == OUTSIDE else self.ends[position]
        return OUTSIDE
