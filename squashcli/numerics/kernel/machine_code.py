"""Load the compiled loops, and call them on arrays.

numba compiles each file of loops once, and later runs link the stored code. That takes a
twentieth of the time that importing numba and loading from its own cache does.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import json
import logging
import os
import platform
import re
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from squashcli.numerics.kernel import code_cache
from squashcli.process import usable_cores

_HERE = Path(__file__).parent
MODULES = sorted(file.stem for file in _HERE.glob("*_loops.py"))
_MOST_COMPILERS = 3  # processes, of some 300 MB each
_LOCK = threading.Lock()
_SCALARS = {"i8": ctypes.c_int64, "f8": ctypes.c_double}
_X86_64_V3 = ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
# Any other variable of numba's may change the code or ask for a dump of it.
_NOT_FOR_DEBUGGING = re.compile(r"NUMBA_(NUM_THREADS|THREADING_LAYER|CACHE_DIR|.*CUDA|.*WARNINGS)")


class Parameter(NamedTuple):
    name: str
    kind: str  # a dtype, with a star for an array and two for a list of arrays
    lengths: Sequence[str]  # an expression for each star


class _Loop:
    def __init__(self, address: int, parameters: list[Parameter], keeper: object) -> None:
        kinds: list[Any] = [
            _SCALARS.get(parameter.kind, ctypes.c_void_p) for parameter in parameters
        ]
        self.function = ctypes.CFUNCTYPE(ctypes.c_int64, *kinds)(address)
        self.keeper = keeper  # of the code, which lives as long as it does
        taken = [parameter.name for parameter in parameters]
        # A loop may have a parameter named k, and then has no use for a place in a list.
        names = ", ".join(["_" if "k" in taken else "k", *taken])
        self.arrays = [
            (place, name, np.dtype(kind[:2]), [eval(f"lambda {names}: {n}") for n in lengths])
            for place, (name, kind, lengths) in enumerate(parameters)
            if lengths
        ]

    def __call__(self, *arguments: Any) -> int:
        values, held = list(arguments), []
        for place, name, dtype, (least, *least_each) in self.arrays:
            if least_each:
                columns = [np.ascontiguousarray(column, dtype) for column in values[place]]
                for k, column in enumerate(columns):
                    _check_length(name, column.size, least_each[0](k, *arguments))
                array = np.array([column.ctypes.data for column in columns], np.uintp)
                held += [*columns, array]
            else:
                array = np.asarray(values[place], dtype, "C", copy=False)
            _check_length(name, array.size, least(0, *arguments))
            values[place] = array.ctypes.data
        return int(self.function(*values))


def _check_length(name: str, length: int, least: int) -> None:
    if length < least:
        raise ValueError(f"a compiled loop needs {least} in {name}, and got {length}")


def call(name: str, *arguments: Any) -> int:
    """Run the loop named `file.function`, without the GIL.

    An array must be contiguous, of the loop's type, and as long as the loop states.
    """
    module, _, function = name.partition(".")
    with _LOCK:
        loop = _loops(module)[function]
    return loop(*arguments)


def compile_all() -> None:
    for module in MODULES:
        with _LOCK:
            _loops(module)


@functools.cache
def _loops(module: str) -> dict[str, _Loop]:
    is_debugged = any(
        name.startswith("NUMBA_") and not _NOT_FOR_DEBUGGING.match(name) for name in os.environ
    )
    is_known = (sys.platform, platform.machine()) == ("linux", "x86_64")
    if is_known and not is_debugged:
        code = code_cache.read(_cache_name(module)) or _newly_compiled().get(module)
        if code:
            return _linked(code)
    from squashcli.numerics.kernel.compiler import compiled_loops

    _announce()
    loops = compiled_loops(module, cache=not (is_known or is_debugged))
    return {name: _Loop(code.address, takes, code) for name, (code, takes) in loops.items()}


@functools.cache
def _announce() -> None:
    logging.getLogger("squashcli").info("compiling loops for this machine, which takes seconds.")


@functools.cache
def _processor() -> str:
    """Return a level of x86-64, so that one compilation serves all recent processors."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return "x86-64-v3" if all(map(llvm.get_host_cpu_features().get, _X86_64_V3)) else "x86-64"


def target_machine() -> Any:
    import llvmlite.binding as llvm

    processor = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(processor, "", opt=3, jit=True)


def _sources(module: str) -> dict[str, bytes]:
    """Return the text of a file here, and of those here that it imports."""
    found, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name] = text = (_HERE / f"{name}.py").read_bytes()
            waiting += re.findall(rf"from {__package__}\.(\w+) import", text.decode())
    return found


def _cache_name(module: str) -> str:
    import llvmlite

    key = repr((llvmlite.__version__, _processor(), _sources(module)))
    return f"{module}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"


@functools.cache
def _newly_compiled() -> dict[str, bytes]:
    """Compile every file that is not stored, as starting numba takes longer than a file does."""
    _announce()
    missing = [module for module in MODULES if not code_cache.read(_cache_name(module))]
    count = max(min(usable_cores(), len(missing), _MOST_COMPILERS), 1)
    with ThreadPoolExecutor(count) as pool:
        shares = pool.map(_compiled, (missing[first::count] for first in range(count)))
    found = {module: code for share in shares for module, code in share.items()}
    for module, code in found.items():
        code_cache.store(_cache_name(module), code)
    return found


def _compiled(modules: list[str]) -> dict[str, bytes]:
    """In a process of its own, numba need not optimise each function, as we do all together."""
    script = f"import {__package__}.compiler as c; c.print_machine_code({modules!r})"
    variables = os.environ | {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-P", "-c", script],
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if done.returncode:  # numba's own loading then takes over, and raises any error
        problem = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        logging.getLogger("squashcli").warning("the compiled loops cannot be kept: %s", problem)
        return {}
    return {module: bytes.fromhex(code) for module, code in json.loads(done.stdout).items()}


def _linked(content: bytes) -> dict[str, _Loop]:
    import llvmlite.binding as llvm

    header, _, code = content.partition(b"\n")
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return {
        name: _Loop(engine.get_function_address(name), [Parameter(*p) for p in takes], engine)
        for name, takes in json.loads(header).items()
    }
