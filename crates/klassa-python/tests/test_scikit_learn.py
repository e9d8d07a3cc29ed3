import pickle

import numpy as np
import pytest
import sklearn
from klassa import KlassaClassifier
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

X, Y = load_iris(return_X_y=True)
REASON = "minibatches of weighted rows differ from those of repeated rows"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": REASON,
    "check_sample_weight_equivalence_on_sparse_data": REASON,
}


@parametrize_with_checks(
    [KlassaClassifier(effort="fast")], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_meta_estimators_accept_it():
    model = KlassaClassifier(hidden=[8], learning_rate=0.03, epochs=40)
    assert (
        cross_val_score(make_pipeline(StandardScaler(), model), X, Y, cv=3, n_jobs=2).min() > 0.85
    )
    search = GridSearchCV(model, {"epochs": [0, 40]}, cv=2, scoring="neg_log_loss").fit(X, Y)
    assert search.best_params_ == {"epochs": 40}
    assert CalibratedClassifierCV(model, cv=2).fit(X, Y).score(X, Y) > 0.85


def test_metadata_is_routed_to_fit():
    groups = np.arange(150) % 30
    with sklearn.config_context(enable_metadata_routing=True):
        model = KlassaClassifier(effort="fast").set_fit_request(groups=True, sample_weight=True)
        model.set_score_request(sample_weight=False)
        params = {"groups": groups, "sample_weight": (Y > 0).astype(float)}
        result = cross_validate(model, X, Y, cv=GroupKFold(2), params=params, return_estimator=True)
    assert all(0 not in fitted.predict(X) for fitted in result["estimator"])


def test_scores_match_scikit_learn_in_its_class_order(frame):
    y = frame.pop("kind").replace({"rare": "Rare", "medium": "10"})
    weights = np.arange(len(y)) % 4
    model = pickle.loads(pickle.dumps(KlassaClassifier(effort="fast").fit(frame, y)))
    assert model.classes_.tolist() == sorted(set(y))
    probabilities, report = model.predict_proba(frame), model.report(frame, y, weights)
    assert probabilities.dtype == np.float64
    np.testing.assert_allclose(probabilities.sum(1), 1, rtol=0, atol=1e-15)
    assert report.log_loss == pytest.approx(
        metrics.log_loss(y, probabilities, sample_weight=weights), abs=1e-5
    )
    predicted = model.classify(frame)
    assert model.score(frame, y, weights) == pytest.approx(
        metrics.accuracy_score(y, predicted, sample_weight=weights)
    )
    recalls = metrics.recall_score(y, predicted, average=None)
    assert list(model.accuracy_by_class(frame, y).values()) == pytest.approx(recalls)
    is_held_out = ~np.isnan(model.oof_proba_[:, 0])
    expected_loss = metrics.log_loss(y[is_held_out], model.oof_proba_[is_held_out])
    assert model.report().log_loss == pytest.approx(expected_loss, abs=1e-5)
