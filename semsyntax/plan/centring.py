"""Centres the intercepts, so that they depend little on the slopes.

With a covariate whose mean is far from zero, an intercept depends on products of slopes along a
thin curved ridge that no sampler follows. So each variable gets an origin near its mean, and a free
intercept is sampled as `intercept + Σ slope × origin of predictor`. The change has a unit Jacobian
and the prior stays on the intercept, so the posterior is the same.

A split variable's part on level 1 has an origin as a latent variable does. Its part on level 2 carries that
origin, which is added to the upper part's shift and taken off the upper part's origin.

Every shift is lowered to a formula here, which NumPy evaluates, the emitted programs print, and the shared
programs run from their data.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from semsyntax.frontend.algebra.formula import Apply, Formula, Leaf, subtract
from semsyntax.frontend.priors.prior import UNBOUNDED
from semsyntax.plan.parts import Block, Cell, Origin, Parameter, Shift


def centred_intercepts(
    block: Block, parameters: Sequence[Parameter], excluded: Collection[int]
) -> dict[int, int]:
    """Map each variable to its intercept's parameter, where this block can shift that.

    A block can shift an intercept that has no bounds, has its leading cell here, and is not `excluded`.
    """
    centred = {}
    for variable, cell in block.intercepts.items():
        k = cell.slot
        if k is None or k >= len(parameters) or k in excluded:
            continue
        if parameters[k].cell is cell and parameters[k].prior.bounds == UNBOUNDED:
            centred[variable] = k
    return centred


class Centring:
    """Writes the shifts of one block as formulas.

    `value_of` gives a cell's value as a formula. `carried` has, by variable, the origin of its part on the
    level below.
    """

    def __init__(
        self, block: Block, value_of: Callable[[Cell], Formula], carried: Mapping[int, Origin]
    ) -> None:
        self._block = block
        self._value_of = value_of
        self._carried = carried

    def shifts(self, moving: Collection[int] = ()) -> tuple[Shift, ...]:
        """Return the shifts, each after those that it uses.

        An observed variable's origin is its sample mean. A latent variable with no free intercept of its
        own has its shift as its origin; those in `moving` get an origin even if nothing shifts them.
        """
        block = self._block
        without_origin = set(block.unmeasured)

        def shift_of(variable: int) -> Shift:
            paths = tuple(path for path in block.into[variable] if path.source not in without_origin)
            return Shift(variable, paths, self.amount(variable, paths), block.centred.get(variable))

        origin_shifts = []
        for variable in block.unmeasured:
            shift = shift_of(variable)
            # A covariate's intercept offsets its paths, so it needs no origin.
            is_covariate = any(path.row.exo for path in shift.paths)
            if shift.intercept is None and (shift.paths or variable in moving) and not is_covariate:
                origin_shifts.append(shift)
                without_origin.remove(variable)
        intercept_shifts = [shift for shift in map(shift_of, block.centred) if shift.amount != 0]
        return (*origin_shifts, *intercept_shifts)

    def amount(self, variable: int, paths: Iterable[Cell], with_carried: bool = True) -> Formula:
        """Return what these paths add to a variable at their sources' origins, plus any origin it carries.

        The formula is left unsimplified, so that it prints as one slope times one origin for each path.
        """
        terms = [self._effect(path) for path in paths]
        if with_carried and variable in self._carried:
            terms.append(Leaf(self._carried[variable]))
        return Apply("+", tuple(terms), (1.0,) * len(terms)) if terms else 0.0

    def _effect(self, path: Cell) -> Formula:
        """Return a path's slope times the origin of its source."""
        origin: Formula = Leaf(Origin(self._block.key, path.source))
        if path.source in self._carried:
            origin = subtract(origin, Leaf(self._carried[path.source]))
        slope = self._value_of(path)
        return origin if slope == 1 else Apply("*", (slope, origin))


def carried_origins(block: Block, below: Block, shifts_below: Iterable[Shift]) -> dict[int, Origin]:
    """Map each split variable to the origin of its part on the level below, if that part has one."""
    with_origin = {shift.variable for shift in shifts_below if shift.intercept is None}
    return {
        variable: Origin(below.key, variable_below)
        for variable, variable_below in zip(block.split, below.split, strict=True)
        if variable_below in with_origin
    }
