"""Compiled loops: arrays in, arrays out.

Kernels check no bounds, so their callers in this package size every array. numba's cache does not
notice an edit in another file than the kernel's own: see docs/design.md.
"""
