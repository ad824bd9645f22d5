"""Convolution of batches laid out as (rows, height, width, channels).

On a CPU, XLA's convolution is many times slower than a matrix product where the image is hardly
larger than the kernel, and somewhat slower for a 1 × 1 kernel.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

_SMALL_SIDE = 8


@partial(jax.jit, static_argnums=2)  # layers of one shape are then traced once
def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Apply a kernel of shape (k, k, inputs, outputs), k odd, with k // 2 zeros on every side."""
    # Inside a branch, as inside a loop, a CPU is very slow at the gradient of XLA's convolution.
    if len(kernel) > 1 and min(x.shape[1:3]) >= _SMALL_SIDE:
        return by_xla(x, kernel, stride)
    native, product = (partial(each, stride=stride) for each in (by_xla, _by_matrix_product))
    return lax.platform_dependent(x, kernel, cpu=product, default=native)


def by_xla(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    padding, axes = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=axes)


def _by_matrix_product(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    n, height, width, channels = x.shape
    if height == width == 1:  # all but the kernel's centre meets padding
        centre = slice(len(kernel) // 2, len(kernel) // 2 + 1)
        kernel = kernel[centre, centre]
    pad = (len(kernel) // 2,) * 2
    x = jnp.pad(x, ((0, 0), pad, pad, (0, 0)))
    views = [
        lax.slice(x, (0, i, j, 0), (n, i + height, j + width, channels), (1, stride, stride, 1))
        for i in range(len(kernel))
        for j in range(len(kernel))
    ]
    patches = jnp.concatenate(views, axis=-1)
    product = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(patches.shape[-1], -1)
    return product.reshape(*patches.shape[:-1], -1)
