import itertools
from contextlib import contextmanager

import jax
import pytest
from hypothesis import settings

from experiments import data
from jaxunsup.core.checkpoints import Journal

jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture
def load():
    """Load an outside data set, or skip the test without it."""

    def load_or_skip(name):
        try:
            data.path(name)  # So that a test never fetches anything.
        except FileNotFoundError as error:
            pytest.skip(str(error))
        return data.load(name)

    return load_or_skip


@pytest.fixture
def interrupt_after():
    """A context in which Ctrl-C strikes once a front door has taken so many chunks and records."""

    @contextmanager
    def context(count):
        calls, note = itertools.count(), Journal.note

        def interrupting(self, progress):
            note(self, progress)
            if progress.count and next(calls) == count:
                raise KeyboardInterrupt

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Journal, "note", interrupting)
            yield

    return context
