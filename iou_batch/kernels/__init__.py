"""Compiled loops: arrays in, arrays out.

Kernels check no bounds, so their callers in this package size every array. numba's cache does not
notice an edit to a helper in another file, so each kernel shares a file with its helpers.
"""
