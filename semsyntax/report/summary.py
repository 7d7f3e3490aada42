"""The printed summary, laid out like lavaan's."""

import html
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.sample import Sample
from semsyntax.diagnostics import Diagnostics
from semsyntax.errors import listing
from semsyntax.posterior.effects import intraclass_correlations
from semsyntax.posterior.estimates import Posterior

_SECTIONS = {
    "=~": "Latent Variables",
    "<~": "Composites",
    "~": "Regressions",
    "~~": "Covariances",
    "~1": "Intercepts",
    "|": "Thresholds",
    "variance": "Variances",
    "~*~": "Scales",
    ":=": "Defined Parameters",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints like lavaan's summary. `Fit.estimates()` has the same figures as a table."""

    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.text)}</pre>"


def verdict(diagnostics: Diagnostics) -> str:
    return f"The sampler did NOT converge: {'; '.join(diagnostics.problems)}. Do not rely on these estimates."


def summarize(posterior: Posterior, facts: dict[str, str], conflicts: Sequence[str], prob: float) -> Summary:
    plan, diagnostics, dataset = posterior.plan, posterior.diagnostics, posterior.dataset
    table = posterior.estimates(standardized=False, prob=prob)
    table["std"] = [float(draws.mean()) for draws in posterior.quantities(standardized=True)]
    table = table[[not cell.row.exo for cell in posterior.cells] + [True] * len(posterior.table.definitions)]
    facts = facts | _data_facts(posterior)
    facts |= {
        "Free parameters": str(len(plan.parameters)),
        "Largest R-hat": f"{diagnostics.max_rhat:.3f}",
        "Smallest ESS": f"{diagnostics.min_ess_bulk:,.0f} bulk, {diagnostics.min_ess_tail:,.0f} tail",
    }
    lines = [verdict(diagnostics) if diagnostics.problems else "semsyntax: the sampler converged", ""]
    if plan.method == "pairwise" and not plan.prior_only:
        lines += ["This posterior is approximate: it comes from the pairwise likelihood.", ""]
    if conflicts:
        lines += ["These priors conflict with the data:", *(f"    {conflict}" for conflict in conflicts), ""]
    if plan.prior_only:
        lines += ["These are draws from the PRIOR: the outcomes in the data were not used.", ""]
    lines += [f"  {name:<16}  {fact}" for name, fact in facts.items()]
    r_squared = posterior.r_squared()
    for number, block in enumerate(plan.blocks, 1):
        level = block.structure.level
        if block.label and level == 1:
            lines += ["", "", f"Group {block.group} [{block.label}]:"]
        if plan.levels:
            lines += ["", "", f"Level {level} [{('within', dataset.cluster)[level - 1]}]:"]
        predicted = {
            cell.row.target for cell in block.reported if cell.row.op in {"=~", "~"} and not cell.row.is_zero
        }
        lines += _sections(table[table.block == number], predicted, prob)
        if predicted:
            shares, width = r_squared[block.label] if block.label else r_squared, max(map(len, predicted))
            shares = shares[level] if plan.levels else shares
            lines += [
                "",
                "R-Square:",
                *(f"    {name:<{width}}  {share:6.3f}" for name, share in shares.items()),
            ]
        if level > 1:
            lines += _intraclass(intraclass_correlations(posterior, prob).query(f"group == {block.group}"))
    lines += _sections(table[table.op == ":="], set(), prob)
    if constraints := posterior.table.constraints:
        texts = (f"    {c.left_text} {c.operator} {c.right_text}" for c in constraints)
        lines += ["", "Constraints, which hold in every draw:", *texts]
    notes = {
        "Fixed at zero because one of the two variances is zero": [
            term for block in plan.blocks for term in block.structure.dropped_covariances
        ],
        "Undefined in some draws (a root or log of a negative number?)": list(
            table.lhs[(table.op == ":=") & table["mean"].isna()]
        ),
        "Covariates that are modelled as jointly normal, not conditioned on": list(
            dict.fromkeys(p.cell.row.lhs for p in plan.parameters if p.cell.row.exo and p.kind == "intercept")
        ),
    }
    for note, names in notes.items():
        lines += ["", f"{note}: {', '.join(names)}."] if names else []
    if not dataset.has_means and not plan.prior_only:
        lines += ["", "No sample_mean was given, so the intercepts are those of centred variables."]
    return Summary("\n".join(lines))


