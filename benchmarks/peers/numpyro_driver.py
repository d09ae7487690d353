"""NumPyro's NUTS on dp_galaxies, in double precision.

The kernel is compiled ahead of time in blocks of steps, so no compiling is charged to sampling.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import NUTS

from peers.protocol import Array, Chain, Job, drive

STICKS, WARMUP, BLOCK, LEAST_DRAWS = 20, 500, 500, 1000


def dp_galaxies(y: Array) -> None:
    """Truncated stick breaking. The labels are summed out, and drawn afterwards."""
    v = numpyro.sample("v", dist.Uniform(0, 1).expand([STICKS - 1]))
    log_weights = jnp.append(jnp.log(v), 0) + jnp.append(0, jnp.cumsum(jnp.log1p(-v)))
    z = numpyro.sample("z", dist.Normal(0, 1).expand([STICKS]))
    means = numpyro.deterministic("means", 20 + 10 * z)
    logits = numpyro.deterministic("logits", log_weights - 0.5 * (y[:, None] - means) ** 2)
    numpyro.factor("fit", jax.nn.logsumexp(logits, axis=1).sum())


def prepare(job: Job) -> Callable[[int], Chain]:
    numpyro.enable_x64()
    data = job.arrays()
    kernel = NUTS(lambda: dp_galaxies(**data))
    first = kernel.init(jax.random.PRNGKey(0), WARMUP, None, (), {})
    constrain = kernel.postprocess_fn((), {})

    def monitored(position: Any, key: Any) -> Any:
        sites = constrain(position)
        labels = jax.random.categorical(key, sites["logits"])
        used = (labels[:, None] == jnp.arange(STICKS)).any(axis=0).sum()
        return jnp.stack([sites["means"][labels[0]], sites["means"][labels[40]], used])

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = kernel.sample(state, (), {})
        return state, state.z

    def block(state: Any) -> tuple[Any, Any]:
        state, positions = jax.lax.scan(step, state, length=BLOCK)
        keys = jax.random.split(jax.random.fold_in(state.rng_key, 7), BLOCK)
        return state, jax.vmap(monitored)(positions, keys)

    compiled = jax.jit(block).lower(first).compile()

    def chain(seed: int) -> Chain:
        state, blocks = first._replace(rng_key=jax.random.PRNGKey(seed)), list[Array]()
        end = time.process_time() + job.seconds
        while len(blocks) * BLOCK < WARMUP + LEAST_DRAWS or time.process_time() < end:
            state, rows = compiled(state)
            blocks.append(np.asarray(rows))
        return Chain(np.concatenate(blocks)[WARMUP:], len(blocks) * BLOCK)

    return chain


if __name__ == "__main__":
    drive(prepare)
