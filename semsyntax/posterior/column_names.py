"""Names for the columns that scores and predictions add, which never clash with a variable's own."""

from collections.abc import Iterable, Mapping, Sequence


def distinct(wanted: Mapping[str, str], taken: Iterable[str]) -> dict[str, str]:
    """The wanted column name for each key, with underscores added to it until it is free."""
    used, found = set(taken), {}
    for key, name in wanted.items():
        while name in used:
            name += "_"
        used.add(name)
        found[key] = name
    return found


def sd_names(variables: Sequence[str]) -> dict[str, str]:
    """The column for each variable's SD: `name_sd`, or `name_sd_` if that is one of the variables."""
    return distinct({name: f"{name}_sd" for name in variables}, variables)
