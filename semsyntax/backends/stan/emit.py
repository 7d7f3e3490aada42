"""The specialized binding: one model's own program, written to be read."""

import math
from collections.abc import Iterable, Iterator

from semsyntax.analysis.structure import Form
from semsyntax.backends.stan.binding import Binding, prior_term, sample_data
from semsyntax.backends.stan.layout import Entry, Layout
from semsyntax.backends.symbols import Line, Symbols, describe, number, product, total
from semsyntax.errors import listing
from semsyntax.plan.coordinates import Coordinates
from semsyntax.plan.parts import Cell, Plan
from semsyntax.resources import render


def program(plan: Plan) -> str:
    return _Writer(plan, plan.block.structure.forms[0]).source()


def bind(plan: Plan, form: Form) -> Binding:
    writer = _Writer(plan, form)
    return Binding(
        writer.source(),
        sample_data(plan.block),
        Coordinates(plan),
        lambda sampled: dict(zip(writer.sampled, sampled, strict=True)),
    )


def _array(positions: Iterable[int]) -> str:
    return "{" + ", ".join(str(position + 1) for position in positions) + "}"


def _vector(elements: Iterable[str]) -> str:
    return f"[{', '.join(elements)}]'"


class _Writer:
    def __init__(self, plan: Plan, form: Form) -> None:
        self._plan, self._block = plan, plan.block
        self._layout = Layout(plan.block, form)
        self._known = self._layout.conditions
        # Every name made here has a prefix that Stan and the templates do not use.
        self._symbols = symbols = Symbols(plan, reserved=())
        self.sampled = list(symbols.stated)
        for k in sorted(plan.partial):
            self.sampled[k] = symbols.fresh(
                "z", plan.parameters[k].cell.row.lhs, plan.parameters[k].cell.row.rhs
            )
        for shift in self._block.shifts:
            if shift.intercept is not None:
                self.sampled[shift.intercept] = symbols.fresh("level", self._block.names[shift.variable])

    def source(self) -> str:
        layout, names = self._layout, self._block.names
        has_zeros = layout.sizes["r"] < layout.sizes["m"]
        used = {
            "varying": has_zeros,
            "latent": self._known.precision_form and self._known.has_outcomes,
            "observed": self._known.has_observed_eta,
        }
        return render(
            "stan/specialized.stan.j2",
            known=self._known,
            functions=self._functions(),
            vectors={
                "x": ["1", *self._block.structure.covariates],
                "eta": [names[variable] for variable in layout.eta],
                "y": [names[variable] for variable in layout.outcomes],
            },
            observed_names=self._block.structure.observed,
            sizes=layout.sizes,
            index_arrays={
                name: [i + 1 for i in at] for name, at in layout.index_arrays.items() if used[name]
            },
            varying="[:, varying]" if has_zeros else "",
            parameters=list(self._parameters()),
            derived=[*self._correlations(), *self._intercepts()],
            matrices=list(self._matrices()),
            priors=list(self._priors()),
            open_priors=self._symbols.open_priors,
        )

    def _functions(self) -> list[str]:
        known, joint = self._known, any(found.has_joint_prior for found in self._block.covariance_sets)
        needed = {
            "pseudo_cases": True,
            "lower_cholesky": known.has_outcomes or known.has_psi_blocks,
            "correlations": bool(self._plan.partial),
            "lkj_kernel": joint,
            "normal_cases": known.covariance_form,
            "integrate_factors": known.has_outcomes and not known.covariance_form,
        }
        return [name for name, wanted in needed.items() if wanted]

    def _parameters(self) -> Iterator[Line]:
        coordinates = Coordinates(self._plan)
        for k, parameter in enumerate(self._plan.parameters):
            limits = {"lower": coordinates.lower[k], "upper": coordinates.upper[k]}
            bounds = ", ".join(f"{side}={number(at)}" for side, at in limits.items() if math.isfinite(at))
            comment = describe(parameter)
            if self.sampled[k] != self._symbols.stated[k]:
                comment += ", as a partial correlation's z" if k in self._plan.partial else ", centred"
            yield f"real{bounds and f'<{bounds}>'} {self.sampled[k]};", comment

    def _correlations(self) -> Iterator[Line]:
        for found in self._block.covariance_sets:
            if not found.partial:
                continue
            own, name = found.parameters, self._symbols.fresh("block")
            rows, columns = zip(*found.pairs, strict=True)
            z = _vector(self.sampled[k] for k in own)
            call = f"correlations(\n{z}, {_array(rows)}, {_array(columns)})"
            yield f"tuple(vector[{len(own)}], real) {name} = {call};", ""
            yield f"jacobian += {name}.2;", ""
            for position, k in enumerate(own, 1):
                yield (
                    f"real {self._symbols.stated[k]} = {name}.1[{position}];",
                    describe(self._plan.parameters[k]),
                )

    def _intercepts(self) -> Iterator[Line]:
        origins = {variable: f"sample_mean[{i}]" for i, variable in enumerate(self._block.observed, 1)}
        for shift in self._block.shifts:
            terms = [product(self._symbols.value(path), origins[path.source]) for path in shift.paths]
            if (k := shift.intercept) is None:
                name = self._block.names[shift.variable]
                origins[shift.variable] = self._symbols.fresh("origin", name)
                yield (
                    f"real {origins[shift.variable]} = {total(terms)};",
                    f"what its predictors add to {name}",
                )
            else:
                code = f"real {self._symbols.stated[k]} = {self.sampled[k]} - ({total(terms)});"
                yield code, describe(self._plan.parameters[k])

    def _matrices(self) -> Iterator[Line]:
        layout = self._layout
        dimensions = {"Lambda": "p, m", "B": "m, m", "Nu": "p, c", "Alpha": "m, c"}
        for name, size in dimensions.items():
            if not layout.present(name) or (size[0] == "p" and not self._known.has_outcomes):
                continue
            entries = dict(layout.matrices[name].entries)
            yield f"matrix[{size}] {name} = rep_matrix(0, {size});", ""
            if size[-1] == "c" and sum(column == 0 for _, column in entries) > 2:
                column = [entries.pop((row, 0), 0.0) for row in range(layout.matrices[name].shape[0])]
                yield f"{name}[:, 1] = {_vector(map(self._value, column))};", ""
            yield from self._assignments(name, entries)
        for name, size in (("Psi", "m"), ("Theta", "p")):
            variances = [self._value(entry) for entry in layout.variances(name)]
            if variances or self._known.reduced_form:
                yield f"vector[{size}] {name.lower()}{f' = {_vector(variances)}' if variances else ''};", ""
            if layout.present(name):
                yield (
                    f"matrix[{size}, {size}] {name} = diag_matrix({name.lower()});",
                    "only its lower triangle is read",
                )
                entries = layout.matrices[name].entries
                yield from self._assignments(
                    name, {at: entry for at, entry in entries.items() if at[0] != at[1]}
                )
        if layout.psi_blocks == [list(range(layout.sizes["m"]))]:
            yield "matrix[m, m] Psi_root = lower_cholesky(Psi);", ""
        elif layout.psi_blocks:
            yield "matrix[m, m] Psi_root = diag_matrix(sqrt(psi));", ""
            for members in map(_array, layout.psi_blocks):
                yield f"Psi_root[{members}, {members}] = lower_cholesky(Psi[{members}, {members}]);", ""

    def _assignments(self, matrix: str, entries: dict[tuple[int, int], Entry]) -> Iterator[Line]:
        for (row, column), entry in entries.items():
            # A parameter's name says which term it is, unless several terms share it.
            comment = (
                entry.row.term if isinstance(entry, Cell) and (entry.row.tie or not entry.row.free) else ""
            )
            yield f"{matrix}[{row + 1}, {column + 1}] = {self._value(entry)};", comment

    def _value(self, entry: Entry) -> str:
        return self._symbols.value(entry) if isinstance(entry, Cell) else number(entry)

    def _priors(self) -> Iterator[Line]:
        sharing: dict[tuple[str, bool, tuple[str, ...]], list[str]] = {}
        for parameter, name in zip(self._plan.parameters, self._symbols.stated, strict=True):
            arguments = tuple(self._symbols.prior_arguments(parameter))
            if parameter.prior.family != "lkj":
                sharing.setdefault((parameter.prior.family, parameter.prior.stretched, arguments), []).append(
                    name
                )
        for (family, stretched, arguments), names in sharing.items():
            variable, count = (names[0], "") if len(names) == 1 else (_vector(names), str(len(names)))
            yield f"target += {prior_term(family, stretched, variable, arguments, count)};", ""
        for found in self._block.covariance_sets:
            if found.has_joint_prior:
                matrix = self._layout.position[found.members[0]][0]
                members = _array(self._layout.position[member][1] for member in found.members)
                yield f"target += lkj_kernel({matrix}[{members}, {members}], {number(found.lkj)});", ""
            elif any(self._plan.parameters[k].prior.family == "lkj" for k in found.parameters):
                names = [self._block.names[member] for member in found.members]
                yield "", f"lkj(1), which is flat, on the correlations of {listing(names)}"
