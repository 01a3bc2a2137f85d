"""The machine's own operations, which Python lacks, and the decorators that hand functions to Numba.

Every number is a signed 64-bit integer, and so is an address. The byte order is little-endian.
"""

from collections.abc import Callable
from inspect import get_annotations, signature
from typing import Any, Protocol, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic, typeof_impl

from logtop.native.records import Constants

Function = TypeVar("Function", bound=Callable[..., Any])
KERNELS: dict[str, Any] = {}
_I8, _I16, _I32, _I64, _I128 = map(ir.IntType, (8, 16, 32, 64, 128))
_VECTOR = ir.VectorType(_I8, 16)
#: Memory is readable or not in pages, and none is smaller than this.
PAGE = 4096
typeof_impl.register(Constants)(lambda names, context: numba.types.Module(names))


class Int64s(Protocol):
    """A pointer to an array of 64-bit integers."""

    def __getitem__(self, index: int) -> int: ...
    def __setitem__(self, index: int, value: int) -> None: ...


class Int32s(Int64s, Protocol):
    """A pointer to an array of 32-bit integers."""


class UInt32s(Int64s, Protocol):
    """A pointer to an array of unsigned 32-bit integers."""


class Floats(Protocol):
    """A pointer to an array of 64-bit floating-point numbers."""

    def __setitem__(self, index: int, value: float) -> None: ...


def kernel(function: Function) -> Function:
    """Marks a function that Python can call by its name, through `library.call`."""
    KERNELS[function.__name__] = helper(function)
    return function


def helper(function: Function) -> Function:
    """Marks a function that kernels call. It is compiled into each of them."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, "forceinline": True}
    compiled = numba.njit(error_model="numpy", **options)(function)
    # Without a signature, Numba would compile it anew for each constant that it is called with.
    compiled.compile(_numba_types(function))
    compiled.disable_compile()
    return cast(Function, compiled)


def _numba_types(function: Callable[..., Any]) -> tuple[Any, ...]:
    """Gives Numba's type for each parameter of a function, going by its annotations."""
    items = {Int64s: numba.int64, Int32s: numba.int32, UInt32s: numba.uint32, Floats: numba.float64}
    pointers = {kind: numba.types.CPointer(item) for kind, item in items.items()}
    return tuple(
        pointers.get(kind, numba.int64) for name, kind in get_annotations(function).items() if name != "return"
    )


def _instruction(emit: Callable[..., Any]) -> Callable[..., int]:
    """Makes an operation on integers from a function that emits its LLVM code."""
    count = len(signature(emit).parameters) - 1

    def generate(context: Any, builder: Any, typed: Any, arguments: Any) -> Any:
        given = zip(numba.core.cgutils.unpack_tuple(builder, arguments[0], count), typed.args[0], strict=True)
        return emit(builder, *(context.cast(builder, value, kind, numba.int64) for value, kind in given)) or _I64(0)

    def typing(context: Any, *arguments: Any) -> Any:
        return numba.int64(numba.types.StarArgTuple.from_types(arguments)), generate

    return cast(Callable[..., int], intrinsic(typing))


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _store(builder: Any, address: Any, value: Any, kind: Any) -> None:
    builder.store(builder.trunc(value, kind), builder.inttoptr(address, kind.as_pointer()), align=1)


def _repeated(builder: Any, byte: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), builder.trunc(byte, _I8), _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, 16)(None))


def _in_range(builder: Any, vector: Any, low: Any, width: Any) -> Any:
    return builder.icmp_unsigned("<=", builder.sub(vector, low), width)


def _nibbles(builder: Any, marks: Any) -> Any:
    """Turns 16 truth values into four bits each, which both Arm and x86 do in a few instructions."""
    pairs = builder.bitcast(builder.sext(marks, _VECTOR), ir.VectorType(_I16, 8))
    halves = builder.trunc(builder.lshr(pairs, pairs.type([4] * 8)), ir.VectorType(_I8, 8))
    return builder.bitcast(halves, _I64)


#: Each of these reads an unsigned number of so many bytes at an address, or writes one there.
load1 = _instruction(lambda builder, address: builder.zext(_load(builder, address, _I8), _I64))
load2 = _instruction(lambda builder, address: builder.zext(_load(builder, address, _I16), _I64))
load4 = _instruction(lambda builder, address: builder.zext(_load(builder, address, _I32), _I64))
load8 = _instruction(lambda builder, address: _load(builder, address, _I64))
store1 = _instruction(lambda builder, address, value: _store(builder, address, value, _I8))
store4 = _instruction(lambda builder, address, value: _store(builder, address, value, _I32))
store8 = _instruction(lambda builder, address, value: _store(builder, address, value, _I64))
trailing_zeros = _instruction(lambda builder, value: builder.cttz(value, ir.IntType(1)(0)))


