"""Gives each group and level its terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from semsyntax.errors import ModelSyntaxError, SemError
from semsyntax.frontend.syntax.modifiers import MAX_GROUPS, merge_modifiers
from semsyntax.frontend.syntax.tree import Section, Syntax, Term
from semsyntax.frontend.table.roles import find_roles


@dataclass(frozen=True)
class BlockTerms:
    """The written terms of one group and level, both of which count from 1."""

    group: int
    level: int
    terms: tuple[Term, ...]  # one for each parameter, with the modifiers of this group alone


def written_groups(syntax: Syntax) -> tuple[str, ...]:
    """Return the labels of the syntax's `group:` lines, in order and without repeats."""
    return tuple(dict.fromkeys(section.group.label for section in syntax.sections if section.group))


def split_blocks(syntax: Syntax, groups: Sequence[str]) -> list[BlockTerms]:
    """Return the terms of each block, ordered by group and then by level."""
    if len(groups) > MAX_GROUPS:
        raise SemError(f"There are {len(groups):,} groups; the limit is {MAX_GROUPS}.")
    position = _variable_order(syntax.sections)
    sections = [
        replace(section, terms=_merge_repeats(section.terms, position)) for section in syntax.sections
    ]

    blocks = []
    for group, group_sections in enumerate(_by_group(sections, written_groups(syntax), groups), 1):
        for level, section in enumerate(_by_level(group_sections, sections), 1):
            group_count = 1 if section.group else max(len(groups), 1)
            terms = tuple(_for_group(term, group, group_count) for term in section.terms)
            blocks.append(BlockTerms(group, level, terms))
    return blocks


def _variable_order(sections: Sequence[Section]) -> dict[str, int]:
    """Return each variable's position in lavaan's order over all blocks.

    With both groups and levels, an outcome takes no place as a predictor.
    """
    outcomes: set[str] = set()
    for section in sections:
        if section.group and section.level:
            outcomes.update(term.lhs for term in section.terms if term.op == "~")
    latent: list[str] = []
    observed: list[str] = []
    for section in sections:
        terms = [
            replace(term, rhs=term.lhs) if term.op == "~" and term.rhs in outcomes else term
            for term in section.terms
        ]
        roles = find_roles(terms)
        latent += roles.latent
        observed += roles.observed
    return {name: index for index, name in enumerate(dict.fromkeys(latent + observed))}


def _by_group(sections: list[Section], written: Sequence[str], groups: Sequence[str]) -> list[list[Section]]:
    """Return each group's sections.

    Sections go to groups by label if every label is a group's, and otherwise by position.
    """
    if not sections[0].group:
        return [sections] * max(len(groups), 1)
    if len(written) != max(len(groups), 1):
        message = f"The model has {len(written)} 'group:' blocks, for {_groups_in_words(len(groups))}."
        raise ModelSyntaxError(message, sections[0].group.place)
    labels = groups if set(written) == set(groups) else written
    return [
        [section for section in sections if section.group and section.group.label == label]
        for label in labels
    ]


def _by_level(group_sections: list[Section], all_sections: list[Section]) -> list[Section]:
    """Return one group's sections in the order of their levels."""
    headers = list(dict.fromkeys(section.level for section in all_sections if section.level))
    if not headers:
        return group_sections
    if len(headers) > 2:
        raise ModelSyntaxError("A third level is not supported.", headers[2].place)
    if len(group_sections) < 2:
        message = "A two-level model needs two 'level:' blocks, in every group."
        raise ModelSyntaxError(message, group_sections[0].terms[0].lhs_place)
    # Where the labels say which level is which, the order in which they are written does not matter.
    rank = {"1": 0, "within": 0, "2": 1, "between": 1}
    if {rank.get(header.label.lower()) for header in headers} == {0, 1}:
        headers.sort(key=lambda header: rank[header.label.lower()])
    return [section for header in headers for section in group_sections if section.level == header]


def _merge_repeats(terms: Sequence[Term], position: dict[str, int]) -> tuple[Term, ...]:
    """Return one term for each parameter, with covariances turned to follow the order of the variables."""
    merged: dict[tuple[str, str, str], Term] = {}
    for term in terms:
        if term.op == "~~" and position[term.lhs] > position[term.rhs]:
            term = replace(term, lhs=term.rhs, rhs=term.lhs)
        key = (term.lhs, term.op, term.rhs)
        if key in merged:
            modifiers = merge_modifiers(merged[key].modifiers, term.modifiers, term.place)
            term = replace(merged[key], modifiers=modifiers)
        merged[key] = term
    return tuple(merged.values())


def _for_group(term: Term, group: int, group_count: int) -> Term:
    """Return the term with one group's modifiers alone."""
    if len(term.modifiers) == 1:
        return term
    if len(term.modifiers) != group_count:
        raise ModelSyntaxError(
            f"This term has {len(term.modifiers)} values, for {_groups_in_words(group_count)}.", term.place
        )
    return replace(term, modifiers=(term.modifiers[group - 1],))


def _groups_in_words(count: int) -> str:
    return f"{count} groups" if count > 1 else "one group"
