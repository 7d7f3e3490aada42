"""Finds values that look like codes for missing answers, such as -999, or 9 in a five-point item.

A value is suspect if it is one that codebooks use, and it lies apart from the column's other values, its
body. How far is far enough depends on whether it recurs: an outlier is alone, and a code seldom is.
docs/data.md states these rules for users.
"""

import re
from dataclasses import dataclass

import numpy as np

from semsyntax.support.arrays import Array, Indices

_ALL_NINES = re.compile(r"-?9+(\.9+)?")
_USUAL_CODE = re.compile(r"-?(9+(\.9+)?|9+[678]|99+\d|6{2,}|7+|8+)|-[1-6]")
_LARGE = 66  # codes of this size are used for any variable, and smaller ones for answers on a short scale
_RECURRING = 3  # the number of cases from which a value counts as recurring
_LONGEST_SCALE = 11  # the most points that a rating scale has, as from 0 to 10


@dataclass(frozen=True)
class Tally:
    """Distinct values in rising order, and how many cases have each."""

    values: Array
    counts: Indices

    def __getitem__(self, span: slice) -> Tally:
        return Tally(self.values[span], self.counts[span])

    def __len__(self) -> int:
        return len(self.values)


def is_usual_code(value: float) -> bool:
    """Say whether codebooks commonly use this value for a missing answer."""
    return bool(_USUAL_CODE.fullmatch(written(value)))


def written(value: float) -> str:
    """Return a value as it was typed, also if it was stored in single precision, as Stata does."""
    return str(int(value)) if value.is_integer() else f"{value:.7g}"


def suspect_values(column: Array, is_predictor: bool) -> list[float]:
    """List the values of `column`, which has no NaN, that look like missing codes."""
    if not len(column) or not (is_usual_code(column.min()) or is_usual_code(column.max())):
        return []
    tally = Tally(*np.unique(column, return_counts=True))
    low, high = 0, len(tally)  # the body is tally[low:high]
    while True:
        rest = tally[low:high]
        # Large codes at one end would hide how far those at the other end are from the body.
        large_below = _run_of_codes(rest.values, _LARGE)
        large_above = _run_of_codes(rest.values[::-1], _LARGE)
        low_codes = _codes_at_end(rest[: len(rest) - large_above], at_top=False, is_predictor=is_predictor)
        high_codes = _codes_at_end(
            rest[max(large_below, low_codes) :], at_top=True, is_predictor=is_predictor
        )
        if not low_codes and not high_codes:
            return [*tally.values[:low].tolist(), *tally.values[high:].tolist()]
        low += low_codes
        high -= high_codes


def _run_of_codes(values: Array, least: float = 0) -> int:
    """Count the leading values that are usual codes of at least this size."""
    for position, value in enumerate(values):
        if abs(value) < least or not is_usual_code(value):
            return position
    return len(values)


def _codes_at_end(tally: Tally, at_top: bool, is_predictor: bool) -> int:
    """Count the lowest distinct values that are suspect, or with `at_top` the highest."""
    longest = min(_run_of_codes(tally.values[::-1] if at_top else tally.values), len(tally) - 2)
    for count in range(longest, 0, -1):
        codes, body = (tally[-count:], tally[:-count]) if at_top else (tally[:count], tally[count:])
        if _stand_apart(codes, body, is_predictor):
            return count
    return 0


def _stand_apart(codes: Tally, body: Tally, is_predictor: bool) -> bool:
    """Say whether the possible codes at one end lie far enough from the body to be suspect."""
    lowest, highest = body.values[0], body.values[-1]
    at_top = codes.values[0] > highest
    nearest = codes.values[0] if at_top else codes.values[-1]
    if (nearest > 0) != at_top:  # 7 below a body of 20 to 80 is a small value, not a code
        return False
    gap = nearest - highest if at_top else lowest - nearest
    width = highest - lowest
    has_nines = any(_ALL_NINES.fullmatch(written(value)) for value in codes.values)
    # A mature student's age of 77 is as far from the rest as a code, but is not many times their size.
    is_telling = has_nines or abs(nearest) > 6 * max(abs(lowest), abs(highest))
    if abs(nearest) >= _LARGE and gap > 2 * width and is_telling:
        return True
    if width < _LONGEST_SCALE and lowest >= 0 and (body.values % 1 == 0).all() and abs(nearest) < _LARGE:
        return _is_off_the_scale(codes, body, gap, is_predictor)
    if not at_top and lowest >= 0 and len(body) > _LONGEST_SCALE:
        return _is_below_the_floor(codes, body, gap, has_nines)
    # A spike beyond a gap, unless the values are all that far apart, as doses are.
    edge = body.values[-4:] if at_top else body.values[:4]
    is_spike = codes.counts.max() >= _RECURRING and (has_nines or abs(nearest) >= _LARGE)
    return bool(is_spike and gap > width / 4 and gap > 3 * np.diff(edge).max())


def _is_below_the_floor(codes: Tally, body: Tally, gap: float, has_nines: bool) -> bool:
    """Say whether the only negative values of a variable such as an age, a sum or an income are suspect."""
    if gap < 2:
        return False
    if codes.counts.max() >= _RECURRING and (gap >= 7 or codes.counts.max() > 2 * body.counts[0]):
        return True
    is_crowded = body.counts[body.values <= body.values[0] + gap].sum() >= body.counts.sum() / 4
    return bool(has_nines and (codes.values[0] <= -_LARGE or is_crowded))


def _is_off_the_scale(codes: Tally, body: Tally, gap: float, is_predictor: bool) -> bool:
    """Say whether small codes are suspect beside a few whole numbers, as of an item, a count or a design."""
    lowest, highest = body.values[0], body.values[-1]
    if gap <= np.diff(body.values).max() or np.array_equal(-codes.values[::-1], body.values):
        return False  # evenly spaced, or a contrast such as -2, -1, 1, 2
    if is_predictor and codes.values[0] > -9 and _is_balanced(codes, body):
        return False
    if codes.values[0] < 0:
        # A rounded measurement thins out towards its lowest values, and an item does not.
        is_item = _is_well_used(body, 0) or (lowest == 1 and highest <= 7 and _is_well_used(body, -1))
        return bool(codes.values[0] <= -7 or codes.counts.sum() >= _RECURRING or is_item)
    if codes.counts.sum() >= _RECURRING:
        is_beyond = gap >= 3 or (lowest == 1 and codes.values[-1] == 9)
        return bool(is_beyond and body.counts[-1] >= (5 if lowest == 0 else 1))
    # Counts start at 0 and have long tails, so a lone 9 among them is an ordinary value.
    is_item = (lowest == 1 or highest == 1) and _is_well_used(body, -1)
    return bool(is_item and codes.values[-1] == 9 and (gap >= 4 or highest == 7))


def _is_well_used(body: Tally, position: int) -> bool:
    """Say whether at least five cases, and 5% of all, have the body's value at this position."""
    return bool(body.counts[position] >= max(5, 0.05 * body.counts.sum()))


def _is_balanced(codes: Tally, body: Tally) -> bool:
    """Say whether all values are about equally common, as the times of a study's waves are."""
    counts = np.concatenate([codes.counts, body.counts])
    fewest, most = counts.min(), counts.max()
    # Times usually start at 0 and lose cases on the way, and items start at 1. The roots allow for chance.
    share = 0.5 if body.values[0] == 0 else 0.75
    return bool(fewest + np.sqrt(fewest) >= share * (most - np.sqrt(most)))
