//! Cross-validation, permutation importance, confidence intervals and the HTML report.

use klassa::{Effort, Mlp, Page, Table};

use crate::{assert_all_close, assert_error_contains, generate_blobs, generate_mixed_table};

#[test]
fn grouped_cross_validation_prevents_leakage() {
    // The label depends only on the person, so it cannot generalise to unseen groups.
    let list_person_ids = || (0..240).map(|row_index| row_index / 6);
    let x = Table::new()
        .words("person", list_person_ids().map(|person_id| format!("p{person_id}")))
        .unwrap();
    let y: Vec<_> = list_person_ids().map(|person_id| person_id % 2).collect();
    let cross_validation = Mlp::linear().learning_rate(0.1).random_folds(true).cross_validation(4);
    let [ungrouped, grouped] =
        [cross_validation.clone(), cross_validation.clone().groups(list_person_ids())]
            .map(|cross_validation| cross_validation.run(&x, &y).unwrap());
    assert_eq!([ungrouped.pooled.accuracy, grouped.pooled.accuracy], [1.0, 0.5]);
    assert!(grouped.folds.iter().all(|fold| fold.support == [30.0, 30.0]));
    assert!(grouped.pooled.mistakes.iter().all(|mistake| mistake.truth == y[mistake.row]));
    assert_error_contains(cross_validation.groups(&y).run(&x, &y), "and the group count");
}

#[test]
fn permutation_importance_identifies_informative_columns() {
    let (x, y) = generate_mixed_table(800);
    let importance =
        Mlp::default().effort(Effort::Fast).fit(&x, &y).unwrap().importance(&x, &y).unwrap();
    for column in &importance {
        let is_informative = ["wave", "shop"].contains(&&*column.column);
        assert!(
            if is_informative { column.accuracy_drop > 0.2 } else { column.accuracy_drop < 0.03 },
            "{importance:?}"
        );
    }
    assert_eq!(importance.len(), 4);
}

#[test]
fn report_has_wilson_intervals_and_majority_class_baseline() {
    let mut tally = klassa::Tally::new(vec!["a".into(), "b".into()]);
    tally.add(&[1.0, 0.0].repeat(10), &[0, 0, 0, 0, 1, 0, 0, 0, 1, 0], Some(&[3.0; 10])).unwrap();
    let report = tally.report().unwrap();
    // From SciPy's `binomtest(k, n).proportion_ci(method="wilson")`.
    assert_all_close(report.accuracy_interval, [0.490_162_47, 0.943_317_85], 1e-7);
    assert_all_close(report.class_accuracy_interval[1].unwrap(), [0.0, 0.657_619_77], 1e-7);
    assert_eq!(
        (report.baseline_accuracy, report.mistakes.iter().map(|mistake| mistake.row).collect()),
        (0.8, vec![4, 8])
    );
}

#[test]
fn html_report_escapes_user_text() {
    let (x, y) = generate_blobs(90, 1.0);
    let labels: Vec<_> =
        y.iter().map(|&class| ["<b>&\"", "</svg><script>", "plain"][class]).collect();
    let model = Mlp::linear().learning_rate(0.1).fit(&x, &labels).unwrap();
    let report = model.report(&x, &labels).unwrap();
    let page = Page::new("<script>", &report).history(model.history());
    let html = page
        .row(report.mistakes[0].row, "<script>", vec![("<b>".into(), "<script>".into())])
        .to_html();
    assert!(
        !html.contains("<b>")
            && !html.contains("<script")
            && html.matches("&lt;b&gt;&amp;&quot;").count() > 3
    );
    assert_eq!((html.matches("<svg").count(), html.matches("</svg>").count()), (8, 8));
    assert!(
        !html.replace("http://www.w3.org/2000/svg", "").contains("//"),
        "the page must not reference external URLs"
    );
}
