"""Bayesian structural equation models: lavaan's syntax, compiled to Stan and JAGS."""

from importlib.metadata import version

from semsyntax.backend_comparison import compare_backends
from semsyntax.correlations import polychoric
from semsyntax.errors import ConvergenceWarning, ModelSyntaxError, SemError
from semsyntax.fit import Fit
from semsyntax.model import Model, cfa, growth, sem
from semsyntax.model_comparison import bayes_factor, compare

__version__ = version("semsyntax")
__all__ = [
    "ConvergenceWarning",
    "Fit",
    "Model",
    "ModelSyntaxError",
    "SemError",
    "bayes_factor",
    "cfa",
    "compare",
    "compare_backends",
    "growth",
    "polychoric",
    "sem",
]
