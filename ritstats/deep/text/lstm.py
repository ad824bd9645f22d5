"""A bidirectional LSTM layer whose loop over time holds one matrix product a step."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class BidirectionalLayer(eqx.Module):
    """Both directions' weights, stacked. The gates are in the order input, forget, cell, output."""

    input_weight: Array  # (2, inputs, 4 * hidden)
    hidden_weight: Array  # (2, hidden, 4 * hidden)
    bias: Array  # (2, 4 * hidden)

    def __init__(self, n_inputs: int, n_hidden: int, generator: np.random.Generator) -> None:
        def draw(n_rows: int) -> Array:
            uniform = generator.random((2, n_rows, 4 * n_hidden), np.float32)
            return jax.device_put((2 * uniform - 1) * n_hidden**-0.5)

        self.input_weight, self.hidden_weight = draw(n_inputs), draw(n_hidden)
        self.bias = jax.device_put(np.zeros((2, 4 * n_hidden), np.float32))

    def __call__(self, x: Array, present: Array) -> Array:
        """From (time, sentences, inputs) to (time, sentences, 2 * hidden); 0 where not present."""
        weight, bias = self.input_weight.astype(x.dtype), self.bias.astype(x.dtype)
        forwards, backwards = (x @ weight[side] + bias[side] for side in range(2))
        # Reversed, the padding comes first, and the mask holds the state at 0 until it ends.
        hidden = _recur(
            jnp.stack([forwards, backwards[::-1]], axis=1),
            self.hidden_weight.astype(x.dtype),
            jnp.stack([present, present[::-1]], axis=1)[..., None],
        )
        return jnp.concatenate([hidden[:, 0], hidden[::-1, 1]], axis=-1)


def _cell(gates: Array, memory: Array, present: Array) -> tuple[Array, Array]:
    """The next hidden state and memory. The memory is a long sum, so it stays in float32."""
    admit, keep, news, show = jnp.split(gates.astype(memory.dtype), 4, axis=-1)
    memory = jnp.where(
        present, jax.nn.sigmoid(keep) * memory + jax.nn.sigmoid(admit) * jnp.tanh(news), 0
    )
    return (jax.nn.sigmoid(show) * jnp.tanh(memory)).astype(gates.dtype), memory


def _forward(inputs: Array, weight: Array, present: Array) -> tuple[Array, tuple[Array, ...]]:
    def step(state: tuple[Array, Array], now: tuple[Array, Array]) -> tuple[tuple, tuple]:
        hidden, memory = state
        gates = now[0] + hidden @ weight
        state = _cell(gates, memory, now[1])
        return state, (state[0], gates, memory)

    shape = (*inputs.shape[1:-1], weight.shape[1])
    start = jnp.zeros(shape, inputs.dtype), jnp.zeros(shape, jnp.float32)
    _, (hidden, gates, memory) = jax.lax.scan(step, start, (inputs, present))
    return hidden, (weight, present, hidden, gates, memory)


def _backward(saved: tuple[Array, ...], d_outputs: Array) -> tuple[Array, Array, None]:
    """Automatic differentiation would add to the weights' gradient at every step, which moves the
    whole matrix through memory each time, and rounds it in bfloat16. Here it is one product."""
    weight, present, hidden, gates, memory = saved
    transposed = weight.mT

    def step(later: tuple[Array, Array], now: tuple[Array, ...]) -> tuple[tuple, Array]:
        d_output, gates, memory, present = now
        _, pull_back = jax.vjp(lambda g, m: _cell(g, m, present), gates, memory)
        d_gates, d_memory = pull_back((later[0] + d_output, later[1]))
        return (d_gates @ transposed, d_memory), d_gates

    end = jnp.zeros_like(hidden[0]), jnp.zeros_like(memory[0])
    _, d_gates = jax.lax.scan(step, end, (d_outputs, gates, memory, present), reverse=True)
    return d_gates, jnp.einsum("tdsh,tdsg->dhg", hidden[:-1], d_gates[1:]), None


@jax.custom_vjp
def _recur(inputs: Array, weight: Array, present: Array) -> Array:
    """The hidden states, given the inputs' share of the gates as (time, 2, sentences, gates)."""
    return _forward(inputs, weight, present)[0]


_recur.defvjp(_forward, _backward)
