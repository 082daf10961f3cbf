import jax
import numpy as np

from jaxunsup.affinity import Gaussian, Laplacian


def test_classes_with_the_same_fields_differ_in_structure():
    assert jax.tree.structure(Gaussian(1.0)) != jax.tree.structure(Laplacian(1.0))
    assert jax.tree.structure(Gaussian(1.0)) == jax.tree.structure(Gaussian(2.0))


def test_arrays_print_as_shapes():
    assert repr(Gaussian(np.ones(3))) == "Gaussian(sigma=float64[3])"
