"""From a model to its posterior draws: approximate, warm up, sample, and try harder if need be."""

from dataclasses import dataclass

import jax
import numpy as np
from joblib import effective_n_jobs

from ...data.sample import Sample
from ...threads import thread_pool
from ..diagnostics import diagnose
from ..model import Model
from ..posterior import Posterior
from .density import prepare, read_points
from .laplace import approximate
from .nuts import Chains, Record, compile_sampler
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


def sample_posterior(
    sample: Sample, model: Model, effort: Effort, generator: np.random.Generator
) -> Posterior:
    """Run the chains. The result does not depend on the number of threads."""
    seeds = np.random.SeedSequence(generator.integers(2**63)).spawn(effort.chains + 1)
    spare, *generators = map(np.random.default_rng, seeds)
    n_threads = effective_n_jobs(effort.n_jobs)
    with jax.enable_x64(True), thread_pool(n_threads) as pool:
        density, active = prepare(model)
        compiling = pool.submit(compile_sampler, density)
        found = approximate(model, density, active)
        stretch, df = (
            sandwich_map(sample, model, found) if sample.sampling.is_complex else (None, None)
        )
        read_points(found.density, model, found.point(found.mode.centre[None]))  # compiles too
        compiling.result()
        chains = Chains.start(found, active, generators, pool)
        record = _draw(chains, effort)
        points = chains.frame.point(record.state.position).reshape(-1, density.size)
        if stretch is not None:
            mean = points[:, found.free].mean(axis=0)
            points[:, found.free] = mean + (points[:, found.free] - mean) @ stretch.T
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
    )


def _draw(chains: Chains, effort: Effort) -> Record:
    """Unless the user chose the acceptance rate, start again with short steps after any trouble."""
    gains, accept = np.zeros(effort.draws), effort.target_accept or _ACCEPT
    chains.warm_up(accept, effort.warmup, thorough=False)
    if effort.target_accept is not None:
        return chains.run(gains, accept, "sampling")
    record = chains.run(gains, accept, "sampling", stop_on_divergence=True)
    free = chains.active[chains.active < chains.density.n_global]
    # Short chains have a high R-hat by chance alone, which a second attempt would not cure.
    limit = 1.02 + 15 / effort.draws
    if not (record.diverging.any() or diagnose(record.state.position[..., free])[0].max() > limit):
        return record
    chains.warm_up(_CAREFUL_ACCEPT, effort.warmup, thorough=True)
    record = chains.run(gains, _CAREFUL_ACCEPT, "sampling again, with shorter steps")
    if (r_hat := diagnose(record.state.position[..., free])[0].max()) > limit + _HOPELESS:
        raise ValueError(
            f"The chains did not converge in two attempts: R-hat is {r_hat:.2f}, so their draws "
            "would give wrong estimates. Raise draws, give tighter priors, or simplify the model. "
            "To keep the draws and inspect them, pass target_accept=0.99."
        )
    return record
