from tests.rbm.conftest import _quick_compiles  # noqa: F401
