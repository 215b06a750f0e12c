"""Times iou-batch beside its peers. Run `python -m benchmarks --help`."""
