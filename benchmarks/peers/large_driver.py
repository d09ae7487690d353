"""nutpie and NumPyro on the large models. The arguments are a peer, workload, spelling and folder.

It reads `data.npz` from the folder, runs 4 chains of 1,000 draws one after another with the peer's
own warm-up, and writes `draws.npz`. It prints the CPU seconds of the chains, without compiling, and
those of the process up to the end of its first such run.
"""

import json
import logging
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

CHAINS, DRAWS = 4, 1000
KEPT = {
    "logistic": ["beta"],
    "intercepts": ["mu", "tau", "slope", "sigma", "a"],
    "volatility": ["mu", "phi", "sigma", "h"],
}


def pymc_model(workload: str, centred: bool, data: dict[str, Any]) -> None:
    import pymc as pm
    import pytensor

    y = data["y"]
    if workload == "logistic":
        beta = pm.Normal("beta", 0, 1, shape=data["X"].shape[1])
        pm.Bernoulli("y", logit_p=data["X"] @ beta, observed=y)
    elif workload == "intercepts":
        mu, tau, groups = (
            pm.Normal("mu", 0, 5),
            pm.HalfNormal("tau", 2),
            int(data["group"].max()) + 1,
        )
        slope, sigma = pm.Normal("slope", 0, 5), pm.HalfNormal("sigma", 2)
        if centred:
            a = pm.Normal("a", mu, tau, shape=groups)
        else:
            a = pm.Deterministic("a", mu + tau * pm.Normal("z", 0, 1, shape=groups))
        pm.Normal("y", a[data["group"]] + slope * data["x"], sigma, observed=y)
    else:
        mu, phi, sigma = pm.Normal("mu", 0, 2), pm.Uniform("phi", -1, 1), pm.HalfNormal("sigma", 1)
        spread = sigma / pm.math.sqrt(1 - phi * phi)
        if centred:
            start = pm.Normal.dist(mu, spread)
            rho = [mu * (1 - phi), phi]
            h = pm.AR("h", rho, sigma, constant=True, init_dist=start, ar_order=1, shape=len(y))
        else:
            z = pm.Normal("z", 0, 1, shape=len(y))
            rest, _ = pytensor.scan(
                lambda shock, last, phi: phi * last + shock,
                sequences=sigma * z[1:],
                outputs_info=spread * z[0],
                non_sequences=phi,
            )
            h = pm.Deterministic("h", mu + pm.math.concatenate([spread * z[:1], rest]))
        pm.Normal("y", 0, pm.math.exp(h / 2), observed=y)


def run_nutpie(workload: str, spelling: str, data: dict[str, Any]) -> tuple[Any, float, float]:
    import nutpie
    import pymc as pm

    logging.getLogger("pymc").setLevel(logging.ERROR)
    with pm.Model() as model:
        pymc_model(workload, "non-centred" not in spelling, data)
    compiled = nutpie.compile_pymc_model(model, var_names=KEPT[workload])
    options = {"cores": 1, "seed": 1, "progress_bar": False, "save_warmup": False}
    options["low_rank_modified_mass_matrix"] = "low rank" in spelling
    nutpie.sample(compiled, draws=2, tune=2, chains=1, **options)  # its first call imports more
    start = time.process_time()
    trace = nutpie.sample(compiled, draws=DRAWS, chains=CHAINS, **options)
    end = time.process_time()
    return {name: trace.posterior[name].values for name in KEPT[workload]}, end - start, end


def numpyro_model(workload: str, centred: bool, data: dict[str, Any]) -> None:
    import jax
    import jax.numpy as jnp
    import numpyro.distributions as dist
    from numpyro import deterministic, factor, sample

    y = data["y"]
    if workload == "logistic":
        beta = sample("beta", dist.Normal(0, 1).expand([data["X"].shape[1]]))
        sample("y", dist.Bernoulli(logits=data["X"] @ beta), obs=y)
    elif workload == "intercepts":
        mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfNormal(2))
        slope, sigma = sample("slope", dist.Normal(0, 5)), sample("sigma", dist.HalfNormal(2))
        groups = [int(data["group"].max()) + 1]
        if centred:
            a = sample("a", dist.Normal(mu, tau).expand(groups))
        else:
            a = deterministic("a", mu + tau * sample("z", dist.Normal(0, 1).expand(groups)))
        sample("y", dist.Normal(a[data["group"]] + slope * data["x"], sigma), obs=y)
    else:
        mu, phi = sample("mu", dist.Normal(0, 2)), sample("phi", dist.Uniform(-1, 1))
        sigma = sample("sigma", dist.HalfNormal(1))
        spreads = jnp.full(len(y), sigma).at[0].set(sigma / jnp.sqrt(1 - phi * phi))
        if centred:
            h = sample("h", dist.ImproperUniform(dist.constraints.real, (), (len(y),)))
            means = jnp.append(mu, mu + phi * (h[:-1] - mu))
            factor("steps", dist.Normal(means, spreads).log_prob(h).sum())
        else:
            shocks = spreads * sample("z", dist.Normal(0, 1).expand([len(y)]))
            _, path = jax.lax.scan(lambda last, shock: (phi * last + shock,) * 2, 0.0, shocks)
            h = deterministic("h", mu + path)
        sample("y", dist.Normal(0, jnp.exp(h / 2)), obs=y)


def run_numpyro(workload: str, spelling: str, data: dict[str, Any]) -> tuple[Any, float, float]:
    import jax
    import numpyro
    from numpyro.infer import NUTS

    numpyro.enable_x64()
    kernel = NUTS(lambda: numpyro_model(workload, "non-centred" not in spelling, data))
    first = kernel.init(jax.random.PRNGKey(0), DRAWS // 2, None, (), {})

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = kernel.sample(state, (), {})
        return state, state.z

    def chain(key: Any) -> Any:
        _, path = jax.lax.scan(step, first._replace(rng_key=key), length=DRAWS + DRAWS // 2)
        return jax.vmap(kernel.postprocess_fn((), {}))(jax.tree.map(lambda x: x[-DRAWS:], path))

    keys = jax.random.split(jax.random.PRNGKey(1), CHAINS)
    compiled = jax.jit(chain).lower(keys[0]).compile()
    start = time.process_time()
    chains = [jax.tree.map(np.asarray, compiled(key)) for key in keys]
    end = time.process_time()
    return {name: np.stack([x[name] for x in chains]) for name in KEPT[workload]}, end - start, end


if __name__ == "__main__":
    peer, workload, spelling, folder = sys.argv[1:]
    run = {"nutpie": run_nutpie, "numpyro": run_numpyro}[peer]
    draws, *seconds = run(workload, spelling, dict(np.load(Path(folder) / "data.npz")))
    np.savez(Path(folder) / "draws.npz", **draws)
    print("\n" + json.dumps(seconds))
