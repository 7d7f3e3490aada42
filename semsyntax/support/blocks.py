"""The key of a block, which is the part of a model or of the data that belongs to one group and one level."""

from typing import NamedTuple


class BlockKey(NamedTuple):
    """A block's group and level, both counted from 1. Level 1 is that of the cases."""

    group: int
    level: int = 1

    @property
    def below(self) -> BlockKey:
        """The key of the next lower level in the same group, which level 1 does not have."""
        return BlockKey(self.group, self.level - 1)
