"""Loads the kernels' machine code, and compiles it first if no cache has it.

Numba takes seconds to compile and a third of a second to import. So it runs in a process of its own, and we keep the
object code that it makes, which llvmlite alone can load.
"""

import ctypes
import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from threading import Lock
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from logtop.errors import InputError
from logtop.files import replacing
from logtop.folders import cache_folder

SYMBOL_PREFIX = "logtop_"
_HERE = os.path.dirname(os.path.abspath(__file__))
_LOADING = Lock()


def call(name: str, *arguments: int | bytes | np.ndarray) -> int:
    """Calls a kernel, while other threads run on. An array or a `bytes` is passed as its address."""
    numbers = (each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments)
    result: int = _function(name)(*(each if isinstance(each, bytes) else ctypes.c_int64(each) for each in numbers))
    return result


def load() -> Any:
    """Makes the kernels ready. The first call of one does so too, but may then have to show its progress."""
    with _LOADING:
        return _engine()


@cache
def address_of(name: str) -> int:
    """Gives the address of a kernel."""
    engine = load()
    with _LOADING:
        address: int = engine.get_function_address(SYMBOL_PREFIX + name)
    assert address, name
    return address


@cache
def _function(name: str) -> Callable[..., Any]:
    return ctypes.CFUNCTYPE(ctypes.c_int64)(address_of(name))


@cache
def _engine() -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code()))
    engine.finalize_object()
    # Polars may call into the code while Python shuts down, so it is never freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


def target_machine() -> Any:
    """Describes this processor to LLVM."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = _processor()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(name, features, opt=3, jit=True)


@cache
def _processor() -> tuple[str, str]:
    with suppress(RuntimeError):  # not every system tells its features
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return llvm.get_host_cpu_name(), ""


def cache_folders() -> list[str]:
    """Lists where the code is kept. The copy beside the package serves other users, and services with no home."""
    return [cache_folder(), os.path.join(_HERE, "__pycache__")]


def object_code() -> bytes:
    """Gives the code from the first cache that has it whole, or else compiles it and fills every cache that it can."""
    version = _version()
    paths = [os.path.join(folder, f"kernels-{version.hex()[:16]}.o") for folder in cache_folders()]
    if code := next(filter(None, (_cached(path, version) for path in paths)), None):
        return code
    code = _compiled()
    for path in paths:
        with suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with replacing(path) as draft, open(draft, "wb", opener=partial(os.open, mode=0o644)) as file:
                file.write(hashlib.sha256(version + code).digest() + code)
    return code


def _version() -> bytes:
    """Hashes all that the code depends on. Once compiled, it needs nothing of Numba."""
    digest = hashlib.sha256(repr((llvmlite.__version__, llvm.get_process_triple(), _processor())).encode())
    kernels = [os.path.join("kernels", name) for name in os.listdir(os.path.join(_HERE, "kernels"))]
    for name in sorted(["records.py", "library.py", *(name for name in kernels if name.endswith(".py"))]):
        with open(os.path.join(_HERE, name), "rb") as file:
            digest.update(file.read())
    return digest.digest()


def _cached(path: str, version: bytes) -> bytes | None:
    with suppress(OSError), open(path, "rb") as file:
        checksum, code, status = file.read(32), file.read(), os.fstat(file.fileno())
        # This is run as code. Under sudo, it must not come from someone who could not as well change logtop itself.
        is_trusted = status.st_uid in (0, os.geteuid(), os.stat(_HERE).st_uid) and not status.st_mode & 0o022
        return code if is_trusted and checksum == hashlib.sha256(version + code).digest() else None
    return None


def _compiled() -> bytes:
    import subprocess

    from rich.console import Console

    command = [sys.executable, "-P", "-m", "logtop.native.kernels"]
    # Numba's settings are for the user's own programs, and one of them turns the compiler off.
    settings = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    settings["PYTHONPATH"] = os.pathsep.join([*filter(None, sys.path), os.path.dirname(os.path.dirname(_HERE))])
    settings["NUMBA_OPT"] = "0"  # all kernels are optimised together, at the end
    with Console(stderr=True).status("Compiling the scanner for this machine, which takes a few seconds"):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=settings, check=False)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise InputError(f"Numba could not compile the scanner ({reason}). Try installing logtop again.")
    return done.stdout
