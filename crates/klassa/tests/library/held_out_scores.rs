//! The held-out scores of a fit hold on new data. Most labels here are coin flips, whose true accuracy is 0.5.

use klassa::{Classifier, Dependence, Effort, Mlp, Notice, Split, Table};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::assert_error_contains;

/// A network that memorises a few hundred rows.
fn configure_memorizing_mlp() -> Mlp {
    Mlp::hidden([64]).learning_rate(0.02).epochs(40).patience(40).valid_fraction(0.4)
}

fn generate_noise(row_count: usize, seed: u64) -> (Vec<[f32; 12]>, Vec<bool>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..row_count).map(|_| (rng.random::<[f32; 12]>(), rng.random::<bool>())).unzip()
}

fn create_table(x: &[[f32; 12]]) -> Table {
    let append_column = |table: Table, index: usize| {
        table.numbers(&format!("x{index}"), x.iter().map(|row| row[index])).unwrap()
    };
    (0..12).fold(Table::new(), append_column)
}

fn get_accuracy(model: &Classifier) -> f64 {
    model.validation_report().unwrap().accuracy
}

/// Returns the column, the dependence and the random-fold accuracy that `notices` report.
fn find_dependence(notices: &[Notice]) -> Option<(&str, Dependence, f64)> {
    notices.iter().find_map(|notice| match notice {
        Notice::DependentRows { column, dependence, random_fold_scores } => {
            Some((&column[..], *dependence, random_fold_scores.as_ref()?.accuracy))
        }
        _ => None,
    })
}

#[test]
fn copies_of_a_row_share_a_fold() {
    let (x, y) = generate_noise(150, 0);
    let (x, y) = (x.repeat(4), y.repeat(4));
    let model = configure_memorizing_mlp().fit(&x, &y).unwrap();
    let rows = &model.held_out().unwrap().row_indices;
    assert!(rows.len() > 200 && rows.iter().all(|row| rows.contains(&((row + 150) % 600))));
    assert!(model.notices().contains(&Notice::DuplicateRows { row_count: 450 }));
    let scores = configure_memorizing_mlp().cross_validation(3).run(&x, &y).unwrap();
    assert!(scores.pooled.accuracy < 0.62, "{}", scores.pooled.accuracy);
}

#[test]
fn copies_add_the_last_epoch_unless_their_labels_are_independent() {
    let ((x, y), (new_x, new_y)) = (generate_noise(400, 0), generate_noise(400, 1));
    let (mlp, doubled_x) = (Mlp::default().effort(Effort::Fast).epochs(30), x.repeat(2));

    let model = mlp.fit(&doubled_x, &y.repeat(2)).unwrap();
    assert!(matches!(model.kept_epochs()[..], [..30, 30]), "{:?}", model.kept_epochs());
    assert_eq!(model.trials()[0].selected_epochs, model.kept_epochs());
    assert!(model.report(&x, &y).unwrap().accuracy > 0.9);
    assert!(model.report(&new_x, &new_y).unwrap().log_loss < 0.75);
    assert!(get_accuracy(&model) < 0.6);

    let independent_y = [y.clone(), new_y].concat();
    assert_eq!(mlp.fit(&doubled_x, &independent_y).unwrap().kept_epochs().len(), 1);
    assert_eq!(mlp.members(2).fit(&doubled_x, &y.repeat(2)).unwrap().members(), 2);
}

