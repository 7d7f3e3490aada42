"""What a summary says, laid out like lavaan's."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from semsyntax.data.sample import Sample
from semsyntax.output.report.directions import direction_notices
from semsyntax.output.report.document import Section, Summary, Table, TableRow
from semsyntax.plan.parts import Block
from semsyntax.posterior.centre import has_heavy_tails, typical
from semsyntax.posterior.estimates import Posterior, summary_columns
from semsyntax.posterior.results import Results
from semsyntax.support.arrays import Array
from semsyntax.support.diagnostics import Diagnostics, diagnose

_MEDIAN_MARK = "(m) "
# The title of each table, in the order of printing, by operator; the variances have a table to themselves.
_MOST_ADDED_ELEMENTS = 30
_TABLE_TITLES = {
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
    """Return the warning for a fit that did not converge, with its problems."""
    return f"The sampler did NOT converge: {'; '.join(diagnostics.problems)}. Do not rely on these estimates."


def summarize(
    results: Results, facts: dict[str, str], prob: float, edited: bool, added: Mapping[str, Array]
) -> Summary:
    """Lay out a fit's results. `facts` are its first lines, and `edited` says that the priors are unknown.

    `added` has the draws of what an edit added to the program.
    """
    posterior = results.posterior
    diagnostics = posterior.diagnostics
    estimates = posterior.estimates(standardized=False, prob=prob)
    estimates["std"] = [typical(draws) for draws in posterior.quantities(standardized=True)]
    if edited:
        estimates["prior"] = ""
    shown = _rows_to_show(posterior, estimates)
    facts = facts | _data_facts(results)
    facts |= {
        "Free parameters": str(len(posterior.plan.parameters)),
        "Largest R-hat": f"{diagnostics.max_rhat:.3f}",
        "Smallest ESS": f"{diagnostics.min_ess_bulk:,.0f} bulk, {diagnostics.min_ess_tail:,.0f} tail",
    }
    notices = tuple(_notices(results, edited))
    sections = (
        *_block_sections(results, shown, prob),
        Section((), (*_estimate_tables(shown[shown.op == ":="], set(), prob), *_added_tables(added, prob))),
    )
    return Summary(notices, facts, sections, tuple(_notes(posterior, shown)), estimates)


def _added_tables(added: Mapping[str, Array], prob: float) -> Iterator[Table]:
    """Yield a table of what an edit added to the program, without any long vector such as `log_lik`."""
    numbers = {name: draws for name, draws in added.items() if draws.ndim == 2}
    for name, draws in added.items():
        if draws.ndim > 2 and draws.shape[2] <= _MOST_ADDED_ELEMENTS and name != "log_lik":
            numbers |= {f"{name}[{index + 1}]": draws[..., index] for index in range(draws.shape[2])}
    varying = {name: draws for name, draws in numbers.items() if np.ptp(draws) > 0}
    if not varying:
        return
    figures = summary_columns({name: draws.ravel() for name, draws in varying.items()}, prob)
    diagnostics = diagnose(np.stack(list(varying.values()), axis=-1))
    rows = (
        TableRow(
            name, (*(f"{value:.3f}" for value in figures.loc[name]), f"{rhat:.3f}", f"{ess:.0f}"), short=name
        )
        for name, rhat, ess in zip(varying, diagnostics.rhat, diagnostics.ess_bulk, strict=True)
    )
    yield Table("Added by the Edit", (*_header(prob)[:4], "R-hat", "ESS"), tuple(rows))


def _rows_to_show(posterior: Posterior, estimates: pd.DataFrame) -> pd.DataFrame:
    """Return the estimates without the covariates' moments, and with a column that marks heavy tails."""
    heavy_tails = list(map(has_heavy_tails, posterior.quantities(standardized=False)))
    is_shown = [not cell.row.exo for cell in posterior.cells] + [True for _ in posterior.table.definitions]
    return estimates.assign(has_heavy_tails=heavy_tails)[is_shown]


def _notices(results: Results, edited: bool) -> Iterator[str]:
    """Yield what the reader must know before the estimates, starting with the verdict on convergence."""
    posterior = results.posterior
    plan, diagnostics = posterior.plan, posterior.diagnostics
    yield verdict(diagnostics) if diagnostics.problems else "semsyntax: the sampler converged"
    method = plan.family.approximation(plan)
    if method and not plan.prior_only:
        yield f"This posterior is approximate: it comes from the {method} likelihood."
    yield from direction_notices(posterior)
    if not edited and results.conflicts:
        yield "\n    ".join(["These priors conflict with the data:", *results.conflicts])
    if plan.prior_only:
        yield "These are draws from the PRIOR: the outcomes in the data were not used."


