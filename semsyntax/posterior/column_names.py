"""Names for the columns that scores and predictions add, which never clash with a variable's own."""

from collections.abc import Iterable, Mapping, Sequence


def distinct(wanted: Mapping[str, str], taken: Iterable[str]) -> dict[str, str]:
    """Return the wanted column name for each key, with underscores appended until no other column has it."""
    used = set(taken)
    names = {}
    for key, name in wanted.items():
        while name in used:
            name += "_"
        used.add(name)
        names[key] = name
    return names


def sd_names(variables: Sequence[str]) -> dict[str, str]:
    """Name the column of each variable's SD: `name_sd`, or `name_sd_` if that is one of the variables."""
    return distinct({name: f"{name}_sd" for name in variables}, variables)
