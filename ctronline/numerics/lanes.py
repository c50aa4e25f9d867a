"""A numba type for 16 float32 values that move in step, one for each particle.

Numba vectorises such short loops poorly. `Lanes` is LLVM's `<16 x float>` with Python's operators, so the filter reads
as scalar mathematics and compiles to whatever vector instructions the CPU has. It exists in compiled code only.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

WIDTH = 16

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that begin on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + WIDTH, np.float32)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + size].reshape(shape)


class Lanes(Protocol):
    def __add__(self, other: "Lanes | float") -> "Lanes": ...
    def __radd__(self, other: float) -> "Lanes": ...
    def __sub__(self, other: "Lanes | float") -> "Lanes": ...
    def __rsub__(self, other: float) -> "Lanes": ...
    def __mul__(self, other: "Lanes | float") -> "Lanes": ...
    def __rmul__(self, other: float) -> "Lanes": ...
    def __truediv__(self, other: "Lanes | float") -> "Lanes": ...
    def __rtruediv__(self, other: float) -> "Lanes": ...
    def __neg__(self) -> "Lanes": ...


class Rows(Protocol):
    """A pointer to consecutive `Lanes`. Indices are not checked, and `rows + n` starts n rows later."""

    def __getitem__(self, index: int) -> Lanes: ...
    def __setitem__(self, index: int, value: Lanes | float) -> None: ...
    def __add__(self, count: int) -> "Rows": ...


class Scalars(Protocol):
    """The same memory, one float32 at a time."""

    def __getitem__(self, index: int) -> float: ...
    def __setitem__(self, index: int, value: float) -> None: ...


class Integers(Protocol):
    """The same memory, one integer at a time."""

    def __getitem__(self, index: int) -> int: ...
    def __setitem__(self, index: int, value: int) -> None: ...


_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127


class _LanesType(types.Type):  # type: ignore[misc]
    pass


class _RowsType(types.Type):  # type: ignore[misc]
    pass


_lanes, _rows = _LanesType("Lanes"), _RowsType("Rows")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
register_model(_RowsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS.as_pointer()))


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A number in every lane; lanes as they are."""
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _call_llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *operands: Any) -> Any:
        signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(operands))
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v16f32"), operands)

    return emit


def _define_operator(operations: tuple[Any, ...], instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        usable = all(kind == _lanes or isinstance(kind, types.Number) for kind in (left, right))
        return _lanes if usable and _lanes in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = (_widen(context, builder, *pair) for pair in zip(values, signature.args, strict=True))
        return getattr(builder, instruction)(*operands)

    for operation in operations:
        type_callable(operation)(lambda context: typer)
        for kinds in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
            lower_builtin(operation, *kinds)(lower)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv, operator.itruediv), "fdiv")

type_callable(operator.neg)(lambda context: lambda value: _lanes if value == _lanes else None)
lower_builtin(operator.neg, _LanesType)(lambda context, builder, signature, values: builder.fneg(values[0]))

type_callable(operator.add)(lambda context: lambda rows, count: _rows if rows == _rows else None)
type_callable(operator.getitem)(lambda context: lambda rows, index: _lanes if rows == _rows else None)
type_callable(operator.setitem)(lambda context: lambda rows, index, value: types.none if rows == _rows else None)


@lower_builtin(operator.add, _RowsType, types.Integer)  # type: ignore[untyped-decorator]
def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [context.cast(builder, values[1], signature.args[1], types.intp)])


@lower_builtin(operator.getitem, _RowsType, types.Integer)  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values), align=4)


