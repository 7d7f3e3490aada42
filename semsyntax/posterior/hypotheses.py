"""The posterior probability of comparisons among labels."""

import numpy as np

from semsyntax.errors import ModelSyntaxError, SemError
from semsyntax.frontend.syntax.expressions import evaluate
from semsyntax.frontend.syntax.parser import parse_statements
from semsyntax.frontend.syntax.tree import Header
from semsyntax.posterior.estimates import Posterior

_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


def probability(posterior: Posterior, hypothesis: str, standardized: bool) -> float:
    """Return the share of draws in which every comparison of a hypothesis holds.

    One false comparison settles a draw, whatever the others are, so "a > 0 & log(a) < 1" has an answer.
    """
    statements = parse_statements(hypothesis.replace("&", ";")) if isinstance(hypothesis, str) else None
    if not statements:
        raise SemError(f"A hypothesis is a string such as 'a*b > 0', not {hypothesis!r}.")
    draws_by_name = posterior.named(posterior.quantities(standardized))
    fails = np.zeros(posterior.stated.shape[:2], dtype=bool)
    undefined = np.zeros_like(fails)
    for statement in statements:
        if isinstance(statement, Header) or statement.operator not in _COMPARISONS:
            message = "A hypothesis compares with < or >. For an equality, use a Bayes factor or an interval."
            raise ModelSyntaxError(message, statement.place)
        left = evaluate(statement.left, draws_by_name)
        right = evaluate(statement.right, draws_by_name)
        lacks_value = np.isnan(left) | np.isnan(right)
        fails |= ~_COMPARISONS[statement.operator](left, right) & ~lacks_value
        undefined |= lacks_value
    if count := np.count_nonzero(undefined & ~fails):
        raise SemError(
            f"{hypothesis!r} is undefined in {count:,} of {fails.size:,} draws (a root or log of a negative "
            "number?). To count those as false, add the condition that they break, "
            "as in 'a > 0 & log(a) < 1'."
        )
    return float((~fails).mean())
