"""Compiles every kernel for this processor, and writes the object code to standard output."""

import sys

import llvmlite.binding as llvm
import numba

from logtop.native.kernels import cells, counts, keys, lines, objects, patterns, values
from logtop.native.kernels.machine import KERNELS, numba_types
from logtop.native.library import SYMBOL_PREFIX, target_machine

__all__ = ["cells", "counts", "keys", "lines", "objects", "patterns", "values"]  # importing them fills KERNELS


def object_code() -> bytes:
    """Compiles the kernels into one object file, in which each has its own name."""
    whole, machine = llvm.parse_assembly(""), target_machine()
    whole.triple, whole.data_layout = machine.triple, str(machine.target_data)
    for function in KERNELS:
        compiled = numba.cfunc(numba.int64(*numba_types(function)), error_model="numpy", _nrt=False)(function)
        module = llvm.parse_assembly(compiled.inspect_llvm())
        for each in (*module.functions, *module.global_variables):
            if each.name == compiled.native_name:
                each.name = SYMBOL_PREFIX + function.__name__
            elif not each.is_declaration:
                each.linkage = "internal"
        whole.link_in(module)
    # No kernel can raise, so this removes the wrappers' code for errors, which alone calls into Numba and Python.
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(whole, passes)
    missing = [each.name for each in whole.functions if each.is_declaration and not each.name.startswith("llvm.")]
    assert not missing, missing
    code: bytes = machine.emit_object(whole)
    return code


if __name__ == "__main__":
    sys.stdout.buffer.write(object_code())
