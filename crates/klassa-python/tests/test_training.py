import multiprocessing
import os
import signal
import threading

import numpy as np
import onnxruntime
import pytest
from klassa import KlassaClassifier, KlassaWarning, load
from scipy import sparse


def test_groups_and_time_choose_the_held_out_rows(frame):
    groups = np.arange(600) // 10
    model = KlassaClassifier(effort="fast", epochs=2).fit(frame, "kind", groups=groups)
    is_held_out = ~np.isnan(model.oof_proba_[:, 0]).reshape(60, 10)
    assert is_held_out.any() and (is_held_out.all(1) == is_held_out.any(1)).all()

    is_held_out = ~np.isnan(model.fit(frame, "kind", time="joined").oof_proba_[:, 0])
    assert frame["joined"][is_held_out].min() > frame["joined"][~is_held_out].max()
    assert (
        model.fit(frame[100:], "kind", validation_data=(frame[:100], "kind")).report().rows == 100
    )


def test_partial_fit_learns_from_batches_and_adds_classes(create_frame):
    frame, test_frame = create_frame(2000), create_frame(500, seed=1)
    model = KlassaClassifier(hidden=[16], learning_rate=0.01, batch_size=20)
    first_rows = frame[frame["kind"] != "rare"]
    model.partial_fit(first_rows.drop(columns="kind"), first_rows["kind"])
    assert model.classes_.tolist() == ["common", "medium"]
    for start in [0, 1000] * 2:
        rows = frame[start : start + 1000]
        model.partial_fit(rows.drop(columns="kind"), rows["kind"])
    assert model.accuracy_by_class(test_frame)["rare"] > 0.3


def test_warm_start_continues_from_the_fitted_weights(frame):
    model = KlassaClassifier(hidden=[8], learning_rate=0.01, epochs=3, warm_start=True)
    first_loss = model.fit(frame, "kind").monitors_[-1]["loss"]
    assert model.fit(frame, "kind").monitors_[0]["loss"] < first_loss
    assert model.params["hid1.w"].shape[1] == 8
    assert model.num_params == sum(values.size for values in model.params.values())


def test_decisions_sets_and_explanations(create_frame):
    frame, test_frame = create_frame(3000), create_frame(2000, seed=1)
    model = KlassaClassifier(effort="fast", members=8, epochs=5).fit(frame, "kind")
    assert model.tune_decision("recall:rare=0.9").accuracy_by_class(test_frame)[
        "rare"
    ] == pytest.approx(0.9, abs=0.06)
    true_columns = np.searchsorted(model.classes_, test_frame["kind"])
    assert model.predict_sets(test_frame, 0.8)[
        np.arange(2000), true_columns
    ].mean() == pytest.approx(0.8, abs=0.04)
    for row in model.explain(test_frame[:5], 2):
        assert sum(row.contributions.values()) + row.remainder == pytest.approx(
            row.logit - row.baseline_logit
        )
    assert model.importance(test_frame)[0]["column"] == "size"
    assert [
        segment["name"] for segment in model.score_segments(test_frame, by="member")["segments"]
    ] == ["false", "true"]
    assert "&lt;h2&gt;Weak segments" in model.report(test_frame)._repr_html_()


def test_onnx_export_follows_the_cost_matrix(tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 2)).astype(np.float32)
    y = (x[:, 0] + np.random.default_rng(1).normal(size=300) > 1).astype(int)
    model = KlassaClassifier(
        hidden=[4], learning_rate=0.03, cost_matrix={1: {0: 9}, 0: {1: 1}}
    ).fit(x, y)
    np.testing.assert_array_equal(model.predict(x), model.predict_proba(x)[:, 1] > 0.1)
    model.export_onnx(tmp_path / "model.onnx")
    labels, _ = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"features": x})
    np.testing.assert_array_equal(labels.astype(int), model.predict(x))


def test_notices_are_warnings_at_the_caller(frame):
    with pytest.warns(KlassaWarning, match="likely leak") as records:
        model = KlassaClassifier(effort="fast", epochs=2).fit(
            frame.assign(copy=frame["kind"]), "kind"
        )
    assert records[0].filename == __file__
    with pytest.warns(KlassaWarning, match='drift in column "size"'):
        model.predict(frame.assign(copy="rare", size=1000.0))


def test_progress_is_shown_on_request(frame, capsys):
    KlassaClassifier(effort="fast", epochs=3, verbose=True).fit(frame, "kind")
    assert "3/3" in capsys.readouterr().err


@pytest.fixture
def interrupt_timer():
    """Yields a timer that sends Ctrl-C. A background job of a shell would otherwise ignore it."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    signal.signal(signal.SIGINT, previous_handler)


def test_interrupt_from_another_thread_stops_an_endless_fit(frame, interrupt_timer):
    # The timer can run only if the fit has released the GIL.
    interrupt_timer.start()
    with pytest.raises(KeyboardInterrupt):
        KlassaClassifier(hidden=[8], epochs=10**9, valid_fraction=0).fit(frame, "kind")


def fit_and_score(frame):
    return KlassaClassifier(effort="fast", epochs=2).fit(frame, "kind").score(frame)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_works_in_a_forked_process(frame):
    expected = fit_and_score(frame)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_and_score, (frame,)).get(timeout=60) == expected


def test_distilled_copy_keeps_the_labels_and_leaves_the_original(frame):
    labels = frame.pop("kind").map({"rare": 10, "medium": 9, "common": -1})
    model = KlassaClassifier(widths=[8], members=3, epochs=5).fit(frame, labels)
    student = model.distill(frame)
    assert student.classes_.tolist() == [-1, 9, 10] and 3 * student.num_params == model.num_params
    assert np.mean(student.predict(frame) == model.predict(frame)) > 0.95
    assert 0 < student.distillation_cost_["log_loss_rise"] < 0.01


def test_onnx_graph_of_a_wide_sparse_model_takes_every_feature(tmp_path):
    labels = np.arange(60) % 3
    x = sparse.csr_array((np.ones(60), (np.arange(60), 30_000 * labels + 5)), (60, 70_000))
    KlassaClassifier(hidden=[4], epochs=3).fit(x, labels).save(tmp_path / "model.klassa")
    model = load(tmp_path / "model.klassa")
    assert (model.n_features_in_, len(model.params["hid1.w"])) == (70_000, 4)
    model.export_onnx(tmp_path / "model.onnx")
    inputs = {"features": x[:3].toarray().astype(np.float32)}
    probabilities = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)[1]
    np.testing.assert_allclose(probabilities, model.predict_proba(x[:3]), atol=1e-5)


def test_held_out_report_follows_the_rule_and_names_rows_of_the_data(create_frame):
    frame = create_frame(3000)
    model = KlassaClassifier(decision="recall:rare=0.9", members=2, epochs=5).fit(frame, "kind")
    for floor in (0.9, 0.97):
        report = model.report()
        rare = report.classes.index("rare")
        assert floor <= report.class_accuracy[rare] < floor + 1 / report.support[rare] + 1e-9
        for mistake in report.mistakes:
            assert frame["kind"][mistake["row"]] == report.classes[mistake["truth"]]
        model.tune_decision("recall:rare=0.97")


def test_ctrl_c_stops_distillation(frame, interrupt_timer):
    model = KlassaClassifier(effort="fast", epochs=1).fit(frame, "kind")
    interrupt_timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.distill(frame, widths=[2048] * 4)
