import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxunsup import rbm
from jaxunsup.estimators import RBM, DBNClassifier

PIXELS, DIGIT = (part[:600] for part in load_digits(return_X_y=True))
BITS = (PIXELS > 7).astype(np.float32)


def small(**options):
    return RBM(8, **{"n_iter": 5, "batch_size": 20, "random_state": 0} | options)


@pytest.mark.filterwarnings("ignore:X (runs from|goes far)")
@parametrize_with_checks(
    [
        RBM(2, n_iter=2, batch_size=10, sampler=rbm.Persistent()),
        DBNClassifier((8,), regularizer=rbm.Dropout(), n_iter=2, max_iter=40, batch_size=10),
    ]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_the_attributes_are_those_of_scikit_learn():
    fitted = small().fit(BITS)
    inputs = BITS @ fitted.components_.T + fitted.intercept_hidden_
    assert_allclose(fitted.transform(BITS), expit(inputs), atol=1e-5)
    first, second = fitted.gibbs(BITS), fitted.gibbs(BITS)
    assert 0.7 < np.mean(first == BITS) < 1
    assert (first != second).any()
    assert fitted.gibbs(BITS[0]).shape == (64,)


def test_a_script_for_scikit_learn_does_no_worse():
    options = {"n_components": 8, "learning_rate": 0.06, "n_iter": 10}
    peer = BernoulliRBM(**options, random_state=0).fit(BITS)
    theirs = rbm.RBM(peer.components_.T, peer.intercept_visible_, peer.intercept_hidden_)
    score = RBM(**options, random_state=0).fit(BITS).score(BITS)
    assert score > rbm.log_likelihood(0, theirs, BITS).value


@pytest.mark.parametrize(
    "coded", [255 * BITS, 2 * BITS - 1, BITS + 100, sparse.csr_array(255 * BITS)]
)
def test_other_codings_of_bits_are_scaled_with_a_warning(coded):
    with pytest.warns(UserWarning, match=r"scaled to \[0, 1\]"):
        fitted = small().fit(coded)
    assert_allclose(fitted.transform(coded), small().fit_transform(BITS), atol=1e-4)
    assert np.unique(fitted.gibbs(coded)).tolist() == [coded.min(), coded.max()]


@pytest.mark.filterwarnings("ignore:X runs from")
def test_a_refit_that_fails_changes_nothing():
    fitted = small().fit(BITS)
    before = fitted.transform(BITS)
    with pytest.raises(ValueError, match="learning_rate"):
        fitted.set_params(learning_rate=-1).fit(255 * BITS[:, :9])
    assert_array_equal(fitted.transform(BITS), before)


def test_rows_on_another_scale_than_at_fit_get_a_warning():
    with pytest.warns(UserWarning, match="far outside the training range, 0 to 1"):
        small().fit(BITS).transform(255 * BITS)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_grid_search_ranks_by_likelihood_and_can_give_frames():
    pipeline = make_pipeline(MinMaxScaler(), small()).set_output(transform="pandas")
    frame = pd.DataFrame(BITS * np.linspace(1, 1.2, 600)[:, None]).add_prefix("pixel")
    search = GridSearchCV(pipeline, {"rbm__n_iter": [1, 20]}, cv=2).fit(frame)
    assert search.best_params_ == {"rbm__n_iter": 20}
    features = pickle.loads(pickle.dumps(search)).transform(frame)
    assert [*features.columns] == [f"rbm{number}" for number in range(8)]


def test_partial_fit_does_not_depend_on_the_rows_of_a_call():
    whole, pieces = small().partial_fit(BITS), small()
    for number, part in enumerate(np.split(BITS, [1, 7, 20, 33, 290, 291])):
        pieces = pickle.loads(pickle.dumps(pieces))
        pieces.partial_fit(sparse.csr_array(part) if number % 2 else part)
    assert_allclose(pieces.components_, whole.components_, atol=1e-6)


def test_partial_fit_goes_on_from_fit():
    fitted, fresh = small().fit(BITS), small()
    before = fitted.score(BITS)
    assert fresh.partial_fit(BITS[:20]).score(BITS) < before - 2
    assert fitted.partial_fit(BITS[:20]).score(BITS) > before - 1
    for _ in range(20):
        fitted.partial_fit(BITS)
    assert fitted.score(BITS) > before + 0.5


def test_gaussian_partial_fit_does_not_depend_on_the_units():
    def features(x):
        return small(visible="gaussian").partial_fit(x[:20]).partial_fit(x[20:]).transform(x)

    assert_allclose(features(PIXELS * 1024), features(PIXELS), atol=1e-3)


def test_new_parameters_take_effect_in_the_next_partial_fit():
    fitted = small().partial_fit(BITS)
    fitted.set_params(learning_rate=0.05, regularizer=rbm.Pruning()).partial_fit(BITS)
    assert np.mean(fitted.components_ == 0) == 0.5


def test_a_diverging_call_of_partial_fit_changes_nothing():
    fitted = small(learning_rate=0.1).partial_fit(BITS)
    before = fitted.components_
    with pytest.raises(rbm.DivergedError, match=r"lower learning_rate, which was 1e\+06"):
        fitted.set_params(learning_rate=1e6).partial_fit(BITS)
    assert_array_equal(fitted.components_, before)


@pytest.mark.parametrize(("x", "units"), [(BITS, rbm.Bernoulli), (PIXELS, rbm.Gaussian)])
def test_the_classifier_picks_its_units_and_learns(x, units):
    names = np.array([*"abcdefghij"])[DIGIT]
    fitted = DBNClassifier(32, random_state=0).fit(x[::2], names[::2])
    assert isinstance(fitted.classifier_.model.layers[0].units, units)
    assert fitted.score(x[1::2], names[1::2]) > 0.8


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.where(BITS, np.nan, BITS), "NaN"),
        (np.where(BITS, -np.inf, BITS), "infinity"),
        (BITS[:, :9], "9 features"),
        (BITS[0], "2D array"),
        (BITS[:0], "0 sample"),
    ],
)
def test_bad_new_rows_are_named(x, message):
    with pytest.raises(ValueError, match=message):
        small().fit(BITS).transform(x)
