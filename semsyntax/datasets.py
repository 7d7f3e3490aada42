"""Classic data sets, as DataFrames. This project's licence does not cover them."""

import pandas as pd

from semsyntax.support.resources import resource


def holzinger() -> pd.DataFrame:
    """Return the scores of 301 pupils in two schools on nine ability tests, x1 to x9.

    Holzinger and Swineford (1939); `HolzingerSwineford1939` in the R package lavaan.
    """
    return _read("holzinger")


def democracy() -> pd.DataFrame:
    """Return indicators of industrialization and democracy in 75 countries.

    x1 to x3 measure industrialization, y1 to y4 democracy in 1960, and y5 to y8 democracy in 1965.
    Bollen (1989); `PoliticalDemocracy` in the R package lavaan.
    """
    return _read("democracy")


def growth() -> pd.DataFrame:
    """Return simulated data of four waves, t1 to t4, with covariates.

    `Demo.growth` in the R package lavaan.
    """
    return _read("growth")


def twolevel() -> pd.DataFrame:
    """Return simulated data of 2,500 cases in 200 clusters.

    `Demo.twolevel` in the R package lavaan.
    """
    return _read("twolevel")


def bfi() -> pd.DataFrame:
    """Return the answers of 2,800 people to 25 six-point personality items, some of them missing.

    William Revelle's SAPA project; `bfi` in the R package psych.
    """
    return _read("bfi")


def stereotype_threat() -> pd.DataFrame:
    """Return the scores on three intelligence tests in the four cells of an experiment.

    Wicherts, Dolan and Hessen (2005); `StereotypeThreat` in the R package psychotools.
    """
    return _read("stereotype_threat")


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(resource("examples") / "data" / f"{name}.csv")
