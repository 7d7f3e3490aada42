"""Explains each kind of working node of a JAGS program, in a comment where the first of them appears."""

import re
from collections.abc import Iterable, Mapping

from semsyntax.backends.symbols import Line

# By the purpose that starts a node's name. {} stands for the name of the first such node.
_MEANINGS = {
    "centred": "{} is an intercept with each predictor measured from an origin near its mean, which mixes "
    "faster. The intercept on lavaan's scale follows from it below.",
    "origin": "{} is an origin: a point near a variable's mean, from which it is measured. A latent "
    "variable's node holds the variable less its origin.",
    "working_mean": "{} is a working parameter, which the data do not identify and which cancels from the "
    "results. It is added to a factor in every case, so that all the intercepts can move together.",
    "phantom": "{} is a phantom variable: the part of a residual that no earlier residual predicts. "
    "Residuals covary by loading on such phantoms, so every node is a univariate normal.",
    "unique": "{} is the variance of a residual given the earlier residuals that it covaries with. It "
    "follows below from the SDs and correlations.",
    "weight": "{} is a residual's loading on a phantom, which also follows from the SDs and correlations.",
    "prec": "{} is a residual precision, 1 / variance.",
    "rate": "{} is a working parameter. This mixture of gammas gives the SD its half-t prior, in a form "
    "that JAGS can sample directly (Huang and Wand 2013).",
    "zero": "{} is an observed zero. Its probability multiplies the posterior by a factor that no "
    "variable's own distribution gives.",
}


class Glossary:
    """Inserts the explanations into a program's statements, which it must be given in their printed order.

    `purposes` has the purpose of each working node, by its name.
    """

    def __init__(self, purposes: Mapping[str, str]) -> None:
        self._purposes = purposes
        self._unexplained = set(_MEANINGS)

    def explained(self, statements: Iterable[Line]) -> list[Line]:
        """Return the statements, with a comment before any that has the first node of its kind."""
        lines: list[Line] = []
        for statement in statements:
            for name in re.findall(r"\w+", statement[0]):
                purpose = self._purposes.get(name)
                if purpose in self._unexplained:
                    self._unexplained.remove(purpose)
                    lines.append(("", _MEANINGS[purpose].format(name)))
            lines.append(statement)
        return lines
