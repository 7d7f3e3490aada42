"""New cases within clusters from a two-level model that has no data, at given values."""

import pandas as pd

from semsyntax.data.clusters import cluster_labels, number_clusters
from semsyntax.families.normal.population import LinearPopulation
from semsyntax.plan.parts import Block
from semsyntax.support.arrays import Indices


class MultilevelPopulation(LinearPopulation):
    """Draws level 1 for each case and level 2 for each cluster."""

    def cluster_column(self, cluster: str | None, clusters: int | None) -> str | None:
        return cluster or "cluster"

    def _unit_of_row(self, block: Block, frame: pd.DataFrame, cluster: str | None) -> Indices:
        if block.key.level == 1:
            return super()._unit_of_row(block, frame, cluster)
        return number_clusters(cluster_labels(frame, cluster), frame.index, cluster, sort=False)[0]
