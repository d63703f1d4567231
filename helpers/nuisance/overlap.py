"""Finding the rows that have nobody to be compared with, and saying who they are."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from helpers.arrays import sample, sample_positions, strongest
from helpers.experiment.encoding import Column, layout
from helpers.experiment.values import in_words
from helpers.models.default import LARGE
from helpers.nuisance.cross_fitting import CrossFitting
from helpers.nuisance.propensity import RAREST, Propensity

MOST_STRAYS = 30  # with this many rows of an arm among them, rows do have a comparison
# An arm's absence is looked into if it has the first chance under randomisation. It is certain if
# it has the second, shared between all the places that were searched.
UNLIKELY, FALSE_ALARM = 0.01, 0.001
WORTH_A_WARNING = 0.02  # of the rows: any strong confounding leaves a few at the ends
SORTED_ROWS = 30_000  # enough to find a band of a thousandth of the rows
MOST_OF_THEM = 0.7  # a description that fits this share of a gap's rows will do


@dataclass(frozen=True, eq=False)
class Gap:
    """Rows among which one arm is absent, or all but absent."""

    arm: int
    rows: np.ndarray  # True for each of them
    description: str
    is_certain: bool  # or else luck could explain it
    is_exact: bool = True  # whether the description picks out the rows
    beyond_luck: float = 1.0  # the share of them that small groups would not explain


def find_gaps(
    cross_fitting: CrossFitting, propensity: Propensity, arms: Iterable[int]
) -> list[Gap]:
    """Where an arm is absent: in a range of a feature, in a group, or where its odds are lowest."""
    gaps: list[Gap] = []
    for arm in arms:
        search = _Search(cross_fitting, arm)
        gaps += search.at_ends_of_features()
        gaps += search.inside_features()
        gaps += search.in_groups(propensity)
        if cross_fitting.experiment.propensity is None and propensity.varies:
            gaps += search.at_lowest(propensity.chances[:, arm])
    return gaps


def warning_on_overlap(cross_fitting: CrossFitting, propensity: Propensity) -> str | None:
    """What to tell somebody who fits learners, if many rows certainly have no comparison."""
    if cross_fitting.experiment.propensity is not None:
        return None
    arms, count = range(len(cross_fitting.experiment.arms)), len(cross_fitting.experiment)
    gaps = [gap for gap in find_gaps(cross_fitting, propensity, arms) if gap.is_certain]
    everybody = np.ones(count, bool)
    if share_stranded(gaps, everybody) < WORTH_A_WARNING:
        return None
    return f"{describe(gaps, everybody)} Effects for them are guesses."


def in_any(gaps: list[Gap]) -> np.ndarray:
    return np.logical_or.reduce([gap.rows for gap in gaps])


def share_stranded(gaps: list[Gap], counted: np.ndarray) -> float:
    """The share of the `counted` rows that are in a gap, beyond what small groups would explain."""
    stranded = np.zeros(len(counted), np.float32)
    for gap in gaps:
        stranded[gap.rows] = np.maximum(stranded[gap.rows], gap.beyond_luck)
    return float(stranded[counted].mean())


def describe(gaps: list[Gap], counted: np.ndarray, whom: str = "rows") -> str:
    """One sentence on the share of the `counted` rows that are in the gaps, and who they are."""
    share = in_any(gaps)[counted].mean()
    percentage = f"{share:.0%}" if share >= 0.01 else f"{share:.2%}"
    return (
        f"The arms do not overlap: {percentage} of {whom} have nobody to be compared with "
        f"({who(gaps)})."
    )


def who(gaps: list[Gap]) -> str:
    """For each arm, the description that best fits the rows that lack it."""
    descriptions = []
    for arm in sorted({gap.arm for gap in gaps}):
        own = [gap for gap in gaps if gap.arm == arm]
        enough = MOST_OF_THEM * max(gap.rows.sum() for gap in own)
        large = [gap for gap in own if gap.rows.sum() >= enough]
        descriptions.append(max(large, key=lambda gap: (gap.is_exact, gap.rows.sum())).description)
    return "; ".join(dict.fromkeys(descriptions))


class _Search:
    """Evidence is counted on a sample with one row for each time that an arm was assigned."""

    def __init__(self, cross_fitting: CrossFitting, arm: int) -> None:
        experiment = cross_fitting.experiment
        self.cross_fitting = cross_fitting
        self.experiment = experiment
        self.arm = arm
        self.draws = sample(experiment.draws(), LARGE)
        self.matrix = experiment.matrix[self.draws]
        self.in_arm = experiment.arm[self.draws] == arm
        self.chance = np.full(len(self.draws), self.in_arm.mean())
        if experiment.propensity is not None:
            self.chance = experiment.propensity[self.draws, arm]
        places = len(experiment.arms) * (3 * self.matrix.shape[1] + 1)
        self.certainty = FALSE_ALARM / places

    def at_ends_of_features(self) -> Iterator[Gap]:
        for column, start in layout(self.experiment.encoding):
            for part in range(column.width - column.has_codes):
                for sign in (1, -1):
                    if found := self._top_without_arm(sign * self.matrix[:, start + part]):
                        threshold, is_certain = found
                        rows = sign * self.experiment.matrix[:, start + part] > threshold
                        words = _end_in_words(column, part, sign, sign * threshold)
                        yield Gap(self.arm, rows, words, is_certain)

    def inside_features(self) -> Iterator[Gap]:
        """For each number or date, the most rows that lie between two neighbours in the arm."""
        some = sample_positions(len(self.draws), SORTED_ROWS)
        in_arm, chances = self.in_arm[some], self.chance[some]
        for column, start in layout(self.experiment.encoding):
            values = self.matrix[some, start]
            own, others = np.unique(values[in_arm]), np.sort(values[~in_arm])
            if column.kind == "category" or len(own) < 2:
                continue
            between = np.searchsorted(others, own[1:]) - np.searchsorted(others, own[:-1], "right")
            low, high = own[between.argmax() :][:2]
            is_inside = (values > low) & (values < high)
            chance = len(own) * np.prod(1 - chances[is_inside])
            if chance < UNLIKELY:
                everybody = self.experiment.matrix[:, start]
                ends = (in_words(float(end) + column.origin, column.kind) for end in (low, high))
                words = f"{column.name!r} between {' and '.join(ends)}"
                rows = (everybody > low) & (everybody < high)
                yield Gap(self.arm, rows, words, is_certain=chance < self.certainty)

    def at_lowest(self, chances: np.ndarray) -> Iterator[Gap]:
        if found := self._top_without_arm(-chances[self.draws]):
            threshold, is_certain = found
            rows = -chances > threshold
            words = f"they stand out in {self._telling_features(rows[self.draws])}"
            yield Gap(self.arm, rows, words, is_certain, is_exact=False)

    def in_groups(self, propensity: Propensity) -> Iterator[Gap]:
        for grouping in self.cross_fitting.groupings:
            groups, codes = np.unique(grouping.values(self.matrix), return_inverse=True)
            is_absent = np.bincount(codes, self.in_arm) == 0
            by_luck = np.exp(np.bincount(codes, np.log1p(-self.chance)))
            beyond_luck = 1.0
            if grouping in propensity.blocks and is_absent.any():
                beyond_luck = max(1 - by_luck[codes].sum() / is_absent[codes].sum(), 0)
            else:
                is_absent &= by_luck < FALSE_ALARM / len(groups)
            if is_absent.any():
                rows = np.isin(grouping.values(self.experiment.matrix), groups[is_absent])
                words = (
                    f"the odds of treatment differ by {grouping.name}, and their groups lack an "
                    "arm: merge small groups, or give the odds as propensity="
                )
                yield Gap(self.arm, rows, words, is_certain=True, beyond_luck=beyond_luck)

    def _top_without_arm(self, values: np.ndarray) -> tuple[float, bool] | None:
        """The lowest value above which the arm is all but absent, and whether that is certain."""
        own = values[self.in_arm]
        count = min(MOST_STRAYS, len(own))
        thresholds = np.unique(np.partition(own, -count)[-count:])
        top = np.flatnonzero(values > thresholds[0])
        # How many thresholds each of those rows is above, and then the totals above each.
        passed = np.searchsorted(thresholds, values[top])
        size, found, expected = (
            np.bincount(passed, weight, len(thresholds) + 1)[:0:-1].cumsum()[::-1]
            for weight in (np.ones(len(top)), self.in_arm[top], self.chance[top])
        )
        chance = special.bdtr(found, size.astype(int), expected / size.clip(1))
        is_gap = (size > 0) & (found <= RAREST * expected) & (chance < UNLIKELY)
        if not is_gap.any():
            return None
        lowest = is_gap.argmax()
        return thresholds[lowest], bool(chance[lowest] < self.certainty)

    def _telling_features(self, is_stranded: np.ndarray) -> str:
        """The two or three features in which those rows differ most from the rest."""
        difference = self.matrix[is_stranded].mean(axis=0) - self.matrix[~is_stranded].mean(axis=0)
        distance = np.abs(difference) / (self.matrix.std(axis=0) + 1e-30)
        columns = layout(self.experiment.encoding)
        by_feature = np.maximum.reduceat(distance, [start for _, start in columns])
        telling = [i for i in strongest(by_feature, 3) if by_feature[i] >= by_feature.max() / 2]
        return " and ".join(repr(columns[place][0].name) for place in telling)


def _end_in_words(column: Column, part: int, sign: int, threshold: float) -> str:
    """The rows beyond a threshold in one of a feature's columns, as in "'spend' above 115"."""
    name, verb = repr(column.name), "is" if sign > 0 else "is not"
    if column.kind == "category":
        return f"{name} {verb} {column.levels[part]!r}"
    if column.has_gaps and part == column.width - 1:
        return f"{name} {verb} empty"
    if part:
        return f"{name} {'late' if sign > 0 else 'early'} in the day"
    sides = ("after", "before") if column.kind == "date" else ("above", "below")
    return f"{name} {sides[sign < 0]} {in_words(float(threshold) + column.origin, column.kind)}"
