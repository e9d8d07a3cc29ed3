//! ONNX export and PyTorch import.

use std::{fmt::Write, fs, path::Path, process::Command};

use klassa::{
    Activation, ClassWeight, Classifier, CostMatrix, DataFile, Dataset, Decision, Effort, Mlp,
    Table,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use safetensors::{Dtype, tensor::TensorView};

use crate::{assert_all_close, assert_error_contains, generate_blobs, get_external_data_path};

/// Checks ONNX Runtime's labels and probabilities for the CSV file at `path` against the model's.
fn assert_onnx_runtime_matches(model: &Classifier, path: &Path) {
    let onnx_file = tempfile::NamedTempFile::new().unwrap();
    model.export_onnx(&onnx_file).unwrap();
    let python_path = std::env::var_os("KLASSA_PYTHON")
        .expect("KLASSA_PYTHON should be set to a Python interpreter");
    let output = Command::new(python_path)
        .args(["-c", include_str!("../reference/run_onnx.py")])
        .args([onnx_file.path(), path])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let (labels, probabilities): (Vec<String>, Vec<f32>) =
        serde_json::from_slice(&output.stdout).unwrap();
    let table = Table::from_csv(path).unwrap();
    assert_all_close(probabilities, model.predict_proba(&table).unwrap(), 1e-4);
    let mismatch_count = labels
        .iter()
        .zip(model.classify(&table).unwrap())
        .filter(|(actual, expected)| actual != expected)
        .count();
    assert!(
        mismatch_count <= labels.len() / 2000,
        "{mismatch_count} labels differ, more than near ties explain"
    );
}

#[test]
#[ignore = "needs KLASSA_PYTHON, with onnx, onnxruntime and pandas"]
fn onnx_runtime_matches_for_every_column_type_and_activation() {
    let directory = tempfile::tempdir().unwrap();
    let [train_path, test_path, numeric_path] =
        ["train.csv", "test.csv", "array.csv"].map(|name| directory.path().join(name));
    let fixture_path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/rows.csv");
    fs::copy(&fixture_path, &train_path).unwrap();
    fs::write(
        &test_path,
        fs::read_to_string(&fixture_path).unwrap()
            + "-1e6,,new,new,new,,a\n,2031-01-01,,,,1e30,b\n",
    )
    .unwrap();
    let data = Dataset::from_csv(&train_path, "kind").unwrap();
    assert_onnx_runtime_matches(
        &Mlp::default().epochs(6).fit(&data.x, &data.y).unwrap(),
        &test_path,
    );
    assert_onnx_runtime_matches(
        &Mlp::hidden([5]).epochs(6).fit(&data.x, &data.y).unwrap(),
        &train_path,
    );

    let ((x, y), mut csv) = (generate_blobs(60, 1.0), String::from("a,b,c\n"));
    x.iter().for_each(|[a, b, c]| writeln!(csv, "{a},{b},{c}").unwrap());
    fs::write(&numeric_path, csv).unwrap();
    let activation_names = "linear tanh logistic softplus softmax gelu silu selu prelu rect:min rect:minmax norm:mean norm:max norm:std relu+norm:z";
    for activation_names in activation_names.split(' ').collect::<Vec<_>>().chunks(3) {
        let layers = activation_names
            .iter()
            .map(|name| klassa::Layer::new(6).activation(name.parse().unwrap()));
        assert_onnx_runtime_matches(
            &Mlp::hidden(layers).learning_rate(0.05).epochs(5).fit(&x, &y).unwrap(),
            &numeric_path,
        );
    }
    assert_onnx_runtime_matches(
        &Mlp::default().effort(Effort::Fast).epochs(3).fit(&x, &y).unwrap(),
        &numeric_path,
    );

    let mut model = Mlp::default().effort(Effort::Fast).fit(&x, &y).unwrap();
    let likeliest = model.predict(&x).unwrap();
    let costs = (0..9)
        .map(|index| (index / 3, index % 3, [0.0, 9.0, 9.0, 1.0, 0.0, 1.0, 1.0, 3.0, 0.0][index]));
    for decision in [
        Decision::Recall("1".into(), 1.0),
        Decision::Precision("2".into(), 1.0),
        Decision::LeastCost(CostMatrix::new(costs)),
    ] {
        model.set_decision(decision).unwrap();
        assert_ne!(model.predict(&x).unwrap(), likeliest);
        assert_onnx_runtime_matches(&model, &numeric_path);
    }
    let settings = Mlp::default().effort(Effort::Fast).class_weight(ClassWeight::given([(0, 8.0)]));
    assert_onnx_runtime_matches(&settings.fit(&x, &y).unwrap(), &numeric_path);
}

/// The name of a column, its cells in training, and its cells in prediction, with `|` between cells.
const RAW_COLUMNS: [[&str; 3]; 15] = [
    ["padded", "red| red|dark blue  |green", "         RED |Dark Blue|green   |new|"],
    ["genotype", "AA|Aa|aa", "AA|aA|aa| Aa"],
    ["blank", "red|green|", " |  "],
    ["flag", "yes|no|", "True|False|"],
    ["switch", "True|False", "1|0|"],
    ["zip", "01234|00501|99950", "01234|501|"],
    ["store_id", "12|345|7|", "012|0007|345"],
    ["code", "01|1|001|2", "01|1|001"],
    ["account", "1234567890123456|123456789012345678|", "1234567890123456|123456789012345678|"],
    ["level", "None|low|unknown|", "None|low|UNKNOWN|"],
    ["serial", "16777217|16777218|16777219|-999", "16777217|16777219|-999|inf"],
    ["wait", "01:00:00|02:30:00|10:00:01|", "00:00:01|26:00:00|"],
    ["weight", "1.5 kg|2 kg|7 kg", "3 kg|-1 kg|"],
    [
        "dose",
        "<5|5.5|6|7|8|9|10|11|12|13|14|15|16|17|18|19|20|21|22|23|24|25|26|27|28|29|>90",
        "<5|7.5|>90|",
    ],
    [
        "time",
        "1901-01-05 01:00:00|1950-06-17 12:30:00|1999-09-28 23:00:00|2024-12-01 06:00:00",
        "1900-02-28 23:59:59|1900-03-01 00:00:00|1968-02-29 01:00:00|1969-12-31 23:00:00|\
         2000-02-29 12:00:00|2100-03-01 00:00:00|",
    ],
];

/// Writes 120 rows that cycle through the cells at `cell_index` of each of [`RAW_COLUMNS`]. The label
/// is determined by `genotype`, which makes that column case-sensitive.
fn write_raw_columns(path: &Path, cell_index: usize) {
    let mut csv = RAW_COLUMNS.map(|[name, ..]| name).join(",") + ",y\n";
    for row in 0..120 {
        let cells =
            RAW_COLUMNS.map(|column| column[cell_index].split('|').cycle().nth(row).unwrap());
        writeln!(csv, "{},{}", cells.join(","), row % 3).unwrap();
    }
    fs::write(path, csv).unwrap();
}

fn fit_raw_columns(path: &Path, mlp: Mlp) -> Classifier {
    write_raw_columns(path, 1);
    let file = DataFile::new(path).target("y").missing_values(["-999", "unknown"]);
    let data = file.numeric(["serial"]).read().unwrap();
    let model = mlp.epochs(5).fit(&data.x, &data.y).unwrap();
    assert!(model.columns().iter().all(|column| column.coding.is_used()), "{:?}", model.columns());
    model
}

#[test]
#[ignore = "needs KLASSA_PYTHON, with onnx, onnxruntime and pandas"]
fn onnx_runtime_matches_on_raw_pandas_values() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for mlp in [Mlp::default().members(1), Mlp::hidden([5])] {
        let model = fit_raw_columns(file.path(), mlp);
        assert_onnx_runtime_matches(&model, file.path());
        write_raw_columns(file.path(), 2);
        assert_onnx_runtime_matches(&model, file.path());
    }
}

