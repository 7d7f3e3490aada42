"""Reads the text of a Stan program, with no toolchain."""

import re

_COMMENTS = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
# In text with no white space: `target += *_lpdf(...)`, what defines or adds a `prior_*`, and any `~`.
_PRIORS = re.compile(r"(?<=[;{}])((target\+=(\w+_lu?pdf\(|prior_)|realprior_)[^;{}]*|[^;{}]*~[^;{}]*);")


def without_comments(source: str) -> str:
    """Return a program's text with its comments taken out."""
    return _COMMENTS.sub("", source)


def words_in(source: str) -> set[str]:
    """Return the identifiers and other words of a program, outside its comments."""
    return set(re.findall(r"\w+", without_comments(source)))


def same_likelihood(first: str, second: str) -> bool:
    """Say whether two programs differ only in comments, layout and the statements that give priors."""
    return _without_priors(first) == _without_priors(second)


def _without_priors(source: str) -> str:
    """Return a program's text with no comments, no white space and no statements that give priors."""
    return _PRIORS.sub("", re.sub(r"\s+", "", without_comments(source)))
