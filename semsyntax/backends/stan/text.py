"""Reads the text of a Stan program, with no toolchain."""

import re
from collections import Counter
from collections.abc import Collection

_COMMENTS = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
# In text with no white space: what adds to `lprior`, what defines or fills a `prior_*`, and any `~` or
# `target += *_lpdf(...)`. The last two give priors only if they use no data.
_DENSITIES = re.compile(
    r"(?<=[;{}])((lprior\+=|target\+=\w+_lu?pdf\(|(real|matrix\[[\d,]+\])?prior_)[^;{}]*|[^;{}]*~[^;{}]*);"
)
# The words that cannot name a variable.
KEYWORDS = frozenset(
    """for in while repeat until if then else true false target struct typedef export auto extern var static
    functions data transformed parameters model generated quantities profile return break continue void
    reject fatal_error print lower upper offset multiplier jacobian truncate int real complex vector
    row_vector matrix complex_vector complex_row_vector complex_matrix array tuple ordered positive_ordered
    simplex unit_vector sum_to_zero_vector sum_to_zero_matrix cholesky_factor_corr cholesky_factor_cov
    corr_matrix cov_matrix column_stochastic_matrix row_stochastic_matrix""".split()  # noqa: SIM905
)


def without_comments(source: str) -> str:
    """Return a program's text with its comments taken out."""
    return _COMMENTS.sub("", source)


def words_in(source: str) -> set[str]:
    """Return the identifiers and other words of a program, outside its comments."""
    return set(re.findall(r"\w+", without_comments(source)))


def data_names(source: str) -> set[str]:
    """Return the names that a program's data block declares."""
    block = re.search(r"(?:^|\})\s*data\s*\{([^}]*)", without_comments(source))
    return set(re.findall(r"(\w+)\s*;", block[1])) if block else set()


def without_unused(source: str, names: Collection[str]) -> str:
    """Drop the declarations of those of these numbers and vectors that nothing else uses."""
    while True:
        counts = Counter(re.findall(r"\w+", without_comments(source)))
        unused = "|".join(name for name in names if counts[name] == 1)
        shorter = re.sub(
            rf"(?m)^ *(real|vector\[\d+\]) ({unused})( =[^;]*)?;.*\n( {{4,}}//.*\n)*", "", source
        )
        if shorter == source:
            return source
        source = shorter


def same_likelihood(first: str, second: str) -> bool:
    """Say whether two programs differ only in comments, layout and the statements that give priors."""
    return _without_priors(first) == _without_priors(second)


def _without_priors(source: str) -> str:
    """Return a program's text with no comments, no white space and no statements that give priors."""
    data = {name for name in data_names(source) if not name.startswith("prior_")}

    def unless_prior(statement: re.Match[str]) -> str:
        return statement[0] if data & words_in(statement[0]) else ""

    return _DENSITIES.sub(unless_prior, re.sub(r"\s+", "", without_comments(source)))
