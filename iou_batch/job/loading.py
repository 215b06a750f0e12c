"""From TOML and overrides to checked settings whose paths are absolute."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from iou_batch.errors import InputError
from iou_batch.job.masks import check_masks, with_implied_settings
from iou_batch.job.protocols import with_protocol_settings
from iou_batch.job.rules import check_scoring
from iou_batch.job.settings import INPUTS, SIDES, Paths, Settings
from iou_batch.phrases import did_you_mean

SECRET_KEY = re.compile("secret|password|token|access_key|^key$")
SCHEMES = ("s3", "gs", "az", "https")

Job = TypeVar("Job", bound=Settings)


def load_settings(
    kind: type[Job], path: str | os.PathLike[str], overrides: Mapping[str, Any]
) -> Job:
    file = Path(path)
    try:
        settings = _parse_toml(file.read_text(encoding="utf-8-sig"))
        folder = str(file.absolute().parent)
        job = build_settings(kind, {"name": file.stem, **settings}, overrides, folder)
        changed = (key for key in overrides if _makes_an_experiment(settings, key, overrides[key]))
        return replace(job, overridden=tuple(changed))
    except OSError as error:
        raise InputError(f"Cannot read the job file {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a TOML job file in UTF-8: {error}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a job file.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:  # Python's own limit on an integer
        raise InputError("a number has thousands of digits.") from None


def build_settings(
    kind: type[Job], settings: Mapping[str, Any], overrides: Mapping[str, Any], folder: str
) -> Job:
    tree = _plain(settings)
    for key, value in overrides.items():
        _override(tree, key, _plain(value))
    try:
        job = msgspec.convert(with_implied_settings(with_protocol_settings(tree)), kind)
    except msgspec.ValidationError as error:
        raise InputError(_explain(str(error))) from None
    check_scoring(job.scoring)
    check_masks(job)
    _check_zones(job)
    _check_addresses(job)
    return _with_absolute_paths(job, folder)


def parse_override(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where the value is TOML, or else a bare word."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text!r} should look like scoring.stencil=exact.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        if value.startswith("[") and value.endswith("]"):  # the shell took the quotes off
            return key.strip(), [word.strip() for word in value[1:-1].split(",")]
        return key.strip(), value


def absolute(path: str, folder: str = "") -> str:
    """A local path made absolute, or a URL as it is."""
    scheme, is_url, rest = path.partition("://")
    if not is_url or scheme == "file":
        return os.path.abspath(os.path.join(folder, os.path.expanduser(rest if is_url else path)))
    if scheme not in SCHEMES:
        known = ", ".join(f"{each}://" for each in SCHEMES)
        raise InputError(
            f"A path is local or starts with one of {known}; {scheme}:// is not supported."
        )
    _refuse_credentials(path)
    if scheme == "https" and "?" in path:
        raise InputError(
            "An https:// path may have no query: a token there would be stored in the results."
        )
    return path.rstrip("/")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _makes_an_experiment(tree: Any, key: str, value: Any) -> bool:
    """Whether it changes an input, or a gate that is there."""
    names = key.split(".")
    for name in names:
        tree = tree.get(name) if isinstance(tree, dict) else None
    is_input = names[0] in INPUTS and names[1:2] != ["storage"]
    is_gate = names[0] == "gates" and (tree is not None or value == "last")
    return (is_input or is_gate) and tree != _plain(value)


def _override(tree: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for section in sections:
        tree = tree.setdefault(section, {})
        if not isinstance(tree, dict):
            raise InputError(f"Cannot set {key}: {section} is a value, not a table.")
    tree[last] = value


def _explain(message: str) -> str:
    """msgspec's complaint, in the job file's words and with the likely mend."""
    complaint, _, location = message.partition(" - at `$.")
    location = location.rstrip("`")
    known = _choices(msgspec.inspect.type_info(Settings))
    section = re.sub(r"\[\d+\]", "", location)
    if unknown := re.fullmatch("Object contains unknown field `(.*)`", complaint):
        key = unknown[1]
        name = f"{location}.{key}" if location else key
        if SECRET_KEY.search(key):
            return f"{name}: keep secrets out of the job; use the AWS environment or a profile."
        homes = [home for home in ("scoring", "tiles", "cluster", *SIDES) if key in known[home]]
        if homes and location in ("", "scoring", "tiles", *SIDES):
            return f"unknown key {name}. Did you mean '{homes[0]}.{key}'?"
        return f"unknown key {name}. {did_you_mean(key, known.get(section, []))}"
    if invalid := re.fullmatch("Invalid enum value '?(.*?)'?", complaint):
        return f"{section} cannot be {invalid[1]!r}. {did_you_mean(invalid[1], known[section])}"
    return f"{location}: {complaint.replace(' | null', '').replace('`object`', 'a table')}."


def _choices(kind: msgspec.inspect.Type, location: str = "") -> dict[str, list[str]]:
    """The keys of each table and the words of each choice, by dotted name."""
    found: dict[str, list[str]] = {}
    match kind:
        case msgspec.inspect.StructType(fields=fields):
            found[location] = [field.encode_name for field in fields]
            for field in fields:
                found |= _choices(field.type, f"{location}.{field.encode_name}".lstrip("."))
        case msgspec.inspect.UnionType(types=types):
            for option in types:
                found |= _choices(option, location)
        case msgspec.inspect.VarTupleType(item_type=item):
            found |= _choices(item, location)
        case msgspec.inspect.DictType(value_type=item):
            found |= _choices(item, f"{location}[...]")
        case msgspec.inspect.LiteralType(values=values):
            found[location] = [str(value) for value in values]
    return found


def _refuse_credentials(url: str) -> None:
    try:
        host = urlsplit(url).netloc
    except ValueError:  # not shown, since it may hold a password
        raise InputError("A URL's bucket or host has a forbidden character.") from None
    if "@" in host:
        raise InputError("Keep credentials out of URLs; use the AWS environment or a profile.")


def _check_zones(job: Settings) -> None:
    for name in set(job.zone_columns) & set(job.tiles.group_columns):
        raise InputError(f"{name!r} is in both tiles.group_by and zones.group_by. Remove one.")


def _check_addresses(job: Settings) -> None:
    for storage in (job.storage, *(getattr(job, name).storage for name in INPUTS)):
        if storage and storage.endpoint_url:
            _refuse_credentials(storage.endpoint_url)
    if job.output and job.output.partition("://")[0] in SCHEMES[1:]:
        raise InputError("The output is on local disk or s3://. Other storage is only read.")
    if job.cluster.workers and job.cluster.scheduler:
        raise InputError("Give cluster.workers or cluster.scheduler, not both.")


def _with_absolute_paths(job: Job, folder: str) -> Job:
    def rooted(section: Any, *keys: str) -> Any:
        def resolve(paths: Paths) -> Paths:
            if isinstance(paths, str):
                return absolute(paths, folder)
            return [absolute(path, folder) for path in paths]

        given = {key: getattr(section, key) for key in keys}
        return replace(section, **{key: resolve(paths) for key, paths in given.items() if paths})

    with_output: Job = rooted(job, "output")
    return replace(
        with_output,
        **{name: rooted(getattr(job, name), "path") for name in INPUTS},
        cluster=rooted(job.cluster, "tls_ca_file", "tls_cert", "tls_key"),
    )