#[test]
#[ignore = "needs KLASSA_PYTHON, with onnx, onnxruntime and pandas"]
fn onnx_runtime_matches_with_class_statistics_and_ranks() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut write_rows = |row_count, level_count: u32, skewed_count| {
        let names: String = (0..skewed_count).map(|index| format!("x{index},")).collect();
        let mut csv = format!("{names}user,item,amount,y\n");
        for row in 0..row_count {
            (0..skewed_count).for_each(|_| {
                write!(csv, "{:.6e},", rng.random_range(-9.0..9.0f64).exp()).unwrap()
            });
            let [user, item, amount] = [(); 3].map(|()| rng.random_range(0..level_count));
            let is_positive = (user * item + user) % 7 < 2 || amount % 3 == 0;
            let amount = if row % 20 == 0 { String::new() } else { format!("{amount}.1") };
            writeln!(csv, "u{user},i{item},{amount},{is_positive}").unwrap();
        }
        fs::write(file.path(), csv).unwrap();
    };
    // Without statistics, the inputs are a value, a missing indicator, a knot position and two indices.
    for (row_count, skewed_count, min_input_count) in [(6000, 0, 5 + 2 * 2), (100, 420, 420)] {
        write_rows(row_count, 40, skewed_count);
        let data = Dataset::from_csv(file.path(), "y").unwrap();
        let model = Mlp::default().members(2).epochs(2).fit(&data.x, &data.y).unwrap();
        assert!(model.architecture().inputs >= min_input_count);
        write_rows(200, 44, skewed_count);
        assert_onnx_runtime_matches(&model, file.path());
    }
}

