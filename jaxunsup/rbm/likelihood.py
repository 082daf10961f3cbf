"""Log Z, the log-likelihood and the perplexity: exact where that is cheap, and else by AIS.

Called directly, these check their input, and add temperatures until AIS has converged. Under
`jit` or `vmap` they are pure, at a fixed budget.
"""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxunsup.core import loop
from jaxunsup.core.checks import as_count, check_option
from jaxunsup.core.memory import check_memory
from jaxunsup.core.precision import matmul
from jaxunsup.core.pytree import Pytree
from jaxunsup.core.tracing import is_traced
from jaxunsup.rbm import estimates, exact, inputs, noise
from jaxunsup.rbm.data import Dataset
from jaxunsup.rbm.estimates import Estimate, Question
from jaxunsup.rbm.model import RBM

TEMPERATURES = (500, 2_000, 8_000, 32_000)
"""The budgets to try in turn."""
FIXED_TEMPERATURES = 8_000
EXACT_COST = 2**32 + 2**30
"""The number of exponentials up to which an exact sum is the default: a few seconds' worth."""


class Budget(Pytree, kw_only=True):
    """The options that `log_likelihood` describes."""

    method: str = "auto"
    average: str = "expected"
    n_chains: int = 100
    n_temperatures: int | None = None
    n_masks: int = 32
    progress: bool = True


def log_likelihood(
    key: Any,
    model: Any,
    x: Any,
    *,
    sample_weight: Any = None,
    method: Any = "auto",
    average: Any = "expected",
    n_chains: Any = 100,
    n_temperatures: Any = None,
    n_masks: Any = 32,
    progress: bool = True,
) -> Estimate:
    """The mean of log P(v) = -F(v) - log Z over the rows of x, in nats.

    - `method`: "exact" sums over the smaller layer, of up to 25 units. "ais" runs `n_chains`
      chains, and a third as many in reverse. "auto" is exact where that takes a few seconds.
    - `n_temperatures`: a fixed budget. By default it grows from 500 to 32,000 until the estimate
      has converged, with a warning if it never does. When traced, the default is 8,000.
    - `average`, for a model trained under masks: "expected" is E_m log P, over `n_masks` masks
      that each have their own Z. "mixture" is log E_m P, which a finite number of masks
      understates. "mean_weights" scores the network of mean weights.

    >>> model = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> round(float(jnp.exp(log_likelihood(0, model, [[1, 0, 1]]).value)), 3)
    0.125
    """
    budget = Budget(
        method=method,
        average=average,
        n_chains=n_chains,
        n_temperatures=n_temperatures,
        n_masks=n_masks,
        progress=progress,
    )
    return _ask(key, model, x, sample_weight, None, True, budget)[0]


def log_partition(
    key: Any, model: Any, x: Any = None, *, length: Any = None, **options: Any
) -> Estimate:
    """log Z = log sum_v exp(-F(v)), with the options of `log_likelihood`.

    Data x is optional: it gives AIS a closer start, and a check by reverse AIS. Word counts have
    a Z for each `length`. A model trained under masks gives E_m log Z.

    >>> model = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> round(float(jnp.exp(log_partition(0, model).value)))
    32
    """
    return _ask(key, model, x, None, length, False, Budget(**options))[0]


def perplexity(
    key: Any, model: Any, x: Any, *, sample_weight: Any = None, **options: Any
) -> Estimate:
    """exp(-sum log P(v) / number of words), with the options of `log_likelihood`.

    P is the probability of the word sequence. For other units, each column counts as a word.

    >>> model = RBM(jnp.zeros((3, 2)), jnp.zeros(3), jnp.zeros(2))
    >>> round(float(perplexity(0, model, [[1, 0, 1]]).value), 3)
    2.0
    """
    estimate, question = _ask(key, model, x, sample_weight, None, True, Budget(**options))
    return _per_word(estimate, question)


