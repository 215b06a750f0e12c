"""Whether several files' rows may be converted as one table.

A few conversions look at a whole column, or at its first value, to tell how to take the rest.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from iou_batch.geometry.decoding import buffers_of, srids_of
from iou_batch.geometry.encodings import BYTES
from iou_batch.inputs.conversion import one_array
from iou_batch.inputs.roles import Roles

HEX_STARTS = list(b"0\\")


def converts_row_by_row(table: pa.Table, roles: Roles) -> bool:
    def columns(*names: str | None) -> list[pa.ChunkedArray]:
        return [table[name] for name in names if name in table.column_names]

    as_text = columns(*map(roles.columns.get, ("tile_id", "class")), *roles.keys)
    as_either = columns(*roles.where.values())
    return (
        not any(map(_has_fractions, as_text + as_either))
        and not any(map(_may_have_commas, columns(*roles.box) + as_either))
        and all(map(_is_written_one_way, columns(roles.columns.get("geometry"))))
    )


def _has_fractions(column: pa.ChunkedArray) -> bool:
    if not pa.types.is_floating(column.type):
        return False
    numbers = column.to_numpy()
    return bool((np.isinf(numbers) | (np.floor(numbers) < numbers)).any())


def _may_have_commas(column: pa.ChunkedArray) -> bool:
    if column.type not in BYTES and not pa.types.is_dictionary(column.type):
        return False
    return bool(pc.any(pc.match_substring(column.cast(pa.large_binary()), ",")).as_py())


def _is_written_one_way(column: pa.ChunkedArray) -> bool:
    """With one SRID or none, and not in hexadecimal, which would hide an SRID."""
    kind = getattr(column.type, "storage_type", column.type)
    if kind not in BYTES:
        return bool(pa.types.is_nested(kind))
    values = one_array(column.cast(pa.large_binary())).drop_null()
    data, offsets = buffers_of(values)
    srids, first_bytes = srids_of(values), data[offsets[:-1][np.diff(offsets) > 0]]
    return bool((srids == srids[:1]).all()) and not np.isin(first_bytes, HEX_STARTS).any()
