//! GPU tests. Launch counters are process-wide, so a lock serialises these tests.

use std::sync::{
    Arc, Mutex, MutexGuard, PoisonError,
    atomic::{AtomicUsize, Ordering},
};

use klassa::{
    Activation, AsFeatures, Classifier, Csr, Device, Effort, Fit, Flat, Mlp, Monitor, Optimizer,
    Precision, Schedule, Table,
    burn::cubecl::logging::{LaunchObservation, LaunchObserver},
};
use klassa_kernels::{GpuMemory, LaunchQueue};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

/// Maximum absolute difference between GPU and CPU in any weight or loss after 200 steps.
const TOLERANCE: f64 = 1e-5;

fn lock_gpu() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Generates rows whose label is the argmax of their first three features.
fn generate_rows(row_count: usize, column_count: usize) -> (Vec<f32>, Vec<usize>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let x: Vec<f32> = (0..row_count * column_count).map(|_| rng.random_range(-1.0..1.0)).collect();
    let y = x
        .chunks(column_count)
        .map(|row| (0..3).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap())
        .collect();
    (x, y)
}

fn collect_results(model: &Classifier) -> Vec<f64> {
    let weights = model.params().unwrap().into_iter().flat_map(|param| param.values).map(f64::from);
    let losses =
        model.history().epochs.iter().flat_map(|epoch| epoch.valid.iter().chain([&epoch.train]));
    let list_scores = |monitors: &klassa::Monitors| {
        [monitors.loss, monitors.balanced_acc, monitors.calibrated_err.unwrap_or(0.0)]
    };
    weights.chain(losses.flat_map(list_scores)).collect()
}

#[track_caller]
fn assert_models_match(actual: &Classifier, expected: &Classifier) {
    let (actual, expected) = (collect_results(actual), collect_results(expected));
    let max_difference =
        actual.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    assert!(
        actual.len() == expected.len() && max_difference < TOLERANCE,
        "maximum difference is {max_difference}, tolerance is {TOLERANCE}"
    );
}

#[derive(Default)]
struct LaunchCounter(AtomicUsize);

