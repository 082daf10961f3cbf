"""The work that each effort level spends."""

import math
from typing import Any

from flax import struct

from jaxunsup.affinity import Affinity
from jaxunsup.core.checks import check_option
from jaxunsup.core.padding import SMALL
from jaxunsup.core.pytree import Pytree
from jaxunsup.ncut.objective import check_n_clusters


class Budget(Pytree):
    """The solver's sizes, which are static, and its loop bounds, which never recompile.

    Attributes:
        n_clusters: the number of clusters.
        capacity: the clusters that arrays have room for. Nearby counts share one program.
        n_groups: the number of nodes of the small matrix.
        lanes: the searches of the small matrix in one restart, which are vmapped.
        coarse_rounds: the annealing rounds of each lane.
        restarts: the number of restarts.
        products: the most products with K that the embedding may take.
        annealing_rounds: the annealing rounds of each restart, on all rows.
        descent_rounds: the most rounds of descent that follow.
    """

    n_clusters: Any
    capacity: int = struct.field(pytree_node=False)
    n_groups: int = struct.field(pytree_node=False)
    lanes: int = struct.field(pytree_node=False)
    coarse_rounds: int = struct.field(pytree_node=False)
    restarts: Any
    products: Any
    annealing_rounds: Any
    descent_rounds: Any


# lanes, coarse rounds, restarts, products, annealing rounds, descent rounds
EFFORTS = {
    "fast": (8, 0, 1, 120, 60, 50),
    "default": (8, 0, 5, 300, 200, 100),
    "thorough": (16, 30, 60, 1000, 800, 300),
}


def budget(aff: Affinity, n_clusters: int, effort: str = "default") -> Budget:
    """The effort's budget, less for a costly operator, whose smooth objective also needs less."""
    check_option("effort", effort, EFFORTS)
    check_n_clusters(n_clusters, aff)
    lanes, coarse_rounds, restarts, products, annealing_rounds, descent_rounds = EFFORTS[effort]
    capacity = min(4 * math.ceil(max(n_clusters, 8) / 4), aff.size)
    n_groups = min(32 * math.ceil(max(6 * capacity, 64) / 32), aff.size + capacity)
    share = min(1, (2**20 + 64 * aff.size) / aff.cost)
    if aff.size <= SMALL:  # Borders are short, so more restarts do better than long annealing.
        restarts, annealing_rounds = restarts * (2 if aff.size <= 320 else 1), annealing_rounds // 2
    return Budget(
        n_clusters=n_clusters,
        capacity=capacity,
        n_groups=n_groups,
        lanes=max(2, min(lanes, lanes * 2**17 // n_groups**2)),
        coarse_rounds=coarse_rounds,
        restarts=max(math.ceil(restarts * share), math.isqrt(restarts)),
        products=products,
        annealing_rounds=int(annealing_rounds * share**2) if share > 0.25 else 0,
        descent_rounds=descent_rounds,
    )
