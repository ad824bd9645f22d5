"""A learner's pool of texts, through a backbone's embedding."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import ritstats as rs
from ritstats.active import ActiveLearner

pytestmark = pytest.mark.slow

rng = np.random.default_rng(0)
WORDS = rng.choice(["cat", "dog", "the"], (60, 5))
POOL = pd.DataFrame({"text": list(map(" ".join, WORDS)), "size": rng.normal(size=60)})
Y = (WORDS == "cat").sum(axis=1) + 0.0


def test_a_backbone_turns_a_column_into_its_embedding(small_bert):
    backbone = rs.deep.MiniLM(small_bert)
    learner = ActiveLearner(Ridge(), POOL[:50], backbone={"text": backbone}, random_state=0)
    learner.teach(rows := learner.query(30), Y[rows]).add(POOL[50:])
    assert np.corrcoef(learner.predict(), Y)[0, 1] > 0.9
    assert learner.predict(POOL[55:]) == pytest.approx(learner.predict()[55:], abs=1e-4)
    with pytest.raises(ValueError, match="Name the one"):
        ActiveLearner(Ridge(), POOL, backbone=backbone)
    with pytest.raises(ValueError, match="must be pretrained"):
        ActiveLearner(Ridge(), POOL[["text"]], backbone="bilstm")


def test_a_network_is_given_the_texts_and_lends_its_backbone(small_bert):
    backbone = rs.deep.MiniLM(small_bert, frozen=True)
    network = rs.NeuralRegressor("y ~ text", backbone=backbone, random_state=0)
    learner = ActiveLearner(network, POOL, random_state=0)
    beside = ActiveLearner(Ridge(), POOL, backbone={"text": backbone})
    assert learner.graph.with_labels([0]).total == beside.graph.with_labels([0]).total
    learner.teach(rows := np.sort(learner.query(30)), Y[rows])
    direct = network.fit(POOL.assign(y=Y).iloc[rows])
    assert learner.predict() == pytest.approx(direct.predict(POOL), abs=1e-4)
