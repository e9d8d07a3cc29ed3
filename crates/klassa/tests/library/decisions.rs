//! Decision rules and prediction sets.

use klassa::{
    ClassWeight, Classifier, CostMatrix, Decision, DecisionRule, Effort, Error, Mlp, TuningRows,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{assert_all_close, assert_error_contains};

/// Generates three overlapping classes, of about 80%, 15% and 5% of the rows.
fn generate_rows(row_count: usize, seed: u64) -> (Vec<[f64; 2]>, Vec<&'static str>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let generate_row = |_| {
        let class = [0.8, 0.95].partition_point({
            let sample: f64 = rng.random();
            move |&bound| bound < sample
        });
        let mut draw_value = |axis| {
            f64::from(class == axis) + (0..3).map(|_| rng.random_range(-0.7..0.7)).sum::<f64>()
        };
        ([draw_value(1), draw_value(2)], ["common", "medium", "rare"][class])
    };
    (0..row_count).map(generate_row).unzip()
}

fn create_settings() -> Mlp {
    Mlp::default().effort(Effort::Fast).widths([16]).members(8).epochs(6)
}

#[test]
fn each_goal_holds_on_new_rows_and_after_reloading() {
    let ((x, y), (test_x, test_y)) = (generate_rows(8000, 1), generate_rows(20_000, 2));
    let model = create_settings().decision("recall:rare=0.8".parse().unwrap()).fit(&x, &y).unwrap();
    assert!(model.validation_report().unwrap().class_accuracy[2].unwrap() >= 0.8);
    let held_out = model.held_out().unwrap();
    let rows = held_out.labels.iter().zip(&held_out.predicted_classes);
    let accuracy =
        rows.filter(|(label, class)| label == class).count() as f64 / held_out.labels.len() as f64;
    assert_all_close([accuracy], [held_out.report.accuracy], 1e-12);
    let mut model = Classifier::from_bytes(&model.to_bytes().unwrap()).unwrap();
    assert_all_close(model.report(&test_x, &test_y).unwrap().class_accuracy[2], [0.8], 0.05);

    let probabilities = model.predict_proba(&test_x).unwrap();
    let mut score_goal = |goal: &str| {
        model.set_decision(goal.parse().unwrap()).unwrap();
        assert_eq!(model.predict_proba(&test_x).unwrap(), probabilities);
        model.report(&test_x, &test_y).unwrap()
    };
    let likeliest = score_goal("likeliest");
    assert!(score_goal("balanced-accuracy").balanced_accuracy > likeliest.balanced_accuracy + 0.12);
    assert!(score_goal("f1").macro_f1 > likeliest.macro_f1 + 0.02);
    assert!(score_goal("f1:rare").f1[2].unwrap() > likeliest.f1[2].unwrap() + 0.05);
    assert_all_close(score_goal("precision:medium=0.5").precision[1], [0.5], 0.04);
}

#[test]
fn least_cost_rule_minimises_the_expected_cost() {
    let (x, y) = generate_rows(2000, 1);
    let (names, costs) =
        (["common", "medium", "rare"], [[0.0, 1.0, 2.0], [4.0, -1.0, 1.0], [30.0, 9.0, 0.0]]);
    let entries =
        (0..9).map(|index| (names[index / 3], names[index % 3], costs[index / 3][index % 3]));
    let model = create_settings()
        .decision(Decision::LeastCost(CostMatrix::new(entries)))
        .fit(&x, &y)
        .unwrap();
    let predicted = model.predict(&x).unwrap();
    for (row, &class) in model.predict_proba(&x).unwrap().outer_iter().zip(&predicted) {
        let get_cost = |choice: usize| {
            (0..3).map(|class| f64::from(row[class]) * costs[class][choice]).sum::<f64>()
        };
        assert!((0..3).all(|other| get_cost(class) <= get_cost(other) + 1e-5));
    }
    let row_costs = y
        .iter()
        .zip(predicted)
        .map(|(label, class)| costs[names.binary_search(label).unwrap()][class]);
    assert_all_close(
        model.report(&x, &y).unwrap().mean_cost,
        [row_costs.sum::<f64>() / 2000.0],
        1e-9,
    );
}

