"""Finds a model's recursive calls, and the routes between them, in runs that trace addresses.

What is found only shapes proposals. Each is tested by a run, so a wrong reading costs only time.
"""

import math
import sys
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from types import CodeType

from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.kernels.parts.family import XOR, Step
from lazymc.kernels.parts.tracing import Address, TracingRun, traced_run
from lazymc.kernels.trees.parsing import OUTSIDE, Parse, Route
from lazymc.language.addresses import ROOT
from lazymc.language.model import Model
from lazymc.language.source_pass import HERE
from lazymc.language.trace import DISCRETE, Trace

MORE_RUNS, MORE_WORK = 100, 1000  # from the prior, once a recursion has been seen
LONGEST = 200  # choices of a run that are looked at
MOST_ROUTES, MOST_WRAPPERS = 48, 24

Path = tuple[int, ...]  # the links from the model to a choice, and then its leaf
Kind = tuple[CodeType, Path]  # of a call: its function, and the path on to its first choice


@dataclass
class Wrapper:
    """A way in which a node holds another of its kind, as `And(e, ...)` holds `e`."""

    routes: list[int]  # down to the inner node
    heads: list[float]  # the value of the head that each starts from; NaN if that is continuous
    chance: float  # of those values, under the prior


@dataclass
class Grammar:
    """What is known of the recursive calls of a model."""

    routes: list[Route]
    wrappers: list[Wrapper]


class CallTracingRun(TracingRun):
    """Notes the path to each choice, and the kind of each call that makes choices."""

    def __init__(self) -> None:
        super().__init__()
        self.constraints.last = LONGEST
        self.paths: list[Path] = []
        self.calls: dict[Path, Kind] = {}  # by their links

    def address_of(self, part: int, dist: Distribution) -> int:
        address = super().address_of(part, dist)
        if len(self.origins) > len(self.paths):
            self.paths.append(path := path_of(self.origins[-1].steps))
            for frame, _ in traceback.walk_stack(sys._getframe()):
                code = frame.f_code
                if code.co_varnames[:1] == (HERE,) and type(frame.f_locals[HERE]) is Address:
                    links = path_of(frame.f_locals[HERE].steps)[:-1]
                    if links in self.calls:
                        break
                    if path[: len(links)] == links:  # as it is not, for a delayed choice
                        self.calls[links] = code, path[len(links) :]
        return address

    def recursive_kinds(self) -> Iterator[Kind]:
        """Those of the calls that lie within another of their kind."""
        for links, kind in self.calls.items():
            if any(self.calls.get(links[:end]) == kind for end in range(2, len(links), 2)):
                yield kind


def find_grammar(model: Model, examples: Sequence[Trace]) -> Grammar | None:
    """That of a model as written, if some examples differ in length and the longest recurses."""
    if len({len(x.addresses) for x in examples}) < 2:
        return None
    runs = [traced_run(model, max(examples, key=lambda x: len(x.addresses)), CallTracingRun())]
    if not any(runs[0].recursive_kinds()):
        return None
    while len(runs) < MORE_RUNS and sum(run.work for run in runs) < MORE_WORK:
        runs.append(traced_run(model, Trace(), CallTracingRun(), len(runs)))
    routes = routes_in(runs)
    wrappers = wrappers_in([run.new for run in runs], routes)
    return Grammar(routes, wrappers) if wrappers else None


def path_of(steps: Sequence[Step]) -> Path:
    links, site = list[int](), ROOT  # the first step, which makes the model's address, cancels it
    for operation, item in steps:
        if operation == XOR:
            site ^= item
        else:
            links, site = [*links, site, item], 0
    return (*links, site)


def routes_in(runs: Sequence[CallTracingRun]) -> list[Route]:
    """The commonest routes. Of nested calls that have one head, the innermost is the node."""
    kinds = list(dict.fromkeys(kind for run in runs for kind in run.recursive_kinds()))
    counts = Counter[tuple[int, int, Path, Path]]()
    for run in runs:
        calls = sorted(links for links, kind in run.calls.items() if links and kind in kinds)
        heads = {links + run.calls[links][1]: links for links in calls}
        nodes = {links: kinds.index(run.calls[links]) for links in heads.values()}
        for path in run.paths:
            own = heads.get(path, ())
            ends = range(len(own) - 2 if own else len(path) - 1, 0, -2)
            owner = next((path[:end] for end in ends if path[:end] in nodes), ())
            if own or owner:
                to_node, rest = own[len(owner) :], path[len(own or owner) :]
                counts[nodes.get(owner, OUTSIDE), nodes.get(own, OUTSIDE), to_node, rest] += 1
    return [
        Route(owner, kind, list(to_node), list(rest[:-1]), rest[-1])
        for (owner, kind, to_node, rest), _ in counts.most_common(MOST_ROUTES)
    ]


def wrappers_in(traces: Sequence[Trace], routes: list[Route]) -> list[Wrapper]:
    """The likeliest of those that some traces have."""
    found = {repr((x.routes, x.heads)): x for trace in traces for x in wrappers_of(trace, routes)}
    return sorted(found.values(), key=lambda x: -x.chance)[:MOST_WRAPPERS]


def wrappers_of(trace: Trace, routes: list[Route]) -> Iterator[Wrapper]:
    """One from each node to the nearest of its kind around it."""
    (parse := Parse()).read(trace.addresses, routes)
    for inner, kind in enumerate(parse.kinds):
        wrapper, node = Wrapper([], [], 1.0), inner
        while kind != OUTSIDE and (outer := parse.owners[node]) != OUTSIDE:
            discrete = trace.kinds[outer] == DISCRETE
            wrapper.routes.insert(0, parse.routes[node])
            wrapper.heads.insert(0, trace.values[outer] if discrete else math.nan)
            wrapper.chance *= math.exp(trace.log_priors[outer]) if discrete else 1.0
            if parse.kinds[node := outer] == kind:
                yield wrapper
                break
