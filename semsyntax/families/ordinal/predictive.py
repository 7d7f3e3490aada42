"""Data sets that are simulated from an ordinal model's draws: normal responses, cut at the thresholds."""

import pandas as pd

from semsyntax.families.normal.predictive import BlockSimulator, NormalSimulator
from semsyntax.families.ordinal.cuts import answers_of
from semsyntax.support.arrays import Array


class AnswerSimulator(BlockSimulator):
    """Gives each ordinal variable as the number of its category, counted from 0."""

    def _as_recorded(self, cases: Array, values: Array) -> Array:
        return answers_of(self._block, cases, values)


class OrdinalSimulator(NormalSimulator):
    """Gives each ordinal variable as its categories, as the input has them."""

    block_simulator = AnswerSimulator

    def _frame(self, by_block: list[Array]) -> pd.DataFrame:
        frame = super()._frame(by_block)
        for name, categories in self._dataset.categories.items():
            answers = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), categories, ordered=True)
            frame[name] = (
                answers.astype(float) if pd.api.types.is_numeric_dtype(answers.categories) else answers
            )
        return frame
