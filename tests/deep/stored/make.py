"""Write the files that every later release must open. Run it once for each format version.

python -m tests.deep.stored.make
"""

import json
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import ritstats as rs
from ritstats.deep.storage import archive, checkpoints
from tests.deep.cases import frame

FOLDER = Path(__file__).parent
FORMULA = "interval(lo, hi) ~ center(a) + np.log(b) + g"
SETTINGS = {
    "epochs": 300,
    "batch_size": 128,
    "learning_rate": 0.003,
    "schedule": "cosine",
    "weight_decay": 0.1,
    "averaging": 0.05,
    "validation_fraction": 0.2,
    "n_models": 1,
}


def fit_interrupted(model, *data):
    """Fit until the first checkpoint has been written."""
    save = checkpoints.Checkpoint.save

    def save_and_stop(*given):
        save(*given)
        raise KeyboardInterrupt

    with patch.object(checkpoints.Checkpoint, "save", save_and_stop), suppress(KeyboardInterrupt):
        model.fit(*data)


if __name__ == "__main__":
    version = archive.FORMAT_VERSION
    model = rs.NeuralRegressor(FORMULA, **SETTINGS)
    expected = {"resumed": model.fit(frame()).predict(frame()[:5]).tolist()}
    checkpoint = FOLDER / f"checkpoint_{version}.npz"
    checkpoint.unlink(missing_ok=True)
    fit_interrupted(model.set_params(checkpoint=checkpoint), frame())
    model.set_params(checkpoint=None, loss="likelihood", epochs=30, n_models=2).fit(frame())
    model.save(FOLDER / f"model_{version}.npz")
    expected["quantiles"] = model.predict_quantile(frame()[:5], 0.9).tolist()
    (FOLDER / f"expected_{version}.json").write_text(json.dumps(expected, indent=1) + "\n")
