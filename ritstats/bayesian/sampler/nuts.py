"""numpyro's No-U-Turn sampler in whitened coordinates, with the chains side by side.

The mode and Hessian usually describe the posterior so well that one short window of warm-up
confirms them. Where they do not, longer windows correct them from the draws and their gradients.

Plain leapfrog steps must shrink as the dimension grows, even for a standard normal posterior. Here
their kick and drift are chosen to make that case an exact rotation, so that only the posterior's
departure from normality limits the step, which is then an angle.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc_util import IntegratorState, build_tree, euclidean_kinetic_energy

from ...arrays import Floats, Positions
from ...devices import on_device
from ...progress import progress
from .density import Density, compiled, evaluate, potential_and_gradient
from .laplace import Approximation

MAX_DEPTH = 10
_CHUNK = 100
_WINDOWS = (60, 100, 200, 400)
_SETTLED = 1.3  # warm-up ends once no direction's spread is off by more than this factor
_JITTER = 0.05  # of the step, so that trajectories cannot resonate with a normal posterior

# The angle between a draw and the next, on average. A quarter of a turn makes them independent.
_SHORTEST_REACH, _LONGEST_REACH = 1.6, 1.95
_LONGEST_FREE_STEP = 0.7  # with longer ones, the test for a U-turn can miss it
_MOST_CORRELATION = 0.2  # between successive draws, for trajectories of that reach to do


class Tuning(NamedTuple):
    """The acceptance rate to adapt to, the longest step, and the reach that ends a trajectory."""

    accept: float
    longest: float
    reach: float

    @classmethod
    def of(cls, accept: float, is_normal: bool) -> "Tuning":
        """Near a standard normal, longer trajectories would only come back."""
        longest = _LONGEST_REACH / 2 if is_normal else _LONGEST_FREE_STEP
        longest *= min(((1 - accept) / 0.1) ** 0.5, 1)
        return cls(accept, float(longest), _SHORTEST_REACH if is_normal else np.inf)


class Frame(NamedTuple):
    """Whitened coordinates: a dense map for the global part, a diagonal one for the groups."""

    centre: Any
    root: Any
    local: Any

    def point(self, position: Any, xp: Any = np) -> Any:
        k = len(self.centre)
        parts = self.centre + position[..., :k] @ self.root.T, self.local * position[..., k:]
        return xp.concatenate(parts, axis=-1)

    def pull(self, gradient: Any, xp: Any = np) -> Any:
        """A gradient at a point, as one in the whitened coordinates."""
        k = len(self.centre)
        return xp.concatenate([gradient[:k] @ self.root, gradient[k:] * self.local])


class State(NamedTuple):
    position: Any
    potential: Any
    gradient: Any
    log_step: Any


class Record(NamedTuple):
    """What each transition leaves. Fields have the axes (chain, draw, ...)."""

    state: State
    acceptance_rate: Any
    diverging: Any
    energy: Any
    n_steps: Any
    tree_depth: Any


@compiled
def _advance(
    density: Density, frame: Frame, state: State, plan: tuple, tuning: Tuning, count: Any
) -> Any:
    """Up to ``_CHUNK`` transitions of one chain. Its step adapts by the gains in ``plan``."""

    def leapfrog(angle: Any, _: Any, start: tuple) -> tuple:
        (position, momentum, _, gradient), kick = start, jnp.tan(angle / 2)
        momentum = momentum - kick * gradient
        position = position + jnp.sin(angle) * momentum
        value, gradient, _ = potential_and_gradient(density, frame.point(position, jnp))
        gradient = frame.pull(gradient, jnp)
        return position, momentum - kick * gradient, value, gradient

    def transition(i: Any, carry: tuple[State, Any]) -> tuple[State, Any]:
        (state, records), (momentum, key, jitter, gain) = carry, (part[i] for part in plan)
        doublings = jnp.log2(2 * tuning.reach) - state.log_step / np.log(2)
        depth = jnp.clip(jnp.ceil(doublings), 1, MAX_DEPTH).astype(int)
        tree = build_tree(
            leapfrog,
            euclidean_kinetic_energy,
            IntegratorState(state.position, momentum, state.potential, state.gradient),
            jnp.ones_like(momentum),
            jnp.exp(state.log_step + jitter),
            jax.random.wrap_key_data(key, impl="threefry2x32"),
            max_tree_depth=(depth, MAX_DEPTH),
        )
        rate = tree.sum_accept_probs / tree.num_proposals
        log_step = state.log_step + gain * (rate - tuning.accept)
        log_step = jnp.minimum(log_step, jnp.log(tuning.longest))
        state = State(tree.z_proposal, tree.z_proposal_pe, tree.z_proposal_grad, log_step)
        facts = (rate, tree.diverging, tree.z_proposal_energy, tree.num_proposals, tree.depth)
        # One row of numbers compiles much faster than a buffer for each.
        return state, records.at[i].set(jnp.hstack([*state, *facts]))

    records = jnp.zeros((_CHUNK, 2 * len(state.position) + 7))
    return jax.lax.fori_loop(0, count, transition, (state, records))[1]


def _unpack(rows: Floats) -> Record:
    size = (rows.shape[-1] - 7) // 2
    log_step, rate, diverging, energy, n_steps, depth = np.moveaxis(rows[..., -6:], -1, 0)
    state = State(rows[..., :size], rows[..., size], rows[..., size + 1 : -6], log_step)
    return Record(state, rate, diverging > 0, energy, n_steps.astype(int), depth.astype(int))


def compile_sampler(density: Density, device: str) -> None:
    """Compile the transitions, so that another thread can do so while the mode is sought."""
    k, size = density.n_global, density.size
    frame = Frame(np.zeros(k), np.zeros((k, k)), np.zeros(size - k))
    state = State(np.zeros(size), np.float64(0), np.zeros(size), np.float64(0))
    plan = _plan(np.random.default_rng(0), np.zeros(size), np.zeros(0))
    with jax.enable_x64(True), on_device(device):
        _advance(density, frame, state, plan, Tuning.of(0.9, True), 0)


def _plan(generator: np.random.Generator, moves: Floats, gains: Floats) -> tuple:
    """The random numbers of one chunk. Padding gets no momentum, so it never moves."""
    momenta, active = np.zeros((_CHUNK, len(moves))), moves > 0
    momenta[:, active] = generator.standard_normal((_CHUNK, np.count_nonzero(active)))
    keys = generator.integers(2**32, size=(_CHUNK, 2), dtype=np.uint32)
    jitter = generator.uniform(-_JITTER, _JITTER, _CHUNK)
    return momenta, keys, jitter, np.append(gains, np.zeros(_CHUNK - len(gains)))


@dataclass
class Chains:
    """Chains that share their coordinates and, after warm-up, their step."""

    density: Density
    active: Positions
    frame: Frame
    states: list[State]
    generators: Sequence[np.random.Generator]
    pool: Executor
    devices: Sequence[str]
    n_warmup: int = 0
    is_normal: bool = False

    @classmethod
    def start(
        cls,
        found: Approximation,
        active: Positions,
        generators: Sequence[np.random.Generator],
        pool: Executor,
        devices: Sequence[str],
    ) -> "Chains":
        """Chains spread more widely than the posterior, so that R-hat can tell if they meet."""
        density, k = found.density, found.density.n_global
        root = np.zeros((k, k))
        root[np.ix_(found.free, found.free)] = found.mode.root
        frame = Frame(found.point(found.mode.centre)[:k], root, np.ones(density.size - k))
        chains = cls(density, active, frame, [], generators, pool, devices)
        log_step = np.log(min(1.5 * len(active) ** -0.2, _LONGEST_FREE_STEP))
        ceiling = chains._state(np.zeros(density.size), log_step).potential + 5 * len(active) + 10
        for generator in generators:
            position = np.zeros(density.size)
            position[active] = 1.5 * generator.standard_normal(len(active))
            while not (state := chains._state(position, log_step)).potential <= ceiling:
                position = position / 2
            chains.states.append(state)
        return chains

    def _state(self, position: Floats, log_step: float) -> State:
        value, gradient, _ = evaluate(self.density, self.frame.point(position))
        pulled = self.frame.pull(np.asarray(gradient))
        return State(position, np.float64(value), pulled, np.float64(log_step))

    def warm_up(self, accept: float, warmup: int | None, thorough: bool) -> None:
        """Tune the coordinates and the step, in ``warmup`` draws or in as many as they need."""
        windows, last = list(_WINDOWS), 100
        if warmup is not None:
            windows = [
                size for share in (0.1, 0.15, 0.25, 0.4) if (size := int(share * warmup)) >= 20
            ]
            last = warmup - sum(windows)
        may_stop, self.is_normal = warmup is None and not thorough, False
        for size in windows:
            drawn = self._tune(size, Tuning.of(accept, may_stop))
            if self._rewhiten(drawn, may_stop):
                self._shorten_trajectories(drawn)
                return
        if last:
            self._tune(last, Tuning.of(accept, False))

    def _shorten_trajectories(self, drawn: State) -> None:
        """Unless some parameter has a long tail, as the log of a variance near 0 has."""
        shared = drawn.position[..., self.active[self.active < self.density.n_global]]
        shared = shared - shared.mean(axis=(0, 1))
        lagged = (shared[:, 1:] * shared[:, :-1]).mean(axis=(0, 1))
        self.is_normal = bool((lagged < _MOST_CORRELATION * shared.var(axis=(0, 1))).all())
        if self.is_normal:  # of the steps that need as many doublings, none need be longer
            step = np.exp(self.states[0].log_step)
            half = 2 ** np.ceil(np.log2(_SHORTEST_REACH / step))
            self._share_step(np.log(min(step, _LONGEST_REACH / half)))

    def _share_step(self, log_step: float) -> None:
        self.states = [state._replace(log_step=log_step) for state in self.states]

    def _tune(self, count: int, tuning: Tuning) -> State:
        """Adapt each chain's step by stochastic approximation, then share the average."""
        gains = (np.arange(count) + 3.0) ** -0.6 * min(0.2 / (1 - tuning.accept), 6)
        drawn = self.run(gains, tuning, "warming up").state
        self.n_warmup += count
        self._share_step(drawn.log_step[:, count // 2 :].mean())
        return State(*(part[:, count // 4 :] for part in drawn))

    def _rewhiten(self, drawn: State, may_stop: bool) -> bool:
        """Correct the frame, unless ``may_stop`` and it is already good; return whether it was."""
        k, size = self.density.n_global, self.density.size
        positions, gradients = drawn.position.reshape(-1, size), drawn.gradient.reshape(-1, size)
        free, local = self.active[self.active < k], self.active[self.active >= k]
        spreads, axes = _spreads(positions[:, free], gradients[:, free])
        variances = [part[:, local].var(axis=0) + 1e-6 for part in (positions, gradients)]
        stretch = np.ones(size)
        stretch[local] = (variances[0] / variances[1]) ** 0.25
        if may_stop and np.abs(np.log(np.append(spreads, stretch))).max() < np.log(_SETTLED):
            return True
        change = np.eye(k)
        change[np.ix_(free, free)] = axes * spreads @ axes.T
        frame = self.frame
        self.frame = Frame(frame.centre, frame.root @ change, frame.local * stretch[k:])
        # The step was limited by the narrowest direction, which is now as wide as the others.
        narrowest = np.clip(np.append(spreads, stretch[local]).min(), 0.1, 1)
        self.states = [
            self._state(
                np.append(
                    np.linalg.solve(change, state.position[:k]), (state.position / stretch)[k:]
                ),
                state.log_step - np.log(narrowest) / 2,
            )
            for state in self.states
        ]
        return False

    def run(
        self, gains: Floats, tuning: Tuning, label: str, stop_on_divergence: bool = False
    ) -> Record:
        """One transition for each gain in every chain."""
        moves = np.zeros(self.density.size)
        moves[self.active] = 1
        # Short calls on large data keep the bar moving and let an interrupt through.
        length = int(np.clip(2e7 // self.density.model.covariates.location.size * 5, 1, _CHUNK))
        self._share_step(min(self.states[0].log_step, np.log(tuning.longest)))
        chunks = []
        for start in progress(range(0, len(gains), length), label):
            part = gains[start : start + length]

            def advance(state: State, generator: Any, device: str, part: Floats = part) -> Floats:
                plan = _plan(generator, moves, part)
                with jax.enable_x64(True), on_device(device):
                    rows = _advance(self.density, self.frame, state, plan, tuning, len(part))
                return np.asarray(rows)[: len(part)]

            each = self.pool.map(advance, self.states, self.generators, cycle(self.devices))
            chunks.append(np.array(list(each)))
            self.states = [State(*map(np.copy, _unpack(rows[-1]).state)) for rows in chunks[-1]]
            if stop_on_divergence and _unpack(chunks[-1]).diverging.any():
                break
        return _unpack(np.concatenate(chunks, axis=1))


def _spreads(positions: Floats, gradients: Floats) -> tuple[Floats, Floats]:
    """Principal spreads and axes of the covariance S with S cov(gradients) S = cov(positions).

    For a normal posterior that is exact from any draws that span the space.
    """
    count, size = positions.shape
    ridge = (0.02 * size / count + 1e-6) * np.eye(size)
    wide, steep = (np.cov(part, rowvar=False) + ridge for part in (positions, gradients))
    half, inverse_half = matrix_power(steep, 0.5), matrix_power(steep, -0.5)
    covariance = inverse_half @ matrix_power(half @ wide @ half, 0.5) @ inverse_half
    variances, axes = np.linalg.eigh(covariance)
    return np.sqrt(np.clip(variances, 1e-8, 1e8)), axes


def matrix_power(matrix: Floats, power: float) -> Floats:
    """A power of a symmetric matrix, with eigenvalues kept positive."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-14 * abs(values[-1]) + 1e-300) ** power @ vectors.T
