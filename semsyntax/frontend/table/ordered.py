"""Finds the variables that get thresholds, from the option `ordered`, the syntax and the columns' types."""

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import pandas as pd

from semsyntax.data.categories import Categories, categories_of
from semsyntax.data.frames import column_named, labelled_column
from semsyntax.data.labelled import is_ordinal_item
from semsyntax.errors import SemError, listing, suggestion
from semsyntax.frontend.syntax.tree import Syntax
from semsyntax.frontend.table.options import TableOptions, strings
from semsyntax.frontend.table.roles import find_roles
from semsyntax.support.resources import PACKAGE_FOLDER

MAX_CATEGORIES = 100


def find_categories(
    syntax: Syntax,
    ordered: Any,
    frame: pd.DataFrame | None,
    options: TableOptions,
    saved_categories: Categories | None,
) -> tuple[dict[str, int], Categories]:
    """Return how many categories each ordered variable has and, if there are data, which they are."""
    if frame is None and (ordered is None or ordered is False):
        return {}, {}
    roles = [find_roles(section.terms) for section in syntax.sections]
    observed = [name for own in roles for name in own.observed]
    outcomes = [name for own in roles for name in own.observed if name not in own.covariates]
    factors = {part for name in observed for part in name.split(":")}
    names = (
        list(outcomes) if ordered is True else list(strings("ordered", None if ordered is False else ordered))
    )
    for name in names:
        if name not in observed and (frame is None or name not in frame):
            raise SemError(f"ordered names '{name}', which is not in the model.{suggestion(name, observed)}")
    if unused := [repr(name) for name in names if name not in observed and name not in factors]:
        # Not an error, since one list of items may serve several models.
        message = f"ordered names {listing(unused)}, which the model does not use."
        warnings.warn(message, skip_file_prefixes=(str(PACKAGE_FOLDER),))
    if frame is None and not isinstance(ordered, Mapping):
        raise SemError("Without data, ordered must give the numbers of categories, as in {'x1': 3}.")
    counts = dict(ordered) if isinstance(ordered, Mapping) else {}
    categories: Categories = {}
    if frame is not None:
        names += [term.lhs for section in syntax.sections for term in section.terms if term.op == "|"]
        for name in (name for name in outcomes if name in frame):
            column = column_named(frame, name, "The model")
            if getattr(column.dtype, "ordered", False) or (ordered is None and is_ordinal_item(column)):
                names.append(name)
        present = dict.fromkeys(name for name in names if name in outcomes and name in frame)
        categories = dict(saved_categories or {}) or {
            name: categories_of(name, labelled_column(frame, name, "ordered"), not options.rules_of_format_1)
            for name in present
        }
        for name, own in categories.items():
            if counts.setdefault(name, len(own)) != len(own):
                raise SemError(
                    f"ordered gives '{name}' {counts[name]} categories, but the data have {len(own)}."
                )
    for name, count in counts.items():
        if not isinstance(count, Integral) or not 2 <= int(count) <= MAX_CATEGORIES:
            raise SemError(
                f"The ordered variable '{name}' needs 2 to {MAX_CATEGORIES} categories, not {count!r}."
            )
    return counts, categories