@_instruction
def choose(builder: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Picks one of two values without a branch, which the processor might guess wrongly."""
    return builder.select(builder.icmp_signed("!=", condition, _I64(0)), if_true, if_false)


@_instruction
def folded_product(builder: Any, left: Any, right: Any) -> Any:
    """Multiplies two numbers into 128 bits, and XORs the two halves."""
    product = builder.mul(builder.zext(left, _I128), builder.zext(right, _I128))
    return builder.xor(builder.trunc(product, _I64), builder.trunc(builder.lshr(product, _I128(64)), _I64))


@_instruction
def prefetch(builder: Any, address: Any) -> None:
    """Asks for an address to be brought into the cache. Any address is safe."""
    pointer = builder.inttoptr(address, _I8.as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
    declared = numba.core.cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(declared, [pointer, _I32(0), _I32(3), _I32(1)])


@_instruction
def copy(builder: Any, target: Any, source: Any, size: Any) -> None:
    """Copies so many bytes between two places that do not overlap."""
    pointers = (builder.inttoptr(address, _I8.as_pointer()) for address in (target, source))
    numba.core.cgutils.raw_memcpy(builder, *pointers, size, 1)


@_instruction
def marks_between(builder: Any, address: Any, low: Any, high: Any) -> Any:
    """Looks at 16 bytes, and gives four set bits for each that is from `low` to `high`."""
    low, width = _repeated(builder, low), _repeated(builder, builder.sub(high, low))
    return _nibbles(builder, _in_range(builder, _load(builder, address, _VECTOR), low, width))


@_instruction
def marks_in_ranges(builder: Any, address: Any, ranges: Any) -> Any:
    """Does the same for four ranges. Each is 16 copies of its lowest byte, and then 16 copies of its width."""
    vector = _load(builder, address, _VECTOR)
    bounds = [_load(builder, builder.add(ranges, _I64(16 * place)), _VECTOR) for place in range(8)]
    first, second, third, fourth = (_in_range(builder, vector, *bounds[place : place + 2]) for place in range(0, 8, 2))
    return _nibbles(builder, builder.or_(builder.or_(first, second), builder.or_(third, fourth)))


@_instruction
def marks_outside(builder: Any, address: Any, ranges: Any) -> Any:
    """Does the same for the bytes that are outside their own range. `ranges` has 16 lowest bytes, then 16 widths."""
    vector, lows, widths = (_load(builder, each, _VECTOR) for each in (address, ranges, builder.add(ranges, _I64(16))))
    return _nibbles(builder, builder.not_(_in_range(builder, vector, lows, widths)))


@_instruction
def marks_of(builder: Any, address: Any, one: Any, other: Any) -> Any:
    """Does the same for the bytes that equal `one` or `other`."""
    vector = _load(builder, address, _VECTOR)
    equal = (builder.icmp_unsigned("==", vector, _repeated(builder, byte)) for byte in (one, other))
    return _nibbles(builder, builder.or_(*equal))


@_instruction
def differences(builder: Any, one: Any, other: Any) -> Any:
    """Does the same for the bytes that differ between two addresses."""
    return _nibbles(builder, builder.icmp_unsigned("!=", _load(builder, one, _VECTOR), _load(builder, other, _VECTOR)))


@_instruction
def marks_after_capitals(builder: Any, address: Any) -> Any:
    """Looks at 19 bytes, and marks each of the last 16 that is a blank, a quote or a bar after three capitals."""
    *letters, last = (_load(builder, builder.add(address, _I64(step)), _VECTOR) for step in range(4))
    marks = builder.or_(
        builder.icmp_unsigned("<=", last, _VECTOR([ord('"')] * 16)),
        builder.icmp_unsigned("==", last, _VECTOR([ord("|")] * 16)),
    )
    for letter in letters:
        marks = builder.and_(marks, _in_range(builder, letter, _VECTOR([ord("A")] * 16), _VECTOR([25] * 16)))
    return _nibbles(builder, marks)


@helper
def overhang(address: int) -> int:
    """How many of the 16 bytes at an address lie in the next page.

    To read past the end of a text is safe only within a page. So a search starts that much earlier, and drops as many
    marks.
    """
    return max((address & PAGE - 1) - (PAGE - 16), 0)


@helper
def find(start: int, end: int, one: int, other: int) -> int:
    """Gives the address of the first byte that equals `one` or `other`, or else `end`."""
    while start < end:
        if start & PAGE - 1 <= PAGE - 16:
            marks, step = marks_of(start, one, other), 16
        else:
            back = overhang(start)
            marks, step = marks_of(start - back, one, other) >> 4 * back, 16 - back
        if marks:
            return min(start + (trailing_zeros(marks) >> 2), end)
        start += step
    return end


@helper
def first_bytes(word: int, size: int) -> int:
    """Keeps the first `size` of a word's eight bytes. The size may be out of that range."""
    bits = 4 * min(max(size, 0), 8)
    return word & ~(-1 << bits << bits)
