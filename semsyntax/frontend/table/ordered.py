"""Finds the variables that get thresholds, from the option `ordered`, the syntax and the columns' types."""

import warnings
from collections.abc import Mapping, Sequence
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
    observed, outcomes = _observed_and_outcomes(syntax)
    names = list(outcomes) if ordered is True else _declared_names(ordered, observed, frame)
    if frame is None and not isinstance(ordered, Mapping):
        raise SemError(
            "Without data, ordered must give the numbers of categories, as in {'x1': 3}. "
            "That holds for simulate too. To fit ordered variables, give their cases, not sample_cov."
        )
    counts = dict(ordered) if isinstance(ordered, Mapping) else {}
    categories: Categories = {}
    if frame is not None:
        for section in syntax.sections:
            names += [term.lhs for term in section.terms if term.op == "|"]
        names += _ordered_by_type(frame, outcomes, by_value_labels=ordered is None)
        present = dict.fromkeys(name for name in names if name in outcomes and name in frame)
        merges_text = not options.rules_of_format_1
        categories = dict(saved_categories or {}) or {
            name: categories_of(name, labelled_column(frame, name, "ordered"), merges_text)
            for name in present
        }
    return _checked_counts(counts, categories), categories


def _observed_and_outcomes(syntax: Syntax) -> tuple[list[str], list[str]]:
    """List the observed variables of every section, and those of them that are not its covariates."""
    observed: list[str] = []
    outcomes: list[str] = []
    for section in syntax.sections:
        roles = find_roles(section.terms)
        observed += roles.observed
        outcomes += [name for name in roles.observed if name not in roles.covariates]
    return observed, outcomes


def _declared_names(ordered: Any, observed: Sequence[str], frame: pd.DataFrame | None) -> list[str]:
    """List the names in the option `ordered`, each of which must be in the model or in the data."""
    names = list(strings("ordered", None if ordered is False else ordered))
    for name in names:
        if name not in observed and (frame is None or name not in frame):
            raise SemError(f"ordered names '{name}', which is not in the model.{suggestion(name, observed)}")
    in_products = {variable for name in observed for variable in name.split(":")}
    if unused := [repr(name) for name in names if name not in observed and name not in in_products]:
        # Not an error, since one list of items may serve several models.
        message = f"ordered names {listing(unused)}, which the model does not use."
        warnings.warn(message, skip_file_prefixes=(str(PACKAGE_FOLDER),))
    return names


def _ordered_by_type(frame: pd.DataFrame, outcomes: Sequence[str], by_value_labels: bool) -> list[str]:
    """List the outcomes whose columns are ordered categoricals or, if asked, labelled as ordered items."""
    names = []
    for name in outcomes:
        if name in frame:
            column = column_named(frame, name, "The model")
            if getattr(column.dtype, "ordered", False) or (by_value_labels and is_ordinal_item(column)):
                names.append(name)
    return names


def _checked_counts(declared: Mapping[str, int], categories: Categories) -> dict[str, int]:
    """Return the numbers of categories from the option and from the data, which must agree."""
    counts = dict(declared)
    for name, in_data in categories.items():
        if counts.setdefault(name, len(in_data)) != len(in_data):
            raise SemError(
                f"ordered gives '{name}' {counts[name]} categories, but the data have {len(in_data)}."
            )
    for name, count in counts.items():
        if not isinstance(count, Integral) or not 2 <= int(count) <= MAX_CATEGORIES:
            raise SemError(
                f"The ordered variable '{name}' needs 2 to {MAX_CATEGORIES} categories, not {count!r}."
            )
    return counts
