"""Writes `reference/applied.json`, from the models of `reference/applied.py` written for NumPyro.

cd benchmarks; python -m peers.applied_answers [NAME ...]

Discrete choices are summed out by hand, and effects are non-centred.
"""

import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.nn import log_sigmoid, logsumexp, sigmoid
from numpyro import distributions as d
from numpyro import factor, sample
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from reference.applied import PROBLEMS

ANSWERS = Path(__file__).parents[1] / "reference" / "applied.json"
CHAINS, WARMUP, DRAWS = 2, 800, 2500
MOST_ELEMENTS = 5  # of one array


def keep(**quantities):
    for name, value in quantities.items():
        numpyro.deterministic(f"={name}", value)


def normals(name, *shape):
    return sample(name, d.Normal().expand(shape))


def ordered(name, sd, *shape):
    values = sample(name, d.ImproperUniform(d.constraints.ordered_vector, shape[:-1], shape[-1:]))
    factor(f"{name} prior", d.Normal(0, sd).log_prob(values).sum())
    return values


def latent_gp(x, counts):
    length, height = sample("length", d.InverseGamma(5, 5)), sample("height", d.HalfNormal(1))
    level = sample("level", d.Normal(0, 3))
    K = height**2 * jnp.exp(-0.5 * (x[:, None] - x) ** 2 / length**2) + 1e-6 * np.eye(len(x))
    f = jnp.linalg.cholesky(K) @ normals("z", len(x))
    sample("counts", d.Poisson(jnp.exp(level + f)), obs=counts)
    keep(length=length, height=height, level=level, f=f)


def relevance_gp(X, y):
    lengths = sample("lengths", d.LogNormal().expand(X.shape[1:]))
    height, noise = sample("height", d.HalfNormal(2)), sample("noise", d.HalfNormal(1))
    squares = (X[:, None] - X) ** 2 @ lengths**-2
    cov = height**2 * jnp.exp(-squares / 2) + noise**2 * np.eye(len(y))
    sample("y", d.MultivariateNormal(0, cov), obs=y)
    keep(lengths=lengths, height=height, noise=noise)


