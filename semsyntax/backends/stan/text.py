"""Reads the text of a Stan program, with no toolchain."""

import re

_COMMENTS = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_PRIORS = re.compile(r"(?<=[;{}])((target\+=(\w+_lu?pdf\(|prior_)|realprior_)[^;{}]*|[^;{}]*~[^;{}]*);")


def words_in(source: str) -> set[str]:
    return set(re.findall(r"\w+", _COMMENTS.sub("", source)))


def same_likelihood(first: str, second: str) -> bool:
    """Whether two programs differ only in comments, layout and the statements that give priors."""
    one, two = (_PRIORS.sub("", re.sub(r"\s+", "", _COMMENTS.sub("", text))) for text in (first, second))
    return one == two
