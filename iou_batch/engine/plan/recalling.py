"""Small things that planning works out from the files, and that an earlier run may have already."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from iou_batch.outputs.memo import Memo

Item = TypeVar("Item")
Finding = TypeVar("Finding")


def recalled_or_found(
    memo: Memo,
    kind: type[Finding],
    items: Sequence[Item],
    key_of: Callable[[Item], str | None],
    find: Callable[[list[Item]], Sequence[Finding]],
) -> list[Finding]:
    """A finding for each item. `find` is given those that have none yet."""
    if not (memo.keeps or memo.earlier):
        return list(find(list(items)))
    keys, decoder = list(map(key_of, items)), msgspec.msgpack.Decoder(kind)
    known = {n: decoder.decode(c) for n, key in enumerate(keys) if key and (c := memo.recall(key))}
    missing = [index for index in range(len(items)) if index not in known]
    for index, finding in zip(missing, find([items[n] for n in missing]), strict=True):
        known[index] = finding
        if key := keys[index]:
            memo.remember(key, msgspec.msgpack.encode(finding))
    return [known[index] for index in range(len(items))]
