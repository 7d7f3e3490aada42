"""What a summary says, laid out like lavaan's."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from semsyntax.data.sample import Sample
from semsyntax.output.report.directions import direction_notices
from semsyntax.output.report.document import Section, Summary, Table, TableRow
from semsyntax.posterior.centre import has_heavy_tails, typical
from semsyntax.posterior.estimates import Posterior
from semsyntax.posterior.results import Results
from semsyntax.support.diagnostics import Diagnostics

_MEDIAN = "(m) "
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


def verdict(diagnostics: Diagnostics) -> str:
    return f"The sampler did NOT converge: {'; '.join(diagnostics.problems)}. Do not rely on these estimates."


def summarize(results: Results, facts: dict[str, str], prob: float, edited: bool) -> Summary:
    """Lay out a fit's results. `facts` are its first lines, and `edited` says that the priors are unknown."""
    posterior = results.posterior
    plan, diagnostics = posterior.plan, posterior.diagnostics
    table = posterior.estimates(standardized=False, prob=prob)
    table["std"] = [typical(draws) for draws in posterior.quantities(standardized=True)]
    table["prior"] = "" if edited else table.prior
    shown = table.assign(heavy=list(map(has_heavy_tails, posterior.quantities(standardized=False))))
    shown = shown[[not cell.row.exo for cell in posterior.cells] + [True] * len(posterior.table.definitions)]
    facts = facts | _data_facts(results)
    facts |= {
        "Free parameters": str(len(plan.parameters)),
        "Largest R-hat": f"{diagnostics.max_rhat:.3f}",
        "Smallest ESS": f"{diagnostics.min_ess_bulk:,.0f} bulk, {diagnostics.min_ess_tail:,.0f} tail",
    }
    notices = [verdict(diagnostics) if diagnostics.problems else "semsyntax: the sampler converged"]
    if (method := plan.family.approximation(plan)) and not plan.prior_only:
        notices.append(f"This posterior is approximate: it comes from the {method} likelihood.")
    notices += direction_notices(posterior)
    if not edited and results.conflicts:
        notices.append("\n    ".join(["These priors conflict with the data:", *results.conflicts]))
    if plan.prior_only:
        notices.append("These are draws from the PRIOR: the outcomes in the data were not used.")
    sections = [
        *_block_sections(results, shown, prob),
        Section((), _tables(shown[shown.op == ":="], set(), prob)),
    ]
    return Summary(tuple(notices), facts, tuple(sections), tuple(_notes(posterior, shown)), table)


def _block_sections(results: Results, table: pd.DataFrame, prob: float) -> Iterator[Section]:
    posterior = results.posterior
    plan, r_squared = posterior.plan, posterior.r_squared()
    for number, block in enumerate(plan.blocks, 1):
        level = block.structure.level
        titles = [f"Group {block.group} [{block.label}]"] * bool(block.label and level == 1)
        titles += [
            f"Level {level} [{('within', posterior.dataset.cluster)[level - 1]}]"
        ] * posterior.table.has_levels
        predicted = {
            cell.row.target for cell in block.reported if cell.row.op in {"=~", "~"} and not cell.row.is_zero
        }
        tables = list(_tables(table[table.block == number], predicted, prob))
        if predicted:
            shares = r_squared[block.label] if block.label else r_squared
            shares = shares[level] if posterior.table.has_levels else shares
            tables.append(_plain_table("R-Square", ("Estimate",), shares.to_frame()))
        for title, figures in results.summary_tables(block, prob).items():
            tables.append(_plain_table(title, _header(prob)[:4], figures))
        yield Section(tuple(titles), tuple(tables))


def _notes(posterior: Posterior, table: pd.DataFrame) -> Iterator[str]:
    plan = posterior.plan
    if table.heavy.any():
        yield f"{_MEDIAN}marks a median, where the tails are too heavy for a mean or an SD to say anything."
    if constraints := posterior.table.constraints:
        texts = (f"{c.left_text} {c.operator} {c.right_text}" for c in constraints)
        yield f"Constraints, which hold in every draw: {'; '.join(texts)}."
    notes = {
        "Fixed at zero because one of the two variances is zero": [
            term for block in plan.blocks for term in block.structure.dropped_covariances
        ],
        "Undefined in some draws (a root or log of a negative number?)": list(
            table.lhs[(table.op == ":=") & table["mean"].isna()]
        ),
        "Covariates that are modelled as normal, given any others": list(
            dict.fromkeys(p.cell.row.lhs for p in plan.parameters if p.cell.row.exo and p.kind == "variance")
        ),
        "Products with an outcome in them, which covary freely with the other predictors": list(
            dict.fromkeys(
                row.lhs for block in plan.design.equations.blocks for row in block.added if not row.exo
            )
        ),
    }
    yield from (f"{note}: {', '.join(names)}." for note, names in notes.items() if names)
    if not posterior.dataset.has_means and not plan.prior_only:
        yield "No sample_mean was given, so the intercepts are those of centred variables."


def _data_facts(results: Results) -> dict[str, str]:
    dataset = results.posterior.dataset
    if results.plan.prior_only:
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
    facts |= results.data_facts()
    # Counts only: an index often holds names or addresses, and summaries are passed on.
    left_out = [
        f"{count:,} {'row' if count == 1 else 'rows'} {reason}"
        for reason, count in dataset.left_out_counts.items()
    ]
    return facts | ({"Left out": "; ".join(left_out)} if left_out else {})


def _plain_table(title: str, header: tuple[str, ...], figures: pd.DataFrame) -> Table:
    lines = (
        TableRow(name, tuple(f"{x:.3f}" for x in row), short=f" {name}")
        for name, *row in figures.itertuples()
    )
    return Table(title, header, tuple(lines))


def _header(prob: float) -> tuple[str, ...]:
    limits = (f"{50 + side * 50 * prob:.4g}%" for side in (-1, 1))
    return "Estimate", "Post.SD", *limits, "Std.all", "R-hat", "ESS", "Prior"


def _tables(table: pd.DataFrame, predicted: set[str], prob: float) -> tuple[Table, ...]:
    lines: dict[str, list[TableRow]] = {op: [] for op in _SECTIONS}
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
        label = f" ({row.label})" if row.label and row.op != ":=" else ""
        if op in {"=~", "<~", "~", "~~"}:
            lines[op].append(
                TableRow(f"{row.lhs} {op} {row.rhs}{label}", _figures(row), f"{lhs} {op}", rhs + label)
            )
        else:
            short = lhs + f"|{row.rhs}" * (op == "|") + label
            lines[op].append(TableRow(short[1:], _figures(row), short=short))
    return tuple(Table(_SECTIONS[op], _header(prob), tuple(own)) for op, own in lines.items() if own)


def _figures(row: Any) -> tuple[str, ...]:
    if row.sd == 0:
        return _number(row.mean, abs(row.mean)), "", "", "", f"{row.std:.3f}", "", "", ""
    if row.heavy:
        median, lower, upper = (
            _number(x, (row.upper - row.lower) / 4) for x in (row.median, row.lower, row.upper)
        )
        numbers = [_MEDIAN + median, "", lower, upper]
    else:
        numbers = [_number(value, row.sd) for value in (row.mean, row.sd, row.lower, row.upper)]
    return *numbers, f"{row.std:.3f}", f"{row.rhat:.3f}", f"{row.ess_bulk:.0f}", row.prior


def _number(value: float, precision: float) -> str:
    """Three decimals, or more where small units would print as zeros."""
    decimals = 1 - math.floor(math.log10(precision)) if 0 < precision < 0.005 else 3
    return f"{value:.{decimals}f}"
