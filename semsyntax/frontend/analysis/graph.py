"""Orders, loops and connected sets of a model's graphs."""

from collections.abc import Iterable, Sequence

from semsyntax.frontend.table.roles import Names

type Edge = tuple[str, str]


def causal_order(names: Sequence[str], arrows: Iterable[Edge]) -> tuple[Names, tuple[Names, ...]]:
    """Sort names with causes before effects as far as feedback allows, and list the feedback loops."""
    position = {name: index for index, name in enumerate(names)}
    ancestors = [1 << index for index in range(len(names))]  # bit sets, each including itself
    for source, target in arrows:
        ancestors[position[target]] |= 1 << position[source]
    for middle in range(len(names)):  # the transitive closure, by Warshall's algorithm
        for index, bits in enumerate(ancestors):
            if bits >> middle & 1:
                ancestors[index] |= ancestors[middle]
    # A cause has fewer ancestors than its effect, unless they share a loop; then they have the same.
    by_ancestors: dict[int, list[str]] = {}
    for name in sorted(names, key=lambda name: ancestors[position[name]].bit_count()):
        by_ancestors.setdefault(ancestors[position[name]], []).append(name)
    order = tuple(name for members in by_ancestors.values() for name in members)
    return order, tuple(tuple(members) for members in by_ancestors.values() if len(members) > 1)


def connected_sets[Name](
    names: Sequence[Name], edges: Iterable[tuple[Name, Name]]
) -> tuple[tuple[Name, ...], ...]:
    """Return the sets of two or more names that edges join, each in the order of `names`."""
    set_of = {name: {name} for name in names}
    for first, second in edges:
        if second not in set_of[first]:
            joined = set_of[first] | set_of[second]
            set_of.update(dict.fromkeys(joined, joined))
    members: dict[int, list[Name]] = {}
    for name in names:
        members.setdefault(id(set_of[name]), []).append(name)
    return tuple(tuple(component) for component in members.values() if len(component) > 1)


def descendants[Name](start: Name, arrows: Iterable[tuple[Name, Name]]) -> list[Name]:
    """List the other names that arrows lead to from `start`, nearest first."""
    children: dict[Name, list[Name]] = {}
    for source, target in arrows:
        children.setdefault(source, []).append(target)
    reached = [start]
    seen = {start}
    for name in reached:  # breadth first: the list grows as it is read
        new = [child for child in dict.fromkeys(children.get(name, ())) if child not in seen]
        reached += new
        seen.update(new)
    return reached[1:]
