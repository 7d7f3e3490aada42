"""Log densities as Stan computes them, and as the definition of an ordinal model gives them.

The methods "factors" and "responses" sample a vector of standard normal scores beside the parameters. NumPy
has no such likelihood, so it is written out here with SciPy, case by case, from the table of estimates.
"""

import cases
import cmdstanpy
import numpy as np
from scipy import stats

from semsyntax.backends.stan.build import compiled
from semsyntax.families.ordinal.methods import method_for
from semsyntax.families.ordinal.subsets import subsets_of
from semsyntax.inference.guess import first_guess
from semsyntax.inference.mode import find_mode, scatter
from semsyntax.numeric.density import Density


def points(density):
    rng = np.random.default_rng(0)
    return scatter(density, find_mode(density, first_guess(density), rng), 3, rng)


def mild_points(density):
    """Near the first guess. With large loadings, random scores give probabilities that Stan rounds to 0."""
    guess = first_guess(density)
    return guess + 0.1 * np.random.default_rng(0).standard_normal((2, len(guess)))


def log_prob(source, data, parameters):
    """A program's log density, with its Jacobian, at each of some points given as Stan's inits."""
    program = compiled(source, progress=False)
    with cmdstanpy.disable_logging():
        return np.array([program.log_prob(point, data, sig_figs=18).iloc[0, 0] for point in parameters])


def stan_density(binding, free, scores=None):
    """A shared program's density at each row of `free`, with the same `scores`."""
    named = {} if scores is None or not len(scores) else {"scores": scores}
    return log_prob(binding.source, binding.data, [{"white": point} | named for point in free])


def draw_scores(binding):
    return np.random.default_rng(1).standard_normal(binding.latent_z_count)


def ordinal_density(model, plan, free, scores):
    """The log posterior at each row of `free`. NumPy gives the prior, and the groups that have no scores."""
    density = Density(plan)
    totals = []
    for coordinates in free:
        point, total = density.prior(coordinates)
        table = cases.posterior_at(model, np.tile(point.stated, (1, 4, 1))).estimates(False, 0.95)
        unused = list(scores)
        for number, (block, in_numpy) in enumerate(
            zip(plan.blocks, density.likelihood.groups, strict=True), 1
        ):
            of_cases = {"factors": given_factors, "responses": given_responses}.get(method_for(plan, block))
            if of_cases is None:
                total += in_numpy.log_density(point.values)
                continue
            latent = LatentNormal(table[table.block == number], block.structure.covariates)
            total += sum(of_cases(latent, rows, unused) for rows in cases_in_stans_order(block))
        assert not unused
        totals.append(total + stats.norm.logpdf(scores).sum())
    return np.array(totals)


def cases_in_stans_order(block):
    """For each set of cases with the same continuous variables: each case's values, by name."""
    for subset in subsets_of(block):
        rows = block.data.cases[subset.members[np.argsort(subset.row_of_member, kind="stable")]]
        yield [
            {name: value for name, value in zip(block.structure.observed, row, strict=True) if value == value}
            for row in rows
        ]


class LatentNormal:
    """The joint normal of one group's variables, with each item as its latent response."""

    def __init__(self, table, covariates):
        rows = list(table[["lhs", "op", "rhs", "mean"]].itertuples(index=False))
        self.covariates = list(covariates)
        self.at = {name: k for k, name in enumerate(table.lhs[table.op == "~1"])}
        size = len(self.at)
        paths, residual, intercepts = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
        self.thresholds = {}
        for lhs, op, rhs, value in rows:
            if op == "~1":
                intercepts[self.at[lhs]] = value
            elif op == "~":
                paths[self.at[lhs], self.at[rhs]] = value
            elif op == "=~":
                paths[self.at[rhs], self.at[lhs]] = value
            elif op == "~~":
                residual[self.at[lhs], self.at[rhs]] = residual[self.at[rhs], self.at[lhs]] = value
            elif op == "|":
                self.thresholds.setdefault(lhs, []).append(value)
        total = np.linalg.inv(np.eye(size) - paths)
        self.mean, self.cov = total @ intercepts, total @ residual @ total.T
        self.factors = list(dict.fromkeys(r.lhs for r in rows if r.op == "=~" and r.rhs in self.thresholds))

    def conditional(self, names, known):
        """The mean and covariance matrix of some variables, given the values of others."""
        wanted, given = ([self.at[name] for name in some] for some in (names, known))
        slopes = np.linalg.solve(self.cov[np.ix_(given, given)], self.cov[np.ix_(given, wanted)]).T
        mean = self.mean[wanted] + slopes @ (np.array(list(known.values())) - self.mean[given])
        return mean, self.cov[np.ix_(wanted, wanted)] - slopes @ self.cov[np.ix_(given, wanted)]

    def continuous(self, case):
        """A case's continuous values, and the log density of those that are not fixed covariates."""
        known = {name: value for name, value in case.items() if name not in self.thresholds}
        outcomes = [name for name in known if name not in self.covariates]
        if not outcomes:
            return known, 0.0
        moments = self.conditional(outcomes, {name: known[name] for name in self.covariates})
        return known, stats.multivariate_normal.logpdf([known[name] for name in outcomes], *moments)

    def answer(self, item, case, known):
        """The mean and SD of an item's response, and the ends of the answer's interval as z scores."""
        (mean,), ((variance,),) = self.conditional([item], known)
        cuts = [-np.inf, *self.thresholds[item], np.inf]
        ends = cuts[int(case[item]) : int(case[item]) + 2] if item in case else [-np.inf, np.inf]
        return mean, np.sqrt(variance), (np.array(ends) - mean) / np.sqrt(variance)


def log_probability(low, high):
    return np.log(
        stats.norm.sf(low) - stats.norm.sf(high) if low > 0 else np.ptp(stats.norm.cdf([low, high]))
    )


def given_factors(latent, rows, unused):
    """Scores stand for a case's factors given its continuous values. Its answers are then independent."""
    total = 0.0
    for case in rows:
        known, log_density = latent.continuous(case)
        mean, cov = latent.conditional(latent.factors, known)
        factors = mean + np.linalg.cholesky(cov) @ [unused.pop(0) for _ in latent.factors]
        known |= dict(zip(latent.factors, factors, strict=True))
        total += log_density + sum(
            log_probability(*latent.answer(y, case, known)[2]) for y in latent.thresholds
        )
    return total


def given_responses(latent, rows, unused):
    """Each score is a response's quantile within its answer's interval, given the earlier responses.

    The last item needs no score. In the upper half of a scale, the quantiles run from the top.
    """
    knowns, log_densities = zip(*map(latent.continuous, rows), strict=True)
    total, items = sum(log_densities), list(latent.thresholds)
    for item in items:
        for case, known in zip(rows, knowns, strict=True):
            mean, sd, ends = latent.answer(item, case, known)
            total += log_probability(*ends)
            if item != items[-1]:
                side = -1 if 2 * case.get(item, 0) > len(latent.thresholds[item]) else 1
                known[item] = stats.truncnorm.ppf(stats.norm.cdf(side * unused.pop(0)), *ends, mean, sd)
    return total
