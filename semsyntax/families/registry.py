"""Every model family, and which one a model belongs to. Nothing else names a family."""

from semsyntax.errors import SemError
from semsyntax.families.multilevel.family import MultilevelFamily
from semsyntax.families.normal.family import NormalFamily
from semsyntax.families.ordinal.family import OrdinalFamily
from semsyntax.families.protocol import Family
from semsyntax.frontend.table.rows import ParameterTable

FAMILIES: dict[str, Family] = {
    family.name: family for family in (NormalFamily(), OrdinalFamily(), MultilevelFamily())
}


def family_of(table: ParameterTable) -> Family:
    """Return the one family that applies to a parameter table."""
    applying = [family for family in FAMILIES.values() if family.applies(table)]
    assert len(applying) == 1, "the table refuses what no family fits, and no two families overlap"
    return applying[0]


def family_named(name: str) -> Family:
    """Return the family of this name, as `semsyntax setup` takes it."""
    key = name.replace("-", "_")
    if key not in FAMILIES:
        raise SemError(f"The families are {', '.join(FAMILIES)}, not {name!r}.")
    return FAMILIES[key]