def splines(B, y):
    roughness = sample("roughness", d.HalfNormal(1).expand([2]))
    start = sample("start", d.Normal(0, 2).expand([2]))
    mean, log_sd = (B @ (start + roughness * normals("z", B.shape[1], 2).cumsum(axis=0))).T
    sample("y", d.Normal(mean, jnp.exp(log_sd)), obs=y)
    keep(wiggle=roughness[0], drift=roughness[1], middle=mean[len(y) // 2])


def occupancy(seen, visits):
    mu, sd = sample("mu", d.Normal(0, 1.5).expand([2])), sample("sd", d.Uniform(0, 5).expand([2]))
    psi, p = (mu + sd * normals("z", len(seen), 2)).T[..., None]
    present = log_sigmoid(psi) + d.Binomial(visits, logits=p).log_prob(seen)
    either = jnp.where(seen > 0, present, jnp.logaddexp(present, log_sigmoid(-psi)))
    factor("seen", either.sum())
    keep(
        mu_psi=mu[0], mu_p=mu[1], sd_psi=sd[0], sd_p=sd[1], present=jnp.exp(present - either).sum()
    )


def survival_marks(histories):
    """By the forward algorithm."""
    phi = sample("phi", d.Uniform().expand([histories.shape[1] - 1]))
    p, first = sample("p", d.Uniform()), histories.argmax(axis=1)
    alive, dead = np.ones(len(first)), np.zeros(len(first))
    for t, caught in enumerate(histories.T[1:]):
        dead = jnp.where(t < first, 0, (dead + alive * (1 - phi[t])) * (1 - caught))
        alive = jnp.where(t < first, 1, alive * phi[t] * jnp.where(caught, p, 1 - p))
    factor("histories", jnp.log(alive + dead).sum())
    keep(phi=phi, p=p)


def graded_responses(answers):
    people, items = answers.shape
    ability, slopes = normals("ability", people), sample("s", d.LogNormal(0, 0.5).expand([items]))
    cuts = ordered("cuts", 3, items, 3)
    sample("answers", d.OrderedLogistic(ability[:, None] * slopes, cuts), obs=answers)
    keep(slopes=slopes, ability=ability)


def topics(documents, count, vocabulary):
    words = sample("words", d.Dirichlet(np.full((count, vocabulary), 0.5)))
    shares = sample("shares", d.Dirichlet(np.ones((len(documents), count))))
    counts = np.array([np.bincount(x, minlength=vocabulary) for x in documents])
    factor("documents", jnp.sum(counts * jnp.log(shares @ words)))
    keep(overlap=words.min(axis=0).sum(), first=words[:, 0].sum())


def trend(y):
    """By the Kalman filter, with the season in the state."""
    sds = sample("sds", d.HalfNormal(np.array([1, 0.1, 1])))
    move, seasons = np.eye(5), np.vstack([np.eye(3), -np.ones(3)])
    move[0, 1], noise = 1, jnp.diag(jnp.append(sds[:2] ** 2, np.zeros(3)))
    rows = np.column_stack([np.ones(len(y)), np.zeros(len(y)), seasons[np.arange(len(y)) % 4]])

    def step(state, data):
        (mean, cov), (row, value) = state, data
        variance = row @ cov @ row + sds[2] ** 2
        gain, term = cov @ row / variance, d.Normal(row @ mean, variance**0.5).log_prob(value)
        mean, cov = mean + gain * (value - row @ mean), cov - jnp.outer(gain, gain) * variance
        return (move @ mean, move @ cov @ move.T + noise), term

    (mean, _), terms = jax.lax.scan(step, (np.zeros(5), np.diag([100.0, 1, 4, 4, 4])), (rows, y))
    factor("y", terms.sum())
    keep(sd_level=sds[0], sd_slope=sds[1], sd_y=sds[2], next=mean[0])


def disease_map(cases, expected, left, right):
    """The field is drawn through the eigenvectors of its precision."""
    level, scales = sample("level", d.Normal()), sample("scales", d.HalfNormal(1).expand([2]))
    count = len(cases)
    differences = np.eye(count)[left] - np.eye(count)[right]
    precision = differences.T @ differences + np.eye(count) / 100 + 1e6 / count**2
    values, vectors = np.linalg.eigh(precision)
    field = vectors / np.sqrt(values) @ normals("z", count)
    risk = level + scales[0] * field + scales[1] * normals("noise", count)
    sample("cases", d.Poisson(expected * jnp.exp(risk)), obs=cases)
    keep(level=level, spatial=scales[0], local=scales[1])


def frailty(patients, clinics):
    clinic, dose, time, died = map(np.array, zip(*(vars(x).values() for x in patients)))
    shape, variance = sample("shape", d.Gamma(2, 1)), sample("variance", d.Exponential(1))
    base, effect = sample("base", d.Normal(0, 5)), sample("effect", d.Normal(0, 5))
    frail = sample("frail", d.Gamma(1 / variance, 1 / variance).expand([clinics]))
    rate = frail[clinic] * jnp.exp(base + effect * dose)
    hazard = rate * shape * time ** (shape - 1)
    factor("times", jnp.sum(died * jnp.log(hazard) - rate * time**shape))
    keep(shape=shape, base=base, effect=effect, variance=variance)


def horseshoe(X, y):
    sigma, slab = sample("sigma", d.HalfNormal(2)), sample("slab", d.InverseGamma(2, 8))
    tau = 0.02 * sigma * sample("tau", d.HalfCauchy(1))
    wide = tau * sample("local", d.HalfCauchy(1).expand(X.shape[1:]))
    beta = wide * jnp.sqrt(slab / (slab + wide**2)) * normals("z", X.shape[1])
    sample("y", d.Normal(X @ beta, sigma), obs=y)
    keep(sigma=sigma, tau=tau, beta=beta)


def brand_choice(X, chosen, brands):
    beta = 2 * normals("z", brands - 1, X.shape[1])
    logits = jnp.column_stack([np.zeros(len(X)), X @ beta.T])
    sample("chosen", d.Categorical(logits=logits), obs=chosen)
    keep(beta=beta)


def growth_curves(age, weights):
    means = sample("means", d.Normal(0, 100).expand([3]))
    scales = sample("precisions", d.Gamma(0.001, 0.001).expand([4])) ** -0.5
    own = sample("own", d.Normal(means, scales[:3]).expand([len(weights), 3]))
    log_top, middle, log_pace = own.T[..., None]
    curves = jnp.exp(log_top) * sigmoid((age - middle) * jnp.exp(log_pace))
    sample("weights", d.Normal(curves, scales[3]), obs=weights)
    keep(means=means, sds=scales[:3], sigma=scales[3])


def crossed_counts(counts, site, year, effort):
    scales = sample("scales", d.HalfNormal(1).expand([2]))
    sites = sample("sites", d.Normal(0, scales[0]).expand([site.max() + 1]))
    years = sample("years", d.Normal(0, scales[1]).expand([year.max() + 1]))
    level, dispersion = sample("level", d.StudentT(3, 0, 2.5)), sample("r", d.Gamma(2, 0.1))
    mean = effort * jnp.exp(level + sites[site] + years[year])
    sample("counts", d.NegativeBinomial2(mean, dispersion), obs=counts)
    keep(level=level, dispersion=dispersion, site=scales[0], year=scales[1])


def regimes(y):
    moves, means = sample("moves", d.Dirichlet(np.ones((3, 3)))), ordered("means", 5, 3)
    sds = sample("sds", d.LogNormal().expand([3]))

    def step(forward, emitted):
        return logsumexp(forward[:, None] + jnp.log(moves), axis=0) + emitted, None

    forward, _ = jax.lax.scan(step, jnp.zeros(3), d.Normal(means, sds).log_prob(y[:, None]))
    factor("y", logsumexp(forward))
    keep(means=means, sds=sds, stays=jnp.diag(moves))


def answer(name):
    """The mean, sd and MCSE of each quantity."""
    kernel = numpyro.infer.NUTS(lambda: globals()[name](*PROBLEMS[name][1]), target_accept_prob=0.9)
    mcmc = numpyro.infer.MCMC(
        kernel, num_warmup=WARMUP, num_samples=DRAWS, num_chains=CHAINS, progress_bar=False
    )
    mcmc.run(jax.random.key(1))
    found = {"divergences": int(mcmc.get_extra_fields()["diverging"].sum()), "rhat": 1.0}
    for site, table in mcmc.get_samples(group_by_chain=True).items():
        for index in list(np.ndindex(table.shape[2:]))[: MOST_ELEMENTS * site.startswith("=")]:
            draws = np.array(table[:, :, *index])
            figures = draws.mean(), draws.std(), draws.std() / effective_sample_size(draws) ** 0.5
            quantity = site[1:] + (str(list(index)) if index else "")
            found[quantity] = {
                k: float(f"{x:.6g}") for k, x in zip(("mean", "sd", "mcse"), figures)
            }
            found["rhat"] = max(found["rhat"], round(float(split_gelman_rubin(draws)), 3))
    return found


if __name__ == "__main__":
    numpyro.enable_x64()
    for name in sys.argv[1:] or PROBLEMS:
        answers = json.loads(ANSWERS.read_text()) | {name: answer(name)}
        lines = (f" {json.dumps(k)}: {json.dumps(v)}" for k, v in answers.items())
        ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        print(name, answers[name]["divergences"], answers[name]["rhat"], flush=True)
