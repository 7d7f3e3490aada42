"""The printed summary, laid out like lavaan's."""

import html
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from semsyntax.diagnostics import Diagnostics
from semsyntax.posterior.estimates import Posterior

_SECTIONS = (
    "Latent Variables",
    "Regressions",
    "Covariances",
    "Intercepts",
    "Variances",
    "Defined Parameters",
)
_SECTION_OF = {"=~": 0, "~": 1, "~~": 2, "~1": 3, ":=": 5}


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


def summarize(posterior: Posterior, facts: dict[str, str], prob: float) -> Summary:
    block, diagnostics = posterior.plan.block, posterior.diagnostics
    table = posterior.estimates(standardized=False, prob=prob)
    table["std"] = [float(draws.mean()) for draws in posterior.quantities(standardized=True)]
    table["exo"] = [cell.row.exo for cell in block.cells] + [False] * len(posterior.definitions)
    facts = facts | {
        "Observations": f"{block.data.size:,}",
        "Free parameters": str(len(posterior.plan.parameters)),
        "Largest R-hat": f"{diagnostics.max_rhat:.3f}",
        "Smallest ESS": f"{diagnostics.min_ess_bulk:,.0f} bulk, {diagnostics.min_ess_tail:,.0f} tail",
    }
    lines = [verdict(diagnostics) if diagnostics.problems else "semsyntax: the sampler converged", ""]
    lines += [f"  {name:<18}{fact}" for name, fact in facts.items()]
    lines += _sections(table, {block.names[path.target] for path in block.paths}, prob)
    if len(r_squared := posterior.r_squared()):
        width = max(map(len, r_squared.index))
        lines += [
            "",
            "R-Square:",
            *(f"    {name:<{width}}  {share:6.3f}" for name, share in r_squared.items()),
        ]
    if dropped := block.structure.dropped_covariances:
        lines += ["", f"Fixed at zero because one of the two variances is zero: {', '.join(dropped)}."]
    if undefined := table.lhs[(table.op == ":=") & table["mean"].isna()].tolist():
        lines += [
            "",
            f"Undefined in some draws (a root or log of a negative number?): {', '.join(undefined)}.",
        ]
    return Summary("\n".join(lines))


def _sections(table: pd.DataFrame, predicted: set[str], prob: float) -> Iterator[str]:
    sections: list[list[Sequence[str]]] = [[] for _ in _SECTIONS]
    headings: dict[int, str] = {}
    shown = table[~table.exo]
    first_seen = {
        key: index for index, key in reversed(list(enumerate(zip(shown.op, shown.lhs, strict=True))))
    }
    for row in sorted(
        shown.itertuples(), key=lambda row: 0 if row.lhs == row.rhs else first_seen[row.op, row.lhs]
    ):
        index = 4 if row.op == "~~" and row.lhs == row.rhs else _SECTION_OF[row.op]
        # As in lavaan, a dot marks a residual.
        lhs, rhs = (
            ("." if index in (2, 3, 4) and name in predicted else " ") + name for name in (row.lhs, row.rhs)
        )
        if index < 3 and headings.get(index) != lhs:
            headings[index] = lhs
            sections[index].append([f" {lhs} {row.op}"])
        label = f" ({row.label})" if row.label and row.op != ":=" else ""
        sections[index].append([f"   {rhs if index < 3 else lhs}{label}", *_figures(row)])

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
    every = [header, *(row for rows in sections for row in rows if len(row) > 1)]
    widths = [max(len(row[column]) for row in every) for column in range(len(header))]
    for title, rows in zip(_SECTIONS, sections, strict=True):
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