#[test]
fn class_weights_move_the_default_decision_but_not_the_probabilities() {
    let (x, y) = generate_rows(2000, 1);
    let [unweighted, weighted] =
        [create_settings(), create_settings().class_weight(ClassWeight::Balanced)]
            .map(|settings| settings.fit(&x, &y).unwrap());
    assert_eq!(weighted.predict_proba(&x).unwrap(), unweighted.predict_proba(&x).unwrap());
    let [before, after] =
        [unweighted, weighted].map(|model| model.report(&x, &y).unwrap().balanced_accuracy);
    assert!(after > before + 0.1, "{before} and {after}");

    let plain =
        Mlp::linear().learning_rate(0.05).class_weight(ClassWeight::Balanced).fit(&x, &y).unwrap();
    assert_eq!(*plain.decision_rule(), DecisionRule::MostProbable);
    assert!(plain.predict_proba(&x).unwrap().column(2).mean().unwrap() > 0.15);
}

#[test]
fn tuning_on_training_rows_uses_the_out_of_fold_predictions() {
    let ((x, y), (new_x, new_y)) = (generate_rows(2000, 1), generate_rows(2000, 3));
    let goal = Decision::Recall("rare".into(), 0.8);
    let expected = create_settings().decision(goal.clone()).fit(&x, &y).unwrap();
    let mut model = create_settings().fit(&x, &y).unwrap();
    assert_eq!(
        model.tune_decision(goal.clone(), &x[500..], &y[500..], None).unwrap(),
        TuningRows::HeldOut
    );
    assert_eq!(model.decision_rule(), expected.decision_rule());
    assert_eq!(model.tune_decision(goal, &new_x, &new_y, None).unwrap(), TuningRows::Given);
    assert!(model.report(&new_x, &new_y).unwrap().class_accuracy[2].unwrap() >= 0.8);
}

#[test]
fn integer_weights_give_the_rule_of_repeated_rows() {
    let ((x, y), (new_x, new_y)) = (generate_rows(500, 1), generate_rows(600, 3));
    let weights: Vec<_> = (0..600).map(|row| f64::from(row % 3)).collect();
    let repeated_rows =
        (0..600).flat_map(|row| std::iter::repeat_n((new_x[row], new_y[row]), row % 3));
    let (repeated_x, repeated_y): (Vec<_>, Vec<_>) = repeated_rows.unzip();
    let mut weighted = create_settings().fit(&x, &y).unwrap();
    let mut repeated = weighted.clone();
    for goal in ["f1", "balanced-accuracy", "f1:rare", "recall:medium=0.7", "precision:common=0.9"]
    {
        weighted.tune_decision(goal.parse().unwrap(), &new_x, &new_y, Some(&weights)).unwrap();
        repeated.tune_decision(goal.parse().unwrap(), &repeated_x, &repeated_y, None).unwrap();
        assert_eq!(weighted.predict(&x).unwrap(), repeated.predict(&x).unwrap(), "{goal}");
    }
}

#[test]
fn unreachable_target_reports_the_best_value_and_keeps_the_model() {
    let (x, y) = (vec![[0.0]; 400], (0..400).map(|row| row % 4 == 0).collect::<Vec<_>>());
    let settings =
        Mlp::linear().valid_fraction(0.5).decision(Decision::Precision("true".into(), 0.9));
    let Err(Error::UnreachableDecision { reason, model: Some(bytes), .. }) = settings.fit(&x, &y)
    else {
        panic!("the precision should be unreachable");
    };
    assert!(reason.contains("the best that can be reached is 0.2500"), "{reason}");
    assert_eq!(
        *Classifier::from_bytes(&bytes.0).unwrap().decision_rule(),
        DecisionRule::MostProbable
    );
}

