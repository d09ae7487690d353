"""A user's whole script: `python -m measures.first_fit NAME`. It prints when it had its verdict."""

import json
import sys
import time

import reference

import lazymc as lm

if __name__ == "__main__":
    if (name := sys.argv[1]) in reference.PROBLEMS:
        model, args = reference.problem(name)
    else:
        from reference import large

        model, simulate = large.PROBLEMS[name]
        args = tuple(simulate().values())
    post = lm.infer(model, *args, seed=1)
    str(post)
    print(json.dumps([time.time(), time.process_time(), post.converged]))
