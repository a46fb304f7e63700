"""Loops become machine code that runs without numba.

A loop takes pointers and whole numbers, makes no array and raises nothing, so its code needs
nothing of numba's or Python's. Its annotations are its signature.
"""

from __future__ import annotations

import typing
from collections.abc import Callable
from typing import Annotated, Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

# What a parameter takes: a dtype, with a star for an array and two for a list of arrays.
Floats = Annotated[Any, "f8*"]
Ints = Annotated[Any, "i8*"]
Words = Annotated[Any, "u8*"]
Bytes = Annotated[Any, "u1*"]
Offsets = Annotated[Any, "i4*"]
FloatColumns = Annotated[Any, "f8**"]
IntColumns = Annotated[Any, "i8**"]
Count = Annotated[Any, "i8"]

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_LOOPS: dict[str, Callable[..., Any]] = {}
inner = register_jitable(**_OPTIONS)
# Its sums may be taken in any order, so that they run in vector registers.
inner_in_any_order = register_jitable(fastmath={"reassoc", "contract"}, **_OPTIONS)


def loop(function: Callable[..., Any]) -> Callable[..., Any]:
    """One that Python calls. It returns a whole number."""
    _LOOPS[function.__name__] = function
    return function


@intrinsic
def past(context: Any, pointer: Any, count: Any) -> Any:
    """The pointer, so many elements on."""
    return pointer(pointer, types.int64), lambda _, build, __, args: build.gep(args[0], [args[1]])


@intrinsic
def bits(context: Any, value: Any) -> Any:
    return types.uint64(types.float64), _reinterpreted


@intrinsic
def from_bits(context: Any, value: Any) -> Any:
    return types.float64(types.uint64), _reinterpreted


def _reinterpreted(context: Any, build: Any, signature: Any, args: Any) -> Any:
    return build.bitcast(args[0], context.get_value_type(signature.return_type))


@intrinsic
def root(context: Any, value: Any) -> Any:
    """numba's own is a call of the C library."""

    def generate(context: Any, build: Any, signature: Any, args: Any) -> Any:
        return build.call(build.module.declare_intrinsic("llvm.sqrt", [ir.DoubleType()]), args)

    return types.float64(types.float64), generate


@intrinsic
def add_four(context: Any, to: Any, values: Any) -> Any:
    """to[:4] += values[:4], as one instruction."""

    def generate(context: Any, build: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 4)
        to, values = (build.bitcast(pointer, vector.as_pointer()) for pointer in args)
        build.store(build.fadd(build.load(to, align=8), build.load(values, align=8)), to, align=8)

    return types.none(to, values), generate


def _type(kind: str) -> Any:
    return types.CPointer(_type(kind[:-1])) if kind.endswith("*") else getattr(numba, kind)


def compile_loops(machine: Any) -> tuple[dict[str, list[str]], bytes]:
    """What each loop takes, and one object file of them all."""
    signatures, module = {}, None
    for name, function in _LOOPS.items():
        hints = typing.get_type_hints(function, include_extras=True)
        signatures[name] = [h.__metadata__[0] for key, h in hints.items() if key != "return"]
        compiled = numba.cfunc(types.int64(*map(_type, signatures[name])), **_OPTIONS)(function)
        own = llvm.parse_assembly(compiled.inspect_llvm())
        own.get_function(compiled.native_name).name = name
        if module is None:
            module = own
        else:
            module.link_in(own)
    assert module is not None
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in signatures:
            value.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)  # drops what would report an exception
    needed = [f.name for f in module.functions if f.is_declaration and f.name[:5] != "llvm."]
    assert not needed, f"a loop needs {needed}, which only numba has"
    return signatures, machine.emit_object(module)
