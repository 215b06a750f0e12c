"""Named sums under integer keys: the one form that every batch's share of a total takes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from iou_batch.kernels.compiler import Array
from iou_batch.kernels.summing import sum_by_index

Sums = dict[str, Array]


@dataclass(frozen=True)
class Tally:
    keys: Array = field(default_factory=lambda: np.empty(0, np.int64))  # distinct and rising
    sums: Sums = field(default_factory=dict)  # each has a row a key

    def __len__(self) -> int:
        return len(self.keys)

    def at(self, keys: Array, names: Iterable[str] | None = None) -> Sums:
        """The sums under these keys. A key or a name that it lacks gives zeros."""
        rows = np.searchsorted(self.keys, keys)
        known = np.append(self.keys, -1)[rows] == keys
        rows, found = rows[known], {}
        for name in self.sums if names is None else names:
            column = self.sums[name] if name in self.sums else np.zeros(len(self))
            found[name] = np.zeros((len(keys), *column.shape[1:]))
            found[name][known] = column[rows]
        return found

    def with_sums(self, more: Sums) -> "Tally":
        return Tally(self.keys, self.sums | more)

    def beside(self, other: "Tally") -> "Tally":
        """The sums of both, under the keys of either."""
        if np.array_equal(self.keys, other.keys):
            return self.with_sums(other.sums)
        keys = np.union1d(self.keys, other.keys)
        return Tally(keys, self.at(keys) | other.at(keys))

    def take(self, chosen: Array) -> "Tally":
        return Tally(self.keys[chosen], {name: each[chosen] for name, each in self.sums.items()})

    def named(self, prefix: str) -> dict[str, Array]:
        """As flat arrays, for a checkpoint."""
        return {prefix: self.keys} | {f"{prefix}.{name}": each for name, each in self.sums.items()}

    @staticmethod
    def from_named(arrays: Mapping[str, Array], prefix: str) -> "Tally":
        own = (name for name in arrays if name.startswith(f"{prefix}."))
        return Tally(arrays[prefix], {name[len(prefix) + 1 :]: arrays[name] for name in own})


Totals = dict[str, Tally]


def distinct(keys: Array) -> tuple[Array, Array]:
    """The distinct keys (none negative), and each key's index among them."""
    if (greatest := keys.max(initial=0)) > 4 * len(keys) + 1024:
        values, indices = np.unique(keys, return_inverse=True)
        return values, indices
    present = np.zeros(greatest + 1, np.bool_)
    present[keys] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1).take(keys)


def tally(keys: Array, columns: Mapping[str, Array | None]) -> Tally:
    """Sum each column by key, in row order. A column of None counts the rows."""
    values, indices = distinct(keys)
    sums = {
        name: sum_by_index(
            indices, np.ones(len(keys), np.bool_) if column is None else column, len(values)
        )
        for name, column in columns.items()
    }
    return Tally(values, sums)


def merge(tallies: Sequence[Tally]) -> Tally:
    """Add tallies of the same sums, in this order."""
    if len(tallies) == 1:
        return tallies[0]
    columns = {n: np.concatenate([each.sums[n] for each in tallies]) for n in tallies[0].sums}
    return tally(np.concatenate([each.keys for each in tallies]), columns)


def merge_totals(shares: Sequence[Totals]) -> Totals:
    by_name = defaultdict(list)
    for share in shares:
        for name, each in share.items():
            by_name[name].append(each)
    return {name: merge(each) for name, each in by_name.items()}


def totals_named(totals: Totals) -> dict[str, Array]:
    return {k: v for name, each in totals.items() for k, v in each.named(f"totals:{name}").items()}


def totals_from_named(arrays: Mapping[str, Array]) -> Totals:
    prefixes = (name for name in arrays if name.startswith("totals:") and "." not in name)
    return {each.removeprefix("totals:"): Tally.from_named(arrays, each) for each in prefixes}
