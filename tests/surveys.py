"""Survey data with value labels, and with codes for missing."""

import numpy as np
import pandas as pd
import pyreadstat

import semsyntax as ss

LABELLED_ROWS, ANSWER_ROWS = 90, 300
WORDS = {1: "never", 2: "at times", 3: "often"}
REGIONS = {1: "north", 2: "east", 3: "south"}


def coded():
    rng = np.random.default_rng(1)
    columns = {name: rng.integers(1, 4, LABELLED_ROWS) for name in ("q1", "q2", "region")}
    extra = {
        "id": np.arange(LABELLED_ROWS),
        "sex": rng.integers(1, 3, LABELLED_ROWS),
        "y": rng.normal(size=LABELLED_ROWS),
    }
    return pd.DataFrame(columns | extra).astype(float)


def through_spss(folder, frame, words=WORDS):
    """Write the frame as an SPSS file with labels and measurement levels, and read it back."""
    pyreadstat.write_sav(
        frame,
        folder / "data.sav",
        variable_value_labels={"q1": words, "q2": words, "region": REGIONS, "sex": {1: "m", 2: "f"}},
        variable_measure={"q1": "ordinal", "q2": "ordinal", "region": "nominal", "sex": "nominal"},
    )
    return ss.read_data(folder / "data.sav")


def answers():
    rng = np.random.default_rng(1)
    x = rng.integers(1, 6, ANSWER_ROWS)
    y = np.clip(np.round(4.2 - 0.4 * x + rng.normal(size=ANSWER_ROWS)), 1, 5)
    age = rng.integers(18, 66, ANSWER_ROWS)
    site = np.resize(["north", "south"], ANSWER_ROWS)
    return pd.DataFrame(
        {"x": x * 1.0, "y": y, "z": rng.normal(size=ANSWER_ROWS), "age": age * 1.0, "site": site}
    )


def with_codes(column, codes, each):
    frame = answers()
    frame.loc[: each * len(codes) - 1, column] = np.repeat(codes, each)
    return frame
