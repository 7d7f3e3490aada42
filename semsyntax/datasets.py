"""Classic data sets, as DataFrames. This project's licence does not cover them."""

import pandas as pd

from semsyntax.support.resources import resource


def holzinger() -> pd.DataFrame:
    """Nine ability tests, x1 to x9, of 301 pupils in two schools.

    Holzinger and Swineford (1939); `HolzingerSwineford1939` in the R package lavaan.
    """
    return _read("holzinger")


def democracy() -> pd.DataFrame:
    """Industrialization (x1 to x3) and democracy in 1960 (y1 to y4) and 1965 (y5 to y8) of 75 countries.

    Bollen (1989); `PoliticalDemocracy` in the R package lavaan.
    """
    return _read("democracy")


def growth() -> pd.DataFrame:
    """Four waves, t1 to t4, with covariates. Simulated; `Demo.growth` in the R package lavaan."""
    return _read("growth")


def twolevel() -> pd.DataFrame:
    """2,500 cases in 200 clusters. Simulated; `Demo.twolevel` in the R package lavaan."""
    return _read("twolevel")


def bfi() -> pd.DataFrame:
    """25 six-point personality items of 2,800 people, with missing answers.

    William Revelle's SAPA project; `bfi` in the R package psych.
    """
    return _read("bfi")


def stereotype_threat() -> pd.DataFrame:
    """Three intelligence tests in the four cells of an experiment.

    Wicherts, Dolan and Hessen (2005); `StereotypeThreat` in the R package psychotools.
    """
    return _read("stereotype_threat")


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(resource("examples") / "data" / f"{name}.csv")
