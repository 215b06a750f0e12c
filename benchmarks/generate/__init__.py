"""Writes the workloads to disk, from a seed and in bounded memory."""
