"""The loops over bytes that Numba compiles to machine code, and the means to call them on Polars columns."""