def _block_sections(results: Results, estimates: pd.DataFrame, prob: float) -> Iterator[Section]:
    """Yield a section for each block: its estimates, its R² and any tables that the family adds."""
    posterior = results.posterior
    r_squared = posterior.r_squared()
    for number, block in enumerate(posterior.plan.blocks, 1):
        predicted = {
            cell.row.target for cell in block.reported if cell.row.op in {"=~", "~"} and not cell.row.is_zero
        }
        tables = list(_estimate_tables(estimates[estimates.block == number], predicted, prob))
        if predicted:
            shares = r_squared[block.label] if block.label else r_squared
            if posterior.table.has_levels:
                shares = shares[block.structure.level]
            tables.append(_plain_table("R-Square", ("Estimate",), shares.to_frame()))
        for title, figures in results.summary_tables(block, prob).items():
            tables.append(_plain_table(title, _header(prob)[:4], figures))
        yield Section(_block_titles(posterior, block), tuple(tables))


def _block_titles(posterior: Posterior, block: Block) -> tuple[str, ...]:
    """Return the title of a block's group, if it is the group's first block, and of its level."""
    level = block.structure.level
    titles = []
    if block.label and level == 1:
        titles.append(f"Group {block.group} [{block.label}]")
    if posterior.table.has_levels:
        titles.append(f"Level {level} [{'within' if level == 1 else posterior.dataset.cluster}]")
    return tuple(titles)


def _notes(posterior: Posterior, estimates: pd.DataFrame) -> Iterator[str]:
    """Yield the notes that follow the tables."""
    plan = posterior.plan
    if estimates.has_heavy_tails.any():
        yield (
            f"{_MEDIAN_MARK}marks a median, where the tails are too heavy "
            "for a mean or an SD to say anything."
        )
    if constraints := posterior.table.constraints:
        texts = (
            f"{constraint.left_text} {constraint.operator} {constraint.right_text}"
            for constraint in constraints
        )
        yield f"Constraints, which hold in every draw: {'; '.join(texts)}."

    dropped = [term for block in plan.blocks for term in block.structure.dropped_covariances]
    if dropped:
        yield f"Fixed at zero because one of the two variances is zero: {', '.join(dropped)}."
    undefined = list(estimates.lhs[(estimates.op == ":=") & estimates["mean"].isna()])
    if undefined:
        yield f"Undefined in some draws (a root or log of a negative number?): {', '.join(undefined)}."
    free_rows = [parameter.cell.row for parameter in plan.parameters]
    covariates = dict.fromkeys(row.lhs for row in free_rows if row.exo and row.kind == "variance")
    if covariates:
        yield f"Covariates that are modelled as normal, given any others: {', '.join(covariates)}."
    added_rows = [row for block in plan.design.equations.blocks for row in block.added]
    products = dict.fromkeys(row.lhs for row in added_rows if not row.exo)
    if products:
        yield (
            "Products with an outcome in them, which covary freely with the other predictors: "
            f"{', '.join(products)}."
        )
    if not posterior.dataset.has_means and not plan.prior_only:
        yield "No sample_mean was given, so the intercepts are those of centred variables."


def _data_facts(results: Results) -> dict[str, str]:
    """Return the lines on the data by name: the cases in all and by group, and the rows left out."""
    dataset = results.posterior.dataset
    if results.plan.prior_only:
        return {}
    observations = _case_counts(dataset.case_samples)
    if dataset.index is None:
        observations += ", from summary statistics"
    facts = {"Observations": observations}
    if len(dataset.case_samples) > 1:
        for label, sample in zip(dataset.grouping.labels, dataset.case_samples, strict=True):
            facts[f"  {label}"] = _case_counts([sample])
    facts |= results.data_facts()
    # The rows are only counted, since an index often holds names or addresses, and summaries are passed on.
    left_out = [
        f"{count:,} {'row' if count == 1 else 'rows'} {reason}"
        for reason, count in dataset.left_out_counts.items()
    ]
    if left_out:
        facts["Left out"] = "; ".join(left_out)
    return facts


