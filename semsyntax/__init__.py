"""Bayesian structural equation models: lavaan's syntax, compiled to Stan and JAGS."""

from importlib.metadata import version

from semsyntax.errors import ConvergenceWarning, ModelSyntaxError, SemError
from semsyntax.fit import Fit
from semsyntax.model import Model, cfa, growth, sem

__version__ = version("semsyntax")
__all__ = ["ConvergenceWarning", "Fit", "Model", "ModelSyntaxError", "SemError", "cfa", "growth", "sem"]
