"""The neural estimator."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from joblib import wrap_non_picklable_objects

from ..columns.design import raw_recipe
from ..columns.model import RawColumns
from ..data.design import Table
from ..data.intervals import Intervals
from ..data.sample import Rows, Sample
from ..data.validation import read_validation
from ..devices import OnDevices
from ..prediction.base import as_modelled
from ..summary import Summary
from .arguments import read_backbone, read_checkpoint, read_family
from .backbones.custom import Custom
from .backbones.mlp import MLP
from .backbones.text.sentences import TextBackbone
from .fitting import Fit, Labelled, fit_networks
from .inputs import ItemDesign, ItemRows, ItemTable, as_table, item_recipe
from .predictions import NeuralModel, inputs_of
from .storage.checkpoints import Checkpoint
from .text_columns import TextDesign, text_recipe
from .training.devices import Placement
from .training.parameters import Layout


class NeuralRegressor(OnDevices, RawColumns, NeuralModel):
    """Neural networks for an interval outcome, on a table, images or text.

    It trains by AdamW on any loss in ``ritstats.losses``, or on the interval likelihood, and keeps
    each network at the epoch of its least loss on held-out intervals. The prediction is the mean
    over ``n_models`` networks. Arguments left as None take the backbone's defaults.

    Parameters
    ----------
    formula : str, optional
        Such as ``"interval(lo, hi) ~ age + region"``, or ``"interval(lo, hi) ~ path"`` for images.
        Without it, call ``fit(X, y)``.
    backbone : str, settings, Equinox module or function
        "mlp", "resnet18", "resnet50", "bilstm" or "minilm"; settings from ``ritstats.deep``, such
        as ``MLP(widths=(64, 64))``; a module that maps one row to a vector; or a function from a
        random key to such a module.
    text : column name or pair of them, optional
        What a text backbone reads. The other columns enter beside it, as they do an MLP. By default
        the texts are told from the factors by their length, and ``columns_`` shows the result.
    loss : str
        Any of ``ritstats.losses.NAMES`` but "lm_01", or "likelihood". That one predicts a location
        and a scale for each row, and adds ``predict_quantile``, ``predict_probability``,
        ``predict_interval``, ``predict_mean``, ``predict_frame``, ``impute`` and
        ``log_likelihood``.
    margin, huber_delta : float
        For the LM and the Huber losses, in the target's units.
    family, df
        For the likelihood, a location-scale family of ``LikelihoodRegressor``. "auto" chooses
        between "normal" and "lognormal" from the data. On fixed brackets, the loss "lm" makes the
        same choice between y and log y; "normal" keeps it on y.
    bounds : pair of numbers or "auto", optional
        The range of y, for the LM losses and the likelihood. Ends that touch it count as open, and
        predictions stay inside. "auto" looks for a pile of ends at the least or greatest value.
    epochs, batch_size : int, optional
        The rows are shared evenly among as few batches as ``batch_size`` allows.
    learning_rate : float or list of float, optional
        Each of a list trains ``n_models`` networks, and the validation loss chooses.
    schedule : {"cosine", "constant"}, optional
        "cosine" rises over the first 5% of the steps, then falls to 0.
    weight_decay : float, optional
    averaging : float, optional
        Use a moving average of the weights over this share of all steps; 0 for none.
    patience : int, optional
        Stop a network after this many epochs without a better validation loss.
    validation_fraction : float, optional
        The share of the data that each network holds out, each another part. With 0, the last
        epoch is kept.
    n_models : int, optional
    devices : "cpu", "gpu", "gpu:1", "all", int, JAX device or list, optional
        Several devices share the rows of each batch, and the first one predicts. The default is
        that of ``jax.default_device`` if it is set, and otherwise one GPU if JAX has one.
    compute_dtype : {"auto", "float32", "bfloat16"}
        "auto" is bfloat16 for images and text on a GPU. Weights and losses are always float32.
    vectorize : bool, optional
        Train all networks in one vectorised pass. By default small ones do so on a GPU, and
        run side by side on the cores of a CPU, where that is faster.
    n_jobs : int, optional
        The most networks to run side by side; by default one a core.
    checkpoint : path, optional
        A file for the state of training. The same fit, called again, resumes from it.
    fit_intercept : bool
        A network has its biases, so this must be True.
    missing : {"raise", "drop"}
    random_state : int, Generator or None

    Attributes
    ----------
    columns_ : Series
        How each column of the data was used.
    history_ : DataFrame
        ``model``, ``epoch``, ``train_loss`` and ``validation_loss``, in the target's units.
    models_ : DataFrame
        One row a network: its learning rate, epochs, best epoch, losses there, and whether it is
        used.
    family_ : str
        The family that was used. Under "lognormal", the loss "lm" is measured in log y.
    learning_rate_, validation_loss_ : float
        The rate that was chosen, and the mean validation loss of its networks.
    networks_ : list
        The Equinox modules that are used. They take and give standardised values.

    Examples
    --------
    >>> import ritstats as rs
    >>> x = np.random.default_rng(0).uniform(-2, 2, (500, 1))
    >>> target = rs.simulate.intervals(x[:, 0] ** 2, q=1, random_state=0)
    >>> fit = NeuralRegressor().fit(x, target)
    >>> bool(np.allclose(fit.predict([[-1.5], [0.0], [1.0]]), [2.25, 0, 1], atol=0.15))
    True
    """

    text: Any = None  # for a pickle from before the argument

    def __init__(
        self,
        formula: str | None = None,
        *,
        backbone: Any = "mlp",
        text: Any = None,
        loss: str = "lm",
        margin: float = 0.0,
        huber_delta: float = 1.0,
        family: str = "auto",
        df: float | None = None,
        bounds: Any = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: Any = None,
        schedule: str | None = None,
        weight_decay: float | None = None,
        averaging: float | None = None,
        patience: int | None = None,
        validation_fraction: float | None = None,
        n_models: int | None = None,
        devices: Any = None,
        compute_dtype: str = "auto",
        vectorize: bool | None = None,
        n_jobs: int | None = None,
        checkpoint: str | PathLike[str] | None = None,
        fit_intercept: bool = True,
        missing: str = "raise",
        random_state: Any = 0,
    ) -> None:
        self.formula = formula
        self.backbone = backbone
        self.text = text
        self.loss = loss
        self.margin = margin
        self.huber_delta = huber_delta
        self.family = family
        self.df = df
        self.bounds = bounds
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.weight_decay = weight_decay
        self.averaging = averaging
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.n_models = n_models
        self.devices = devices
        self.compute_dtype = compute_dtype
        self.vectorize = vectorize
        self.n_jobs = n_jobs
        self.checkpoint = checkpoint
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        survey_weight: Any = None,
        cluster: Any = None,
        design: Any = None,
        subpopulation: Any = None,
        validation_data: Any = None,
    ) -> Self:
        """Train the networks: ``fit(data)`` with a formula, ``fit(X, y)`` without.

        Parameters
        ----------
        X : frame, array or list
            Covariates; images or their paths; or sentences or pairs, with any other columns.
        y : Intervals, array or frame of shape (n, 2), interval column, or exact values
        sample_weight, survey_weight : array or column name, optional
            Counts, or sampling weights. Either weights the loss.
        cluster : array or column name, optional
            Labels of groups that are held out whole, such as the person in a photograph.
        design, subpopulation : optional
            A :class:`~ritstats.SurveyDesign`, for its weights and clusters, and the rows to fit.
        validation_data : (X, y), (X, y, weight), or a frame with a formula, optional
            The intervals to stop on, in place of a share of the training rows. Weights that were
            given by a column's name are read from it too.
        """
        self._forget_fit()
        table = self._table(X)
        options = {"sample_weight": sample_weight, "survey_weight": survey_weight}
        options |= {"design": design, "subpopulation": subpopulation}
        options["make_recipe"] = self._recipe_maker(table)
        with self._fitting(table, y, **options, labels={"cluster": cluster}) as sample:
            weight = sample_weight if survey_weight is None else survey_weight
            weight = weight if design is None else design.weights
            validation = None
            if validation_data is not None:
                validation = self._read_validation(validation_data, sample, weight)
            self._fit(sample, table, validation)
        return self

    def _recipe_maker(self, table: Table) -> Any:
        """A user's module may need ids as they are, and a run of version 1 keeps its columns."""
        backbone, path = read_backbone(self.backbone), read_checkpoint(self)
        is_version_1 = path is not None and Checkpoint(path).version == 1
        given: dict[str, Any] = {"formula": self.formula, "missing": self.missing}
        if isinstance(backbone, TextBackbone):
            if self.text is not None or not is_version_1:
                return partial(text_recipe, **given, text=self.text)
        elif self.text is not None:
            raise ValueError(
                'text names the columns for backbone="minilm" or "bilstm". Choose one of those, or '
                "leave text out: an MLP finds the text in a table by itself."
            )
        if isinstance(table, ItemTable) or not backbone.tabular:
            return partial(item_recipe, **given)
        is_raw = isinstance(backbone, MLP) and not is_version_1
        return partial(raw_recipe, **given) if is_raw else None

    def _fit(self, sample: Sample, table: Any = None, validation: Labelled | None = None) -> None:
        if not self.fit_intercept:
            raise ValueError("A network always has biases, so fit_intercept must be True.")
        training = Labelled(sample, inputs_of(self._with_items(sample, table)))
        backbone, placement = read_backbone(self.backbone), Placement.read(self.devices)
        with placement.as_default():
            self._keep(fit_networks(self, backbone, training, validation, placement))

    def _keep(self, fit: Fit) -> None:
        self._fit_, self.history_, self.models_ = fit, fit.history, fit.models
        # What summary and save report, whatever set_params does later. Devices cannot be pickled.
        self._arguments_ = {k: v for k, v in self.get_params(deep=False).items() if k != "devices"}
        self.networks_ = [network for network, _ in fit.networks.members]
        used = fit.models[fit.models["used"]]
        self.learning_rate_ = float(used["learning_rate"].iloc[0])
        self.validation_loss_ = float(used["validation_loss"].mean())
        self.family_ = fit.outcome.family.name
        if self.loss == "likelihood":
            self._family_ = fit.outcome.family

    def _table(self, X: Any) -> Table:
        if self.__sklearn_is_fitted__():
            has_items = isinstance(self._recipe.design, ItemDesign | TextDesign)
            return as_table(X) if has_items else super()._table(X)
        backbone = read_backbone(self.backbone)
        is_tensor = getattr(X, "ndim", 2) > 2
        if is_tensor and isinstance(backbone, MLP):
            raise ValueError(
                f"An MLP takes a table, but X has shape {X.shape}. For images pass "
                'backbone="resnet18"; or flatten each row, or pass a module of your own.'
            )
        return as_table(X) if is_tensor or not backbone.tabular else super()._table(X)

    def _as_modelled(self, target: Intervals) -> Intervals:
        return as_modelled(read_family(self), target)

    def _read_rows(self, X: Any, **options: Any) -> Rows:
        self._check_fitted()
        table = self._table(X)
        return self._with_items(super()._read_rows(table, **options), table)

    def _with_items(self, rows: Rows, table: Table) -> Rows:
        design = self._recipe.design
        if not isinstance(design, ItemDesign | TextDesign):
            return rows
        fields = {name: getattr(rows, name) for name in Rows.__dataclass_fields__}
        return ItemRows(**fields, items=design.items(table, rows))

    def _read_validation(self, data: Any, sample: Sample, training_weight: Any) -> Labelled:
        held, table = read_validation(data, sample.recipe, training_weight, self._table)
        return Labelled(held, inputs_of(self._with_items(held, table)))

    def _never_copied(self) -> dict[str, Any]:
        # A backbone never changes, and a copied module would compile again.
        return super()._never_copied() | {"backbone": self.backbone}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))  # not by __getstate__, whose result only pickle can read
        return twin

    def __getstate__(self) -> Any:
        state = super().__getstate__()
        if not callable(self.backbone):
            return state
        # Plain pickle refuses the activation functions in most modules.
        return wrap_non_picklable_objects(state, keep_wrapper=False)

    def summary(self) -> Summary:
        """How the networks were trained, with one row for each."""
        self._check_fitted()
        fit = self._fit_
        backbone, network = fit.networks.backbone, self.networks_[0]
        given, loss = self._arguments_["backbone"], self._arguments_["loss"]
        name = "your own module" if isinstance(backbone, Custom) else repr(given).strip("'")
        n_weights = Layout.of(network, backbone.rates(network)).n_weights
        if loss == "likelihood":
            loss = f"{fit.outcome.family} likelihood"
        elif fit.outcome.family.log:
            loss += ", on log y"
        facts = {"Backbone": f"{name}, {n_weights:,} trained weights", "Loss": loss}
        table = fit.models.rename(columns=lambda column: column.replace("_", " "))
        notes = ["The validation losses chose the epochs, so they flatter the fit a little."]
        return Summary(
            "Neural interval regression",
            self.data_facts_ | facts | fit.facts,
            table.rename(index="model {}".format),
            [] if np.isnan(self.validation_loss_) else notes,
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to one file, atomically. It holds no code, and later releases open it."""
        from .storage import models

        self._check_fitted()
        models.save(self, Path(path).expanduser())

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        formula: str | None = None,
        backbone: Any = None,
        devices: Any = None,
    ) -> Self:
        """Read a fit that ``save`` wrote, without pickle.

        No code is run from the file. So a fit by formula needs the same ``formula`` again, and one
        of your own module needs a ``backbone`` of the same shape, whose weights are replaced.
        It predicts on ``devices``; by default where it was fitted, or on the nearest there is.
        """
        from .storage import models

        return models.load(cls, Path(path).expanduser(), formula, backbone, devices)

    def _as_stored(self) -> dict[str, Any]:
        """The fit as part of another's file, such as a conformal one's."""
        from .storage import models

        if isinstance(self._fit_.networks.backbone, Custom):
            raise ValueError(
                "A network of your own module cannot be saved inside another model. Save "
                "estimator_ alone, and calibrate it again with prefit=True; or use pickle."
            )
        header, arrays = models.describe(self)
        return {"formula": self._arguments_["formula"], "header": header, "arrays": arrays}

    @classmethod
    def _from_stored(cls, state: dict[str, Any], path: Path) -> Self:
        from .storage import models

        return models.rebuild(cls, state["header"], state["arrays"], path, state["formula"], None)
