"""Other ways to get the same scores. Each is a program that prints one JSON object."""

import os

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
