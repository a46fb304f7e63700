"""Load the compiled loops, and call them on arrays.

numba compiles them once for a processor, and later runs link the stored code. That takes a
fifteenth of the time that importing numba and loading from its own cache does.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import importlib
import json
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

_HERE = Path(__file__).parent
_LOOP_MODULES = ("row_loops", "band_loops", "text_loops")
_LOCK = threading.Lock()
_DIGEST_BYTES = 32


def call(name: str, *arguments: Any) -> int:
    """Run a loop, without the GIL. An array must be contiguous and of the loop's type."""
    with _LOCK:
        function, kinds = _linked()[0][name]
    held, values = [], []
    for kind, value in zip(kinds, arguments, strict=True):
        if kind.endswith("**"):
            columns = [np.ascontiguousarray(column, kind[:2]) for column in value]
            value = np.array([column.ctypes.data for column in columns], np.uintp)
            held += [*columns, value]
        elif kind.endswith("*"):
            value = np.asarray(value, kind[:2], "C", copy=False)
        values.append(value.ctypes.data if kind.endswith("*") else value)
    return int(function(*values))


@functools.cache
def _linked() -> tuple[dict[str, tuple[Any, list[str]]], Any]:
    """The loops by name, and the engine that owns their code."""
    import llvmlite
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(cpu, features, opt=3, jit=True)
    key = hashlib.sha256(f"{llvmlite.__version__} {machine.triple} {cpu} {features}".encode())
    for source in sorted(_HERE.glob("*.py")):
        key.update(source.read_bytes())
    name = f"kernel-{key.hexdigest()[:24]}"
    if (content := _read(name)) is None:
        for module in _LOOP_MODULES:
            importlib.import_module(f"{__package__}.{module}")
        from squashcli.numerics.kernel.compiler import compile_loops

        signatures, code = compile_loops(machine)
        _store(name, content := json.dumps(signatures).encode() + b"\n" + code)
    header, _, code = content.partition(b"\n")
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    loops = {}
    for loop, kinds in json.loads(header).items():
        takes = [ctypes.c_void_p if kind.endswith("*") else ctypes.c_int64 for kind in kinds]
        address = engine.get_function_address(loop)
        loops[loop] = ctypes.CFUNCTYPE(ctypes.c_int64, *takes)(address), kinds
    return loops, engine


def _folders() -> Iterator[Path]:
    """The package's own, the user's, and one for where both are read-only, as in a container."""
    yield _HERE / "__pycache__"
    yield Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "squashcli")
    if hasattr(os, "getuid"):
        with contextlib.suppress(OSError):
            shared = Path(tempfile.gettempdir(), f"squashcli-{os.getuid()}")
            shared.mkdir(0o700, exist_ok=True)
            status = shared.lstat()
            if status.st_uid == os.getuid() and not status.st_mode & 0o077:  # the code is run
                yield shared


def _read(name: str) -> bytes | None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            stored = (folder / name).read_bytes()
            digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if hashlib.sha256(content).digest() == digest:
                return content
    return None


def _store(name: str, content: bytes) -> None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            # Another process that sees half of it finds the digest wrong, and compiles too.
            (folder / name).write_bytes(hashlib.sha256(content).digest() + content)
            return
