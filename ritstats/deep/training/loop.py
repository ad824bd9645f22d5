"""Train networks for many epochs, side by side or together, with checkpoints in between."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from ...progress import progress_bar
from ...threads import count_threads, thread_pool
from ..backbone import Backbone, Defaults, Network, PyTree, Source
from ..random_keys import as_key
from . import steps
from .batches import Split, describe_row, power_of_two
from .devices import Placement
from .loaders import Group, Loader, Part, ResidentLoader, choose_loader, count_visits
from .objective import Objective
from .parameters import Layout
from .steps import Controls, Program

if TYPE_CHECKING:
    from ..storage.checkpoints import Checkpoint

_SMALL_BATCH = 128


@dataclass(frozen=True)
class Member:
    """One model to train."""

    seed: int
    learning_rate: float
    split: Split


@dataclass(frozen=True)
class Job:
    """What to train on, and how. ``plan`` gives all but the learning rate and the splits.

    Attributes
    ----------
    threshold : float
        The margin or Huber's delta, in standard units.
    scale_penalty, most_widening : float
        For the likelihood: the multiple of the log scales' variance that training adds to the
        loss, and the most that the validation rows may add to the log scale.
    """

    backbone: Backbone
    source: Source
    targets: np.ndarray
    objective: Objective
    plan: Defaults
    placement: Placement
    threshold: float = 0.0
    dtype: str = "float32"
    vectorize: bool | None = None
    n_jobs: int | None = None
    checkpoint: "Checkpoint | None" = None
    scale_penalty: float = 0.0
    most_widening: float = 0.0


@dataclass(frozen=True)
class Trained:
    """A model at its best epoch. ``history`` has each epoch's training and validation loss."""

    network: Network
    state: PyTree
    widening: float
    best_epoch: int
    history: np.ndarray


