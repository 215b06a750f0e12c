"""`export`: a run's objects with their outlines, as a file for a GIS."""
