"""The functions that Numba compiles. Only the compiler's process imports them, since importing Numba is slow.

They take numbers and pointers, allocate nothing, and check no bounds but those that they state.
"""
