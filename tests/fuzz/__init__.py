"""A mutation fuzzer for every parser of ours: python -m tests.fuzz --help."""
