use klassa::{Classifier, Effort, Mlp};

use crate::{
    assert_all_close, assert_error_contains, generate_blobs, generate_mixed_table,
    sparse::convert_to_csr,
};

#[test]
fn distilled_network_imitates_the_ensemble_and_reports_its_divergence() {
    let (x, y) = generate_mixed_table(600);
    let mlp = Mlp::default().effort(Effort::Fast).widths([16]).members(3).epochs(8);
    let ensemble = mlp.decision("balanced-accuracy".parse().unwrap()).fit(&x, &y).unwrap();
    let expected = ensemble.predict_proba(&x).unwrap();
    let compute_divergence = |model: &Classifier| {
        let log_ratios = (&expected / &model.predict_proba(&x).unwrap()).mapv(f32::ln);
        f64::from((log_ratios * &expected).sum()) / 600.0
    };
    for widths in [None, Some(&[24, 8][..])] {
        let (student, cost) = ensemble.distill(&x, widths).unwrap();
        let student = Classifier::from_bytes(&student.to_bytes().unwrap()).unwrap();
        assert_eq!((student.members(), student.decision_rule()), (1, ensemble.decision_rule()));
        assert_eq!(student.architecture().layers[0].width, widths.map_or(16, |widths| widths[0]));
        let divergence = compute_divergence(&student);
        assert!(
            divergence < compute_divergence(&ensemble.member(0).unwrap()) / 2.0,
            "{divergence}"
        );
        // The held-out tenth of the rows is fitted no better than the rest.
        assert!((0.8..10.0).contains(&(cost.log_loss_rise / divergence)), "{cost:?} {divergence}");
    }
    assert_error_contains(ensemble.distill(&x, Some(&[0])), "`widths` must have");
}

#[test]
fn sparse_rows_are_distilled_and_too_few_rows_are_refused() {
    let (x, y) = generate_blobs(90, 0.5);
    let rows = convert_to_csr(&x.iter().map(Vec::from).collect::<Vec<_>>());
    let ensemble =
        Mlp::hidden([8]).members(2).learning_rate(0.02).epochs(10).fit(&rows, &y).unwrap();
    let (student, _) = ensemble.distill(&rows, None).unwrap();
    assert_all_close(
        student.predict_proba(&rows).unwrap(),
        ensemble.predict_proba(&rows).unwrap(),
        0.1,
    );
    assert_error_contains(ensemble.distill(&x[..3], None), "at least 10 rows, got 3");
}