#[test]
fn repeating_identifier_is_scored_on_new_groups() {
    let ((x, _), (_, patient_labels)) = (generate_noise(900, 1), generate_noise(150, 2));
    let list_patients = || (0..900).map(|row| format!("p{}", row % 150));
    let (x, y) =
        (create_table(&x).words("patient", list_patients()).unwrap(), patient_labels.repeat(6));
    let mlp = Mlp::default().effort(Effort::Fast).epochs(15);

    let model = mlp.fit(&x, &y).unwrap();
    let (column, dependence, random_fold_accuracy) = find_dependence(model.notices()).unwrap();
    assert_eq!(
        (column, dependence, model.held_out().unwrap().split),
        ("patient", Dependence::Groups, Split::NewGroups)
    );
    assert!(get_accuracy(&model) < 0.65 && random_fold_accuracy > 0.9);

    let random_fold_model = mlp.clone().random_folds(true).fit(&x, &y).unwrap();
    assert_eq!(get_accuracy(&random_fold_model), random_fold_accuracy);
    assert_eq!(random_fold_model.predict_proba(&x).unwrap(), model.predict_proba(&x).unwrap());

    let grouped_model = mlp.groups(list_patients()).fit(&x, &y).unwrap();
    let rows = &grouped_model.held_out().unwrap().row_indices;
    assert!(rows.iter().all(|row| rows.contains(&((row + 150) % 900))));

    let scores = mlp.cross_validation(3).run(&x, &y).unwrap();
    assert!(scores.pooled.accuracy < 0.65 && find_dependence(&scores.notices).unwrap().2 > 0.9);
    assert_error_contains(mlp.groups([1, 2]).fit(&x, &y), "got 900 rows but 2 groups");
}

#[test]
fn streaks_along_a_date_are_scored_on_later_rows() {
    let (x, _) = generate_noise(672, 3);
    // The file is not in date order, and the label changes every 40 rows of that order.
    let get_day = |row: usize| row * 5 % 672;
    let format_date =
        |day: usize| format!("{}-{:02}-{:02}", 2020 + day / 336, day / 28 % 12 + 1, day % 28 + 1);

    let directory = tempfile::tempdir().unwrap();
    let lines = (0..672).map(|row| {
        format!("{},{},{}\n", x[row][0], format_date(get_day(row)), get_day(row) / 40 % 2)
    });
    std::fs::write(
        directory.path().join("days.csv"),
        String::from("x,day,y\n") + &lines.collect::<String>(),
    )
    .unwrap();

    let file = klassa::DataFile::new(directory.path().join("days.csv")).target("y");
    let model = Mlp::default().effort(Effort::Fast).epochs(5).fit_file(&file).unwrap();
    let held_out = model.held_out().unwrap();
    assert_eq!(
        (held_out.split, find_dependence(model.notices()).unwrap().1),
        (Split::LaterRows, Dependence::Time)
    );
    assert!(
        held_out.row_indices.iter().all(|&row| get_day(row) >= 672 - held_out.row_indices.len())
    );
}

#[test]
fn time_split_scores_later_rows_and_the_model_learns_from_them() {
    // The category "new" occurs only in the latest rows, and reverses the label.
    let (x, _) = generate_noise(1000, 4);
    let times: Vec<_> = (0..1000).map(f64::from).collect();
    let y: Vec<_> = (0..1000).map(|row| (x[row][0] > 0.5) != (row >= 800)).collect();
    let products = (0..1000).map(|row| if row >= 800 { "new" } else { ["a", "b"][row % 2] });
    let table = Table::new()
        .numbers("x", x.iter().map(|row| row[0]))
        .unwrap()
        .words("product", products)
        .unwrap();
    let mlp = Mlp::default().effort(Effort::Fast).epochs(20);
    let model = mlp.times(&times).fit(&table, &y).unwrap();
    let held_out = model.held_out().unwrap();
    assert_eq!((held_out.split, &held_out.row_indices), (Split::LaterRows, &(800..1000).collect()));
    assert!(held_out.report.accuracy < 0.55 && model.members() == 2);
    let predictions = model.predict(&table).unwrap();
    let correct_count = (800..1000).filter(|&row| predictions[row] == usize::from(y[row])).count();
    assert!(correct_count > 180, "{correct_count}");
    assert_error_contains(mlp.times(&times).groups(0..1000).fit(&table, &y), "not by both");
}

