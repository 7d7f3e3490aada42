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
    """Return the report's HTML, from functions that make its tables by title and its diagram.

    A table that does not apply to this fit is replaced by the reason, and a diagram that cannot be drawn is
    left out. `context` has the template's other variables.
    """
    tables_or_reasons: dict[str, pd.DataFrame | str] = {}
    for title, make_table in tables.items():
        try:
            tables_or_reasons[title] = make_table()
        except SemError as error:
            tables_or_reasons[title] = str(error)
    picture = io.BytesIO()
    with suppress(SemError):
        diagram().savefig(picture, format="svg")
    encoded_picture = base64.b64encode(picture.getvalue()).decode()
    return render("report/page.html.j2", tables=tables_or_reasons, diagram=encoded_picture, **context)
