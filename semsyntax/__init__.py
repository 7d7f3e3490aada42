"""Bayesian structural equation models: lavaan's syntax, compiled to Stan and JAGS."""

from importlib.metadata import version

from semsyntax import datasets
from semsyntax.data.files import read_data
from semsyntax.errors import ConvergenceWarning, ModelSyntaxError, SemError
from semsyntax.fit import Fit, load
from semsyntax.model import Model, cfa, growth, sem
from semsyntax.workflows.backend_comparison import compare_backends
from semsyntax.workflows.model_comparison import bayes_factor, compare, plot_comparison
from semsyntax.workflows.polychoric import polychoric
from semsyntax.workflows.simulation import simulate
from semsyntax.workflows.studies import fit_many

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
    "datasets",
    "fit_many",
    "growth",
    "load",
    "plot_comparison",
    "polychoric",
    "read_data",
    "sem",
    "simulate",
]