def _case_counts(samples: Sequence[Sample]) -> str:
    """Say how many cases the samples have and, if any are incomplete, how many patterns."""
    size = sum(sample.size for sample in samples)
    complete = sum(sample.complete_count for sample in samples)
    patterns = sum(len(sample.patterns) + bool(sample.complete_count) for sample in samples)
    if complete < size:
        return f"{size:,} ({complete:,} complete; {patterns:,} missing-data patterns)"
    return f"{size:,}"


def _plain_table(title: str, header: tuple[str, ...], figures: pd.DataFrame) -> Table:
    """Return a table of a frame's numbers with three decimals, named by its index."""
    lines = (
        TableRow(name, tuple(f"{number:.3f}" for number in numbers), short=f" {name}")
        for name, *numbers in figures.itertuples()
    )
    return Table(title, header, tuple(lines))


def _header(prob: float) -> tuple[str, ...]:
    """Return the header of a table of estimates whose intervals hold `prob`."""
    lower, upper = 50 - 50 * prob, 50 + 50 * prob
    return "Estimate", "Post.SD", f"{lower:.4g}%", f"{upper:.4g}%", "Std.all", "R-hat", "ESS", "Prior"


def _estimate_tables(estimates: pd.DataFrame, predicted: set[str], prob: float) -> tuple[Table, ...]:
    """Sort estimates into a table for each kind of term. `predicted` names the variables with residuals."""
    first_seen: dict[tuple[str, str], int] = {}
    for position, op_and_lhs in enumerate(zip(estimates.op, estimates.lhs, strict=True)):
        first_seen.setdefault(op_and_lhs, position)

    def rank(row: Any) -> int:
        """Bring the rows under one heading together. Variances have none, so they keep their order."""
        return 0 if row.lhs == row.rhs else first_seen[row.op, row.lhs]

    lines_by_kind: dict[str, list[TableRow]] = {kind: [] for kind in _TABLE_TITLES}
    for row in sorted(estimates.itertuples(), key=rank):
        kind = "variance" if row.op == "~~" and row.lhs == row.rhs else row.op
        lines_by_kind[kind].append(_table_row(row, kind, predicted))
    return tuple(
        Table(_TABLE_TITLES[kind], _header(prob), tuple(lines))
        for kind, lines in lines_by_kind.items()
        if lines
    )


def _table_row(row: Any, kind: str, predicted: set[str]) -> TableRow:
    """Lay out one row of the estimates. `kind` is its key in `_TABLE_TITLES`."""
    # As in lavaan, a dot marks a residual.
    dotted = predicted if kind in {"~~", "~1", "variance"} else ()
    lhs, rhs = (("." if name in dotted else " ") + name for name in (row.lhs, row.rhs))
    label = f" ({row.label})" if row.label and row.op != ":=" else ""
    if kind in {"=~", "<~", "~", "~~"}:
        term = f"{row.lhs} {row.op} {row.rhs}{label}"
        return TableRow(term, _cells(row), heading=f"{lhs} {row.op}", short=rhs + label)
    short = f"{lhs}|{row.rhs}{label}" if kind == "|" else lhs + label
    return TableRow(short[1:], _cells(row), short=short)


def _cells(row: Any) -> tuple[str, ...]:
    """Format one row of the estimates, with a text for each name in `_header`."""
    if row.sd == 0:  # a fixed value
        return _format_number(row.mean, abs(row.mean)), "", "", "", f"{row.std:.3f}", "", "", ""
    if row.has_heavy_tails:
        spread = (row.upper - row.lower) / 4
        median, lower, upper = (_format_number(value, spread) for value in (row.median, row.lower, row.upper))
        numbers = [_MEDIAN_MARK + median, "", lower, upper]
    else:
        numbers = [_format_number(value, row.sd) for value in (row.mean, row.sd, row.lower, row.upper)]
    return *numbers, f"{row.std:.3f}", f"{row.rhat:.3f}", f"{row.ess_bulk:.0f}", row.prior


def _format_number(value: float, spread: float) -> str:
    """Format a value with three decimals, or with more if its `spread` would otherwise print as zeros."""
    decimals = 1 - math.floor(math.log10(spread)) if 0 < spread < 0.005 else 3
    return f"{value:.{decimals}f}"
