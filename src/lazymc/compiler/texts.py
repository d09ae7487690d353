"""Where the text of a function may be found: files, prompts, notebooks and other processes."""

import ast
import functools
import linecache
import sys
import warnings
from collections.abc import Iterator
from types import FunctionType

PICKLED = "<dynamic-code>"  # the file name that cloudpickle gives to the code that it sends
MAGICS = ("run_cell_magic", "run_line_magic")

_offered: dict[str, dict[str, None]] = {}  # by file name, a set of texts in order


def offer_text(filename: str, text: str) -> None:
    """Add a text in which to look for the code that has a file name."""
    _offered.setdefault(filename, {})[text] = None


def offer_home(function: object) -> None:
    """Look in a function's module for its text, if it was pickled, as joblib and Dask do."""
    if isinstance(function, FunctionType) and function.__code__.co_filename == PICKLED:
        offer_text(PICKLED, "".join(linecache.getlines(function.__globals__.get("__file__", ""))))


def candidate_texts(filename: str) -> Iterator[str]:
    """Texts that code with this file name may have come from."""
    if lines := linecache.getlines(filename):
        yield "".join(lines)
        linecache.checkcache(filename)  # the file may have been edited and imported again
        yield "".join(linecache.getlines(filename))
    yield from reversed(list(_offered.get(filename, ())))
    if not filename.startswith("<"):
        return
    if filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        yield sys.orig_argv[sys.orig_argv.index("-c") + 1]
    if filename == PICKLED and sys.argv:  # a worker is given the arguments of its parent
        yield "".join(linecache.getlines(sys.argv[0]))
    typed = getattr(linecache, "_interactive_cache", {})  # from Python 3.13.3
    yield from dict.fromkeys("".join(x[2]) for key, x in list(typed.items()) if key[0] == filename)
    if filename.startswith("<stdin"):
        yield from history()
    yield from under_magics()


def history() -> Iterator[str]:
    """The blocks that were typed at the plain prompt, the latest first."""
    readline, block = sys.modules.get("readline"), ""
    for number in range(readline.get_current_history_length() if readline else 0, 0, -1):
        line = readline.get_history_item(number)  # type: ignore[union-attr]
        block = f"{line}\n{block}"
        if not line[:1].isspace():
            yield block
            block = block if line.startswith(("def ", "class ")) else ""


def under_magics() -> Iterator[str]:
    """The code under IPython's `%%time` and its like, which its cells hold as strings."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cells = [x[2] for x in list(linecache.cache.values()) if shell and len(x) == 4 and not x[1]]
    for text in map("".join, reversed(cells)):
        for node in ast.walk(parse(text)) if any(name in text for name in MAGICS) else ():
            match node:
                case ast.Call(ast.Attribute(attr=name), [*_, ast.Constant(str(code))]):
                    if name in MAGICS:
                        yield shell.transform_cell(code)  # type: ignore[union-attr]


@functools.lru_cache(maxsize=256)
def parse(text: str) -> ast.Module:
    """The tree of a text; an empty one if it is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])
