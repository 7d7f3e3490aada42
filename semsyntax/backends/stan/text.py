"""Reads the text of a Stan program, with no toolchain."""

import re

_COMMENTS = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_PRIORS = re.compile(r"(?<=[;{}])((target\+=(\w+_lu?pdf\(|prior_)|realprior_)[^;{}]*|[^;{}]*~[^;{}]*);")


def without_comments(source: str) -> str:
    """Return a program's text with its comments taken out."""
    return _COMMENTS.sub("", source)


def words_in(source: str) -> set[str]:
    return set(re.findall(r"\w+", without_comments(source)))


def same_likelihood(first: str, second: str) -> bool:
    """Whether two programs differ only in comments, layout and the statements that give priors."""
    one, two = (_PRIORS.sub("", re.sub(r"\s+", "", without_comments(text))) for text in (first, second))
    return one == two
