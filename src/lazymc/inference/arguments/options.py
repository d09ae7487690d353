"""Checks what users pass to the inference functions, before any work is done."""

import inspect
import math
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from numbers import Integral, Real
from typing import Any

import numpy as np

from lazymc.compiler.primitives import never_compiled
from lazymc.compiler.texts import offer_home
from lazymc.distributions import Seed
from lazymc.errors import ModelError, quote
from lazymc.inference.arguments.data import copy_of
from lazymc.inference.arguments.data_errors import refuse_iterators
from lazymc.inference.arguments.keywords import bind, signature_of
from lazymc.kernels.base import Kernel
from lazymc.kernels.default import default_kernel
from lazymc.language.addresses import review_twins, sample
from lazymc.language.kept import refuse_random_properties
from lazymc.language.model import Model
from lazymc.language.reach import Reach
from lazymc.language.run import RUN

Init = Mapping[str, Any]


def refuse(name: str, value: object, wanted: str) -> ValueError:
    return ValueError(f"`{name}` must be {wanted}, not {value!r}")


def count(name: str, value: Any, least: int = 1, most: float = 2**60) -> int:
    """A whole number; 1e4 will do."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < least:
        raise refuse(name, value, f"a whole number, at least {least}")
    if value > most:
        raise refuse(name, value, f"at most {most:,}")
    return int(value)


def optional_count(name: str, value: Any, least: int = 1) -> int | None:
    return None if value is None else count(name, value, least)


def positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not value > 0:  # type: ignore[operator]
        raise refuse(name, value, "a positive number")
    return float(value)


def finite(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise refuse(name, value, "a finite number")
    return float(value)


def file_path(name: str, value: Any) -> str:
    if not (isinstance(value, (str, bytes, os.PathLike)) and os.fspath(value)):
        raise refuse(name, value, "the path of a file")
    return os.fsdecode(value)


def switch(name: str, value: Any) -> bool | None:
    if not (value is None or isinstance(value, (bool, np.bool_))):
        raise refuse(name, value, "True, False or None")
    return None if value is None else bool(value)


def keys_from(seed: int | None, number: int) -> list[int]:
    """Keys for unrelated random streams. The first few do not depend on how many are asked for."""
    if seed is None and RUN.get() is not None:  # a query within a model must replay with it
        seed = sample(Seed())
    sequence = np.random.SeedSequence(None if seed is None else count("seed", seed, 0, math.inf))
    return [int(key) >> 1 for key in sequence.generate_state(number, np.uint64)]


def kernel_from(kernel: Kernel | None) -> Kernel:
    if not (kernel is None or isinstance(kernel, Kernel)):
        raise refuse("kernel", kernel, "a kernel, such as `SingleSite()`")
    return kernel or default_kernel()


def executor_from(executor: Any) -> Executor | None:
    if executor and hasattr(executor, "get_executor"):  # Dask's client, whose futures are its own
        executor = executor.get_executor()
    if not (executor is None or (hasattr(executor, "submit") and not isinstance(executor, type))):
        raise refuse("executor", executor, "a `concurrent.futures` executor")
    return executor


def inits_from(init: Init | Sequence[Init | None] | None, chains: int) -> list[Init | None]:
    """The start of each chain."""
    inits: Any = [init] * chains if init is None or isinstance(init, Mapping) else init
    listed = isinstance(inits, (list, tuple)) and len(inits) == chains
    if not (listed and all(one is None or isinstance(one, Mapping) for one in inits)):
        raise refuse("init", init, f"a dict of values by name, or a list of {chains} of them")
    return list(inits)


def model_from(function: Callable[..., Any], args: tuple[Any, ...], reject_on: Any = ()) -> Model:
    """The model, with its own copy of the data. Every entry point gets its model from here."""
    never_compiled("a sampler within a model (only `exact` compiles there)")
    if not callable(function):
        raise TypeError(
            f"the model must be a function, not {function!r}: pass `model, data`, not `model(data)`"
        )
    offer_home(function)
    review_twins()
    if inspect.isfunction(function):
        bind(function, signature_of(function, follow_wrapped=False), args, {})
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            code, reason = function.__code__, "calling this model would not run its body"
            fix = "\nFix: make it a plain function, with no `yield` or `async`."
            raise ModelError(quote(code.co_filename, code.co_firstlineno, reason) + fix)
    errors = tuple(reject_on) if isinstance(reject_on, (list, tuple)) else (reject_on,)
    if not all(isinstance(error, type) and issubclass(error, Exception) for error in errors):
        raise refuse("reject_on", reject_on, "an exception class, or a tuple of them")
    model = Model(function, copy_of(args), errors)
    refuse_iterators(model)
    refuse_random_properties(Reach(function, args))
    return model
