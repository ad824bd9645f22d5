"""The compiled part of training: a step, a validation batch, the end of an epoch, whole epochs.

The first axis of a ``Progress``, ``Controls`` or a batch runs over the models that train together.
Whatever can be a number at run time is one, so that a new seed, learning rate, margin or number
of rows compiles nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ..backbone import Mode, PyTree, call, precision
from ..random_keys import step_key
from .objective import Objective, scale_variance
from .parameters import Layout

MOST_EPOCHS_A_CALL = 256
_ADAM = optax.scale_by_adam()
_WARM_UP = 0.05
_GAIN = 16  # the length of gradient that a sound network can make of a slope of 1 in its output

Array = Any


@dataclass(frozen=True)
class Program:
    """All that the compiled code depends on, besides shapes."""

    layout: Layout
    objective: Objective
    batch_size: int
    dtype: str
    averaged: bool
    rows_sharding: Any = None  # of a batch's rows over several devices


class Controls(NamedTuple):
    """What stays the same while a model trains."""

    fixed: list[Array]
    seed: Array
    learning_rate: Array
    cosine: Array
    total_steps: Array
    weight_decay: Array
    window: Array
    patience: Array
    threshold: Array
    scale_penalty: Array
    most_widening: Array


class Progress(NamedTuple):
    """What changes while a model trains.

    Attributes
    ----------
    best : tuple
        The weights, state and widening of the best epoch.
    widening : array
        What the validation rows add to the log scale, since a network's errors are smaller on the
        rows that trained it. Without it, early stopping would come before the location is learned.
    train_loss, validation_loss, scale_slopes : array
        Sums over the epoch so far; the last, of the slopes in the widening and of their squares.
    """

    weights: list[Array]
    average: list[Array] | None
    moments: PyTree
    state: PyTree
    best: tuple[list[Array], PyTree, Array]
    best_loss: Array
    best_epoch: Array
    epoch: Array
    step: Array
    stopped: Array
    train_loss: Array
    validation_loss: Array
    widening: Array
    scale_slopes: Array


class Batch(NamedTuple):
    inputs: PyTree
    targets: Array
    weight: Array


class Walk(NamedTuple):
    """A pass over ``n_rows`` of ``rows``, with weights by row number. See ``batch_limits``."""

    rows: Array
    n_rows: Array
    weight: Array


def start(program: Program, weights: list[np.ndarray], state: PyTree) -> Progress:
    """One model's progress before its first step. It is NumPy, since JAX would compile for it."""
    moments = jax.eval_shape(_ADAM.init, weights)
    return Progress(
        weights,
        average=weights if program.averaged else None,
        moments=jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), moments),
        state=state,
        best=(weights, state, np.float32(0)),
        best_loss=np.float32(np.inf),
        stopped=np.False_,
        scale_slopes=np.zeros(2, np.float32),
        **dict.fromkeys(["best_epoch", "epoch", "step"], np.int32(0)),
        **dict.fromkeys(["train_loss", "validation_loss", "widening"], np.float32(0)),
    )


def batch_limits(n_rows: Any, n_steps: Any, step: Any) -> tuple[Any, Any]:
    """The start and size of a batch. Rows are shared evenly, so that no batch is a small rest."""
    size, extra = n_rows // n_steps, n_rows % n_steps
    longer = step < extra
    return step * size + longer * step + (1 - longer) * extra, size + longer


def _outputs(
    program: Program,
    weights: list[Array],
    progress: Progress,
    controls: Controls,
    batch: Batch,
    training: bool,
) -> tuple[Array, PyTree]:
    key = step_key(controls.seed, progress.step)
    mode = Mode(training, batch.weight > 0, key, jnp.dtype(program.dtype))
    return call(program.layout.join(weights, controls.fixed), batch.inputs, progress.state, mode)


