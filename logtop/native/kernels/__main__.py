"""Compiles every kernel for this processor, and writes the object code to standard output."""

import sys
from typing import Any

import llvmlite.binding as llvm
import numba

from logtop.native.kernels import cells, counts, keys, lines, objects, patterns, values
from logtop.native.kernels.machine import KERNELS
from logtop.native.library import SYMBOL_PREFIX, target_machine

__all__ = ["cells", "counts", "keys", "lines", "objects", "patterns", "values"]  # importing them fills KERNELS
#: Numba's functions take two more pointers, for their result and for an exception, and return a status.
_WRAPPER = """
declare i32 @"{own}"(ptr, ptr, {parameters})
define i64 @{name}({parameters}) {{
  %result = alloca i64
  %exception = alloca ptr
  call i32 @"{own}"(ptr %result, ptr %exception, {parameters})
  %value = load i64, ptr %result
  ret i64 %value
}}
"""


def _module_of(name: str, compiled: Any) -> Any:
    """Gives a kernel's LLVM code, in which it can be called as a C function and all else is private.

    Numba's own wrapper for C would need Numba at run time, to report the exceptions that no kernel raises.
    """
    [(types, overload)] = compiled.overloads.items()
    own, module = overload.fndesc.mangled_name, llvm.parse_assembly(compiled.inspect_llvm(types))
    parameters = ", ".join(f"{'i64' if kind == numba.int64 else 'ptr'} %p{place}" for place, kind in enumerate(types))
    module.link_in(llvm.parse_assembly(_WRAPPER.format(name=SYMBOL_PREFIX + name, own=own, parameters=parameters)))
    for each in (*module.functions, *module.global_variables):
        if each.name != SYMBOL_PREFIX + name and not each.is_declaration:
            each.linkage = "internal"
    return module


def object_code() -> bytes:
    """Compiles the kernels into one object file."""
    whole, machine = llvm.parse_assembly(""), target_machine()
    whole.triple, whole.data_layout = machine.triple, str(machine.target_data)
    for name, compiled in KERNELS.items():
        whole.link_in(_module_of(name, compiled))
    # Most loops go round a few times, so to unroll them would only slow them down.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(whole, passes)
    missing = [each.name for each in whole.functions if each.is_declaration and not each.name.startswith("llvm.")]
    assert not missing, missing
    code: bytes = machine.emit_object(whole)
    return code


if __name__ == "__main__":
    sys.stdout.buffer.write(object_code())
