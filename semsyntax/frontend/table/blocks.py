"""Gives each group and level its terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from semsyntax.errors import ModelSyntaxError, SemError
from semsyntax.frontend.syntax.modifiers import MAX_GROUPS, merge
from semsyntax.frontend.syntax.tree import Section, Syntax, Term
from semsyntax.frontend.table.roles import find_roles


@dataclass(frozen=True)
class BlockTerms:
    group: int
    level: int
    terms: tuple[Term, ...]  # one for each parameter, with the modifiers of this group alone


def written_groups(syntax: Syntax) -> tuple[str, ...]:
    return tuple(dict.fromkeys(section.group.label for section in syntax.sections if section.group))


def split_blocks(syntax: Syntax, groups: Sequence[str]) -> list[BlockTerms]:
    if len(groups) > MAX_GROUPS:
        raise SemError(f"There are {len(groups):,} groups; the limit is {MAX_GROUPS}.")
    position = _variable_order(syntax.sections)
    sections = [
        replace(section, terms=_merge_repeats(section.terms, position)) for section in syntax.sections
    ]

    blocks = []
    for group, own in enumerate(_by_group(sections, written_groups(syntax), groups), 1):
        for level, section in enumerate(_by_level(own, sections), 1):
            count = 1 if section.group else max(len(groups), 1)
            blocks.append(BlockTerms(group, level, tuple(_for_group(t, group, count) for t in section.terms)))
    return blocks


def _variable_order(sections: Sequence[Section]) -> dict[str, int]:
    """lavaan's order over all blocks. With groups and levels, an outcome takes no place as a predictor."""
    outcomes = {t.lhs for s in sections if s.group and s.level for t in s.terms if t.op == "~"}
    roles = [
        find_roles([replace(t, rhs=t.lhs) if t.op == "~" and t.rhs in outcomes else t for t in section.terms])
        for section in sections
    ]
    names = [name for found in roles for name in found.latent]
    names += [name for found in roles for name in found.observed]
    return {name: index for index, name in enumerate(dict.fromkeys(names))}


def _by_group(sections: list[Section], written: Sequence[str], groups: Sequence[str]) -> list[list[Section]]:
    """Blocks go to groups by label if every label is a group's, and otherwise by position."""
    if not sections[0].group:
        return [sections] * max(len(groups), 1)
    if len(written) != max(len(groups), 1):
        message = f"The model has {len(written)} 'group:' blocks, for {_count(len(groups))}."
        raise ModelSyntaxError(message, sections[0].group.place)
    labels = groups if set(written) == set(groups) else written
    return [[s for s in sections if s.group and s.group.label == label] for label in labels]


def _by_level(own: list[Section], every: list[Section]) -> list[Section]:
    headers = list(dict.fromkeys(section.level for section in every if section.level))
    if not headers:
        return own
    if len(headers) > 2:
        raise ModelSyntaxError("A third level is not supported.", headers[2].place)
    if len(own) < 2:
        message = "A two-level model needs two 'level:' blocks, in every group."
        raise ModelSyntaxError(message, own[0].terms[0].lhs_place)
    # Where the labels say which level is which, the order in which they are written does not matter.
    rank = {"1": 0, "within": 0, "2": 1, "between": 1}
    if {rank.get(header.label.lower()) for header in headers} == {0, 1}:
        headers.sort(key=lambda header: rank[header.label.lower()])
    return [section for header in headers for section in own if section.level == header]


def _merge_repeats(terms: Sequence[Term], position: dict[str, int]) -> tuple[Term, ...]:
    """One term for each parameter, with covariances turned to follow the order of the variables."""
    merged: dict[tuple[str, str, str], Term] = {}
    for term in terms:
        if term.op == "~~" and position[term.lhs] > position[term.rhs]:
            term = replace(term, lhs=term.rhs, rhs=term.lhs)
        key = (term.lhs, term.op, term.rhs)
        if key in merged:
            term = replace(merged[key], modifiers=merge(merged[key].modifiers, term.modifiers, term.place))
        merged[key] = term
    return tuple(merged.values())


def _for_group(term: Term, group: int, count: int) -> Term:
    if len(term.modifiers) == 1:
        return term
    if len(term.modifiers) != count:
        raise ModelSyntaxError(
            f"This term has {len(term.modifiers)} values, for {_count(count)}.", term.place
        )
    return replace(term, modifiers=(term.modifiers[group - 1],))


def _count(groups: int) -> str:
    return f"{groups} groups" if groups > 1 else "one group"