@lower_builtin(operator.setitem, _RowsType, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = _widen(context, builder, values[2], signature.args[2])
    builder.store(value, _address(context, builder, signature, values), align=4)
    return context.get_dummy_value()


def _primitive(emit: Callable[..., Any], arity: int, result: Any = _lanes) -> Any:
    """A compiled function of lanes, whose arguments may be numbers as well."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_widen(context, builder, *pair) for pair in zip(values, signature.args, strict=True)))

    typers = (
        lambda context, a: (result(a), lower),
        lambda context, a, b: (result(a, b), lower),
        lambda context, a, b, c: (result(a, b, c), lower),
    )
    return intrinsic(typers[arity - 1])


def _choose(comparison: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.select(builder.fcmp_ordered(comparison, left, right), left, right)


def _if_positive(builder: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", condition, _FLOATS(None)), chosen, otherwise)


def _interleave(start: int) -> Callable[..., Any]:
    order = _INTEGERS([start + lane // 2 + WIDTH * (lane % 2) for lane in range(WIDTH)])
    return lambda builder, even, odd: builder.shuffle_vector(even, odd, order)


def _reduce(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Fold by halves: a fixed order, so that sums are reproducible."""

    def emit(builder: Any, value: Any) -> Any:
        while (half := value.type.count // 2) > 0:
            indices = ir.VectorType(ir.IntType(32), half)
            halves = (indices(list(range(start, start + half))) for start in (0, half))
            value = combine(builder, *(builder.shuffle_vector(value, value, chosen) for chosen in halves))
        return builder.extract_element(value, ir.IntType(32)(0))

    return emit


def _power_of_two(builder: Any, exponent: Any) -> Any:
    biased = builder.add(builder.fptosi(exponent, _INTEGERS), _INTEGERS([_EXPONENT_BIAS] * WIDTH))
    return builder.bitcast(builder.shl(biased, _INTEGERS([_MANTISSA_BITS] * WIDTH)), _FLOATS)


def _binary_exponent(builder: Any, value: Any) -> Any:
    biased = builder.lshr(builder.bitcast(value, _INTEGERS), _INTEGERS([_MANTISSA_BITS] * WIDTH))
    return builder.sitofp(builder.sub(biased, _INTEGERS([_EXPONENT_BIAS] * WIDTH)), _FLOATS)


def _pointer_cast(result: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (kind,), (value,) = signature.args, values
        pointer = value if kind == _rows else context.make_array(kind)(context, builder, value).data
        return builder.bitcast(pointer, context.get_value_type(result))

    return intrinsic(lambda context, memory: (result(memory), lower))


def _whole_row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row = ir.VectorType(context.get_value_type(signature.args[0].dtype), WIDTH)
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(values[0], row.as_pointer()), [index])


def _read_whole(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.sitofp(builder.load(_whole_row(context, builder, signature, values), align=1), _FLOATS)


def _write_whole(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    place, nearest = _whole_row(context, builder, signature, values), _call_llvm("rint")(builder, values[2])
    builder.store(builder.trunc(builder.fptosi(nearest, _INTEGERS), place.type.pointee), place, align=1)
    return context.get_dummy_value()


Operand = Lanes | float

splat: Callable[[float], Lanes] = _primitive(lambda builder, value: value, 1)
sqrt: Callable[[Lanes], Lanes] = _primitive(_call_llvm("sqrt"), 1)
absolute: Callable[[Lanes], Lanes] = _primitive(_call_llvm("fabs"), 1)
floor: Callable[[Lanes], Lanes] = _primitive(_call_llvm("floor"), 1)
if_positive: Callable[[Lanes, Operand, Operand], Lanes] = _primitive(_if_positive, 3)
interleave_first_halves: Callable[[Lanes, Lanes], Lanes] = _primitive(_interleave(0), 2)
interleave_second_halves: Callable[[Lanes, Lanes], Lanes] = _primitive(_interleave(WIDTH // 2), 2)
multiply_add: Callable[[Operand, Operand, Operand], Lanes] = _primitive(_call_llvm("fmuladd"), 3)
minimum: Callable[[Operand, Operand], Lanes] = _primitive(_choose("<"), 2)
maximum: Callable[[Operand, Operand], Lanes] = _primitive(_choose(">"), 2)
total: Callable[[Lanes], float] = _primitive(_reduce(lambda builder, a, b: builder.fadd(a, b)), 1, types.float32)
largest: Callable[[Lanes], float] = _primitive(_reduce(_choose(">")), 1, types.float32)
power_of_two: Callable[[Lanes], Lanes] = _primitive(_power_of_two, 1)  # Of whole numbers from -126 to 127.
binary_exponent: Callable[[Lanes], Lanes] = _primitive(_binary_exponent, 1)  # floor(log2(x)) for positive x.

# Each takes a contiguous float32 array, or `Rows`.
as_rows: Callable[[Any], Rows] = _pointer_cast(_rows)
as_scalars: Callable[[Any], Scalars] = _pointer_cast(types.CPointer(types.float32))
as_integers: Callable[[Any], Integers] = _pointer_cast(types.CPointer(types.int64))
as_int16: Callable[[Any], Integers] = _pointer_cast(types.CPointer(types.int16))
as_int8: Callable[[Any], Integers] = _pointer_cast(types.CPointer(types.int8))

# Rows of 16 small integers. Writing rounds, and the values must fit.
read_whole: Callable[[Integers, int], Lanes] = intrinsic(lambda context, at, row: (_lanes(at, row), _read_whole))
write_whole: Callable[[Integers, int, Lanes], None] = intrinsic(
    lambda context, at, row, value: (types.none(at, row, value), _write_whole)
)
