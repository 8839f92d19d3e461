"""Short vectors for kernels: one number for each of several problems, worked on at once.

A vector has `LANES` doubles, `FEW_LANES` singles or doubles, or `WORD_LANES` 32-bit integers, and
an array whose last axis has that length holds such vectors. `+ - * /` apply lane by lane to floats.
LLVM maps them onto whatever vector registers the processor has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from riata.arrays import Array, Floats
from riata.runtime.jit import kernel

LANES, FEW_LANES = 16, 8
WIDE_REGISTERS = bool(binding.get_host_cpu_features().get("avx512f"))
WORD_LANES = 16 if WIDE_REGISTERS else 8


def aligned_empty(
    shape: tuple[int, ...], dtype: type, make: Callable[..., Array] = np.empty
) -> Array:
    """An array that starts on a cache line, so that none of its vectors straddles one."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = make(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> Array:
    """An array of `shape` vectors of `FEW_LANES` zeros, placed likewise."""
    return aligned_empty((*shape, FEW_LANES), dtype, np.zeros)


@kernel
def scratch(count: int) -> Floats:
    """Inside a kernel: flat, uninitialised room for `count` vectors, placed likewise."""
    raw = np.empty(count * LANES + 8)
    return raw[(8 - np.int64(raw.ctypes.data) // 8 % 8) % 8 :]


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int | None = None) -> None:
        widths = {types.float64: LANES, types.float32: FEW_LANES, types.int32: WORD_LANES}
        self.dtype, self.width = dtype, width or widths[dtype]
        super().__init__(f"Lanes({dtype}, {self.width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def _intrinsic(definition: Callable[..., Any]) -> Any:
    return intrinsic(definition)


def _address(
    context: Any, builder: Any, signature: Any, values: Any, lanes: Lanes, whole: bool
) -> Any:
    array, index = signature.args[:2]
    first = context.make_array(array)(context, builder, values[0]).data
    place = context.cast(builder, values[1], index, types.intp)
    start = builder.gep(first, [builder.mul(place, place.type(lanes.width if whole else 1))])
    return builder.bitcast(start, context.get_value_type(lanes).as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """`value` as a vector: itself if it is one, else the same number in every lane."""
    if isinstance(kind, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    number = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(
        first, empty, ir.Constant(ir.VectorType(ir.IntType(32), lanes.width), None)
    )


def _accessors(whole: bool, width: int | None = None) -> tuple[Any, Any]:
    """`load(array, index)` and `store(array, index, vector)`, by `whole` vectors or not."""

    def load(typing_context: Any, array: Any, index: Any) -> Any:
        lanes = Lanes(array.dtype, width)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(
                _address(context, builder, signature, values, lanes, whole), align=4
            )

        return lanes(array, index), generate

    def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
        lanes = Lanes(array.dtype, width)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            builder.store(
                values[2], _address(context, builder, signature, values, lanes, whole), align=4
            )
            return context.get_dummy_value()

        return types.void(array, index, lanes), generate

    return _intrinsic(load), _intrinsic(store)


load, store = _accessors(True)  # by the vector's number in a C-ordered array
load_at, store_at = _accessors(False)  # by the place of its first number
load_few, store_few = _accessors(True, FEW_LANES)  # for scattered rows, which must stay in cache
load_few_at, store_few_at = _accessors(False, FEW_LANES)


@_intrinsic
def zero(typing_context: Any, array: Any) -> Any:
    """A vector of zeros of the array's type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return Lanes(array.dtype)(array), generate


@_intrinsic
def any_above(typing_context: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        above = builder.fcmp_ordered(
            ">", values[0], _spread(context, builder, values[1], right, left)
        )
        return cgutils.is_true(builder, builder.bitcast(above, ir.IntType(left.width)))

    return types.boolean(left, right), generate


@_intrinsic
def lane_sum(typing_context: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, width, word = values[0], vector.width, ir.IntType(32)
        while width := width // 2:
            halves = (ir.VectorType(word, width)([*range(at, at + width)]) for at in (0, width))
            sums = builder.fadd(*[builder.shuffle_vector(sums, sums, half) for half in halves])
        return builder.extract_element(sums, word(0))

    return vector.dtype(vector), generate


@_intrinsic
def add_pairs(typing_context: Any, total: Any, left: Any, right: Any) -> Any:
    """Read each word as two 16-bit integers, and add the dot products of the pairs to `total`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count, word = 2 * total.width, ir.IntType(32)
        halves = (
            builder.bitcast(words, ir.VectorType(ir.IntType(16), count))
            for words in (values[1], _spread(context, builder, values[2], right, total))
        )
        both = builder.mul(*(builder.sext(half, ir.VectorType(word, count)) for half in halves))
        places = (ir.VectorType(word, total.width)([*range(first, count, 2)]) for first in (0, 1))
        pairs = builder.add(*(builder.shuffle_vector(both, both, place) for place in places))
        return builder.add(values[0], pairs)

    return total(total, left, right), generate


def _lanewise(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic of two vectors, or of a vector and a number."""

    def define(typing_context: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            return operation(builder, *(_spread(context, builder, *pair, lanes) for pair in pairs))

        return lanes(left, right), generate

    return _intrinsic(define)


larger = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smaller = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _define_operator(function: Any, instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def implement(left, right):  # type: ignore[no-untyped-def]
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)
        return None

    overload(function, inline="always")(implement)


for _function, _instruction in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define_operator(_function, _instruction)
