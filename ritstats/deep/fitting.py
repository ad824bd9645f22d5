"""From a checked sample and the estimator's arguments to trained networks."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd

from ..data.sample import Sample
from ..families.standard import ExtremeValue
from ..prediction.outcome import Outcome, read_outcome
from .backbone import Backbone, Defaults, Items
from .batches import JoinedSource, Split, describe_row, draw_splits
from .devices import Placement
from .level import about_best_constant, levelled
from .networks import Networks, Scaler
from .objective import Objective, as_targets, log_scale, points_of
from .settings import read_checkpoint, read_dtype, read_family, read_plan
from .training import Job, Member, Trained, train

_ENCODER_BATCH = 64
_BLOWN_UP = 100
_OUT_OF_REACH = 30  # scales
_SCALE_PRIOR_ROWS = 300  # the weight, in rows, of the pull of all scales towards a common one
_MOST_WIDENING = 5.0


@dataclass(frozen=True)
class Labelled:
    """Rows with their inputs."""

    sample: Sample
    items: Items


@dataclass(frozen=True)
class Fit:
    """What training leaves. ``facts`` go into the summary."""

    networks: Networks
    outcome: Outcome
    history: pd.DataFrame
    models: pd.DataFrame
    facts: dict[str, str]


def fit_networks(
    model: Any, backbone: Backbone, training: Labelled, validation: Labelled | None
) -> Fit:
    """Train as the arguments of ``model``, a ``NeuralRegressor``, say."""
    family = read_family(model)
    objective = Objective.of(model.loss, family)
    sample, items = points_of(training.sample, model.loss), training.items
    threshold = model.huber_delta if model.loss.endswith("huber") else model.margin
    outcome = _read_outcome(sample, objective, model.bounds, threshold)
    placement = Placement.read(model.devices)
    dtype = read_dtype(model.compute_dtype, backbone, placement)
    checkpoint = read_checkpoint(model)

    columns = None
    if items.columns[0] is sample.X:
        columns = Scaler.learn(sample.X, sample.weight)
        items = Items([columns(sample.X)], items.name_rows)
    backbone = backbone.learn(items)
    plan, rates = read_plan(model, backbone.defaults(len(sample)))
    generator = np.random.default_rng(model.random_state)
    splits = _splits(sample, validation, plan, generator)
    validates = bool(splits[0].validation.any())
    _refuse_idle_arguments(model, sample, validation, validates, len(rates))

    size = min(plan.batch_size, _ENCODER_BATCH) if placement.on_cpu else plan.batch_size
    source = backbone.read(items)  # before any download, so that bad input fails at once
    with placement.as_default():
        encoder = jax.device_get(backbone.encoder())
    networks = Networks(backbone, dtype, size, placement.on_cpu, columns, encoder)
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
        scale_penalty=_SCALE_PRIOR_ROWS / sample.n_observations,
        most_widening=_MOST_WIDENING,
    )
    trained = train(job, members)

    unit = outcome.spread**objective.degree
    models = _describe_models(trained, members, unit)
    used = [each for each, chosen in zip(trained, models["used"], strict=True) if chosen]
    networks = replace(
        networks,
        members=[(each.network, each.state) for each in used],
        widening=[each.widening for each in used],
        example=describe_row(source),
    )
    if isinstance(family.standard, ExtremeValue):
        outputs = networks.outputs_of(own, items.name_rows)
        _refuse_outliers(outputs, targets[: len(sample)], sample, outcome)
    _refuse_blown_up(used, targets, models["learning_rate"][models["used"]].iloc[0])
    if objective.degree == 2:
        fitted = networks.outputs_of(own, items.name_rows)[..., 0].mean(axis=0)
        outcome = levelled(outcome, sample, objective.loss, threshold, fitted)
    facts = _describe_training(job, validation, validates) | outcome.describe_range()
    return Fit(networks, outcome, _history(trained, unit), models, facts)


def _read_outcome(sample: Sample, objective: Objective, bounds: Any, threshold: float) -> Outcome:
    bounds = (-np.inf, np.inf) if bounds is None else bounds
    outcome = read_outcome(sample, objective.family, bounds)
    if objective.degree == 2:
        outcome = about_best_constant(outcome, sample, objective.loss, threshold)
    if objective.has_scale:
        return outcome
    # A point prediction has no mass to spread over a bracket.
    return replace(outcome, first_edge=None, last_edge=None)


def _splits(
    sample: Sample, validation: Labelled | None, plan: Defaults, generator: np.random.Generator
) -> list[Split]:
    if validation is None:
        return draw_splits(sample, plan.validation_fraction, plan.n_models, generator)
    own, held = sample.row_weights, validation.sample.row_weights
    return [Split(np.pad(own, (0, len(held))), np.pad(held, (len(own), 0)))] * plan.n_models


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
