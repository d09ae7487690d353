"""Runs a Stan program on Stan's defaults. Needs `cmdstanpy`, and the variable `CMDSTAN`.

    python stan_driver.py PROGRAM.stan FOLDER SEED BUILDS DRAWS

It reads `data.json` in the folder, and writes `draws.npz` there: each variable by chain and draw.
`BUILDS` is a folder that keeps the executable of each program, and the time that it took to build.
The last line of output is JSON, with CPU seconds: those of the chains, warm-up included, and those
of a whole process that has to build the program.
"""

import hashlib
import json
import os
import shutil
import sys
import time
from pathlib import Path

import cmdstanpy
import numpy as np

CHAINS = 4


def child_seconds() -> float:
    return os.times().children_user + os.times().children_system


def built(program: Path, builds: Path) -> tuple[cmdstanpy.CmdStanModel, float]:
    """A program's model, and the CPU seconds that building it took, now or in an earlier run."""
    key = hashlib.sha256(program.read_bytes() + os.fsencode(cmdstanpy.cmdstan_path())).hexdigest()
    folder = builds / f"{program.stem}-{key[:12]}"
    if not (record := folder / "seconds.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        start = child_seconds()
        cmdstanpy.compile_stan_file(shutil.copy(program, folder), force=True)
        record.write_text(json.dumps(child_seconds() - start), encoding="utf-8")
    model = cmdstanpy.CmdStanModel(exe_file=folder / program.stem)
    return model, json.loads(record.read_text(encoding="utf-8"))


if __name__ == "__main__":
    folder, seed = Path(sys.argv[2]), int(sys.argv[3])
    model, building = built(Path(sys.argv[1]), Path(sys.argv[4]))
    compiled = child_seconds()
    fit = model.sample(
        str(folder / "data.json"),
        chains=CHAINS,
        iter_sampling=int(sys.argv[5]),
        parallel_chains=1,
        seed=seed,
        show_progress=False,
    )
    seconds = child_seconds() - compiled
    draws = {name: x.reshape(CHAINS, -1, *x.shape[1:]) for name, x in fit.stan_variables().items()}
    np.savez(folder / "draws.npz", **draws)
    wait = building + seconds + time.process_time()
    print(json.dumps({"seconds": seconds, "wait": wait, "divergences": int(fit.divergences.sum())}))
