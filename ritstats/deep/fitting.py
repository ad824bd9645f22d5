"""From a checked sample and the estimator's arguments to trained networks."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd

from ..data.sample import Sample
from ..prediction.log_choice import choose_y_or_log_y
from ..prediction.outcome import Outcome, read_outcome
from ..sampling.folds import Units
from .arguments import read_checkpoint, read_dtype, read_family, read_plan
from .backbone import Backbone, Defaults, Items
from .backbones.text.with_table import WithTable, texts_of
from .networks import Networks, Scaler
from .storage import version_1
from .storage.checkpoints import Checkpoint, identify
from .training.batches import JoinedSource, Split, describe_row
from .training.devices import Placement
from .training.intercept import recentre
from .training.loop import Job, Member, Trained, train
from .training.objective import Objective, as_targets, log_scale, points_of

_ENCODER_BATCH = 64
_BLOWN_UP = 100
_OUT_OF_REACH = 30  # scales
_SCALE_PRIOR_ROWS = 300  # the weight, in rows, of the pull of all scales towards a common one
_MOST_WIDENING = 5.0
# A network's m held-out rows chose its epoch and its scale, so new rows lie farther from it than
# they do: in simulations, by a factor of about 1 + 1.2 / m.
_OPTIMISM = 1.2
_MOST_BRACKETS = 50
_LEAST_LOG_SPREAD = 0.1  # below this, the logarithm would change little but the units


@dataclass(frozen=True)
class Labelled:
    """Rows with their inputs."""

    sample: Sample
    items: Items


@dataclass(frozen=True)
class Fit:
    """What training leaves.

    ``facts`` go into the summary. ``error_factor`` turns the standard deviation of the networks'
    predictions into the standard error of their mean.
    """

    networks: Networks
    outcome: Outcome
    history: pd.DataFrame
    models: pd.DataFrame
    facts: dict[str, str]
    error_factor: float = 1.0


def fit_networks(
    model: Any,
    backbone: Backbone,
    training: Labelled,
    validation: Labelled | None,
    placement: Placement,
) -> Fit:
    """Train as the arguments of ``model``, a ``NeuralRegressor``, say."""
    objective = Objective.of(model.loss, read_family(model))
    sample, items = points_of(training.sample, model.loss), training.items
    threshold = model.huber_delta if model.loss.endswith("huber") else model.margin
    dtype = read_dtype(model.compute_dtype, backbone, placement)
    checkpoint = Checkpoint(path) if (path := read_checkpoint(model)) else None
    is_version_1 = checkpoint is not None and checkpoint.version == 1
    may_log = not is_version_1 and _may_take_logs(model, sample, validation)
    outcome = _read_outcome(sample, objective, model.bounds, threshold, may_log)

    columns, is_table = None, items.columns[0] is sample.X
    if items.columns[-1] is sample.X:
        columns = Scaler.learn(sample.X, sample.weight, backbone.find_ids(sample.X))
        items = columns.scale_last(items)
        backbone = backbone if backbone.tabular else WithTable(backbone)
    backbone = backbone.learn(items)
    plan, rates = read_plan(model, backbone.defaults(len(sample)))
    generator = np.random.default_rng(model.random_state)
    source = backbone.read(items)  # before any download, so that bad input fails at once
    units = Units.of(training.sample, *(() if is_table else training.items.columns))
    splits = _splits(sample, units, validation, plan, generator, is_version_1)
    validates = bool(splits[0].validation.any())
    _refuse_idle_arguments(model, sample, validation, validates, len(rates))

    size = min(plan.batch_size, _ENCODER_BATCH) if placement.on_cpu else plan.batch_size
    encoder = jax.device_get(backbone.encoder())
    networks = Networks(backbone, dtype, size, placement.name, columns, encoder)
    source = own = networks.encode(source)
    targets = as_targets(outcome.latent(sample.target))
    if validation is not None:
        source = JoinedSource(source, networks.read(validation.items))
        targets = np.concatenate(
            [targets, _held_out_targets(validation.sample, model.loss, outcome)]
        )

    seeds = generator.integers(2**32, size=plan.n_models).tolist()
    members = [
        Member(s, rate, split) for rate in rates for s, split in zip(seeds, splits, strict=True)
    ]
    n_observations = units.merged_weight().sum()
    job = Job(
        backbone,
        source,
        targets,
        objective,
        plan,
        placement,
        threshold=threshold / outcome.spread,
        dtype=dtype,
        vectorize=model.vectorize,
        n_jobs=model.n_jobs,
        checkpoint=checkpoint,
        scale_penalty=_SCALE_PRIOR_ROWS / n_observations,
        most_widening=_MOST_WIDENING,
    )
    if checkpoint is not None and is_version_1:
        checkpoint.claim(version_1.identify(job, members))
    elif checkpoint is not None:
        parts = [training] if validation is None else [training, validation]
        inputs = (each for part in parts for each in _given_inputs(backbone, part))
        ends = (np.asarray(part.sample.target) for part in parts)
        checkpoint.claim(identify(model, job, members, outcome, inputs, ends, encoder))
    trained = train(job, members)

    unit = outcome.spread**objective.degree
    models = _describe_models(trained, members, unit)
    used = [each for each, chosen in zip(trained, models["used"], strict=True) if chosen]
    held_share = plan.validation_fraction if validation is None else 0.0
    n_held = held_share * n_observations if validation is None else validation.sample.n_observations
    optimism = np.log1p(_OPTIMISM / max(n_held, 1)) if validates and objective.has_scale else 0.0
    networks = replace(
        networks,
        members=[(each.network, each.state) for each in used],
        widening=[each.widening + optimism for each in used],
        example=describe_row(source),
    )
    if objective.family.standard.steep_tail:
        outputs = networks.outputs_of(own, items.name_rows)
        _refuse_outliers(outputs, targets[: len(sample)], sample, outcome)
    _refuse_blown_up(used, targets, models["learning_rate"][models["used"]].iloc[0])
    if objective.degree == 2:
        fitted = networks.outputs_of(own, items.name_rows)[..., 0].mean(axis=0)
        outcome = recentre(outcome, sample, objective.loss, threshold, fitted)
    facts = _describe_training(job, validation, validates) | outcome.describe_range()
    error_factor = _jackknife_factor(held_share, len(used))
    return Fit(networks, outcome, _history(trained, unit), models, facts, error_factor)


def _given_inputs(backbone: Backbone, part: Labelled) -> list[Any]:
    """What tells one run's inputs from another's: a table counts before it is standardised."""
    if isinstance(backbone, WithTable):
        return [backbone.text.read(texts_of(part.items)), part.sample.X]
    return [part.sample.X if part.items.columns[0] is part.sample.X else backbone.read(part.items)]


def _may_take_logs(model: Any, sample: Sample, validation: Labelled | None) -> bool:
    """Whether the fit chooses between y and log y.

    The LM loss has the same best prediction on both scales. It needs the choice only on fixed
    brackets, where on y it has little reason to keep the first bracket's rows above 0.
    """
    if model.family != "auto" or (validation and (validation.sample.target.upper <= 0).any()):
        return False
    if model.loss != "lm" or model.margin:
        return model.loss == "likelihood"
    lower, upper = sample.target.lower, sample.target.upper
    most = min(_MOST_BRACKETS, sample.n_observations / 5)
    return bool((lower < upper).all() and len(pd.unique(lower)) <= most)


def _read_outcome(
    sample: Sample, objective: Objective, bounds: Any, threshold: float, may_log: bool
) -> Outcome:
    bounds = (-np.inf, np.inf) if bounds is None else bounds
    outcome = read_outcome(sample, objective.family, bounds)
    if may_log:  # a network's scale varies by row, so log y does no harm if only X is skewed
        chosen = choose_y_or_log_y(sample, outcome)
        outcome = chosen if chosen.spread > _LEAST_LOG_SPREAD else outcome
    if objective.degree == 2:
        outcome = recentre(outcome, sample, objective.loss, threshold)
    if objective.has_scale:
        return outcome
    # A point prediction has no mass to spread over a bracket.
    return replace(outcome, first_edge=None, last_edge=None)


def _splits(
    sample: Sample,
    units: Units,
    validation: Labelled | None,
    plan: Defaults,
    generator: np.random.Generator,
    is_version_1: bool,
) -> list[Split]:
    own, fraction, n_models = sample.row_weights, plan.validation_fraction, plan.n_models
    if validation is not None:
        given = validation.sample.row_weights
        return [Split(np.pad(own, (0, len(given))), np.pad(given, (len(own), 0)))] * n_models
    held: Any = [np.zeros_like(own)] * n_models
    if fraction and is_version_1:
        held = version_1.held_out_weights(sample, fraction, n_models, generator)
    elif fraction:
        way_out = "Pass validation_fraction=0 to train on all."
        units.require_two("Early stopping holds some data out", way_out)
        held = units.weigh(units.hold_outs(fraction, n_models, generator))
    return [Split(own - each, each) for each in held]


def _jackknife_factor(held_share: float, n_models: int) -> float:
    """That of the delete-d jackknife, since each network leaves out another share of the rows."""
    ratio = (1 - held_share) / held_share * (n_models - 1) / n_models if held_share else 1
    return max(ratio, 1) ** 0.5


def _refuse_idle_arguments(
    model: Any, sample: Sample, validation: Labelled | None, validates: bool, n_rates: int
) -> None:
    if validation is not None and model.validation_fraction:
        raise ValueError("Give validation_data or validation_fraction, not both.")
    if sample.cluster is not None and (validation is not None or not validates):
        raise ValueError(
            "cluster keeps clusters whole when this fit holds rows out, but it holds none out "
            "with validation_data or validation_fraction=0. Leave cluster out."
        )
    if not validates and (n_rates > 1 or model.patience is not None):
        what = "A choice among learning rates" if n_rates > 1 else "patience"
        raise ValueError(f"{what} needs validation rows. Set validation_fraction above 0.")


def _held_out_targets(sample: Sample, loss: str, outcome: Outcome) -> np.ndarray:
    what = "the target of validation_data"
    outcome.family.check_possible(sample.target.upper, sample.name_rows, what)
    return as_targets(outcome.latent(points_of(sample, loss).target))


def _refuse_outliers(
    outputs: np.ndarray, targets: np.ndarray, sample: Sample, outcome: Outcome
) -> None:
    """The loss of an extreme value is capped, so training can end with a row left impossible."""
    location, scale = outputs[..., 0].mean(axis=0), np.exp(log_scale(outputs)).mean(axis=0)
    if (far := targets[:, 0] > location + _OUT_OF_REACH * scale).any():
        raise ValueError(
            f"The target in {sample.name_rows(far)} lies too far above the rest for the thin upper "
            f"tail of the {outcome.family} family. Check it for a missing-value code, or use "
            f"family={'loglogistic' if outcome.family.log else 'student_t'!r}."
        )


def _refuse_blown_up(used: list[Trained], targets: np.ndarray, rate: float) -> None:
    """Adam's steps are bounded, so too high a rate can ruin a fit and leave its loss finite."""
    ends = targets[:, :2].astype(float)
    constant = 1 + np.mean(ends[np.isfinite(ends)] ** 2)  # more than any loss of a constant
    if any(each.history[each.best_epoch - 1, 0] > _BLOWN_UP * constant for each in used):
        raise ValueError(
            f"Training diverged with learning_rate={rate:g}: the loss is far above that of a "
            f"constant prediction. Lower it, to {min(rate / 10, 0.01):g} or less."
        )


