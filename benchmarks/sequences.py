"""Models that unfold step by step, beside hand-written PMMH, `particles` and WebPPL.

python benchmarks/sequences.py --python PYTHON_THAT_HAS_THE_PEERS
python benchmarks/sequences.py epidemic passes --peer-seconds 0
"""

import argparse
import json
import math
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from measures.common import Table, against, figure
from parts import infer, pooled
from reference import sequences

import lazymc as lm
from lazymc.compiler.layout import WORD, Context
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.execution.engine import Engine
from lazymc.inference.particles.pilot import Pilot, next_pass
from lazymc.inference.particles.survey import survey
from lazymc.language.model import Model

PEERS = Path(__file__).parent / "peers"
ANSWERS = json.loads(Path(sequences.__file__).with_suffix(".json").read_text("utf-8"))
# For each problem, the peers and how many times their figure we aim for.
BY_HAND, PACKAGE = ("By hand", "pmmh_driver.py", 2), ("`particles`", "particles_driver.py", 10)
CONTESTS = {"epidemic": [BY_HAND, PACKAGE], "ricker": [BY_HAND, PACKAGE], "growth": [BY_HAND]}
WEBPPL_TARGET, MOST_GROWTH, PARTICLES = 50, 15, 500


def last_line(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def posteriors(names, options):
    columns = ["Problem", "Sampler", "Figure", "Worst error", "lazymc / peer", "Target", "Remarks"]

    def rows():
        for name in names:
            answers = {key: x for key, x in ANSWERS[name].items() if isinstance(x, dict)}
            posts = [infer(*sequences.PROBLEMS[name], options, seed) for seed in options.seeds]
            worst = max(
                abs(post.mean(key) - x["mean"]) / math.hypot(post.mcse(key), x.get("mcse", 0))
                for post in posts
                for key, x in answers.items()
            )
            score, seconds = (
                pooled(posts, answers),
                np.mean([sum(x.seconds.values()) for x in posts]),
            )
            remark = f"{'Converged' if score.converged else 'Not converged'} in {figure(seconds)} s"
            yield [f"`{name}`", "lazymc", figure(score.rate), figure(worst), "", "", remark]
            for title, driver, target in CONTESTS.get(name, ()) if options.peer_seconds else ():
                found = last_line(options.python, PEERS / driver, name, options.peer_seconds)
                rate, remark = found["ess_per_cpu_second"], f"R-hat {found['rhat']}"
                ratio = against(score.rate / rate, least=target), f"at least {target}"
                yield ["", title, figure(rate), figure(found["worst_z"]), *ratio, remark]

    return Table("Least ESS per CPU second", *columns).lines(rows())


def evidence(options):
    """Both are scaled to a standard error of 0.05, and neither is charged for compiling."""
    model, args = sequences.PROBLEMS["birth_death"]
    lm.evidence(model, *args, seed=0, error=2.0, workers=1)
    began = time.process_time()
    found = [lm.evidence(model, *args, seed=seed, workers=1) for seed in options.seeds]
    ours = (time.process_time() - began) / len(found)
    columns = ["Sampler", "Log evidence", "Seconds", "WebPPL / lazymc", "Target"]

    def rows():
        yield ["lazymc", f"{np.mean([x.log_evidence for x in found]):.2f}", figure(ours), "", ""]
        if options.peer_seconds:
            webppl = PEERS / "node_modules" / "webppl" / "webppl"
            theirs = last_line("node", webppl, PEERS / "webppl" / "birth_death.wppl")
            seconds = theirs["cpu_seconds_for_error_005"]
            ratio = against(seconds / ours, least=WEBPPL_TARGET), f"at least {WEBPPL_TARGET}"
            yield ["WebPPL", f"{theirs['log_evidence']:.2f}", figure(seconds), *ratio]

    return Table("The log evidence of `birth_death`, to a standard error of 0.05", *columns).lines(
        rows()
    )


def by_generator(readings):
    def states(sd, x=0.1, t=0):
        while True:
            x, t = lm.sample(lm.Normal(sequences.grown(x, t), sd)), t + 1
            yield x

    for reading, x in zip(readings, states(lm.sample(lm.LogNormal(1, 0.5)))):
        lm.observe(lm.Normal(x * x / 20, 1), reading)


def by_stream(readings):
    sd = lm.sample(lm.LogNormal(1, 0.5))
    states = lm.unfold(
        lambda old: (lm.sample(lm.Normal(sequences.grown(*old), sd)), old[1] + 1), (0.1, 0)
    )
    for t, reading in enumerate(readings):
        lm.observe(lm.Normal(states[t + 1][0] ** 2 / 20, 1), reading)


def pass_cost(model, args, position):
    """The seconds of a pass, and the bytes of the thread's memory that are left other than zero."""
    engine = Engine(Model(model, args), True, transforms=True)
    pilot = Pilot(engine, 1, math.inf)
    layout = survey(pilot)
    layout.sizes, layout.tries, layout.most_work = [PARTICLES], [PARTICLES], 2**60
    points = np.zeros((5, len(layout.parameters)))  # the survey may count a choice of the path
    points[:, : len(position)] = position
    pilot.at(points[:2])
    began = time.process_time()
    estimates = pilot.at(points).log_estimates
    seconds = (time.process_time() - began) / len(points)
    assert min(estimates) > -math.inf, "a pass ended early"
    memory = engine.steppers[next_pass, 0].memory
    blocks = (np.frombuffer(x, np.int64) for x in (memory.block, memory.workspace))
    return seconds, WORD * (sum(map(np.count_nonzero, blocks)) - Context.VARIABLES)


def passes(options):
    def series(steps):
        return (sequences.simulate_growth(5, steps),)

    def tree(tips):
        return sequences.simulate_tree(2, tips, math.log(tips / 2.5) / 0.15), 0.7

    kinds = {
        "A loop": (sequences.growth, series, [0.3, -0.3]),
        "A generator": (by_generator, series, [0.3]),
        "A stream": (by_stream, series, [0.3]),
        "A tree": (sequences.birth_death, tree, [-0.75, -0.4]),
    }
    columns = ["Spelling", "ms", "Ten times the steps", "MB", "Ten times the steps", "Target"]

    def rows():
        for title, (model, data, position) in kinds.items():
            small, large = (
                on_deep_stack(partial(pass_cost, model, data(n), position)) for n in (100, 1000)
            )
            slower, larger = (against(b / a, most=MOST_GROWTH) for a, b in zip(small, large))
            yield [
                title,
                figure(1e3 * small[0]),
                slower,
                figure(small[1] / 1e6),
                larger,
                f"at most {MOST_GROWTH}",
            ]

    return Table(f"A pass with {PARTICLES} particles, on 100 steps or tips", *columns).lines(rows())


def show(lines):
    for line in lines:
        print(line, flush=True)


def main():
    others = {"evidence": evidence, "passes": passes}
    known = [*sequences.PROBLEMS, *others]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=known, help=f"some of: {', '.join(known)}")
    parser.add_argument("--python", default=sys.executable, help="an interpreter with the peers")
    parser.add_argument("--seconds", type=float, default=240, help="the limit for a run of lazymc")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="of lazymc, pooled")
    parser.add_argument("--peer-seconds", type=float, default=15, help="0 leaves the peers out")
    options = parser.parse_args()
    warnings.simplefilter("ignore", lm.ConvergenceWarning)
    if problems := [name for name in options.names if name not in others]:
        show(posteriors(problems, options))
    for name in filter(others.__contains__, options.names):
        show(others[name](options))


if __name__ == "__main__":
    main()
