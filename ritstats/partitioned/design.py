"""A survey's stages or replicates, from the census of a frame."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..data.design import Table
from ..data.messages import list_values
from ..data.survey.design import SurveyDesign
from ..data.survey.reading import Stated, replicates_of
from ..data.survey.sampling import Survey
from ..data.survey.stages import Stage, implied_weights, read_stages
from .census import Census
from .sampling import LazyReplicates


class Places(NamedTuple):
    """The design's distinct labels, and each one's weight if that follows from ``fpc``."""

    index: pd.MultiIndex
    weight: Floats | None


class _TableOfPlaces(Table):
    def name_rows(self, rows: Any) -> str:
        return f"the rows with {tuple(self.data.names)} = {list_values(self.data[rows], 4)}"


def read_survey(
    stated: Stated, census: Census, is_weighted: bool
) -> tuple[Survey | None, Places | None, float]:
    """The design, its places, and the total weight of the kept rows or 0.

    ``is_weighted`` says that a ``sample_weight`` holds sampling weights.
    """
    design, is_stated = stated.design or SurveyDesign(), stated.design is not None
    total, products = census.counts["weight"], census.counts.get("products")
    if products is not None:
        values = np.linalg.eigvalsh(products)
        rank = int(np.count_nonzero(values > 1e-12 * values[-1]))
        own = replicates_of(design, np.empty((len(products), 0)))
        return Survey((), LazyReplicates(**vars(own), rank=rank), design.df, True), None, total
    if (table := census.places) is None:
        is_complex = is_stated or is_weighted or stated.weight_name == "survey_weight"
        stages: Any = (Stage.of_rows(census.counts["n_given"]),)
        return Survey(stages, None, design.df, is_stated) if is_complex else None, None, total
    index = pd.MultiIndex.from_frame(table.index.to_frame())
    columns = {name: index.get_level_values(name) for name in index.names}
    fpc = [columns.pop(name).to_numpy(float) for name in index.names if name.startswith("fpc")]
    labels = {name: pd.Categorical(column) for name, column in columns.items()}
    strata, kept = labels.pop("strata", None), table["kept"].to_numpy()
    rows = np.ones(len(table), dtype=bool), kept > 0, design.single_unit, table["drawn"].to_numpy()
    stages = read_stages(_TableOfPlaces(index), strata, list(labels.values()), fpc, *rows)
    weight = implied_weights(stages, len(table)) if fpc and design.weights is None else None
    total = total if weight is None else float(weight @ kept)
    return Survey(stages, None, design.df, is_stated), Places(index, weight), total
