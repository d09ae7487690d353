"""The best object file for each part. Those that are missing are made side by side."""

import itertools
import time
from collections.abc import Sequence
from contextlib import suppress
from contextvars import copy_context
from threading import Thread
from typing import NamedTuple

from lazymc.compiler.backend import cache
from lazymc.compiler.backend.generation import PIPELINE, generated
from lazymc.compiler.backend.jit import host, toolchain
from lazymc.compiler.backend.tiers import COUNTER, Source
from lazymc.compiler.cores import usable_cores
from lazymc.deadline import OutOfTime, check_compile_time

MOST_THREADS = 8
MOST_KEPT = 1000  # in memory


class Image(NamedTuple):
    optimised: bool
    content: bytes
    seconds: float = 0.0  # of the CPU, if it has just been made


_kept: dict[str, Image] = {}  # by the digest of the text


def key_of(part: Source) -> str:
    """In the cache, where an optimised image takes the place of a quick one."""
    return f"{toolchain()}\n{PIPELINE}\n{COUNTER}\n{part.digest}"


def images_of(parts: Sequence[Source], hot: bool = False) -> list[Image]:
    """If the parts are `hot`, all are optimised, and that is not held to the time for compiling."""
    found = {part: image for part in parts if (image := _kept.get(part.digest))}
    unsure = [part for part in parts if part not in found or not found[part].optimised]
    for part, stored in zip(unsure, cache.load_all(list(map(key_of, unsure)))):
        if stored:
            found[part] = Image(bool(stored[0]), stored[1:])
    missing = [part for part in parts if part not in found or hot > found[part].optimised]
    found |= side_by_side(missing, hot)
    _kept.update((part.digest, image._replace(seconds=0.0)) for part, image in found.items())
    for digest in list(_kept)[:-MOST_KEPT]:
        _kept.pop(digest, None)
    return [found[part] for part in parts]


def made(part: Source, hot: bool) -> Image:
    if not hot:
        check_compile_time()
    start, optimised = time.thread_time(), hot or not part.tiered
    content = generated(part.text(optimised), optimised)
    cache.store(key_of(part), bytes([optimised]) + content)
    return Image(optimised, content, time.thread_time() - start)


def side_by_side(parts: Sequence[Source], hot: bool) -> dict[Source, Image]:
    """Each thread takes the dearest part that is left, and this one takes the first.

    They are plain threads, since an executor refuses work once the main thread has ended.
    """
    waiting = iter(sorted(parts, key=lambda part: (part.tiered, -len(part.packed))))
    first, images = list(itertools.islice(waiting, 1)), dict[Source, Image]()

    def assist() -> None:
        with suppress(Exception, OutOfTime):  # the caller will meet it too
            images.update((part, made(part, hot)) for part in waiting)

    host()  # which sets up LLVM, and must not be run by two threads
    count = min(usable_cores(), MOST_THREADS, len(parts)) - 1
    threads = [Thread(target=copy_context().run, args=[assist]) for _ in range(count)]
    try:
        with suppress(RuntimeError):  # Python 3.12 starts none once the main thread has ended
            for thread in threads:
                thread.start()
        images.update((part, made(part, hot)) for part in itertools.chain(first, waiting))
    finally:
        list(waiting)  # so that they stop, if this one has been interrupted
        for thread in filter(Thread.is_alive, threads):
            thread.join()
    return {part: images.get(part) or made(part, hot) for part in parts}
