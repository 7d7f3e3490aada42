"""The shared binding: one precompiled program, with the model as its data."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

from semsyntax.analysis.structure import Form
from semsyntax.backends.stan.binding import Binding, prior_term, sample_data
from semsyntax.backends.stan.layout import Conditions, Entry, Layout, Matrix
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Cell, Plan
from semsyntax.priors.families import FAMILIES
from semsyntax.priors.prior import POWERS
from semsyntax.resources import render

_FUNCTIONS = (
    "pseudo_cases",
    "lower_cholesky",
    "correlations",
    "lkj_kernel",
    "normal_cases",
    "integrate_factors",
)
# The program has one vectorized statement for each (family, stretched).
_PRIORS = {name: (name, False) for name in FAMILIES if name != "lkj"} | {"stretched_beta": ("beta", True)}
_PRIOR_ARGUMENTS = {
    name: [f"{name}_{a}" for a in FAMILIES[family].arguments] for name, (family, _) in _PRIORS.items()
}
_INTEGER_ARRAYS = (
    *("varying", "latent", "observed", "psi_block", "psi_block_end"),
    *("Lambda_at", "B_at", "Nu_at", "Alpha_at", "Psi_at", "Theta_at", "psi_at", "theta_at"),
    *("soft_at", "variance_at", "covariance_at", "row_variance_at", "col_variance_at"),
    *("partial_at", "partial_row", "partial_col", "partial_end"),
    *("shift_at", "slope_at", "origin_at", "shift_end"),
    *("joint_at", "joint_size", "joint_end"),
    *(f"{name}_at" for name in _PRIORS),
)
_REAL_ARRAYS = (
    "known",
    "knee",
    "variance_power",
    "joint_lkj",
    *(a for names in _PRIOR_ARGUMENTS.values() for a in names),
)


@cache
def source() -> str:
    return render(
        "stan/shared.stan.j2",
        known=None,
        functions=_FUNCTIONS,
        conditions=Conditions._fields,
        arrays=dict.fromkeys(_INTEGER_ARRAYS, "int") | dict.fromkeys(_REAL_ARRAYS, "real"),
        varying="[:, varying]",
        priors={
            name: prior_term(family, stretched, f"stated[{name}_at]", _PRIOR_ARGUMENTS[name], f"n_{name}_at")
            for name, (family, stretched) in _PRIORS.items()
        },
    )


def bind(plan: Plan, form: Form, coordinates: Coordinates) -> Binding:
    layout, values = Layout(plan.block, form), _Values(plan)
    arrays: dict[str, Sequence[float]] = {
        **{name: _from_one(positions) for name, positions in layout.index_arrays.items()},
        "psi_block": _from_one(member for members in layout.psi_blocks for member in members),
        "psi_block_end": _ends(layout.psi_blocks),
        **{
            f"{name}_at": values.of_matrix(m) if layout.present(name) else []
            for name, m in layout.matrices.items()
        },
        **{
            f"{name.lower()}_at": [values.at(entry) for entry in layout.variances(name)]
            for name in ("Psi", "Theta")
        },
        **_covariance_arrays(plan, values),
        **_shift_arrays(plan, values),
        **_prior_arrays(plan),
        "soft_at": _from_one(coordinates.soft),
        "knee": coordinates.knees.tolist(),
        "known": values.known,
    }
    data: dict[str, Any] = {
        "K": len(plan.parameters),
        "lower_bound": coordinates.lower,
        "upper_bound": coordinates.upper,
        **sample_data(plan.block),
        **layout.sizes,
        **{name: int(holds) for name, holds in layout.conditions._asdict().items()},
        **arrays,
        **{f"n_{name}": len(array) for name, array in arrays.items()},
    }
    return Binding(source(), data, coordinates, lambda sampled: {"sampled": sampled})


class _Values:
    """Positions in the program's `value` vector: the parameters, then the numbers in `known`."""

    def __init__(self, plan: Plan) -> None:
        self._parameters = len(plan.parameters)
        self.known: list[float] = []
        self._positions: dict[float, int] = {}

    def append(self, value: float) -> int:
        self.known.append(value)
        return self._parameters + len(self.known)

    def at(self, entry: Entry) -> int:
        if isinstance(entry, Cell):
            return self.at(entry.value) if entry.parameter is None else entry.parameter + 1
        if entry not in self._positions:
            self._positions[entry] = self.append(entry)
        return self._positions[entry]

    def of_matrix(self, matrix: Matrix) -> list[int]:
        """Column by column, as Stan's to_matrix reads them."""
        rows, columns = matrix.shape
        return [
            self.at(matrix.entries.get((row, column), 0.0))
            for column in range(columns)
            for row in range(rows)
        ]


