"""One block's LISREL matrices and implied moments, as statements of a specialized program.

A block is  eta = alpha + Gamma x + B eta + zeta  and  y = nu + K x + Lambda eta + e,  with Cov zeta = Psi and
Cov e = Theta. Given x, y then has the mean mu + Pi x and the covariance matrix Sigma. A matrix that would
be zero is left out.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from semsyntax.backends.stan.specialized.statements import Writing, indices, vector
from semsyntax.backends.symbols import Line, product, total
from semsyntax.plan.parts import Block, Cell


class Matrices:
    """Writes the matrices of one block. `ending` follows every name.

    `y` has the outcomes in the order that the likelihood wants them. `eta` is by default the analyzer's.
    """

    def __init__(
        self,
        writing: Writing,
        block: Block,
        y: Sequence[int],
        eta: Sequence[int] | None = None,
        ending: str = "",
    ) -> None:
        self._writing = writing
        self._block = block
        self._ending = ending
        self.x = block.indices(block.structure.covariates)
        self.y = list(y)
        self.eta = list(block.indices(block.structure.structural) if eta is None else eta)
        # The outcomes that have equations of their own. The others are copies of members of eta.
        self._indicators = [variable for variable in self.y if variable not in self.eta]
        # The members of eta that have a residual.
        self.varying = [variable for variable in self.eta if not block.variances[variable].row.is_zero]
        self._has_lambda = bool(self.eta) and self.y != self.eta
        self._has_b = bool(self._paths("B", self.eta, self.eta))
        # The matrix of total effects of eta's residuals on y; empty if it is the identity.
        self._effects = self._named("Effects" if self._has_b else "Lambda" if self._has_lambda else "")
        # The names of the intercepts and of the slopes on x, for y and for eta; empty where they are zero.
        self._nu, self._alpha = self._parts_of(
            "mu",
            "nu" if self._has_intercepts(self._indicators) else "",
            "alpha" if self._has_intercepts(self.eta) else "",
        )
        self._k, self._gamma = self._parts_of(
            "Pi",
            "K" if self._paths("K", self.y, self.x) else "",
            "Gamma" if self._paths("Gamma", self.eta, self.x) else "",
        )

    def legend(self) -> list[str]:
        """Return the comment lines that give the equations, and list the members of y, x and eta."""
        eta = "eta" if self._has_lambda else "y"
        lines = []
        if self._has_lambda or not self.eta:
            terms = [self._nu, self._k and f"{self._k} x", f"{self._named('Lambda')} eta" if self.eta else ""]
            lines.append(self._equation("y", terms, "e", "Theta" if self._has_theta() else ""))
        if self.eta:
            terms = [
                self._alpha,
                self._gamma and f"{self._gamma} x",
                f"{self._named('B')} {eta}" if self._has_b else "",
            ]
            lines.append(self._equation(eta, terms, "zeta", "Psi" if self.varying else ""))
        vectors = {"y": self.y, "x": self.x, "eta": self.eta if self._has_lambda else []}
        return lines + [f"{symbol}: {self._names(members)}" for symbol, members in vectors.items() if members]

    def moments(self) -> list[Line]:
        """Return the statements for the matrices, and then for mu, any Pi, and Sigma."""
        return [*self.coefficients(), *self.psi(), *self._theta(), *self.means(), *self._sigma()]

    def coefficients(self) -> Iterator[Line]:
        """Yield the statements for the loadings, the slopes and the intercepts."""
        if self._has_lambda:
            yield from self._lambda()
        if self._has_b:
            yield from self._slopes(
                self._named("B"), self._paths("B", self.eta, self.eta), self.eta, self.eta
            )
        for name, matrix, rows in ((self._gamma, "Gamma", self.eta), (self._k, "K", self.y)):
            if name:
                yield from self._slopes(name, self._paths(matrix, rows, self.x), rows, self.x)
        for name, rows, own in ((self._alpha, self.eta, self.eta), (self._nu, self.y, self._indicators)):
            if name:
                values = (
                    self._writing.value(self._block.intercepts[row]) if row in own else "0" for row in rows
                )
                yield f"vector[{len(rows)}] {name} = {vector(values)};", ""

    def psi(self) -> Iterator[Line]:
        """Yield the statements for Psi, or for its SDs if it is diagonal. Zero variances are left out."""
        if self.varying and self.varying != self.eta:
            yield "", f"Psi has only the members of eta that have a residual: {self._names(self.varying)}."
        yield from self._covariances("Psi", self.varying, self.varying)

    def means(self) -> Iterator[Line]:
        """Yield the statements for the total effects, and for mu and any Pi."""
        p, m = len(self.y), len(self.eta)
        if self._has_b:
            i_minus_b = f"identity_matrix({m}) - {self._named('B')}"
            loadings = self._named("Lambda") if self._has_lambda else ""
            if self._block.structure.b_lower_triangular:
                yield "", "B is lower triangular, so forward substitution gives the total effects."
                # Stan differentiates a solve from the left as a whole, and one from the right term by term.
                solved = product(loadings or "1", f"mdivide_left_tri_low({i_minus_b}, identity_matrix({m}))")
            else:
                yield "", "B has feedback, so the total effects need a general solve."
                solved = f"{loadings or f'identity_matrix({m})'} / ({i_minus_b})"
            yield f"matrix[{p}, {m}] {self._effects} = {solved};", ""
        mu, pi, q = self._named("mu"), self._named("Pi"), len(self.x)
        if mu not in (self._nu, self._alpha):
            yield f"vector[{p}] {mu} = {self._reduced(self._nu, self._alpha) or f'zeros_vector({p})'};", ""
        if self.x and pi not in (self._k, self._gamma):
            slopes = self._reduced(self._k, self._gamma) or f"rep_matrix(0, {p}, {q})"
            yield f"matrix[{p}, {q}] {pi} = {slopes};", "the total effects of x on y"

    def shocks(self) -> str:
        """Return the code of the effects on y of eta's residuals, once those are independent with SD 1."""
        if self._is_diagonal(self.varying):
            return f"diag_post_multiply({self._effects_of_residuals()}, {self._named('psi_sd')})"
        return f"{self._effects_of_residuals()} * cholesky_decompose({self._named('Psi')})"

    def _sigma(self) -> Iterator[Line]:
        """Yield the statements for Sigma, each shortcut with its reason."""
        p = len(self.y)
        declared = f"matrix[{p}, {p}] {self._named('Sigma')}"
        psi, psi_sd, theta, theta_sd = map(self._named, ("Psi", "psi_sd", "Theta", "theta_sd"))
        is_identity = not self._effects and self.varying == self.eta
        common = ""
        if self.varying and self._is_diagonal(self.varying):
            yield "", "Psi is diagonal, so its SDs scale the columns one by one."
            common = f"diag_matrix(square({psi_sd}))" if is_identity else f"tcrossprod({self.shocks()})"
        elif self.varying:
            common = psi if is_identity else f"quad_form_sym({psi}, {self._effects_of_residuals()}')"
        if not self._has_theta():
            yield f"{declared} = {common or f'rep_matrix(0, {p}, {p})'};", ""
        elif self._is_diagonal(self._indicators):
            yield "", "Theta is diagonal, so its variances are added element by element."
            squares = f"square({theta_sd})"
            yield (
                f"{declared} = {f'add_diag({common}, {squares})' if common else f'diag_matrix({squares})'};",
                "",
            )
        else:
            yield f"{declared} = {total([common or '0', theta])};", ""

    def _theta(self) -> Iterator[Line]:
        if self._has_theta():
            yield from self._covariances("Theta", self.y, self._indicators)

    def _has_theta(self) -> bool:
        return any(not self._block.variances[variable].row.is_zero for variable in self._indicators)

    def _lambda(self) -> Iterator[Line]:
        """Yield Lambda a column at a time. An observed member of eta loads 1 on itself."""
        name = self._named("Lambda")
        yield (
            f"matrix[{len(self.y)}, {len(self.eta)}] {name} = rep_matrix(0, {len(self.y)}, {len(self.eta)});",
            "",
        )
        entries = [(self.eta.index(v), self.y.index(v), "1") for v in self.y if v in self.eta]
        for path in self._paths("Lambda", self.y, self.eta):
            entries.append(
                (self.eta.index(path.source), self.y.index(path.target), self._writing.value(path))
            )
        for column, in_column in groupby(sorted(entries), lambda entry: entry[0]):
            _, rows, values = zip(*in_column, strict=True)
            source = self._block.names[self.eta[column]]
            if len(rows) > 1:
                yield f"{name}[{indices(rows)}, {column + 1}] = {vector(values)};", source
            else:
                yield f"{name}[{rows[0] + 1}, {column + 1}] = {values[0]};", source

    def _slopes(
        self, name: str, paths: Sequence[Cell], rows: Sequence[int], columns: Sequence[int]
    ) -> Iterator[Line]:
        """Yield the statements for a matrix of slopes."""
        shape = f"{len(rows)}, {len(columns)}"
        yield f"matrix[{shape}] {name} = rep_matrix(0, {shape});", ""
        for path in paths:
            yield self._entry(name, rows.index(path.target), columns.index(path.source), path)

    def _covariances(self, name: str, rows: Sequence[int], own: Sequence[int]) -> Iterator[Line]:
        """Yield the SDs of these variables' residuals, and their covariance matrix unless it is diagonal.

        The `rows` that are not the matrix's `own` are zero.
        """
        if not rows:
            return
        block, size = self._block, len(rows)
        matrix, sds = self._named(name), self._named(f"{name.lower()}_sd")
        values = (self._writing.symbols.sd(block.variances[row]) if row in own else "0" for row in rows)
        yield f"vector[{size}] {sds} = {vector(values)};", ""
        sets = [covariances for covariances in block.covariance_sets if covariances.members[0] in own]
        if not sets:
            return
        whole = self._writing.correlation_matrices
        if correlations := whole.get((block, tuple(rows))):
            yield f"matrix[{size}, {size}] {matrix} = quad_form_diag({correlations}, {sds});", ""
            return
        yield f"matrix[{size}, {size}] {matrix} = diag_matrix(square({sds}));", ""
        by_entry: list[Cell] = []
        for covariances in sets:
            if correlations := whole.get((block, covariances.members)):
                at = indices([rows.index(member) for member in covariances.members])
                yield f"{matrix}[{at}, {at}] = quad_form_diag({correlations}, {sds}[{at}]);", ""
            else:
                by_entry += covariances.cells
        for cell in by_entry:
            column, row = sorted((rows.index(cell.target), rows.index(cell.source)))
            yield self._entry(matrix, row, column, cell)
        if by_entry:
            yield f"{matrix} = symmetrize_from_lower_tri({matrix});", ""

    def _entry(self, matrix: str, row: int, column: int, cell: Cell) -> Line:
        # A parameter's name says which term it is, unless several terms share it.
        comment = cell.row.term if cell.row.tie or not cell.row.free else ""
        return f"{matrix}[{row + 1}, {column + 1}] = {self._writing.value(cell)};", comment

    def _paths(self, matrix: str, rows: Sequence[int], columns: Sequence[int]) -> list[Cell]:
        """List the paths in a matrix. Among the rows of y, only the indicators have any."""
        targets = set(self._indicators if matrix in {"Lambda", "K"} else rows)
        sources = set(columns)
        return [path for path in self._block.paths if path.target in targets and path.source in sources]

    def _has_intercepts(self, variables: Sequence[int]) -> bool:
        return any(not self._block.intercepts[variable].row.is_zero for variable in variables)

    def _parts_of(self, whole: str, direct: str, through_eta: str) -> tuple[str, str]:
        """Name the two parts of mu or of Pi. A part that is the whole gets the whole's name."""
        if direct and not through_eta:
            direct = whole
        elif through_eta and not direct and not self._effects:
            through_eta = whole
        return self._named(direct), self._named(through_eta)

    def _equation(self, left: str, terms: Sequence[str], residual: str, covariances: str) -> str:
        """Return an equation for the legend, without the terms that are empty."""
        right = " + ".join(term for term in (*terms, covariances and residual) if term) or "0"
        spread = f",  Cov {residual} = {self._named(covariances)}" if covariances else ""
        return f"{left} = {right}{spread}"

    def _is_diagonal(self, variables: Sequence[int]) -> bool:
        return self._block.covarying.isdisjoint(variables)

    def _reduced(self, direct: str, through_eta: str) -> str:
        """Return the code of `direct` plus the total effects times `through_eta`. Either may be absent."""
        terms = [direct, product(self._effects or "1", through_eta) if through_eta else ""]
        return " + ".join(filter(None, terms))

    def _effects_of_residuals(self) -> str:
        effects = self._effects or f"identity_matrix({len(self.eta)})"
        if self.varying == self.eta:
            return effects
        return f"{effects}[:, {indices([self.eta.index(variable) for variable in self.varying])}]"

    def _named(self, name: str) -> str:
        return name + self._ending if name else ""

    def _names(self, variables: Sequence[int]) -> str:
        return ", ".join(self._block.names[variable] for variable in variables)
