"""Whether `infer` would gain by starting from what `approximate` finds. It does not do so itself.

python benchmarks/fitted_starts.py garch11 volatility --seeds 1 2 3
"""

import argparse
import gc
from unittest.mock import patch

import numpy as np
import reference
from measures.common import Table, figure, up_to_target
from reference import large, odes

import lazymc as lm
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.fitting.lbfgs import ascent_from
from lazymc.inference.fitting.modes import fit_modes
from lazymc.inference.fitting.surface import Surface, height_at
from lazymc.kernels.hmc.mass_matrix import MassMatrix, Metric

SMALL = ("kidscore_momiq", "garch11", "low_dim_gauss_mix")
PROBLEMS = {
    **{name: lambda name=name: reference.problem(name) for name in SMALL},
    **{name: lambda x=x: (x[0], x[1]()[0]) for name, x in odes.PROBLEMS.items()},
    **{name: lambda x=x: (x[0], tuple(x[1]().values())) for name, x in large.PROBLEMS.items()},
}
usual_start = Sampler.start


def surfaces_of(sampler):
    surfaces = [Surface.at_start(sampler.engine, x.walker.rng.key(), None) for x in sampler.chains]
    return [surface for surface in surfaces if surface.read(lambda k: True)]


def move(chain, surface, position):
    if height_at(surface.density, position) > -np.inf and surface.run_model():
        chain.walker.hold_values()[:] = surface.walker.proposed.values
        if chain.walker.evaluate():
            chain.walker.accept()


def from_optimum(sampler, *args, **named):
    """Every chain starts at the best of four runs of L-BFGS."""
    usual_start(sampler, *args, **named)
    surfaces = surfaces_of(sampler)
    best = max(
        (ascent_from(sampler.engine, x, x.position) for x in surfaces), key=lambda x: x.height
    )
    for chain in sampler.chains:
        move(chain, surfaces[0], best.position)


def from_fit(sampler, *args, **named):
    """Each starts at a draw from the variational fit, which is also NUTS's first mass matrix."""
    usual_start(sampler, *args, **named)
    rng = np.random.default_rng(sampler.key)
    surface, (fit, *_) = fit_modes(sampler.engine, surfaces_of(sampler), rng)
    centre, root, read = fit.gaussian.centre, fit.gaussian.root, surface.density.unconstrained
    scales = np.linalg.norm(root, axis=1)
    axes, stretches, _ = np.linalg.svd(root / scales[:, None])
    kept = np.argsort(-np.abs(np.log(stretches)))[:100]
    whole = MassMatrix(centre, scales, axes.T[kept].copy(), stretches[kept], gaussian=True)
    addresses = read.trace.addresses
    readings = dict(zip(addresses, map(int, read.by_coordinate)))
    for chain in sampler.chains:
        move(chain, surface, fit.gaussian.colour(rng.normal(size=len(centre))))
        if nuts := getattr(chain.kernel, "nuts", None):
            nuts.metric = Metric(
                addresses[:], whole, dict(zip(addresses, scales.tolist())), readings
            )
            nuts.rounds, nuts.entered = 1, True


def row(name, seeds):
    """The usual start goes first, so that the others' compiling is what they add."""
    (model, args), seconds, compiling = PROBLEMS[name](), [], []
    for start in (usual_start, from_optimum, from_fit):
        with patch.object(Sampler, "start", start):
            posts = []
            for seed in seeds:
                gc.collect()
                posts.append(lm.infer(model, *args, seed=seed, workers=1, max_seconds=600))
        seconds.append(np.mean([up_to_target(x, x.verdict.least_ess)[1] for x in posts]))
        compiling.append(posts[0].seconds["compile"])
    ratios = (x / seconds[0] for x in seconds[1:])
    return f"`{name}`", *map(figure, (seconds[0], *ratios, compiling[1]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(PROBLEMS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    header = "Model", "CPU seconds", "From the optimum", "From the fit", "Added compiling"
    rows = (row(name, options.seeds) for name in options.names or PROBLEMS)
    for line in Table("Starts from a fit", *header).lines(rows):
        print(line, flush=True)
