"""Exports, read as a GIS would."""

import geopandas
import pandas as pd
import shapely

SUFFIXES = [".gpkg", ".geojson", ".parquet"]
EVERY_STATUS = "tp,fp,fn,ignored"


def read(path):
    is_parquet = str(path).endswith("parquet")
    return geopandas.read_parquet(path) if is_parquet else geopandas.read_file(path)


def assert_same_shapes(found, expected, within=1e-9):
    assert len(found) == len(expected) > 0
    found, expected = (pd.Series(list(each)).to_numpy() for each in (found, expected))
    assert shapely.hausdorff_distance(found, expected).max() <= within
    difference = abs(shapely.area(found) - shapely.area(expected))
    assert (difference <= within * shapely.length(expected)).all()
