"""From a model to its posterior draws: approximate, warm up, sample, and try harder if need be."""

from dataclasses import dataclass

import jax
import numpy as np

from ...data.sample import Sample
from ...threads import count_threads, thread_pool
from ..diagnostics import r_hat
from ..model import Model
from ..posterior import Posterior
from .density import prepare, read_points
from .laplace import approximate
from .nuts import Chains, Record, Tuning, compile_sampler
from .sandwich import sandwich_map

_ACCEPT, _CAREFUL_ACCEPT = 0.9, 0.99
_HOPELESS = 0.05  # in R-hat, beyond what calls for a second attempt


@dataclass(frozen=True)
class Effort:
    """The checked arguments that decide how the posterior is explored."""

    draws: int
    chains: int
    warmup: int | None
    target_accept: float | None
    n_jobs: int | None
    devices: tuple[str, ...]


def sample_posterior(
    sample: Sample, model: Model, effort: Effort, generator: np.random.Generator
) -> Posterior:
    """Run the chains. The result does not depend on the number of threads."""
    seeds = np.random.SeedSequence(generator.integers(2**63)).spawn(effort.chains + 1)
    spare, *generators = map(np.random.default_rng, seeds)
    n_threads = count_threads(effort.n_jobs)
    with jax.enable_x64(True), thread_pool(n_threads) as pool:
        density, active = prepare(model)
        compiling = []
        found = approximate(
            model,
            density,
            active,
            lambda each: compiling.append(pool.submit(compile_sampler, each, effort.devices[0])),
        )
        stretch, df, held = None, None, found
        if sample.sampling.is_complex:
            stretch, df = sandwich_map(sample, model, held := found.given_smoothness())
        read_points(found.density, model, found.point(found.mode.centre[None]))  # compiles too
        compiling[0].result()
        chains = Chains.start(found, active, generators, pool, effort.devices)
        record = _draw(chains, effort)
        points = chains.frame.point(record.state.position).reshape(-1, density.size)
        if stretch is not None:
            mean = points[:, held.free].mean(axis=0)
            points[:, held.free] = mean + (points[:, held.free] - mean) @ stretch.T
        parameters = read_points(found.density, model, points)
    statistics = {name: np.array(getattr(record, name)) for name in Record._fields[1:]}
    statistics |= {"lp": -record.state.potential, "step_size": np.exp(record.state.log_step)}
    width = model.context.width
    q = None if width is None else width.draw((len(points),), spare)
    return Posterior(
        sample,
        model,
        parameters,
        q,
        statistics,
        chains.n_warmup,
        df,
        int(spare.integers(2**31)),
        n_threads,
        effort.devices[0],
    )


def _draw(chains: Chains, effort: Effort) -> Record:
    """Unless the user chose the acceptance rate, start again with short steps after any trouble."""
    gains, accept = np.zeros(effort.draws), effort.target_accept or _ACCEPT
    chains.warm_up(accept, effort.warmup, thorough=False)
    if effort.target_accept is not None:
        return chains.run(gains, Tuning.of(accept, chains.is_normal), "sampling")
    record = chains.run(
        gains, Tuning.of(accept, chains.is_normal), "sampling", stop_on_divergence=True
    )
    free = chains.active[chains.active < chains.density.n_global]
    # Short chains have a high R-hat by chance alone, which a second attempt would not cure.
    limit = 1.02 + 15 / effort.draws
    if not (record.diverging.any() or r_hat(record.state.position[..., free]).max() > limit):
        return record
    chains.warm_up(_CAREFUL_ACCEPT, effort.warmup, thorough=True)
    record = chains.run(
        gains, Tuning.of(_CAREFUL_ACCEPT, False), "sampling again, with shorter steps"
    )
    if (worst := r_hat(record.state.position[..., free]).max()) > limit + _HOPELESS:
        raise ValueError(
            f"The chains did not converge in two attempts: R-hat is {worst:.2f}, so their draws "
            "would give wrong estimates. Raise draws, give tighter priors, or simplify the model. "
            "To keep the draws and inspect them, pass target_accept=0.99."
        )
    return record