def _covariance_arrays(plan: Plan, values: _Values) -> dict[str, Sequence[float]]:
    block = plan.block
    variances, covariances = plan.of_kind("variance"), plan.of_kind("covariance")
    partial = [found for found in block.covariance_sets if found.partial]
    joint = [found for found in block.covariance_sets if found.has_joint_prior]
    joint_at = []
    for found in joint:
        entries: dict[tuple[int, int], Entry] = dict(zip(found.pairs, found.cells, strict=True))
        entries |= {(i, i): block.variances[member] for i, member in enumerate(found.members)}
        joint_at.append(values.of_matrix(Matrix((len(found.members), len(found.members)), entries)))
    return {
        "variance_at": _from_one(variances),
        "variance_power": [POWERS[plan.parameters[k].prior.quantity] for k in variances],
        "covariance_at": _from_one(covariances),
        "row_variance_at": [values.at(block.variances[plan.parameters[k].cell.target]) for k in covariances],
        "col_variance_at": [values.at(block.variances[plan.parameters[k].cell.source]) for k in covariances],
        "partial_at": _from_one(k for found in partial for k in found.parameters),
        "partial_row": _from_one(row for found in partial for row, _ in found.pairs),
        "partial_col": _from_one(column for found in partial for _, column in found.pairs),
        "partial_end": _ends([found.cells for found in partial]),
        "joint_at": [at for run in joint_at for at in run],
        "joint_end": _ends(joint_at),
        "joint_size": [len(found.members) for found in joint],
        "joint_lkj": [found.lkj for found in joint],
    }


def _shift_arrays(plan: Plan, values: _Values) -> dict[str, Sequence[float]]:
    block = plan.block
    paths = [path for shift in block.shifts for path in shift.paths]
    origins = {shift.variable: values.append(0.0) for shift in block.shifts if shift.intercept is None}
    means = dict(zip(block.observed, block.data.mean.tolist(), strict=True))
    return {
        "shift_at": [origins[s.variable] if s.intercept is None else s.intercept + 1 for s in block.shifts],
        "slope_at": [values.at(path) for path in paths],
        "origin_at": [origins.get(path.source) or values.at(means[path.source]) for path in paths],
        "shift_end": _ends([shift.paths for shift in block.shifts]),
    }


def _prior_arrays(plan: Plan) -> dict[str, Sequence[float]]:
    arrays: dict[str, Sequence[float]] = {}
    for name, key in _PRIORS.items():
        own = [k for k, p in enumerate(plan.parameters) if (p.prior.family, p.prior.stretched) == key]
        arrays[f"{name}_at"] = _from_one(own)
        for position, argument in enumerate(_PRIOR_ARGUMENTS[name]):
            arrays[argument] = [plan.parameters[k].prior.arguments[position] for k in own]
    return arrays


def _from_one(positions: Iterable[int]) -> list[int]:
    return [position + 1 for position in positions]


def _ends(runs: Sequence[Sequence[object]]) -> list[int]:
    return list(accumulate(map(len, runs), initial=0))