impl LaunchObserver for LaunchCounter {
    fn launched(&self, _: &'static str) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

/// Generates numeric, low-cardinality and high-cardinality categorical columns, and labels.
fn generate_table(row_count: usize) -> (Table, Vec<usize>) {
    let (x, y) = generate_rows(row_count, 4);
    let get_column = |column_index: usize| x.iter().skip(column_index).step_by(4).copied();
    let to_categories = |column_index: usize, level_count: f32| {
        get_column(column_index)
            .map(move |value| format!("level {}", (value * level_count / 2.0).floor()))
    };
    let table = Table::new()
        .numbers("number", get_column(0))
        .and_then(|table| table.words("large", to_categories(1, 40.0)))
        .and_then(|table| table.words("also large", to_categories(2, 34.0)))
        .and_then(|table| table.words("small", to_categories(3, 4.0)));
    (table.unwrap(), y)
}

/// The default model in `f32`, with an epsilon that keeps Adam from amplifying rounding errors.
fn configure_smooth_default() -> Mlp {
    let optimizer = Optimizer::Adam { betas: [0.9, 0.95], epsilon: 1e-2 };
    let mlp = Mlp::default().effort(Effort::Fast).activation(Activation::Tanh);
    mlp.optimizer(optimizer).learning_rate(0.002).precision(Precision::F32)
}

/// Returns the launch and read counts of the fourth epoch, when every graph has been captured.
fn count_launches_and_reads(mlp: &Mlp, x: &impl AsFeatures, y: &[usize]) -> (usize, u64) {
    let mut training = mlp.clone().device(Device::Wgpu).begin(x, y).unwrap();
    (0..3).for_each(|_| assert!(training.epoch().unwrap().is_some()));
    let (launch_counter, read_count) =
        (Arc::new(LaunchCounter::default()), LaunchQueue::get_read_count());
    let observation = LaunchObservation::new(launch_counter.clone());
    training.epoch().unwrap().unwrap();
    drop(observation);
    (launch_counter.0.load(Ordering::Relaxed), LaunchQueue::get_read_count() - read_count)
}

#[test]
fn plain_step_takes_3l_plus_1_launches_for_any_member_count() {
    let (_lock, (x, y)) = (lock_gpu(), generate_rows(400, 8));
    let x = Flat::new(&x, 8);
    for (layer_count, member_count) in [(1, 1), (2, 2), (2, 32), (4, 3)] {
        let mlp = Mlp::hidden(vec![12; layer_count - 1]).members(member_count).batch_size(10);
        let mlp = mlp.hidden_dropout(0.1).weight_decay(0.1).schedule(Schedule::cosine());
        let mlp_without_validation = mlp.clone().valid_fraction(0.0);
        let counts =
            count_launches_and_reads(&mlp_without_validation.clone().replay(false), &x, &y);
        assert_eq!(counts, (40 * (3 * layer_count + 1), 1));
        assert_eq!(count_launches_and_reads(&mlp, &x, &y).1, 1);
        // The observer does not see replayed launches. A last submission of one step is not replayed.
        assert!(count_launches_and_reads(&mlp_without_validation, &x, &y).0 <= 3 * layer_count + 1);
    }
}

#[test]
fn default_step_takes_3l_plus_8_launches_for_any_member_count() {
    let (_lock, (x, y)) = (lock_gpu(), generate_table(128));
    for member_count in [2, 32] {
        let mlp = configure_smooth_default().members(member_count).batch_size(32).replay(false);
        let counts = count_launches_and_reads(&mlp.clone().valid_fraction(0.0), &x, &y);
        // The last step also averages each of the 11 parameter tensors.
        assert_eq!(counts, (4 * (3 * 3 + 8) + 11, 1));
        // With folds, validation and its calibrated loss are part of the same read.
        assert_eq!(count_launches_and_reads(&mlp, &x, &y).1, 1);
    }
}

#[test]
fn default_ensemble_matches_cpu_and_is_reproducible() {
    // The folds leave 224 or 225 training rows, so only some members take an eighth step.
    let (_lock, (x, y)) = (lock_gpu(), generate_table(257));
    let weights: Vec<_> = (0..257).map(|row_index| 1 + row_index % 4).collect();
    let mlp = configure_smooth_default().members(8).batch_size(32).epochs(3).weight_l2(1e-3);
    let fit = |mlp: Mlp| mlp.weights(&weights).fit(&x, &y).unwrap();
    let (actual, expected) = (fit(mlp.clone().device(Device::Wgpu)), fit(mlp.clone()));
    assert!(["0.curves.w", "0.words.w"].iter().all(|name| actual.param(name).is_ok()));
    assert_models_match(&actual, &expected);
    let difference = actual.predict_proba(&x).unwrap() - expected.predict_proba(&x).unwrap();
    assert!(difference.iter().all(|difference| difference.abs() < 1e-4));
    let repeated = fit(mlp.clone().device(Device::Wgpu).replay(false));
    assert_eq!(collect_results(&repeated), collect_results(&actual));

    // Clipping and gradient norms train one member at a time.
    let mlp = mlp.members(2).clip_norm(0.1).monitors([Monitor::GradientNorms]);
    assert_models_match(&fit(mlp.clone().device(Device::Wgpu)), &fit(mlp));
}

#[test]
fn variants_and_cross_fitted_inputs_match_cpu() {
    let _lock = lock_gpu();
    let y: Vec<_> = (0..400).map(|row| usize::from(row % 50 % 3 == 0)).collect();
    let x = (Table::new().words("shop", (0..400).map(|row| format!("s{}", row % 50))))
        .and_then(|table| table.words("note", (0..400).map(|row| format!("a w{row} b{}", row % 7))))
        .unwrap();
    let mlp =
        configure_smooth_default().effort(Effort::Default).widths([16]).batch_size(64).epochs(3);
    let (actual, expected) =
        (mlp.clone().device(Device::Wgpu).fit(&x, &y).unwrap(), mlp.fit(&x, &y).unwrap());
    // A text length, a count, a class statistic, a text score and a category index.
    assert_eq!((actual.architecture().inputs, actual.trials().len()), (5, 2));
    for (actual, expected) in actual.trials().iter().zip(expected.trials()) {
        assert!((actual.log_loss.unwrap() - expected.log_loss.unwrap()).abs() < 2e-3);
    }
}

#[test]
fn only_default_model_uses_16_bit_operands_unless_precision_is_set() {
    let (_lock, (x, y)) = (lock_gpu(), generate_table(200));
    let fit = |mlp: Mlp| {
        collect_results(&mlp.epochs(2).batch_size(64).device(Device::Wgpu).fit(&x, &y).unwrap())
    };
    for (mlp, precision) in [
        (Mlp::hidden([64]), Precision::F32),
        (Mlp::default().effort(Effort::Fast), Precision::Bf16),
    ] {
        let [unset, f32, bf16] =
            [mlp.clone(), mlp.clone().precision(Precision::F32), mlp.precision(Precision::Bf16)]
                .map(fit);
        assert_eq!(&unset, if precision == Precision::F32 { &f32 } else { &bf16 });
        assert!(f32 != bf16 || std::env::var_os("KLASSA_EXPECT_16_BIT").is_none());
    }
}

#[test]
fn members_split_into_groups_when_one_buffer_cannot_hold_them() {
    let _lock = lock_gpu();
    // Two members' hidden outputs fit in one buffer, and three do not.
    let memory = GpuMemory::query(&Device::Wgpu.burn().unwrap()).unwrap();
    let row_count = memory.max_buffer_len * 2 / 5 / 1000;
    let (x, y) = generate_rows(row_count, 3);
    let mlp = Mlp::hidden([1000]).activation(Activation::Tanh).optimizer(Optimizer::sgd());
    let mlp = mlp.members(3).valid_fraction(0.0).batch_size(row_count).epochs(2).learning_rate(0.1);
    let x = Flat::new(&x, 3);
    let mut training = mlp.clone().device(Device::Wgpu).begin(&x, &y).unwrap();
    training.epoch().unwrap();
    let read_count = LaunchQueue::get_read_count();
    training.epoch().unwrap();
    assert_eq!(LaunchQueue::get_read_count() - read_count, 2, "one read for each group");
    assert_models_match(
        &training.finish().unwrap(),
        &mlp.device(Device::Flex).fit(&x, &y).unwrap(),
    );
}

#[test]
fn stacked_prediction_takes_same_launches_for_any_member_count_and_sees_new_parameters() {
    let (_lock, (x, y)) = (lock_gpu(), generate_table(100));
    let launch_counts = [2, 9].map(|member_count| {
        let mut cpu_model =
            configure_smooth_default().members(member_count).epochs(1).fit(&x, &y).unwrap();
        let mut gpu_model = cpu_model.clone().with_device(Device::Wgpu).unwrap();
        gpu_model.predict(&x).unwrap();
        for model in [&mut cpu_model, &mut gpu_model] {
            model.set_param("1.out.b", &[3.0, 0.0, -1.0]).unwrap();
        }
        let difference =
            gpu_model.predict_proba(&x).unwrap() - cpu_model.predict_proba(&x).unwrap();
        assert!(difference.iter().all(|difference| f64::from(difference.abs()) < TOLERANCE));
        let launch_counter = Arc::new(LaunchCounter::default());
        let _observation = LaunchObservation::new(launch_counter.clone());
        gpu_model.predict(&x).unwrap();
        launch_counter.0.load(Ordering::Relaxed)
    });
    assert_eq!(launch_counts, [7, 7]);
}

#[test]
fn auto_never_trains_on_software_adapter() {
    let (_lock, (x, y)) = (lock_gpu(), generate_rows(1000, 100));
    let (x, mlp) = (Flat::new(&x, 100), Mlp::hidden([1000, 1000]).valid_fraction(0.0));
    let choose_adapter = |epoch_count| {
        let model = mlp.clone().epochs(epoch_count).begin(&x, &y).unwrap().finish().unwrap();
        model.training_adapter().unwrap().clone()
    };
    assert_eq!(choose_adapter(1).device, Device::Flex);
    let gpu = Device::Wgpu.adapter().unwrap();
    let adapter = choose_adapter(1_000_000);
    assert!(!adapter.software && (adapter == gpu || !gpu.discrete), "{adapter:?}");
}

#[test]
fn training_matches_cpu_for_200_steps_with_and_without_replay() {
    let (_lock, (x, y)) = (lock_gpu(), generate_rows(350, 20));
    let nonzero_indices: Vec<_> = (0..x.len()).filter(|&index| x[index].abs() > 0.7).collect();
    let indptr: Vec<_> = (0..=350)
        .map(|row_index| nonzero_indices.partition_point(|&index| index < 20 * row_index))
        .collect();
    let (indices, values): (Vec<_>, Vec<_>) =
        nonzero_indices.iter().map(|&index| (index % 20, x[index])).unzip();
    let (dense, sparse) = (Flat::new(&x, 20), Csr::new(20, &indptr, &indices, &values).unwrap());
    let weights: Vec<_> = (0..350).map(|row_index| 1 + row_index % 4).collect();

    // The 315 training rows form 19 full batches and one partial batch.
    let mlp = Mlp::hidden([24, 17])
        .learning_rate(0.01)
        .batch_size(16)
        .epochs(10)
        .schedule(Schedule::cosine());
    let mlp = mlp.members(2).input_dropout(0.1).hidden_dropout(0.2).weight_decay(0.05);
    let momentum_mlp = mlp
        .clone()
        .optimizer(Optimizer::Sgd { momentum: 0.9, nesterov: true })
        .activation(Activation::Tanh);
    let cases: [(&Mlp, &dyn AsFeatures, bool); _] = [
        (&mlp, &dense, false),
        (&momentum_mlp, &dense, true),
        (&mlp, &sparse, true),
        (&momentum_mlp, &sparse, false),
    ];
    for (mlp, x, is_weighted) in cases {
        let fit = |mlp: Mlp| {
            is_weighted
                .then_some(&weights)
                .into_iter()
                .fold(Fit::from(&mlp), |fit, weights| fit.weights(weights))
                .fit(x, &y)
                .unwrap()
        };
        let [launched, replayed] =
            [false, true].map(|replay| fit(mlp.clone().device(Device::Wgpu).replay(replay)));
        assert_models_match(&launched, &fit(mlp.clone()));
        assert_eq!(collect_results(&replayed), collect_results(&launched));
    }
}

#[test]
fn dataset_larger_than_128_mib_trains_and_predicts() {
    // 128 MiB is the maximum buffer size of the software adapter.
    let (_lock, (x, y)) = (lock_gpu(), generate_rows(140_000, 256));
    let (x, mlp) = (
        Flat::new(&x, 256),
        Mlp::linear().optimizer(Optimizer::sgd()).learning_rate(0.5).batch_size(2000).epochs(1),
    );
    let (gpu_model, cpu_model) =
        (mlp.clone().device(Device::Wgpu).fit(&x, &y).unwrap(), mlp.fit(&x, &y).unwrap());
    assert_models_match(&gpu_model, &cpu_model);
    let difference = gpu_model.predict_proba(&x).unwrap() - cpu_model.predict_proba(&x).unwrap();
    assert!(difference.iter().all(|difference| f64::from(difference.abs()) < TOLERANCE));
}

#[test]
fn memory_usage_does_not_grow_over_10_000_steps() {
    let (_lock, (x, y)) = (lock_gpu(), generate_rows(1100, 4));
    let (x, device) = (Flat::new(&x, 4), Device::Wgpu.burn().unwrap());
    for replay in [true, false] {
        let mlp = Mlp::hidden([4])
            .batch_size(2)
            .valid_fraction(1.0 / 11.0)
            .epochs(20)
            .patience(20)
            .replay(replay);
        let (mut training, mut usage) =
            (mlp.device(Device::Wgpu).begin(&x, &y).unwrap(), Vec::new());
        while training.epoch().unwrap().is_some() {
            usage.push(
                device
                    .memory_pool_usage()
                    .map(|pool| [pool.bytes_in_use, pool.bytes_reserved])
                    .unwrap(),
            );
        }
        // A graph is captured when its submission repeats, which takes the first few epochs.
        assert!(usage.len() == 20 && usage[3][0] > 0);
        assert!(
            usage[4..]
                .iter()
                .all(|epoch_usage| epoch_usage[0] <= usage[3][0] && epoch_usage[1] <= usage[3][1]),
            "{usage:?}"
        );
    }
}

#[test]
fn model_can_be_sent_between_threads() {
    let (_lock, (x, y)) = (lock_gpu(), generate_rows(200, 5));
    let x = Flat::new(&x, 5);
    let mlp = Mlp::hidden([9]).batch_size(10).epochs(3).device(Device::Wgpu);
    let model = mlp.fit(&x, &y).unwrap();
    let expected = model.predict_logit(&x).unwrap();
    std::thread::scope(|scope| {
        for model_clone in [model.clone(), model.clone()] {
            let (mlp, y, expected) = (&mlp, &y, &expected);
            scope.spawn(move || {
                assert_eq!(model_clone.predict_logit(&x).unwrap(), *expected);
                assert_eq!(mlp.fit(&x, y).unwrap().predict_logit(&x).unwrap(), *expected);
            });
        }
    });
}

#[test]
fn oversized_batch_returns_error_and_device_remains_usable() {
    let (_lock, (x, y)) = (lock_gpu(), generate_rows(500_000, 3));
    let (x, mlp) = (Flat::new(&x, 3), Mlp::hidden([200_000]).device(Device::Wgpu).epochs(1));
    let message = mlp.batch_size(500_000).fit(&x, &y).unwrap_err().to_string();
    assert!(message.contains("use a smaller batch or network"), "{message}");
    assert!(Mlp::linear().device(Device::Wgpu).epochs(1).fit(&[[0.0], [1.0]], &[0, 1]).is_ok());
}
