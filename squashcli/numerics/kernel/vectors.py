"""Four floats in one register, for the loops that LLVM does not vectorise by itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

_FOUR = ir.VectorType(ir.DoubleType(), 4)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("squashcli_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FOUR)


_VECTOR = _VectorType()


def _code(generate: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, build, signature, arguments: generate(build, *arguments)


def _llvm(build: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return build.call(get_or_insert_function(build.module, kind, name), values)


def _at(build: Any, pointer: Any, place: Any) -> Any:
    return build.bitcast(build.gep(pointer, [place]), _FOUR.as_pointer())


@intrinsic
def load(context: Any, pointer: Any, place: Any) -> Any:
    return _VECTOR(pointer, types.int64), _code(lambda b, *at: b.load(_at(b, *at), align=8))


@intrinsic
def store(context: Any, pointer: Any, place: Any, vector: Any) -> Any:
    def generate(build: Any, pointer: Any, place: Any, vector: Any) -> None:
        build.store(vector, _at(build, pointer, place), align=8)

    return types.none(pointer, types.int64, vector), _code(generate)


@intrinsic
def add_to(context: Any, pointer: Any, place: Any, vector: Any) -> Any:
    """pointer[place : place + 4] += vector"""

    def generate(build: Any, pointer: Any, place: Any, vector: Any) -> None:
        at = _at(build, pointer, place)
        build.store(build.fadd(build.load(at, align=8), vector), at, align=8)

    return types.none(pointer, types.int64, vector), _code(generate)


def _packed(build: Any, *values: Any) -> Any:
    vector = ir.Constant(_FOUR, ir.Undefined)
    for lane, value in enumerate(values):
        vector = build.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


@intrinsic
def pack(context: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return _VECTOR(*[types.float64] * 4), _code(_packed)


@intrinsic
def transposed(context: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return four vectors, each with one lane of these four."""

    def generate(context: Any, build: Any, signature: Any, vectors: Any) -> Any:
        def mixed(first: Any, second: Any, *lanes: int) -> Any:
            return build.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), 4)(lanes))

        a, b, c, d = vectors
        low = mixed(a, c, 0, 1, 4, 5), mixed(b, d, 0, 1, 4, 5)
        high = mixed(a, c, 2, 3, 6, 7), mixed(b, d, 2, 3, 6, 7)
        rows = [mixed(*pair, n, n + 4, n + 2, n + 6) for pair in (low, high) for n in (0, 1)]
        return context.make_tuple(build, signature.return_type, rows)

    return types.UniTuple(_VECTOR, 4)(a, b, c, d), generate


@intrinsic
def repeat(context: Any, value: Any) -> Any:
    return _VECTOR(types.float64), _code(lambda build, value: _packed(build, *[value] * 4))


@intrinsic
def times(context: Any, a: Any, b: Any) -> Any:
    return _VECTOR(a, b), _code(lambda build, a, b: build.fmul(a, b))


@intrinsic
def times_plus(context: Any, a: Any, b: Any, c: Any) -> Any:
    return _VECTOR(a, b, c), _code(lambda build, *abc: _llvm(build, "llvm.fmuladd.v4f64", *abc))


@intrinsic
def or_else(context: Any, vector: Any, other: Any) -> Any:
    """Return the vector, with the other's lanes in the place of NaN."""
    return _VECTOR(vector, other), _code(
        lambda build, a, b: build.select(build.fcmp_ordered("==", a, a), a, b)
    )


@intrinsic
def smaller(context: Any, vector: Any, least: Any) -> Any:
    """Return the smaller in each lane, passing over a NaN in the first."""
    return _VECTOR(vector, least), _code(
        lambda build, a, b: build.select(build.fcmp_ordered("<", a, b), a, b)
    )


@intrinsic
def below_magnitude(context: Any, vector: Any) -> Any:
    """Return the float just below each magnitude, and NaN for zero and for most NaN."""

    def generate(build: Any, vector: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), 4)
        magnitude = build.bitcast(_llvm(build, "llvm.fabs.v4f64", vector), words)
        return build.bitcast(build.sub(magnitude, words([1] * 4)), _FOUR)

    return _VECTOR(vector), _code(generate)


@intrinsic
def look_up(context: Any, table: Any, place: Any) -> Any:
    """Return table[place], and keep its loop out of vectors, which gather from a table slowly."""
    return table.dtype(table, place), _code(
        lambda build, table, place: build.load_atomic(build.gep(table, [place]), "unordered", 8)
    )


@intrinsic
def prefetch(context: Any, pointer: Any, place: Any) -> Any:
    """Start to fetch pointer[place], which may lie past the array's end."""

    def generate(build: Any, pointer: Any, place: Any) -> None:
        word, byte_pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [byte_pointer, word, word, word])
        function = get_or_insert_function(build.module, kind, "llvm.prefetch.p0")
        address = build.bitcast(build.gep(pointer, [place]), byte_pointer)
        build.call(function, [address, word(0), word(3), word(1)])  # data to read, in all caches

    return types.none(pointer, types.int64), _code(generate)
