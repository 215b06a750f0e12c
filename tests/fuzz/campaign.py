"""Fuzzing one target: its seeds, then their mutants, with each new fault's input made small."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tests.fuzz.sandbox import ACCEPTED, FATAL, Outcome

MOST_SHRINKING_TRIES = 300
MOST_BYTES = 2**18  # so that no input has the right to much time or memory
MOST_PARENTS = 200


class Target(NamedTuple):
    seeds: Callable[[Path], list[bytes]]  # it may leave files in the folder, for `check`
    mutate: Callable[[random.Random, bytes], bytes]
    check: Callable[[bytes, Path], None]  # reads it; an assertion fails if another reader differs


@dataclass
class Report:
    tried: int = 0
    accepted: int = 0
    faults: dict[str, tuple[Outcome, bytes]] = field(default_factory=dict)  # the first of each kind


def fuzz(name, target, sandbox, seed, seconds):
    rng, report = random.Random(f"{name} {seed}"), Report()

    def is_accepted(content):
        outcome = sandbox.run(target.check, content)
        report.tried += 1
        report.accepted += outcome == ACCEPTED
        if outcome.is_fault and outcome.kind not in report.faults:
            report.faults[outcome.kind] = _shrunk(sandbox, target.check, content, outcome)
        return outcome == ACCEPTED

    seeds = target.seeds(sandbox.folder)
    for content in seeds:
        if not is_accepted(content):  # its mutants would test nothing but the refusal
            outcome = sandbox.run(target.check, content)
            report.faults.setdefault(outcome.kind, (outcome, content))
    # Mutants that are still read are mutated further, so that oddities pile up.
    parents, end = list(seeds), time.monotonic() + seconds
    while time.monotonic() < end:
        content = rng.choice(rng.choice([seeds, parents]))
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            content = target.mutate(rng, content)[:MOST_BYTES]
        if is_accepted(content) and len(content) < 2 * max(map(len, seeds)):  # long ones are slow
            parents = [*parents[-MOST_PARENTS:], content]
    return report


def _shrunk(sandbox, check, content, fault):
    """Cuts out ever shorter stretches while the fault stays."""
    tries = 0 if fault.kind in FATAL else MOST_SHRINKING_TRIES
    length = len(content) // 2
    while length and tries:
        at = 0
        while at < len(content) and tries:
            shorter, tries = content[:at] + content[at + length :], tries - 1
            if (outcome := sandbox.run(check, shorter)).kind == fault.kind:
                content, fault = shorter, outcome
            else:
                at += length
        length //= 2
    return fault, content