def train(job: Job, members: Sequence[Member]) -> list[Trained]:
    """Train each member. Its result depends on neither the others nor where it runs."""
    plan, placement = job.plan, job.placement
    most = [
        max(int(count_visits(member.split.train).sum()) for member in members),
        max(int(np.count_nonzero(member.split.validation)) for member in members),
    ]
    # Small batches of a table cost little more for being filled up, and then share compiled code.
    least = _SMALL_BATCH if job.backbone.tabular else 1
    batch_size = min(plan.batch_size, max(power_of_two(max(most)), least))
    n_steps = -(-most[0] // batch_size), -(-most[1] // batch_size)
    batch_size += -batch_size % len(placement.devices)

    example = describe_row(job.source)
    with placement.as_default():
        n_outputs = job.objective.n_outputs
        built = [job.backbone.build(example, n_outputs, as_key(m.seed)) for m in members]
    layout = Layout.of(built[0][0], job.backbone.rates(built[0][0]))
    if not layout.n_weights:
        raise ValueError("The backbone has no weights to train.")
    averaged = layout.flat or plan.averaging > 0
    sharding = placement.rows_sharding
    program = Program(layout, job.objective, batch_size, job.dtype, averaged, sharding)
    loader = choose_loader(program, placement, job.source, job.targets, n_steps, built[0])

    # A processor is quicker with one model in each core's cache than with all in one product.
    together = layout.flat and not placement.on_cpu if job.vectorize is None else job.vectorize
    if job.checkpoint is not None and job.checkpoint.n_groups:  # it may come from another device
        together = job.checkpoint.n_groups == 1
    size = len(members) if together else 1
    groups = [
        _start(job, loader, members[first : first + size], built[first : first + size])
        for first in range(0, len(members), size)
    ]
    del built
    _run(job, loader, groups)
    return [each for group in groups for each in _finish(group, layout, n_steps)]


def _start(job: Job, loader: Loader, members: Sequence[Member], built: Sequence[Any]) -> Group:
    plan, total_steps = job.plan, job.plan.epochs * loader.n_steps[0]
    models = []
    for member, (network, state) in zip(members, built, strict=True):
        weights, fixed = loader.program.layout.split(network)
        controls = Controls(
            fixed,
            seed=np.uint32(member.seed),
            learning_rate=np.float32(member.learning_rate),
            cosine=np.bool_(plan.schedule == "cosine"),
            total_steps=np.float32(total_steps),
            weight_decay=np.float32(plan.weight_decay),
            window=np.float32(max(plan.averaging * total_steps, 1)),
            patience=np.int32(min(plan.patience or plan.epochs, plan.epochs)),
            threshold=np.float32(job.threshold),
            scale_penalty=np.float32(job.scale_penalty),
            most_widening=np.float32(job.most_widening),
        )
        models.append((steps.start(loader.program, weights, state), controls))
    progress, controls = job.placement.put(jax.tree.map(lambda *each: np.stack(each), *models))
    # A training batch then has a weight of about 1, and the validation rows have 1 in all.
    parts = [
        (
            Part.of(split.train, count_visits(split.train), loader.n_steps[0]),
            Part.of(split.validation, (split.validation > 0).astype(np.intp), 1),
        )
        for split in (member.split for member in members)
    ]
    return Group(progress, controls, parts, [np.random.default_rng(m.seed) for m in members])


def _run(job: Job, loader: Loader, groups: list[Group]) -> None:
    """Advance all groups in rounds, between which the run can be checked, saved or interrupted."""
    epochs, checkpoint = job.plan.epochs, job.checkpoint
    if checkpoint is not None:
        checkpoint.restore(groups, job.placement)
    side_by_side = isinstance(loader, ResidentLoader) and job.placement.on_cpu
    side_by_side &= loader.program.layout.flat and loader.program.rows_sharding is None
    n_jobs = -1 if job.n_jobs is None else job.n_jobs
    n_threads = count_threads(n_jobs) if side_by_side else 1
    with (
        progress_bar(epochs * len(groups), "Epochs") as bar,
        thread_pool(min(n_threads, len(groups))) as pool,
    ):
        bar.update(sum(group.epoch for group in groups))
        advance = partial(_advance, loader, epochs, bar.update)
        while running := [group for group in groups if _is_running(group, epochs)]:
            # The main thread alone hears Ctrl-C, so it keeps the work that is not shared.
            list((pool.map if min(n_threads, len(running)) > 1 else map)(advance, running))
            _refuse_divergence(running)
            if checkpoint is not None:
                checkpoint.save(groups, not any(_is_running(group, epochs) for group in groups))


def _is_running(group: Group, epochs: int) -> bool:
    return group.epoch < epochs and not np.asarray(group.progress.stopped).all()


def _advance(loader: Loader, epochs: int, tick: Callable[[float], object], group: Group) -> None:
    loader.advance(group, epochs - group.epoch, tick)
    if not _is_running(group, epochs):
        tick(epochs - group.epoch)


def _refuse_divergence(groups: list[Group]) -> None:
    for group in groups:
        latest = group.history[-1]
        epochs = np.arange(group.epoch - len(latest), group.epoch)[:, None] + 1
        counted = epochs <= np.asarray(group.progress.epoch)
        if (broken := counted & ~np.isfinite(latest).all(axis=2)).any():
            epoch, model = np.argwhere(broken)[0]
            rate = np.asarray(group.controls.learning_rate)[model]
            raise ValueError(
                f"The loss is not finite in epoch {epochs[epoch, 0]}, with learning_rate={rate:g}. "
                f"Lower it, to {rate / 10:g} or less. If that does not help, look for extreme "
                'values in the data, pass compute_dtype="float32", and check that a module of your '
                "own gives finite outputs."
            )


def _finish(group: Group, layout: Layout, n_steps: tuple[int, int]) -> list[Trained]:
    progress = group.progress
    arrays = jax.device_get(
        (progress.best, group.controls.fixed, progress.best_epoch, progress.epoch)
    )
    history = np.concatenate(group.history) / [n_steps[0], 1 if n_steps[1] else np.nan]
    found = []
    for model in range(len(group.parts)):
        own = jax.tree.map(lambda leaf, model=model: np.array(leaf[model]), arrays)
        (weights, state, widening), fixed, best_epoch, epoch = own
        network = layout.join(weights, fixed)
        found.append(
            Trained(network, state, float(widening), int(best_epoch), history[:epoch, model])
        )
    return found
