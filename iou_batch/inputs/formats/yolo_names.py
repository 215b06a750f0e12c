"""The files that name YOLO's classes: Ultralytics' data.yaml, or a list of a name a line."""

from typing import Any

from iou_batch.errors import InputError
from iou_batch.inputs.formats.text import read_utf8
from iou_batch.inputs.input_file import InputFile

YAML = (".yaml", ".yml")
NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")


def settings_in(file: InputFile) -> dict[str, Any]:
    """Every value is text, so that a class named "no" is not False."""
    import yaml

    try:
        settings = yaml.load(read_utf8(file), yaml.BaseLoader)
    # PyYAML lets chr() fail on an escape that is no character, such as \U99999999.
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        raise InputError(f"{file.path} is not valid YAML: {error}") from None
    return settings if isinstance(settings, dict) else {}


def class_names(file: InputFile) -> dict[str, str]:
    """By their numbers."""
    if file.suffix in YAML:
        names = settings_in(file).get("names", [])
    else:
        names = [line.strip() for line in read_utf8(file).decode().splitlines() if line.strip()]
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not (isinstance(names, dict) and all(isinstance(name, str) for name in names.values())):
        raise InputError(f"{file.path}: `names` should be a list of names, or number: name pairs.")
    return {_whole(file, number): _whole(file, name) for number, name in names.items()}


def _whole(file: InputFile, text: str) -> str:
    """JSON, which is also YAML, escapes some characters as two halves. PyYAML keeps them apart."""
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise InputError(f"{file.path}: {text!a} has half of a character. Correct it.") from None
