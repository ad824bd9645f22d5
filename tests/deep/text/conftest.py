import json
from pathlib import Path

import numpy as np
import pytest

from tests.deep.text.made import ANIMALS, OTHERS, write_bert


@pytest.fixture(scope="session")
def reference():
    return json.loads(Path(__file__).with_name("reference.json").read_text())


@pytest.fixture(scope="session")
def small_bert(tmp_path_factory):
    return write_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def glove(tmp_path_factory):
    words = [*OTHERS, *ANIMALS, "quick", "jumpy", "zigzag", "vat", "."]
    vectors = np.random.default_rng(0).normal(size=(len(words), 16))
    lines = [" ".join([word, *map(str, row)]) for word, row in zip(words, vectors, strict=True)]
    path = tmp_path_factory.mktemp("glove") / "vectors.txt"
    path.write_text("\n".join(lines) + "\n")
    return path
