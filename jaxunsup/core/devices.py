"""One job on several devices.

Inside `sharded`, code marks the arrays whose rows should be split, and the compiler does the rest.
Outside it every function here changes nothing, so one code serves both cases.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_ROWS = "jaxunsup_rows"


def sharded(mesh: Any = None) -> AbstractContextManager[Any]:
    """A context that splits the rows of affinities and of training batches among devices.

    `mesh` is a `jax.sharding.Mesh` of any shape, or a list of devices; by default, the local ones.
    Over several hosts, each process must make the same calls with the same data.

    >>> from jaxunsup import rbm
    >>> with sharded():
    ...     trained = rbm.fit(0, np.eye(6), 4, epochs=3)
    """
    return jax.set_mesh(Mesh(as_devices(mesh), (_ROWS,)))


def as_devices(mesh: Any) -> np.ndarray:
    """The devices of a mesh or a list, in one row; for None, the local ones."""
    devices = np.ravel(jax.local_devices() if mesh is None else getattr(mesh, "devices", mesh))
    if not devices.size or not all(isinstance(device, jax.Device) for device in devices):
        raise TypeError(f"mesh must be a jax.sharding.Mesh or a list of devices, got {mesh!r}.")
    return devices


def n_shards() -> int:
    """The number of devices that share the rows."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.size if _ROWS in mesh.auto_axes else 1


def split(tree: Any, axis: int = 0) -> Any:
    """Traced arrays, with their rows along `axis` split among the devices.

    What they were made from stays whole. Otherwise the compiler would split that too, and one host
    could not read results that depend on it.
    """
    return _in_shares(whole(tree), axis)


def put_split(tree: Any, axis: int = 0) -> Any:
    """`split` for arrays on the host, which sends each device only its share."""
    return jax.tree.map(
        lambda x: jax.device_put(x, None if n_shards() == 1 else _rows(x, axis)), tree
    )


def whole(tree: Any) -> Any:
    """Arrays, with a full copy on each device."""
    return tree if n_shards() == 1 else jax.lax.with_sharding_constraint(tree, PartitionSpec())


def gathered(tree: Any, axis: int = 0) -> Any:
    """Arrays that the devices make in shares, and then copy to each other.

    Given only `whole`, the compiler may gather the far larger inputs instead.
    """
    return whole(_in_shares(tree, axis))


def map_shards(function: Callable[..., Any], *arrays: jax.Array) -> Any:
    """A function that treats each row alike, run by each device on its own rows."""
    if (count := n_shards()) == 1:
        return function(*arrays)
    n_rows = len(arrays[0])
    index = np.minimum(np.arange(n_rows + -n_rows % count), n_rows - 1).reshape(count, -1)
    results = _in_shares(
        jax.vmap(function)(*split([jnp.asarray(array)[index] for array in arrays]))
    )
    return jax.tree.map(lambda x: _in_shares(x.reshape(-1, *x.shape[2:]))[:n_rows], results)


def check_shares(n_rows: int) -> None:
    """Refuse to store rows that the devices cannot share equally."""
    if n_rows % n_shards():
        raise ValueError(
            f"x has {n_rows} rows, which {n_shards()} devices cannot share equally; "
            "add rows of sample_weight 0, or use affinity.from_kernel, which does."
        )


def to_host(array: Any) -> np.ndarray:
    """A NumPy copy, also of an array that several processes share. Each of them must ask."""
    if isinstance(array, jax.Array) and not (
        array.is_fully_addressable or array.is_fully_replicated
    ):
        return multihost_utils.process_allgather(array, tiled=True)
    return np.asarray(array)


def is_shared() -> bool:
    """Whether other processes hold some of the current mesh."""
    return jax.sharding.get_abstract_mesh().size > 1 and jax.sharding.get_mesh().is_multi_process


def agreed(value: int) -> int:
    """The least of the processes' values. If each went by its own clock, they would deadlock."""
    mesh = jax.sharding.get_mesh()
    spread = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
    own = jax.make_array_from_callback((mesh.size,), spread, lambda _: np.array([value], np.int32))
    return int(own.min())


def _in_shares(tree: Any, axis: int = 0) -> Any:
    if n_shards() == 1:
        return tree
    return jax.tree.map(lambda x: jax.lax.with_sharding_constraint(x, _rows(x, axis)), tree)


def _rows(x: Any, axis: int) -> PartitionSpec:
    return PartitionSpec(*[None] * (axis % x.ndim), _ROWS)
