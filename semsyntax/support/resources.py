"""Finds the grammar, the templates and the data sets."""

from functools import cache
from pathlib import Path

import jinja2

PACKAGE_FOLDER = Path(__file__).parents[1]


def resource(folder: str) -> Path:
    """Return the path of one of the project's folders of data files.

    A wheel holds these folders inside the package; a checkout holds them beside it.
    """
    installed = PACKAGE_FOLDER / folder
    return installed if installed.is_dir() else PACKAGE_FOLDER.parent / folder


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(resource("templates")),
        undefined=jinja2.StrictUndefined,
        autoescape=jinja2.select_autoescape(["html.j2"]),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, **context: object) -> str:
    """Fill in a template, which is named by its path within templates/."""
    return _environment().get_template(template).render(context)
