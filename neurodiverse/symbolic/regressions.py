"""The formulas that linear least squares finds: a power law, and sparse polynomials.

Evolution would add a polynomial's terms only one by one.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import qr, qr_delete
from scipy.linalg.lapack import dtrtri

from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.expressions import Expression, Variable, add, multiply
from neurodiverse.symbolic.prior import term_length
from neurodiverse.symbolic.sample import Sample

_MAX_DEGREE, _MAX_TERMS, _SPARE_ROWS = 7, 170, 3
_COEFFICIENT_LENGTH = 6.0  # typical, since `finish` works out the true one
_DEPENDENT = 1e-11


def power_laws(sample: Sample, columns: Sequence[int]) -> Iterator[Expression]:
    """Yield the product of powers of the positive columns, if the targets keep their sign."""
    sign = np.sign(sample.targets @ sample.weights)
    rows = sign * sample.targets > 0
    columns = [column for column in columns if sample.columns[column].min() > 0]
    if columns and rows.mean() > 0.8 and not sample.is_logit:
        logs = np.log(np.c_[sample.columns[columns].T, np.full(len(rows), np.e)][rows])
        *exponents, scale = np.linalg.lstsq(logs, np.log(sign * sample.targets[rows]))[0]
        yield multiply(zip(map(Variable, columns), exponents, strict=True), sign * np.exp(scale))


def polynomials(sample: Sample, columns: Sequence[int], rival: float) -> Iterator[Expression]:
    """Yield the best one of each degree in some columns, if its score may be below a rival's."""
    highest = _MAX_DEGREE
    if sample.is_logit:  # least squares on the labels chooses the terms, and `finish` refits them
        sample = replace(sample, targets=4 * sample.targets - 2, is_logit=False)
        highest, rival = 2, np.inf
    for degree in range(1, highest + 1):
        n_terms = math.comb(len(columns) + degree, degree)
        if n_terms > min(_MAX_TERMS, len(sample.targets) - _SPARE_ROWS):
            return
        terms = [
            multiply(Counter(map(Variable, factors)).items())
            for n in range(degree + 1)
            for factors in combinations_with_replacement(columns, n)
        ]
        design = np.array([sample.roots * sample.values(term) for term in terms])
        norms = np.linalg.norm(design, axis=1)
        if not np.all((norms > 0) & (norms < np.inf)):
            return
        system = np.vstack([design / norms[:, None], sample.roots * sample.targets]).T
        length = _COEFFICIENT_LENGTH + term_length(len(sample.columns), degree)
        if best := _eliminate(qr(system, mode="raw")[1], length, sample, rival):
            rival, kept, coefficients = best
            yield add(zip([terms[i] for i in kept], coefficients / norms[kept], strict=True))


def _eliminate(
    system: Doubles, length: float, sample: Sample, rival: float
) -> tuple[float, list[int], Doubles] | None:
    """Drop the weakest term again and again. Return the score, terms and coefficients of the best.

    `system` is the triangular factor of the terms' values, with the targets as a last column.
    """
    kept = np.flatnonzero(np.abs(system.diagonal()[:-1]) > _DEPENDENT).tolist()
    basis, factor = qr(system[:, [*kept, -1]])
    best = None
    while n := len(kept):
        misfit = float(sample.misfit(factor[n, n] ** 2))
        if misfit > rival:
            break
        inverse = dtrtri(factor[:n, :n])[0]
        coefficients = inverse @ factor[:n, n]
        if (score := misfit + n * length) < rival:
            rival, best = score, (score, kept.copy(), coefficients)
        weakest = int(np.argmin(coefficients**2 / np.sum(inverse**2, axis=1)))
        basis, factor = qr_delete(basis, factor, weakest, which="col", check_finite=False)
        del kept[weakest]
    return best