def _longest_gradient(objective: Objective, batch: Batch, controls: Controls) -> Array:
    """1, unless a target lies so far out that its own pull would be clipped.

    A mean depends on its far rows, so a squared loss must not clip them. Their pull is taken at
    the starting constant, so that a network that overshoots cannot lift its own limit.
    """
    if objective.degree < 2:
        return 1.0
    constant = jnp.zeros((len(batch.weight), objective.n_outputs), jnp.float32)
    pulls = jax.grad(objective.total)(constant, batch.targets, batch.weight, controls.threshold)
    return jnp.maximum(_GAIN * jnp.abs(pulls).max(), 1)


def _train(program: Program, progress: Progress, controls: Controls, batch: Batch) -> Progress:
    def penalised(weights: list[Array]) -> tuple[Array, tuple[Array, PyTree]]:
        outputs, state = _outputs(program, weights, progress, controls, batch, True)
        loss = program.objective.total(outputs, batch.targets, batch.weight, controls.threshold)
        if not program.objective.has_scale:
            return loss, (loss, state)
        return loss + controls.scale_penalty * scale_variance(outputs, batch.weight), (loss, state)

    with precision(program.dtype):  # a custom gradient is traced outside the network's call
        gradient, (loss, state) = jax.grad(penalised, has_aux=True)(progress.weights)
    clip = optax.clip_by_global_norm(_longest_gradient(program.objective, batch, controls))
    directions, moments = _ADAM.update(clip.update(gradient, ())[0], progress.moments)
    step = progress.step + 1
    done = (step.astype(jnp.float32) - 0.5) / controls.total_steps
    share = jnp.minimum(done / _WARM_UP, 0.5 + 0.5 * jnp.cos(jnp.pi * done))
    rate = controls.learning_rate * jnp.where(controls.cosine, share, 1)
    layout = program.layout
    parts = zip(progress.weights, directions, layout.step_sizes(), layout.decays(), strict=True)
    weights = [
        weight - rate * size * (direction + controls.weight_decay * decays * weight)
        for weight, direction, size, decays in parts
    ]
    average = progress.average
    if average is not None:
        # Early on the window is shorter, so that the random start is soon forgotten.
        window = jnp.minimum(controls.window, 1 + (step - 1).astype(jnp.float32) / 4)
        average = optax.incremental_update(weights, average, 1 / window)
    return progress._replace(
        weights=weights,
        average=average,
        moments=moments,
        state=jax.tree.map(lambda new, old: new.astype(old.dtype), state, progress.state),
        step=step,
        train_loss=progress.train_loss + loss,
    )


def _validate(program: Program, progress: Progress, controls: Controls, batch: Batch) -> Progress:
    weights = progress.average or progress.weights
    outputs, _ = _outputs(program, weights, progress, controls, batch, False)
    scored = batch.targets, batch.weight, controls.threshold
    if program.objective.has_scale:
        widened = outputs + jnp.array([0, 1], jnp.float32) * progress.widening
        loss, slopes = jax.value_and_grad(program.objective.total)(widened, *scored)
        squares = slopes[:, 1] ** 2 / jnp.where(batch.weight > 0, batch.weight, 1)
        moments = jnp.stack([slopes[:, 1].sum(), squares.sum()])
        progress = progress._replace(scale_slopes=progress.scale_slopes + moments)
    else:
        loss = program.objective.total(outputs, *scored)
    return progress._replace(validation_loss=progress.validation_loss + loss)


