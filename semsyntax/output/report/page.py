"""One self-contained HTML page about a fit."""

import base64
import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from semsyntax.errors import SemError
from semsyntax.support.resources import render


def page(
    tables: Mapping[str, Callable[[], pd.DataFrame]], diagram: Callable[[], Any], **context: object
) -> str:
    """A table that does not apply to this fit gives way to the reason."""
    found: dict[str, pd.DataFrame | str] = {}
    for title, make in tables.items():
        try:
            found[title] = make()
        except SemError as error:
            found[title] = str(error)
    picture = io.BytesIO()
    with suppress(SemError):
        diagram().savefig(picture, format="svg")
    return render(
        "report/page.html.j2", tables=found, diagram=base64.b64encode(picture.getvalue()).decode(), **context
    )