#[test]
fn selecting_the_epoch_does_not_raise_the_score_on_noise() {
    let mlp = Mlp::hidden([16])
        .learning_rate(0.05)
        .epochs(20)
        .patience(20)
        .valid_fraction(0.2)
        .stop_on(klassa::Metric::Accuracy);
    let (mut reported_sum, mut selected_sum) = (0.0, 0.0);
    for seed in 0..60 {
        let (x, y) = generate_noise(60, seed);
        let model = mlp.fit(&x, &y).unwrap();
        reported_sum += get_accuracy(&model);
        selected_sum +=
            model.history().epochs[model.history().kept - 1].valid.as_ref().unwrap().acc;
    }
    assert!(
        (reported_sum / 60.0 - 0.5).abs() < 0.05 && selected_sum / 60.0 > 0.57,
        "{reported_sum} {selected_sum}"
    );
}

#[test]
fn leak_and_uninformative_model_are_reported() {
    let (x, y) = generate_noise(400, 5);
    let mlp = Mlp::linear().epochs(5);
    let model = mlp.fit(&create_table(&x), &y).unwrap();
    assert!(matches!(model.notices(), [Notice::NoBetterThanMajority { .. }]));
    let refunds = (0..400).map(|row| if y[row] { 10.0 + x[row][0] } else { x[row][1] });
    let model = mlp
        .learning_rate(0.1)
        .fit(&create_table(&x).numbers("refund", refunds).unwrap(), &y)
        .unwrap();
    assert_eq!(model.notices(), [Notice::LikelyLeak { column: "refund".into() }]);
}

#[test]
fn out_of_fold_probabilities_cover_every_row_and_match_the_report() {
    let (x, y) = crate::generate_mixed_table(300);
    let mlp = Mlp::default().effort(Effort::Fast).epochs(5).random_folds(true);
    let model = klassa::Fit::from(&mlp).score_all_rows().fit(&x, &y).unwrap();
    let held_out = model.held_out().unwrap();
    assert_eq!(held_out.row_indices, (0..300).collect::<Vec<_>>());
    let get_class = |label: &str| model.classes().iter().position(|class| class == label).unwrap();
    let losses =
        (0..300).map(|row| -f64::from(held_out.probabilities[[row, get_class(y[row])]]).ln());
    crate::assert_all_close([losses.sum::<f64>() / 300.0], [held_out.report.log_loss], 1e-5);
    assert_eq!(
        model.predict_proba(&x).unwrap(),
        mlp.fit(&x, &y).unwrap().predict_proba(&x).unwrap()
    );
}

#[test]
fn warm_start_holds_out_only_rows_that_the_first_model_held_out() {
    let (x, y) = generate_noise(500, 6);
    let mlp = configure_memorizing_mlp();
    let first_model =
        Classifier::from_bytes(&mlp.fit(&x[..300], &y[..300]).unwrap().to_bytes().unwrap())
            .unwrap();
    let first_rows = mlp.fit(&x[..300], &y[..300]).unwrap().held_out().unwrap().row_indices.clone();
    // The second fit has old and new rows, in another order and with another seed.
    let (x, y): (Vec<_>, Vec<_>) = x.into_iter().zip(y).rev().unzip();
    let model = mlp.clone().seed(9).start_from(&first_model).fit(&x, &y).unwrap();
    let (old_rows, new_rows): (Vec<_>, Vec<_>) = model
        .held_out()
        .unwrap()
        .row_indices
        .iter()
        .rev()
        .map(|row| 499 - row)
        .partition(|&row| row < 300);
    assert!(old_rows == first_rows && new_rows.len() > 50);

    let refitted_model = mlp.clone().valid_fraction(0.0).fit(&x, &y).unwrap();
    let model = mlp.start_from(&refitted_model).fit(&x, &y).unwrap();
    assert!(model.held_out().is_none() && model.notices().contains(&Notice::UnknownTrainingRows));
}

