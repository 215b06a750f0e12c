"""Filling the templates. Every value is escaped, and a page may make no request."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from iou_batch.metrics.registry import SCORES
from iou_batch.pages import palette, wording
from iou_batch.phrases import counted
from iou_batch.version import __version__


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (files(__package__) / "templates" / "page.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {
        "script": Markup(script),
        "script_hash": f"sha256-{digest}",
        "version": __version__,
        "palette": palette,
        "SCORES": SCORES,
        "ERRORS": wording.ERRORS,
    }
    filters = (wording.number, wording.signed, counted, wording.title_of)
    environment.filters |= {each.__name__: each for each in (*filters, wording.rules_in_sentences)}
    return environment
