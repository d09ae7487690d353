"""Runs a Stan program on Stan's defaults. Needs `cmdstanpy`, and the variable `CMDSTAN`.

    python stan_driver.py PROGRAM.stan FOLDER SEED

It reads `data.json` in the folder, and writes `draws.npz` there: each variable by chain and draw.
Its last line of output is JSON, with the CPU seconds of the chains, warm-up included.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import cmdstanpy
import numpy as np

CHAINS = 4


def child_seconds() -> float:
    return os.times().children_user + os.times().children_system


if __name__ == "__main__":
    program, folder, seed = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    model = cmdstanpy.CmdStanModel(stan_file=shutil.copy(program, folder))
    compiled = child_seconds()
    fit = model.sample(
        str(folder / "data.json"), chains=CHAINS, parallel_chains=1, seed=seed, show_progress=False
    )
    seconds = child_seconds() - compiled
    draws = {name: x.reshape(CHAINS, -1, *x.shape[1:]) for name, x in fit.stan_variables().items()}
    np.savez(folder / "draws.npz", **draws)
    print(json.dumps({"seconds": seconds, "divergences": int(fit.divergences.sum())}))