#[test]
fn invalid_decisions_are_rejected_with_their_cause() {
    let (x, y) = generate_rows(200, 1);
    let fit_model = |settings: Mlp, decision| settings.decision(decision).fit(&x, &y);
    let create_costs =
        |entries: &[(&str, &str, f64)]| Decision::LeastCost(CostMatrix::new(entries.to_vec()));
    assert_error_contains(
        fit_model(create_settings(), Decision::ClassF1("fraud".into())),
        "\"fraud\", which is not a class",
    );
    assert_error_contains(
        fit_model(create_settings(), Decision::Recall("rare".into(), 80.0)),
        "at most 1",
    );
    assert_error_contains(
        fit_model(create_settings().valid_fraction(0.0), Decision::F1),
        "this fit has none",
    );
    assert_error_contains(
        fit_model(create_settings().class_weight(ClassWeight::Balanced), Decision::F1),
        "conflicts",
    );
    assert_error_contains(
        fit_model(create_settings(), create_costs(&[("rare", "common", 1.0)])),
        "no cost of predicting \"medium\" for true class \"common\"",
    );
    assert_error_contains(
        fit_model(create_settings(), create_costs(&[("rare", "common", f64::NAN)])),
        "got NaN",
    );
    let model = fit_model(create_settings(), Decision::Likeliest).unwrap();
    for coverage in [0.0, 1.0, 90.0, f64::NAN] {
        assert_error_contains(model.create_set_predictor(coverage), &format!("got {coverage}"));
    }
}

#[test]
fn cross_validation_pools_folds_with_their_own_rules() {
    let (x, y) = generate_rows(3000, 1);
    let scores = create_settings()
        .decision(Decision::Recall("medium".into(), 0.9))
        .cross_validation(2)
        .run(&x, &y)
        .unwrap();
    assert_all_close(scores.pooled.class_accuracy[1], [0.9], 0.06);
    assert_eq!(scores.pooled.decision_rule, None);
}

#[test]
fn prediction_sets_cover_every_class_and_always_include_a_tiny_one() {
    let ((x, mut y), (test_x, test_y)) = (generate_rows(8000, 1), generate_rows(20_000, 2));
    y[..5].fill("tiny");
    let model = Classifier::from_bytes(&create_settings().fit(&x, &y).unwrap().to_bytes().unwrap())
        .unwrap();
    let predictor = model.create_set_predictor(0.9).unwrap();
    let sets = predictor.predict_sets(&model.predictions(&test_x).unwrap());
    assert_eq!(predictor.list_always_included(), [3]);
    assert!(sets.iter().all(|set| set.contains(&3)) && sets.iter().any(|set| set.len() == 2));
    for (class, name) in model.classes()[..3].iter().enumerate() {
        let class_sets = sets.iter().zip(&test_y).filter(|(_, label)| *label == name);
        let covered_count = class_sets.clone().filter(|(set, _)| set.contains(&class)).count();
        // The threshold comes from 40% as many rows as are tested, and both samples add noise.
        let row_count = class_sets.count() as f64;
        let standard_error = (0.09 * 3.5 / row_count).sqrt();
        assert_all_close([covered_count as f64 / row_count], [0.9], 3.0 * standard_error);
    }
}

#[test]
fn floor_and_coverage_hold_on_the_scale_of_the_ensemble() {
    // A weak signal makes the rates sensitive to the scale of the logits.
    let generate_rows = |seed| -> (Vec<_>, Vec<_>) {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let generate_row = |_| {
            let value: f64 = rng.random_range(-1.0..1.0);
            ([value], rng.random_bool(0.1 * (0.8 * value).exp()))
        };
        (0..40_000).map(generate_row).unzip()
    };
    let ((x, y), (test_x, test_y)) = (generate_rows(0), generate_rows(1));
    let mlp = Mlp::default().effort(Effort::Fast).widths([8]).members(8).epochs(3);
    let model = mlp.decision("recall:true=0.8".parse().unwrap()).fit(&x, &y).unwrap();
    let recall = model.report(&test_x, &test_y).unwrap().class_accuracy[1].unwrap();
    assert!((recall - 0.8).abs() < 0.03, "{recall}");
    let predictor = model.create_set_predictor(0.9).unwrap();
    let sets = predictor.predict_sets(&model.predictions(&test_x).unwrap());
    let rare_sets = sets.iter().zip(&test_y).filter(|(_, is_rare)| **is_rare);
    let coverage = rare_sets.clone().filter(|(set, _)| set.contains(&1)).count() as f64
        / rare_sets.count() as f64;
    assert!(coverage > 0.88, "{coverage}");
}
