"""Loops become machine code that runs without numba.

A loop takes pointers and whole numbers, makes no array and raises nothing, so its code needs
nothing of numba's or Python's. Its annotations are its signature, and its decorator gives the
length of each array. machine_code.py calls the loops of any file here that is named `*_loops.py`.
"""

from __future__ import annotations

import importlib
import json
import typing
from collections.abc import Callable
from typing import Annotated, Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from squashcli.errors import UsageError
from squashcli.numerics.kernel.machine_code import Parameter, target_machine

# What a parameter takes: a dtype, with a star for an array and two for a list of arrays.
Floats = Annotated[Any, "f8*"]
Singles = Annotated[Any, "f4*"]
Ints = Annotated[Any, "i8*"]
Words = Annotated[Any, "u8*"]
Bytes = Annotated[Any, "u1*"]
Offsets = Annotated[Any, "i4*"]
FloatColumns = Annotated[Any, "f8**"]
IntColumns = Annotated[Any, "i8**"]
OffsetColumns = Annotated[Any, "i4**"]
Count = Annotated[Any, "i8"]
Real = Annotated[Any, "f8"]
Loop = Callable[..., Any]

for _name in ("DISABLE_JIT", "BOUNDSCHECK"):
    if getattr(numba.config, _name):
        raise UsageError(
            f"NUMBA_{_name} cannot work here, as squashcli's loops take pointers. Unset it."
        )

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_LOOPS: dict[Loop, list[Parameter]] = {}
inner = register_jitable(**_OPTIONS)
# Its sums may be taken in any order, so that they run in vector registers.
inner_in_any_order = register_jitable(fastmath={"reassoc", "contract"}, **_OPTIONS)
inlined = register_jitable(forceinline=True, **_OPTIONS)  # so that constant arguments fold


def loop(**lengths: str | tuple[str, str]) -> Callable[[Loop], Loop]:
    """Declare a loop that Python calls. It returns a whole number.

    Each array has its least length here, as an expression of the parameters. A list of arrays has
    two: how many they are, and the length of the one at place `k`.
    """

    def declare(function: Loop) -> Loop:
        hints = typing.get_type_hints(function, include_extras=True)
        hints.pop("return")
        parameters = []
        for name, hint in hints.items():
            kind, given = hint.__metadata__[0], lengths.get(name, ())
            stated = (given,) if isinstance(given, str) else given
            if len(stated) != kind.count("*"):
                raise TypeError(f"{function.__name__} must state the length of {name}")
            parameters.append(Parameter(name, kind, stated))
        _LOOPS[function] = parameters
        return function

    return declare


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


@intrinsic
def fused(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c, in one instruction where the processor has it."""

    def generate(context: Any, build: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3)
        return build.call(
            build.module.declare_intrinsic("llvm.fmuladd", [args[0].type], kind), args
        )

    return types.float64(*[types.float64] * 3), generate


def _reinterpreted(context: Any, build: Any, signature: Any, args: Any) -> Any:
    return build.bitcast(args[0], context.get_value_type(signature.return_type))


def _type(kind: str) -> Any:
    return types.CPointer(_type(kind[:-1])) if kind.endswith("*") else getattr(numba, kind)


def compiled_loops(module: str, cache: bool = False) -> dict[str, tuple[Any, list[Parameter]]]:
    """Return each loop of a file as numba compiles it, with its parameters."""
    name = importlib.import_module(f"{__package__}.{module}").__name__
    loops = {}
    for function, parameters in _LOOPS.items():
        if function.__module__ == name:
            signature = types.int64(*(_type(parameter.kind) for parameter in parameters))
            compiled = numba.cfunc(signature, cache=cache, **_OPTIONS)(function)
            loops[function.__name__] = compiled, parameters
    return loops


def print_machine_code(modules: list[str]) -> None:
    print(json.dumps({module: _machine_code(module).hex() for module in modules}))


def _machine_code(module: str) -> bytes:
    """Return a line of JSON with the loops' parameters, and then one object file of them all."""
    loops, machine, whole = compiled_loops(module), target_machine(), llvm.parse_assembly("")
    whole.triple, whole.data_layout = machine.triple, str(machine.target_data)
    for name, (compiled, _) in loops.items():
        part = llvm.parse_assembly(compiled.inspect_llvm())
        part.get_function(compiled.native_name).name = name
        whole.link_in(part)
    for value in (*whole.functions, *whole.global_variables):
        if not value.is_declaration and value.name not in loops:
            value.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = True
    # The first round inlines, after which the second can drop what would report an exception.
    for options in (llvm.create_pipeline_tuning_options(speed_level=1), tuning):
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(whole, passes)
    needed = [f.name for f in whole.functions if f.is_declaration and f.name[:5] != "llvm."]
    assert not needed, f"a loop needs {needed}, which only numba has"
    header = json.dumps({name: parameters for name, (_, parameters) in loops.items()})
    return header.encode() + b"\n" + machine.emit_object(whole)