def _history(trained: list[Trained], unit: float) -> pd.DataFrame:
    lengths = [len(each.history) for each in trained]
    losses = np.concatenate([each.history for each in trained]) * unit
    return pd.DataFrame(
        {
            "model": np.repeat(np.arange(len(trained)), lengths),
            "epoch": np.concatenate([np.arange(1, length + 1) for length in lengths]),
            "train_loss": losses[:, 0],
            "validation_loss": losses[:, 1],
        }
    )


def _describe_models(trained: list[Trained], members: list[Member], unit: float) -> pd.DataFrame:
    """One row a model. Those of the learning rate with the least mean validation loss are used."""
    losses = unit * np.array([each.history[each.best_epoch - 1] for each in trained])
    rates = np.array([member.learning_rate for member in members])
    by_rate = losses[:, 1].reshape(len(set(rates)), -1)
    return pd.DataFrame(
        {
            "learning_rate": rates,
            "epochs": [len(each.history) for each in trained],
            "best_epoch": [each.best_epoch for each in trained],
            "train_loss": losses[:, 0],
            "validation_loss": losses[:, 1],
            "used": rates == rates[by_rate.mean(axis=1).argmin() * by_rate.shape[1]],
        }
    ).rename_axis("model")


def _describe_training(job: Job, validation: Labelled | None, validates: bool) -> dict[str, str]:
    plan = job.plan
    held = f"{plan.validation_fraction:.0%} of the data, for each model" if validates else "none"
    return {
        "Training": f"up to {plan.epochs:,} epochs in batches of {plan.batch_size:,}, "
        f"{plan.schedule} schedule",
        "Validation": held if validation is None else f"{len(validation.sample):,} rows, as given",
        "Device": f"{job.placement}, {job.dtype}",
    }