#[test]
fn warm_start_learns_new_categories_and_classes() {
    // Five shops are one-hot encoded, and 40 are embedded.
    for shop_count in [5, 40] {
        let generate_rows = |shop_count: usize, old_shop_count: usize| {
            let ((x, _), shops) =
                (generate_noise(1200, 7), (0..1200).map(move |row| row % shop_count));
            let table = Table::new()
                .numbers("x", x.iter().map(|row| row[0]))
                .unwrap()
                .words("shop", shops.clone().map(|shop| format!("s{shop}")));
            let get_label = |shop: usize| {
                if shop >= old_shop_count { ["a", "z"][shop % 2] } else { ["m", "n"][shop % 2] }
            };
            (table.unwrap(), shops.map(get_label).collect::<Vec<_>>())
        };
        let ((old_x, old_y), (x, y)) =
            (generate_rows(shop_count, shop_count), generate_rows(shop_count + 2, shop_count));
        let mlp = Mlp::default().effort(Effort::Fast).random_folds(true).epochs(15);
        let first_model = mlp.fit(&old_x, &old_y).unwrap();
        let untrained_model = mlp.clone().epochs(0).start_from(&first_model).fit(&x, &y).unwrap();
        assert_eq!(untrained_model.predict(&old_x).unwrap(), first_model.predict(&old_x).unwrap());
        let model = mlp.start_from(&first_model).fit(&x, &y).unwrap();
        assert_eq!(model.classes(), ["m", "n", "a", "z"]);
        let reloaded_model = Classifier::from_bytes(&model.to_bytes().unwrap()).unwrap();
        assert_eq!(reloaded_model.score(&x, &y).unwrap(), 1.0);
    }
}

#[test]
fn ignored_identifier_and_unix_time_are_detected() {
    let ((x, y), directory) = (generate_noise(100, 9), tempfile::tempdir().unwrap());
    let format_line = |row: usize| {
        let (patient, time) = (row / 200, 1_700_000_000 + 61 * row + row % 7);
        format!("p{patient},{time},{},{},{}\n", x[patient][0], row * 7919 % 10_007, y[patient])
    };
    let path = directory.path().join("visits.csv");
    std::fs::write(
        &path,
        String::from("patient,created_at,x,noise,y\n")
            + &(0..20_000).map(format_line).collect::<String>(),
    )
    .unwrap();
    for megabytes in [1000, 1] {
        let mlp = Mlp::linear().epochs(1).memory(megabytes);
        let file = klassa::DataFile::new(&path).target("y").ignore(["patient"]);
        let model = mlp.fit_file(&file).unwrap();
        assert_eq!(
            (find_dependence(model.notices()).unwrap().0, model.held_out().unwrap().split),
            ("patient", Split::NewGroups)
        );
        assert_eq!(mlp.cross_validation(2).run_file(&file).unwrap().split, Split::NewGroups);
    }
    let data = klassa::Dataset::from_csv(&path, "y").unwrap();
    let model = Mlp::linear().epochs(1).fit(&data.x.without("patient").unwrap(), &data.y).unwrap();
    assert_eq!(find_dependence(model.notices()).unwrap().1, Dependence::Time);
}

#[test]
fn held_out_logits_of_many_classes_fit_the_memory_budget() {
    let (x, y): (Vec<_>, Vec<_>) = (0..12_000).map(|row| ([row as f32], row % 500)).unzip();
    let mlp = klassa::Mlp::default().effort(klassa::Effort::Fast).widths([4]).epochs(0);
    let count_rows = |megabytes| {
        mlp.clone().memory(megabytes).fit(&x, &y).unwrap().held_out().unwrap().row_indices.len()
    };
    // A fifth of 15 MB holds 1,500 rows of 500 logits.
    assert_eq!([count_rows(1000), count_rows(15)], [3000, 1500]);
}
