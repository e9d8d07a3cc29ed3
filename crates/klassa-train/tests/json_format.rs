//! Pins the JSON of every type that a model file, a checkpoint or a settings file stores.

use std::fmt::Debug;

use klassa_train::{History, Metric, Monitor, Optimizer, Schedule, Stop, TrainingProgress};
use serde::{Serialize, de::DeserializeOwned};

const EPOCHS_JSON: &str = concat!(
    r#"[{"number":1,"most_epochs":6,"learning_rate":0.001,"#,
    r#""train":{"loss":1.5,"err":1.25,"acc":0.5,"balanced_acc":0.25},"valid":null},"#,
    r#"{"number":2,"most_epochs":6,"learning_rate":0.002,"#,
    r#""train":{"loss":1.0,"err":0.75,"acc":0.6,"balanced_acc":0.4},"#,
    r#""valid":{"loss":2.0,"err":2.0,"acc":0.3,"balanced_acc":0.2,"calibrated_err":1.75},"#,
    r#""extras":[["acc[a]",0.125]]}]"#,
);

fn assert_round_trip<T: Serialize + DeserializeOwned>(json: &str) -> T {
    let value = serde_json::from_str(json).unwrap();
    assert_eq!(serde_json::to_string(&value).unwrap(), json);
    value
}

fn assert_json<T: Serialize + DeserializeOwned + PartialEq + Debug>(expected: T, json: &str) {
    assert_eq!(assert_round_trip::<T>(json), expected);
}

/// Also asserts that the `name` key alone deserialises to `expected`.
fn assert_default_json<T: Serialize + DeserializeOwned + PartialEq + Debug>(
    expected: T,
    json: &str,
) {
    let name = &serde_json::from_str::<serde_json::Value>(json).unwrap()["name"];
    assert_eq!(serde_json::from_value::<T>(serde_json::json!({ "name": name })).unwrap(), expected);
    assert_json(expected, json);
}

#[test]
fn history_json_matches_format_1() {
    assert_round_trip::<History>(&format!(
        r#"{{"epochs":{EPOCHS_JSON},"kept":2,"stop":"patience"}}"#
    ));
    assert_json(
        [Stop::Epochs, Stop::Patience, Stop::TimeLimit, Stop::Requested, Stop::Diverged],
        r#"["epochs","patience","time_limit","requested","diverged"]"#,
    );
}

#[test]
fn progress_json_matches_format_1() {
    let scheduler =
        r#"{"schedule":{"name":"constant"},"peak":0.1,"steps":6.0,"lowest":0.5,"stalled":1}"#;
    let members = format!("[[{EPOCHS_JSON},{scheduler},3]]");
    assert_round_trip::<TrainingProgress>(&format!(
        r#"{{"members":{members},"epochs":{EPOCHS_JSON},"kept":2,"best":[0.0,1.5]}}"#
    ));
}

#[test]
fn optimizer_json_matches_released_names_and_defaults() {
    let cases = [
        (Optimizer::sgd(), r#"{"name":"sgd","momentum":0.0,"nesterov":false}"#),
        (Optimizer::adam(), r#"{"name":"adam","betas":[0.9,0.999],"epsilon":1e-8}"#),
        (Optimizer::adamw(), r#"{"name":"adamw","betas":[0.9,0.999],"epsilon":1e-8}"#),
        (Optimizer::rmsprop(), r#"{"name":"rmsprop","alpha":0.99,"epsilon":1e-8}"#),
        (Optimizer::adagrad(), r#"{"name":"adagrad","epsilon":1e-10}"#),
        (Optimizer::adadelta(), r#"{"name":"adadelta","rho":0.9,"epsilon":1e-6}"#),
    ];
    for (optimizer, json) in cases {
        assert_default_json(optimizer, json);
    }
}

#[test]
fn schedule_json_matches_released_names_and_defaults() {
    assert_default_json(Schedule::Constant, r#"{"name":"constant"}"#);
    assert_default_json(Schedule::cosine(), r#"{"name":"cosine","warmup":0.05}"#);
    assert_default_json(Schedule::plateau(), r#"{"name":"plateau","factor":0.1,"patience":10}"#);
}

#[test]
fn metric_and_monitor_json_matches_released_names() {
    assert_json(
        [Metric::Loss, Metric::Accuracy, Metric::BalancedAccuracy, Metric::Calibrated],
        r#"["loss","accuracy","balanced-accuracy","calibrated"]"#,
    );
    let aliases: [Metric; 2] = serde_json::from_str(r#"["err","acc"]"#).unwrap();
    assert_eq!(aliases, [Metric::Loss, Metric::Accuracy]);
    assert_json(
        [Monitor::ClassAccuracy, Monitor::GradientNorms, Monitor::Activations],
        r#"["class-accuracy","gradient-norms","activations"]"#,
    );
}