def _data_facts(posterior: Posterior) -> dict[str, str]:
    dataset = posterior.dataset
    if posterior.plan.prior_only:
        return {}

    def counts(samples: Sequence[Sample]) -> str:
        size, complete = sum(s.size for s in samples), sum(s.complete_count for s in samples)
        patterns = sum(len(s.patterns) + bool(s.complete_count) for s in samples)
        return f"{size:,}" + f" ({complete:,} complete; {patterns:,} missing-data patterns)" * (
            complete < size
        )

    facts = {
        "Observations": counts(dataset.case_samples) + ", from summary statistics" * (dataset.index is None)
    }
    if len(dataset.case_samples) > 1:
        facts |= {
            f"  {label}": counts([s])
            for label, s in zip(dataset.grouping.labels, dataset.case_samples, strict=True)
        }
    if levels := posterior.plan.levels:
        sizes = [size for own in levels for size in np.bincount(own.cluster, minlength=own.between.data.size)]
        facts["Clusters"] = f"{len(sizes):,}, of {min(sizes):,} to {max(sizes):,} cases"
        if len(set().union(*dataset.clusters)) < len(sizes):
            facts["Clusters"] += "; a label that is in several groups is a separate cluster in each"
    left_out = [
        f"{len(at):,} row{'s' * (len(at) > 1)} {reason} (index {listing(dataset.require_cases('')[at])})"
        for reason, at in dataset.left_out.items()
    ]
    return facts | ({"Left out": "; ".join(left_out)} if left_out else {})


def _intraclass(table: pd.DataFrame) -> list[str]:
    width = table.variable.str.len().max()
    rows = (
        f"    {r.variable:<{width}}  {r.mean:6.3f}  ({r.lower:.3f} to {r.upper:.3f})"
        for r in table.itertuples()
    )
    return ["", "Intraclass Correlations:", *rows]


def _sections(table: pd.DataFrame, predicted: set[str], prob: float) -> Iterator[str]:
    sections: dict[str, list[Sequence[str]]] = {op: [] for op in _SECTIONS}
    headings: dict[str, str] = {}
    first_seen = {
        key: index for index, key in reversed(list(enumerate(zip(table.op, table.lhs, strict=True))))
    }
    for row in sorted(
        table.itertuples(), key=lambda row: 0 if row.lhs == row.rhs else first_seen[row.op, row.lhs]
    ):
        op = "variance" if row.op == "~~" and row.lhs == row.rhs else row.op
        # As in lavaan, a dot marks a residual.
        dotted = predicted if op in {"~~", "~1", "variance"} else ()
        lhs, rhs = (("." if name in dotted else " ") + name for name in (row.lhs, row.rhs))
        has_two_sides = op in {"=~", "<~", "~", "~~"}
        if has_two_sides and headings.get(op) != lhs:
            headings[op] = lhs
            sections[op].append([f" {lhs} {row.op}"])
        lhs += f"|{row.rhs}" * (op == "|")
        label = f" ({row.label})" if row.label and row.op != ":=" else ""
        sections[op].append([f"   {rhs if has_two_sides else lhs}{label}", *_figures(row)])

    header = [
        "",
        "Estimate",
        "Post.SD",
        f"{50 - 50 * prob:.4g}%",
        f"{50 + 50 * prob:.4g}%",
        "Std.all",
        "R-hat",
        "ESS",
    ]
    every = [header, *(row for rows in sections.values() for row in rows if len(row) > 1)]
    widths = [max(len(row[column]) for row in every) for column in range(len(header))]
    for title, rows in zip(_SECTIONS.values(), sections.values(), strict=True):
        if rows:
            yield from ("", f"{title}:")
            for cells in ([*header, "Prior"], *rows):
                figures = (cell.rjust(width) for cell, width in zip(cells[1:], widths[1:], strict=False))
                yield "  ".join([cells[0].ljust(widths[0]), *figures, *cells[len(header) :]]).rstrip()


def _figures(row: Any) -> list[str]:
    if row.sd == 0:
        return [_number(row.mean, abs(row.mean)), "", "", "", f"{row.std:.3f}", "", ""]
    numbers = [_number(value, row.sd) for value in (row.mean, row.sd, row.lower, row.upper)]
    return [*numbers, f"{row.std:.3f}", f"{row.rhat:.3f}", f"{row.ess_bulk:.0f}", row.prior]


def _number(value: float, precision: float) -> str:
    """Three decimals, or more where small units would print as zeros."""
    decimals = 1 - math.floor(math.log10(precision)) if 0 < precision < 0.005 else 3
    return f"{value:.{decimals}f}"
