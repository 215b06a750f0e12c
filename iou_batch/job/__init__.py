"""The job file: typed settings, and loading them."""
