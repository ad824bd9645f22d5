"""Convolution and pooling of batches laid out as (rows, height, width, channels).

An accelerator gets XLA's own operations. On a CPU, XLA's gradient of a convolution is about 50
times slower inside a compiled loop than outside, and a kernel larger than its input is slower
still, so the same sums are arranged there as matrix products and forward convolutions.
"""

from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import lax

_convolve = partial(lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))
_SMALL_SIDE = 8


@partial(jax.jit, static_argnums=2)  # layers of one shape are then traced once
def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Apply a kernel of shape (k, k, inputs, outputs), k odd, with k // 2 zeros on every side."""
    small = len(kernel) == 1 or min(x.shape[1:3]) < _SMALL_SIDE
    arranged = _matrix_product if small else _forward_convolutions
    return lax.platform_dependent(
        x,
        kernel,
        cpu=lambda x, kernel: arranged(x, kernel, stride),
        default=partial(native_convolution, stride=stride),
    )


def max_pool(x: jax.Array) -> jax.Array:
    """The maximum of each 3 × 3 window, at stride 2."""
    return lax.platform_dependent(x, cpu=_largest_view, default=native_max_pool)


def native_convolution(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    pad = len(kernel) // 2
    # Left to itself, a GPU would round float32 to 10 bits.
    precision = "highest" if x.dtype == jnp.float32 else None
    return _convolve(x, kernel, (stride, stride), [(pad, pad)] * 2, precision=precision)


def native_max_pool(x: jax.Array) -> jax.Array:
    padding = ((0, 0), (1, 1), (1, 1), (0, 0))
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)


def _largest_view(x: jax.Array) -> jax.Array:
    return reduce(lambda a, b: jnp.where(a >= b, a, b), _shifted_views(x, 3, 2, -jnp.inf))


def _shifted_views(x: jax.Array, size: int, stride: int, fill: float = 0.0) -> list[jax.Array]:
    """What each cell of a sliding window sees, in the order of a kernel's rows."""
    n, height, width, channels = x.shape
    pad = (size // 2, size // 2)
    x = jnp.pad(x, ((0, 0), pad, pad, (0, 0)), constant_values=fill)
    return [
        lax.slice(x, (0, i, j, 0), (n, i + height, j + width, channels), (1, stride, stride, 1))
        for i in range(size)
        for j in range(size)
    ]


def _matrix_product(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    if x.shape[1:3] == (1, 1):  # all but the kernel's centre meets padding
        centre = slice(len(kernel) // 2, len(kernel) // 2 + 1)
        kernel = kernel[centre, centre]
    patches = jnp.concatenate(_shifted_views(x, len(kernel), stride), axis=-1)
    width = patches.shape[-1]
    product = patches.reshape(-1, width) @ kernel.reshape(width, -1)
    return product.reshape(*patches.shape[:-1], -1)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _forward_convolutions(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return native_convolution(x, kernel, stride)


def _forward(x: jax.Array, kernel: jax.Array, stride: int) -> tuple[jax.Array, tuple]:
    return native_convolution(x, kernel, stride), (x, kernel)


def _backward(stride: int, inputs: tuple, slope: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    if stride == 1:
        x_slope = native_convolution(slope, kernel[::-1, ::-1].swapaxes(2, 3), 1)
    else:
        (x_slope,) = jax.linear_transpose(lambda x: _matrix_product(x, kernel, stride), x)(slope)
    # With rows and channels exchanged, the kernel's gradient is x convolved with the slope.
    pad = len(kernel) // 2
    padding = [(pad, pad - (side - 1) % stride) for side in x.shape[1:3]]
    exchanged = _convolve(
        x.swapaxes(0, 3), slope.transpose(1, 2, 0, 3), (1, 1), padding, rhs_dilation=(stride,) * 2
    )
    # The barrier keeps XLA from folding the transposition in, which gives its slow form again.
    return x_slope, lax.optimization_barrier(exchanged).transpose(1, 2, 0, 3)


_forward_convolutions.defvjp(_forward, _backward)