#[test]
#[ignore = "needs KLASSA_PYTHON, with onnx, onnxruntime and pandas"]
fn onnx_runtime_matches_with_comparisons() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut csv = String::from("billed,paid,y\n");
    for row in 0..2000 {
        let billed = rng.random_range(0.0..1e4f64);
        let paid = billed + f64::from(rng.random_range(-1..2)) * rng.random_range(1.0..9.0);
        let cell = if row % 20 == 0 { String::new() } else { format!("{paid:.2}") };
        writeln!(csv, "{billed:.2},{cell},{}", paid == billed).unwrap();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), csv).unwrap();
    let data = Dataset::from_csv(file.path(), "y").unwrap();
    let model = Mlp::default().members(2).epochs(5).fit(&data.x, &data.y).unwrap();
    assert!(model.validation_report().unwrap().accuracy > 0.9);
    assert_onnx_runtime_matches(&model, file.path());
}

#[test]
fn onnx_input_descriptions_state_the_limits_of_the_graph() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let descriptions = fit_raw_columns(file.path(), Mlp::linear()).describe_onnx_inputs();
    for (name, expected) in [
        ("genotype", "letter case matters"),
        ("code", "do not read them as numbers"),
        ("level", "do not read them as NaN"),
        ("serial", "doubles"),
        ("wait", "seconds"),
        ("weight", "without \"kg\""),
        ("dose:bound", "-1 for an upper limit"),
        ("time", "days since 1970-01-01"),
    ] {
        let is_expected =
            |(input, text): &(String, String)| input == name && text.contains(expected);
        assert!(descriptions.iter().any(is_expected), "{name}: {descriptions:?}");
    }
}

#[test]
#[ignore = "needs KLASSA_DATA and KLASSA_PYTHON"]
fn onnx_runtime_matches_on_13_datasets() {
    for directory in fs::read_dir(get_external_data_path("tables")).unwrap() {
        let directory = directory.unwrap().path();
        let train = Dataset::from_csv(directory.join("train.csv.gz"), "target").unwrap();
        assert_onnx_runtime_matches(
            &Mlp::default().members(2).epochs(3).fit(&train.x, &train.y).unwrap(),
            &directory.join("test.csv.gz"),
        );
    }
}

#[test]
fn export_rejects_column_named_like_onnx_output() {
    let model = Mlp::linear()
        .epochs(1)
        .fit(&Table::new().numbers("label", [1, 2]).unwrap(), &[0, 1])
        .unwrap();
    assert_error_contains(
        model.export_onnx("unwritten.onnx"),
        "column \"label\" cannot be exported",
    );
}

fn import_state_dict(tensors: &[(&str, &[usize], &[f32])]) -> klassa::Result<Classifier> {
    let bytes: Vec<Vec<u8>> = tensors
        .iter()
        .map(|(.., values)| values.iter().flat_map(|value| value.to_le_bytes()).collect())
        .collect();
    let views = tensors.iter().zip(&bytes).map(|((name, shape, _), bytes)| {
        (*name, TensorView::new(Dtype::F32, shape.to_vec(), bytes).unwrap())
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, safetensors::serialize(views, None).unwrap()).unwrap();
    Classifier::from_pytorch(&file, Activation::Relu)
}

#[test]
fn state_dict_layers_are_ordered_by_shape_and_index() {
    let (permutation_weights, scaling_weights, output_weights): (&[f32], &[f32], &[f32]) =
        (&[0.0, 1.0, 1.0, 0.0], &[2.0, 0.0, 0.0, 1.0], &[1.0, 10.0]);
    let build_state_dict = |first_name, second_name| {
        [
            (first_name, &[2, 2][..], permutation_weights),
            (second_name, &[2, 2], scaling_weights),
            ("a_head.weight", &[1, 2], output_weights),
            ("a_head.bias", &[1], &[0.5]),
        ]
    };
    // (3, 4) becomes (4, 3), then (8, 3), then 38.5.
    let model = import_state_dict(&build_state_dict("net.2.weight", "net.10.weight"))
        .unwrap()
        .with_classes(["no", "yes"])
        .unwrap();
    assert_all_close(model.predict_logit(&[[3.0, 4.0]]).unwrap(), [0.0, 38.5], 0.0);
    assert_eq!(model.classify(&[[3.0, 4.0]]).unwrap(), ["yes"]);
    assert_error_contains(model.with_classes(["yes", " yes"]), "2 different names");
    assert_error_contains(
        import_state_dict(&build_state_dict("input.weight", "hidden.weight")),
        "several orders",
    );
    assert_error_contains(
        import_state_dict(&[
            ("0.weight", &[2, 2], permutation_weights),
            ("1.weight", &[2], output_weights),
        ]),
        "\"1.weight\" is not the weight or the bias of a linear layer",
    );
}
