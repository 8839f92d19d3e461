"""Calls to SciPy's BLAS and LAPACK from inside kernels, on parts of arrays and without copies."""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

_ROUTINES = {"blas": ("dsyrk", "dtrsm", "dtrsv"), "lapack": ("dpotrf",)}

# Linking by name, not by address, is what lets the callers be cached on disk.
for _library, _names in _ROUTINES.items():
    for _name in _names:
        _address = get_cython_function_address(f"scipy.linalg.cython_{_library}", _name)
        binding.add_symbol(f"riata_{_name}", _address)

LOWER, RIGHT, PLAIN, TRANSPOSED = (np.uint8(ord(flag)) for flag in "LRNT")


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def fortran(typing_context: Any, name: Any, arguments: Any) -> Any:
    """`fortran("dtrsv", (...))`: arrays pass as their first element, numbers by reference."""
    if not isinstance(name, types.StringLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                if isinstance(kind, types.Integer) and kind.bitwidth > 32:
                    value = builder.trunc(value, ir.IntType(32))
                pointer = cgutils.alloca_once_value(builder, value)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        routine = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers)),
            f"riata_{name.literal_value}",
        )
        builder.call(routine, pointers)
        return context.get_dummy_value()

    return types.void(name, arguments), generate