@jax.jit
def _per_word(estimate: Estimate, question: Question) -> Estimate:
    units = question.networks.units
    words: Any = units.n_columns(question.networks.n_visible)
    if units.replicated:
        words = matmul(question.shares, question.sizes)
    value, reverse = jnp.exp(-estimate.value / words), jnp.exp(-estimate.reverse / words)
    return estimate.replace(
        value=value,
        stderr=value * estimate.stderr / words,
        reverse=reverse,
        reverse_stderr=reverse * estimate.reverse_stderr / words,
    )


def _ask(
    key: Any, model: Any, x: Any, sample_weight: Any, length: Any, of_rows: bool, budget: Budget
) -> tuple[Estimate, Question]:
    traced = is_traced(key, model, x, sample_weight, length)
    key, model = inputs.key_for(key, traced), inputs.as_model("model", model, traced)
    data = None
    if x is not None or of_rows:
        data = inputs.dataset_for("x", x, model, sample_weight, traced)
    length = 1 if of_rows else inputs.length_for(model, length, traced)
    estimate, question = measure(key, model, data, budget, traced, length, of_rows)
    if not traced:
        warn_unless_converged(estimate, 4)
    return estimate, question


def warn_unless_converged(estimate: Estimate, stacklevel: int) -> None:
    """Warn at the user's line, which is `stacklevel` frames up."""
    if not estimate.converged:
        reverse = float(estimate.reverse)
        check = "" if math.isnan(reverse) else f", and reverse AIS gives {reverse:.2f}"
        warnings.warn(
            f"AIS has not converged at {int(estimate.n_temperatures):,} temperatures: it gives "
            f"{estimate.value:.2f} with {estimate.effective_sample_size:.0f} effective chains"
            f"{check}. Pass a larger n_temperatures.",
            RuntimeWarning,
            stacklevel=stacklevel,
        )


def measure(
    key: jax.Array,
    model: RBM,
    data: Dataset | None,
    budget: Budget,
    traced: bool = False,
    length: Any = 1,
    of_rows: bool = True,
    exact_cost: int = EXACT_COST,
    pose: Callable[..., Question] = estimates.pose,
    masked: bool = False,
) -> tuple[Estimate, Question]:
    """The work of these functions, on a checked model and data.

    A model that lies on other layers brings its own `pose`, and says whether they are `masked`.
    """
    check_option("method", budget.method, ("auto", "exact", "ais"))
    averages = ("expected", "mixture", "mean_weights") if of_rows else ("expected", "mean_weights")
    check_option("average", budget.average, averages)
    average = budget.average if masked or model.keep.is_random else None
    n_masks = as_count("n_masks", budget.n_masks, 2) if average in ("expected", "mixture") else 1
    n_chains = as_count("n_chains", budget.n_chains, 2)
    n_chains = n_chains if n_masks == 1 else max(8, -(-n_chains // n_masks))
    ladder: tuple[int, ...] = (FIXED_TEMPERATURES,) if traced else TEMPERATURES
    if budget.n_temperatures is not None:
        ladder = (as_count("n_temperatures", budget.n_temperatures),)
    n_rows = 1 if data is None else data.rows.shape[0]
    if not traced:
        entries = model.weights.size + n_rows + (n_chains + 256) * sum(model.weights.shape)
        check_memory("The estimate", 16 * n_masks * entries, "lower n_masks or n_chains")

    question = pose(
        key,
        model,
        data,
        length,
        average=average,
        n_masks=n_masks,
        n_chains=n_chains,
        of_rows=of_rows,
    )
    cheap = n_masks * exact.cost(model, len(question.sizes)) <= exact_cost
    in_reach = exact.n_enumerated(model) <= exact.MAX_UNITS
    if budget.method == "exact" or (budget.method == "auto" and cheap and in_reach):
        return estimates.enumerate_states(question), question
    run: Any = loop.run if traced else partial(loop.drive, progress=budget.progress, label="AIS")
    for attempt, n_temperatures in enumerate(ladder):
        attempt_key = noise.stream(key, 2 + attempt)
        estimate = estimates.anneal(attempt_key, question, n_chains, n_temperatures, run)
        if traced or estimate.converged:
            break
    return estimate, question
