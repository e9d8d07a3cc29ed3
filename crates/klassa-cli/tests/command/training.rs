//! `train`, its settings, and the subcommands that describe a model.

use klassa::{
    Activation, ClassWeight, Dataset, Init, Layer, Metric, Mlp, Monitor, Optimizer, Precision,
    Schedule,
};

use crate::support::{PEOPLE_CSV, TRAIN_ARGUMENTS, TestDirectory, assert_contains, split_csv};

const BASE_ARGUMENTS: &str = "train people.csv --target politics";

/// Asserts that `model.klassa` has the same bytes as the model that `mlp` fits on `people.csv`.
#[track_caller]
fn assert_model_matches(directory: &TestDirectory, mlp: &Mlp) {
    let dataset = Dataset::from_csv(directory.resolve_path("people.csv"), "politics").unwrap();
    mlp.fit(&dataset.x, &dataset.y).unwrap().save(directory.resolve_path("expected")).unwrap();
    assert!(directory.read_file("model.klassa") == directory.read_file("expected"));
}

/// Asserts that the scores of `eval` match those computed from the output of `predict`.
fn assert_eval_matches_predict(directory: &TestDirectory, device: &str) {
    let scores = directory.run_json(&format!("eval model.klassa people.csv --device {device}"));
    let output = directory
        .run_command(&format!("predict model.klassa people.csv --proba --device {device}"));
    let (predictions, people) = (split_csv(&output.stdout), split_csv(PEOPLE_CSV));
    assert_eq!(predictions[0], ["prediction", "conservative", "liberal", "moderate"]);
    assert_eq!(predictions.len(), people.len());
    let (mut correct_count, mut total_loss) = (0.0, 0.0);
    for (prediction, person) in predictions.iter().zip(&people).skip(1) {
        let label_index = predictions[0].iter().position(|class| *class == person[4]).unwrap();
        correct_count += f64::from(prediction[0] == person[4]);
        total_loss -= prediction[label_index].parse::<f64>().unwrap().ln();
    }
    assert!(correct_count > 210.0 && scores["accuracy"] == correct_count / 300.0);
    assert!((scores["log_loss"].as_f64().unwrap() - total_loss / 300.0).abs() < 1e-6);
    assert_eq!(scores["classes"], directory.run_json("inspect model.klassa")["classes"]);
}

#[test]
fn search_prints_trials_and_leaderboard() {
    let directory = TestDirectory::new();
    let arguments = "train people.csv --target politics --epochs 3 --widths 8,4 --trials 5";
    let output = directory.run_command(arguments);
    assert_contains(&output.stderr, "trial 2: widths 8,4, 3 epochs: log-loss");
    assert_contains(&output.stderr, "5 trials, 3 trained on every fold");
    assert_eq!(directory.run_json(arguments)["trials"].as_array().unwrap().len(), 5);
    directory.assert_error_contains(
        "train people.csv --target politics --search -1",
        "--search must be at least 0",
    );
}

#[test]
fn text_flag_overrides_inference_and_export_names_the_column() {
    let directory = TestDirectory::new();
    let rows: String =
        (0..80).map(|row| format!("{} n{row},{}\n", ["good", "bad"][row % 2], row % 2)).collect();
    directory.write_file("notes.csv", format!("note,y\n{rows}"));
    directory.assert_error_contains("train notes.csv --target y", "no column to learn from");
    let output = directory.run_json("train notes.csv --target y --text note --effort fast");
    assert_eq!(
        (&output["columns"][0]["kind"], &output["scores"]["accuracy"]),
        (&"text".into(), &1.0.into())
    );
    directory.assert_error_contains("export model.klassa -o model.onnx", "text column \"note\"");
}

#[test]
fn train_eval_predict_and_inspect_agree_on_every_device() {
    let directory = TestDirectory::new();
    let device_listing = directory.run_command("devices").stdout;
    let selectable_devices = device_listing.split("\n-").next().unwrap();
    let features = [cfg!(feature = "flex"), cfg!(feature = "ndarray"), cfg!(feature = "wgpu")];
    let backend_count = features.iter().filter(|&&is_enabled| is_enabled).count();
    assert_eq!(selectable_devices.lines().count(), backend_count);
    for line in selectable_devices.lines() {
        let device = line.split(' ').next().unwrap();
        let output = directory.run_command(&format!("{TRAIN_ARGUMENTS} --device {device}"));
        assert!(output.stdout.starts_with("Scores on 30 validation rows"));
        assert_contains(&output.stdout, "true \\ predicted");
        assert_eq!(output.stderr.contains("software adapter"), line.contains("software"));
        assert_eval_matches_predict(&directory, device);
    }
    assert_contains(&directory.run_command("inspect model.klassa").stdout, "6-8-3, 83 parameters");
}