def _close(progress: Progress, controls: Controls) -> tuple[Progress, Array]:
    """End an epoch. A tie goes to the later one, so without validation rows the last is kept."""
    losses = jnp.stack([progress.train_loss, progress.validation_loss])
    better = (progress.validation_loss <= progress.best_loss) & ~progress.stopped
    latest = progress.average or progress.weights, progress.state, progress.widening
    epoch = progress.epoch + ~progress.stopped
    best_epoch = jnp.where(better, epoch, progress.best_epoch)
    stalled = epoch - best_epoch >= controls.patience
    # One step of Fisher's scoring an epoch keeps the widening at its best for the held-out rows.
    slope, information = progress.scale_slopes
    move = -slope / jnp.clip(information, 0.1, 2 + 2 * jnp.abs(slope))
    closed = progress._replace(
        widening=jnp.clip(progress.widening + move, 0, controls.most_widening),
        scale_slopes=jnp.zeros_like(progress.scale_slopes),
        best=jax.tree.map(partial(jnp.where, better), latest, progress.best),
        best_loss=jnp.where(better, progress.validation_loss, progress.best_loss),
        best_epoch=best_epoch,
        epoch=epoch,
        stopped=progress.stopped | stalled | ~jnp.isfinite(losses).all(),
        train_loss=jnp.zeros_like(progress.train_loss),
        validation_loss=jnp.zeros_like(progress.validation_loss),
    )
    return closed, losses


def _each_model(function: Callable[..., Any], *arguments: PyTree) -> Any:
    """``vmap``, except for one model, whose products and convolutions then stay plain."""
    if len(jax.tree.leaves(arguments)[0]) > 1:
        return jax.vmap(function)(*arguments)
    result = function(*jax.tree.map(lambda leaf: leaf[0], arguments))
    return jax.tree.map(lambda leaf: leaf[None], result)


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def train(program: Program, progress: Progress, controls: Controls, batch: Batch) -> Progress:
    """One step of the optimiser."""
    return _each_model(partial(_train, program), progress, controls, batch)


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def validate(program: Program, progress: Progress, controls: Controls, batch: Batch) -> Progress:
    """Add one batch to the epoch's validation loss."""
    return _each_model(partial(_validate, program), progress, controls, batch)


@partial(jax.jit, donate_argnums=0)
def close(progress: Progress, controls: Controls) -> tuple[Progress, Array]:
    """End an epoch, and return each model's summed training and validation loss."""
    return _each_model(_close, progress, controls)


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def run_epochs(
    program: Program,
    progress: Progress,
    controls: Controls,
    data: tuple[PyTree, Array],
    walks: tuple[Walk, Walk],
    counts: Array,
) -> tuple[Progress, Array]:
    """Whole epochs on data that are on the device, until all models have stopped.

    ``walks`` are those of training, with the rows of one epoch after another, and of validation.
    ``counts`` are the numbers of epochs, training steps and validation steps.
    """
    n_epochs, *n_steps = counts

    def draw(walk: Walk, epoch: Array, steps: Array, step: Array) -> Batch:
        first, size = batch_limits(walk.n_rows, steps, step)
        rows = jax.lax.dynamic_slice(walk.rows, [epoch * walk.n_rows + first], [program.batch_size])
        inputs, targets, weight = jax.tree.map(
            lambda leaf: leaf.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False),
            (*data, walk.weight),
        )
        return Batch(inputs, targets, jnp.where(jnp.arange(len(rows)) < size, weight, 0))

    def sweep(work: Callable, walk: Walk, epoch: Array, steps: Array, now: Progress) -> Progress:
        def body(step: Array, now: Progress) -> Progress:
            batch = _each_model(lambda own: draw(own, epoch, steps, step), walk)
            if program.rows_sharding is not None:
                batch = jax.lax.with_sharding_constraint(batch, program.rows_sharding)
            return _each_model(partial(work, program), now, controls, batch)

        return jax.lax.fori_loop(np.int32(0), steps, body, now)

    def one_epoch(carry: tuple) -> tuple:
        epoch, now, history = carry
        now = sweep(_train, walks[0], epoch, n_steps[0], now)
        now = sweep(_validate, walks[1], np.int32(0), n_steps[1], now)
        now, losses = _each_model(_close, now, controls)
        return epoch + 1, now, history.at[epoch].set(losses)

    history = jnp.zeros((MOST_EPOCHS_A_CALL, len(progress.epoch), 2), jnp.float32)
    _, progress, history = jax.lax.while_loop(
        lambda carry: (carry[0] < n_epochs) & ~carry[1].stopped.all(),
        one_epoch,
        (np.int32(0), progress, history),
    )
    return progress, history
