//! The search over hyperparameters.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use klassa::{Classifier, Fit, Mlp, Split, Stop};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{assert_all_close, assert_error_contains, generate_blobs, generate_mixed_table};

fn configure_small() -> Mlp {
    Mlp::default().members(3).epochs(4).batch_size(32)
}

#[test]
fn search_starts_from_the_default_and_is_reproducible() {
    let (x, y) = generate_mixed_table(300);
    let default_model = configure_small().fit(&x, &y).unwrap();
    let mut numbers = Vec::new();
    let model = Fit::from(&configure_small().trials(9))
        .on_trial(|trial| numbers.push(trial.number))
        .fit(&x, &y)
        .unwrap();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(1..=9));
    assert_eq!(model.trials()[0].log_loss, default_model.trials()[0].log_loss);
    assert_eq!(model.trials().iter().filter(|trial| trial.log_loss.is_none()).count(), 5);
    assert!(model.trials().iter().all(|trial| trial.epochs == 4));
    assert_eq!(
        model.members(),
        3 * model.trials().iter().filter(|trial| trial.is_selected).count()
    );
    let bytes = model.to_bytes().unwrap();
    assert_eq!(
        configure_small().trials(9).threads(1).fit(&x, &y).unwrap().to_bytes().unwrap(),
        bytes
    );
    assert_eq!(
        Classifier::from_bytes(&bytes).unwrap().predict_proba(&x).unwrap(),
        model.predict_proba(&x).unwrap()
    );

    let expired = configure_small().search(Duration::ZERO).fit(&x, &y).unwrap();
    assert_all_close(
        expired.predict_proba(&x).unwrap(),
        default_model.predict_proba(&x).unwrap(),
        0.0,
    );
}

#[test]
fn interrupted_search_resumes_to_the_same_model() {
    let ((x, y), directory) = (generate_mixed_table(300), tempfile::tempdir().unwrap());
    let (mlp, path) = (configure_small().trials(10), directory.path().join("checkpoint"));
    let flag = Arc::new(AtomicBool::new(false));
    let fit = mlp.checkpoint(&path).interrupt(flag.clone());
    let fit = fit.on_trial(|trial| _ = flag.fetch_or(trial.number == 4, Ordering::Relaxed));
    let interrupted = fit.fit(&x, &y).unwrap();
    assert_eq!((interrupted.trials().len(), interrupted.history().stop), (4, Stop::Requested));
    assert_eq!(Classifier::load(&path).unwrap().params().unwrap(), interrupted.params().unwrap());
    let mut trial_count = 0;
    let resumed = Fit::from(&mlp).resume(&path).on_trial(|_| trial_count += 1).fit(&x, &y).unwrap();
    assert_eq!(trial_count, 6);
    assert_eq!(resumed.to_bytes().unwrap(), mlp.fit(&x, &y).unwrap().to_bytes().unwrap());
}

#[test]
fn held_out_score_does_not_gain_from_selection_on_random_labels() {
    let mut total_loss = 0.0;
    for seed in 0..4 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let x: Vec<[f32; 6]> = (0..90).map(|_| rng.random()).collect();
        let y: Vec<_> = (0..90).map(|row| row % 2).collect();
        let model = Mlp::default().widths([12]).epochs(10).trials(29).fit(&x, &y).unwrap();
        total_loss += model.validation_report().unwrap().log_loss;
    }
    assert!(total_loss / 4.0 > 2f64.ln() - 0.005, "{total_loss}");
}

#[test]
fn search_with_times_is_scored_on_later_rows_and_refitted() {
    let (x, y) = generate_blobs(300, 0.4);
    let times: Vec<_> = (0..300).map(|row| row * 7 % 300).collect();
    let model = configure_small().trials(7).times(&times).fit(&x, &y).unwrap();
    assert_eq!((model.held_out().unwrap().split, model.trials().len()), (Split::LaterRows, 7));
    assert!(
        model.history().epochs[0].valid.is_none() && model.report(&x, &y).unwrap().accuracy > 0.95
    );
}

#[test]
fn widths_keep_the_embeddings_and_conflicts_are_rejected() {
    let (x, y) = generate_mixed_table(100);
    let model = configure_small().widths([9, 7, 5]).fit(&x, &y).unwrap();
    assert_eq!(model.architecture().widths().skip(1).collect::<Vec<_>>(), [9, 7, 5, 3]);
    assert!(model.architecture().embedding.is_some());
    assert_error_contains(Mlp::hidden([4]).widths([4]).check(), "`widths` conflicts with `hidden`");
    assert_error_contains(Mlp::default().widths([4, 0]).check(), "each above 0, got [4,0]");
    assert_error_contains(Mlp::linear().trials(3).check(), "`trials` conflicts with `hidden`");
    let mlp = Mlp::default().trials(3);
    assert_error_contains(mlp.begin(&x, &y), "`trials` is not supported with `begin`");
    assert_error_contains(mlp.start_from(&model).fit(&x, &y), "not supported with `start_from`");
}
