"""Mutations of bytes, of text and of JSON. Each takes a random generator and an input."""

import json
import re

POWERS = (0, 1, 2, 3, 4, 7, 8, 12, 15, 16, 20, 24, 28, 29, 31, 32, 53, 63, 64)
EXTREMES = (1001, 2**53 + 1, *(2**power - less for power in POWERS for less in (0, 1)))
NUMBERS = (*EXTREMES, -1, -(2**31), -(2**63) - 1, 10**30, 10**400)
NUMBERS += (0.5, -0.0, 1e-320, 1e300, 1.7e308)
TOKEN = re.compile(rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?|\w+|\s+|.", re.DOTALL)
WORDS = [str(number).encode() for number in NUMBERS]
WORDS += [b"9" * 5000, b"0" * 5000 + b"1", b"a" * 140_000, b" ", b"\t", b"\n", b"\r", b"\r\n", b""]
WORDS += [bytes([letter]) for letter in b"\0\1\x0b\x1c\x1e\x7f\xff\"'\\,;:|.-+=#&*?!%/<>()[]{}"]
WORDS += [word.encode() for word in ("é", "²", "٣", "\ufeff", "\u2028", "\xa0", "\U0001f600")]
WORDS += b"nan NaN inf -Infinity 1e999 1e-999 1e 0x10 1_0 null true EMPTY Z".split()
WORDS += rb"\ud800 \u0000 ud800 U99999999".split()
VALUES = (*NUMBERS, None, True, "", "a", "1", "nan", "\ud800", "\0", [], {}, [[]], [None], [1, "a"])
VALUES += (float("nan"), float("inf"), {"a": 1})


def extreme(rng, size, near=0):
    """A number that fits in `size` bytes."""
    number = rng.choice([rng.choice(EXTREMES), near + rng.choice([-1, 1]), near * 2, near // 2])
    return number % 256**size


def of_bytes(rng, content):
    at, size = rng.randrange(len(content) + 1), rng.choice([1, 1, 2, 4, 4, 8])
    before, own, after = content[:at], content[at : at + size], content[at + size :]
    order, other = rng.choice(["little", "big"]), rng.randrange(len(content) + 1)
    match rng.randrange(9):
        case 0 | 1:
            own = bytes(byte ^ 1 << rng.randrange(8) for byte in own[:1]) + own[1:]
        case 2 | 3 | 4:
            own = extreme(rng, size, int.from_bytes(own, order)).to_bytes(size, order)
        case 5:
            own = rng.randbytes(rng.choice([0, size, size, 2 * size]))
        case 6:
            own = content[other : other + rng.choice([size, 64])]
        case 7:
            own, after = b"", content[other:]
        case _:
            after = b""
    return before + own + after


def of_sequence(rng, items, others):
    """A list with a stretch replaced, added to, dropped, repeated or moved."""
    items, at = list(items), rng.randrange(len(items) + 1)
    stretch = slice(at, at + rng.choice([1, 1, 2, 3, 8]))
    match rng.randrange(7):
        case 0 | 1:
            items[at : at + 1] = [rng.choice(others)]
        case 2:
            items.insert(at, rng.choice(others))
        case 3:
            items[at : at + 1] = [rng.choice(items or others)]
        case 4:
            del items[stretch]
        case 5:
            items[stretch] *= rng.choice([2, 2, 3, 40])
        case _:
            moved, items[stretch] = items[stretch], []
            items.insert(to := rng.randrange(len(items) + 1), None)
            items[to : to + 1] = moved
    return items


def of_text(rng, content):
    tokens = TOKEN.findall(content) or [b""]
    numbers = [at for at, token in enumerate(tokens) if token[-1:].isdigit()] or [0]
    match rng.randrange(16):
        case 0:
            return of_bytes(rng, content)
        case 1 | 2:
            return b"".join(of_sequence(rng, content.splitlines(keepends=True), WORDS))
        case 3:  # which nests deeply, if it is a bracket
            at, depth = rng.randrange(len(tokens)), rng.choice([40, 600, 5000])
            closing = {b"[": b"]", b"(": b")", b"{": b"}"}.get(tokens[at], b"")
            tokens[at] = tokens[at][:9] * depth + closing * (depth - 1)
        case 4 | 5 | 6:
            tokens[rng.choice(numbers)] = rng.choice(WORDS)
        case 7 | 8:
            tokens[rng.choice(numbers)] = b"%g" % rng.choice([rng.randint(-3, 40), rng.random()])
        case _:
            tokens = of_sequence(rng, tokens, WORDS)
    return b"".join(tokens)


def of_tree(rng, tree):
    """Changes one value somewhere in lists and dicts, in place."""
    root = [tree]
    slots = [(root, 0)]
    for parent, key in slots:
        if isinstance(node := parent[key], dict | list):
            slots += [(node, k) for k in (node if isinstance(node, dict) else range(len(node)))]
    (parent, key), (other, other_key) = rng.choice(slots), rng.choice(slots)
    value = parent[key]
    match rng.randrange(7):
        case 0 if parent is not root:
            del parent[key]
        case 1:
            parent[key] = json.loads(json.dumps(other[other_key], default=repr))
        case 2:
            parent[key] = value[0] if isinstance(value, list) and value else [value]
        case 3 | 4 | 5 if isinstance(value, str):
            parent[key] = of_text(rng, value.encode(errors="replace")).decode(errors="replace")
        case 3 | 4 | 5 if isinstance(value, bytes):
            parent[key] = of_bytes(rng, value)
        case 3 | 4 if isinstance(value, list):
            parent[key] = of_sequence(rng, value, VALUES)
        case _:
            parent[key] = json.loads(json.dumps(rng.choice(VALUES)))
    return root[0]


def of_json(rng, content):
    try:
        if rng.random() < 0.7:
            return json.dumps(of_tree(rng, json.loads(content))).encode()
    except (ValueError, RecursionError):
        pass
    return of_text(rng, content)


def of_json_lines(rng, content):
    lines = content.split(b"\n")
    at = rng.randrange(len(lines))
    lines[at] = of_json(rng, lines[at])
    return b"\n".join(lines)
