"""Operations that exist only in compiled code. `frontend.intrinsics` gives them their meaning."""

from collections.abc import Callable
from typing import Any


def require(condition: Any) -> None:
    """Abandon the step, for CPython to repeat, unless a condition holds."""


def require_for_numpy(condition: Any, value: Any) -> None:
    """Like `require`, but only if CPython may hold a NumPy scalar in a value."""


def machine(name: str, result: type, *args: Any) -> Any:
    """An LLVM instruction or intrinsic, or a function of the C library or of `scipy.special`."""


def index(number: Any) -> Any:
    """A number as an int; the step is abandoned where CPython would refuse it as an index."""


def may_be_int(number: Any) -> Any:
    """Whether it is known only at run time if a number is an int or a float. A constant."""


def same_kind(number: Any, like: Any, other: Any) -> Any:
    """A float; or the int that it equals, if `like` and `other` are both ints."""


def kind_of(number: Any) -> Any:
    """The position of a number's class in `mixed.KINDS`."""


def new(cls: type) -> Any:
    """A mutable instance of a builtin class, with no fields yet."""


def new_buffer(count: int) -> Any:
    """Room for items of any type, which are read and written by index, unchecked."""


def grown_buffer(old: Any, used: int, count: int, owner: Any) -> Any:
    """Room for `count` items, with a copy of those `used`. It lasts as long as `owner` does."""


def new_items(dtype: type, count: int) -> Any:
    """Room for the elements of an array of bool, int or float; read and written like a buffer."""


def offset(items: Any, count: int) -> Any:
    """The elements of an array, from some way along."""


def result_table(cls: type) -> Any:
    """Like `primitives.notepad`: the `RESULT_WORDS` in which a thread remembers arrays."""


def dtype_of(value: Any) -> Any:
    """Whether a value makes an array of bool, int or float; None if it makes none. A constant."""


def ndim_of(value: Any) -> Any:
    """The number of dimensions of the array that a value makes. A constant."""


def writable(items: Any) -> Any:
    """Whether the elements of an array were made by the step, rather than given as data."""


def new_array(items: Any, shape: Any, strides: Any) -> Any:
    """An array. Its strides count elements, and are None if it is contiguous in C order."""


def is_fixed(value: Any) -> Any:
    """Whether a value is a tuple whose length is known while compiling. A constant."""


def is_known(value: Any) -> Any:
    """Whether a value is known while compiling. A constant."""


def field_names(record: Any) -> Any:
    """The names of the fields of a struct, or the keys of a dict that is held as one."""


def fixed_range(count: int) -> Any:
    """The tuple `(0, 1, ..., count - 1)` of constants."""


def iterable(value: Any) -> Any:
    """What a `for` loop goes through: something with `__has__(i)` and `__at__(i)`."""


def example(function: Callable[..., Any], *args: Any) -> Any:
    """A value of the type that a call would return, without the call. Use only its type."""


def offer(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function, or give `NotImplemented` if the arguments do not fit its parameters."""


def address_of(function: Callable[..., None], *args: Any) -> Any:
    """The machine code of an `outlined` function that can fail, for arguments like these."""


def call_at(address: int, *args: Any) -> Any:
    """Like `primitives.survives`, for what `address_of` has given, perhaps in another program.

    The function may read no global data, and make no call into CPython.
    """


def resume(generator: Any) -> Any:
    """Run a generator to its next `yield`, and say whether there was one."""


def yielded(generator: Any) -> Any:
    """What a generator last yielded."""


def in_python(result: type | None, function: Any, *args: Any) -> Any:
    """Call a pure function in CPython; `result` is bool, int, float or str if that is known.

    Results for arguments that are all numbers and strings are remembered.
    """


def borrowed(item: type | None, function: Any, *args: Any) -> Any:
    """Like `in_python`, for a result that is only read; a list of `item`, if that is known."""


def kind_name(value: Any) -> Any:
    """A name for the class of a value, or for the code of a function. A constant."""


def for_each_type(function: Callable[..., Any], value: Any, *args: Any) -> Any:
    """`function(value, *args)`, compiled apart for each type that the value may have."""


def is_frozen(value: Any) -> Any:
    """Whether nothing in a value can be changed. A constant, for each type."""


def location_of(value: Any) -> Any:
    """Where a mutable object or the elements of an array lie, or the number of a handle."""


def with_contents(state: int, value: Any, seen: list[int]) -> Any:
    """Extend a hash by all that a value holds or a closure has captured. `seen` starts empty.

    Data, `SEALED` objects and those that stay in CPython count by identity. So the hash means
    nothing in another program, or once the arena has been freed.
    """


def with_slots(state: int, held: Any, seen: list[int]) -> Any:
    """`with_contents` for each field of the mutable object that a tuple holds."""


def count_turns(turns: int) -> None:
    """Add to the tally of the turns of loops, for work that is done elsewhere."""


def progress() -> None:
    """Note that one more step is complete."""


def context_word(name: str) -> Any:
    """A word of the `Context`, as an integer."""


def set_context_word(name: str, word: int) -> None:
    """Set a word of the `Context`."""


def words_at(address: int) -> Any:
    """The memory at an address, as integers that are read and written by index, unchecked."""


def items_address(items: Any) -> Any:
    """Where the elements of an array are."""


def frame_words() -> Any:
    """The most words that a pause point of this program writes: see `compiler.continuations`."""


def resume_frame(address: int) -> Any:
    """Go on from a frame, and say whether its function returned."""