#[test]
fn flags_override_the_config_file() {
    let directory = TestDirectory::new();
    directory.write_file(
        "config.toml",
        "hidden = [{ width = 6, activation = 'selu' }]
        epochs = 9
        optimizer = { name = 'sgd', momentum = 0.5 }",
    );
    let output = directory.run_command(&format!(
        "{BASE_ARGUMENTS} --config config.toml --epochs 3 --optimizer sgd --nesterov \
        --schedule cosine --dropout 0.1 --weight-l2 0.01 --no-shuffle --class-weight liberal=3 \
        --monitors class-accuracy --stop-on accuracy --init he-normal --clip-norm 2 -v"
    ));
    assert_contains(&output.stderr, "epoch 3  loss ");
    assert_contains(&output.stderr, "valid_acc[liberal]");
    let expected_mlp = Mlp::hidden([Layer::new(6).activation(Activation::Selu)])
        .epochs(3)
        .optimizer(Optimizer::Sgd { momentum: 0.5, nesterov: true })
        .schedule(Schedule::cosine())
        .hidden_dropout(0.1)
        .weight_l2(0.01)
        .shuffle(false)
        .class_weight(ClassWeight::given([("liberal", 3.0)]))
        .monitors([Monitor::ClassAccuracy])
        .stop_on(Metric::Accuracy)
        .init(Init::HeNormal)
        .clip_norm(2.0);
    assert_model_matches(&directory, &expected_mlp);
}

#[test]
fn flags_preserve_configured_options_only_for_the_same_variant() {
    let directory = TestDirectory::new();
    directory.write_file(
        "config.toml",
        "effort = 'best'
        epochs = 2
        init = { name = 'normal', std = 0.2 }
        optimizer = { name = 'adam', epsilon = 0.1 }
        schedule = { name = 'cosine', warmup = 0.5 }",
    );
    directory.run_command(&format!(
        "{BASE_ARGUMENTS} --config config.toml --hidden 5 --init normal --optimizer adamw \
        --schedule cosine --time-limit 1e30"
    ));
    let expected_mlp = Mlp::hidden([5])
        .epochs(2)
        .init(Init::Normal { mean: 0.0, std: 0.2 })
        .optimizer(Optimizer::adamw())
        .schedule(Schedule::Cosine { warmup: 0.5 });
    assert_model_matches(&directory, &expected_mlp);
}

#[test]
fn weight_column_applies_to_training_validation_and_scores() {
    let directory = TestDirectory::new();
    let append_weight = |line: &str| match line {
        _ if line.starts_with("sex") => format!("{line},w\n"),
        _ if line.ends_with("liberal") => format!("{line},2.5\n"),
        _ => format!("{line},1\n"),
    };
    let weighted_csv: String = PEOPLE_CSV.lines().map(append_weight).collect();
    directory.write_file("w.csv", &weighted_csv);
    let train_output = directory.run_command(
        "train w.csv --target politics --hidden none --weight w --valid w.csv --epochs 5",
    );
    let eval_output = directory.run_command("eval model.klassa w.csv --weight w");
    assert_eq!(
        train_output.stdout.split_once("\n\n").unwrap(),
        ("Scores on 300 validation rows", &*eval_output.stdout)
    );
    let unweighted = directory.run_json("eval model.klassa w.csv");
    let weighted = directory.run_json("eval model.klassa w.csv --weight w");
    assert_eq!(weighted["support"][1], 2.5 * unweighted["support"][1].as_f64().unwrap());
    assert_eq!(directory.run_json("inspect model.klassa")["num_params"], 21);

    directory.run_command("train people.csv --start-from model.klassa --lr 0.05");
    let after_warm_start = directory.run_json("eval model.klassa w.csv");
    assert!(after_warm_start["log_loss"].as_f64() < unweighted["log_loss"].as_f64());

    directory.write_file("w.csv", weighted_csv + "F,30,ohio,1,liberal,-1\n");
    directory.assert_error_contains(
        "eval model.klassa w.csv --weight w",
        "w.csv:302: column \"w\": a weight must be",
    );
}

#[test]
fn flags_override_inferred_column_types() {
    let directory = TestDirectory::new();
    let rows: String =
        (0..30).map(|index| format!("{index},{},{}\n", index % 3, index % 2)).collect();
    directory.write_file("x.csv", format!("dose,zone,y\n{rows}"));
    let get_column_kinds = |flags: &str| {
        directory.run_command(&format!("train x.csv --target y --epochs 1{flags}"));
        let columns = &directory.run_json("inspect model.klassa")["columns"];
        [0, 1].map(|index| columns[index]["kind"].clone())
    };
    assert_eq!(get_column_kinds(""), ["unused", "number"]);
    assert_eq!(get_column_kinds(" --numeric dose --categorical zone"), ["number", "words"]);
}

#[test]
fn default_model_reports_its_settings_and_exports_to_onnx() {
    let directory = TestDirectory::new();
    let output = directory.run_command(&format!("{BASE_ARGUMENTS} --effort fast --precision bf16"));
    assert!(output.stdout.starts_with("Scores on 76 held-out rows"));
    assert_contains(&output.stdout, "majority baseline");
    assert_contains(&output.stderr, "state   categorical, 3 levels");
    assert_eq!(output.stderr.contains("using f32"), !Precision::Bf16.is_available());
    assert_contains(
        &directory.run_command("inspect model.klassa").stdout,
        "effort fast, on 300 rows",
    );
    directory.run_command("export model.klassa -o model.onnx");
    assert!(directory.read_file("model.onnx").windows(13).any(|bytes| bytes == b"probabilities"));
}

#[test]
fn help_shows_examples_and_completions_list_values() {
    let directory = TestDirectory::new();
    for subcommand in ["train", "predict", "eval", "cv", "inspect", "export", "import", "devices"] {
        let help = directory.run_command(&format!("{subcommand} --help")).stdout;
        assert_contains(&help, &format!("\n  klassa {subcommand}"));
    }
    let script = directory.run_command("completions bash").stdout;
    assert_contains(&script, "--effort");
    assert_contains(&script, "fast default best");
}
