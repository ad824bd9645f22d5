"""Random changes to a batch of training images, made on the device."""

import jax
import jax.numpy as jnp

AUGMENTATIONS = ("shift", "flip", "flip_vertical")
_LARGEST_SHIFT = 1 / 14  # of a side: 16 pixels of 224


def augment(images: jax.Array, names: tuple[str, ...], key: jax.Array) -> jax.Array:
    """Shift and mirror each image by its own draw, in one gather. A shift repeats the edge."""

    def sources(side: int, flip: bool, key: jax.Array) -> jax.Array:
        shift_key, flip_key = jax.random.split(key)
        reach = round(side * _LARGEST_SHIFT) if "shift" in names else 0
        shift = jax.random.randint(shift_key, (len(images), 1), -reach, reach + 1)
        index = jnp.clip(jnp.arange(side) + shift, 0, side - 1)
        flipped = flip & jax.random.bernoulli(flip_key, shape=(len(images), 1))
        return jnp.where(flipped, side - 1 - index, index)

    row_key, column_key = jax.random.split(key)
    rows = sources(images.shape[1], "flip_vertical" in names, row_key)
    columns = sources(images.shape[2], "flip" in names, column_key)
    return jax.vmap(lambda image, i, j: image[i[:, None], j])(images, rows, columns)
