//! Accuracy of the default settings of Klassa and its peers on a directory of datasets.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use klassa::{Dataset, Effort, Mlp};

use crate::BenchContext;

const EFFORTS: [(&str, Effort); 3] =
    [("fast", Effort::Fast), ("default", Effort::Default), ("best", Effort::Best)];
const PEER_NAMES: [&str; 4] = ["catboost", "lightgbm", "realmlp", "tfidf"];

/// The name of the search, which gets the time that the first peer took on the dataset.
const SEARCH_NAME: &str = "search";

/// Test error rate, log-loss and macro AUC, and training time in seconds.
type Scores = [f64; 4];

/// The name and scores of each model that applies to one dataset.
type DatasetScores = Vec<(&'static str, Scores)>;

pub fn compare_accuracy(context: &BenchContext) -> Result<()> {
    let directory = context.args.tables.as_ref().context("the accuracy suite requires --tables")?;
    let mut dataset_paths: Vec<_> =
        fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    dataset_paths.retain(|path| path.is_dir());
    dataset_paths.sort();
    ensure!(!dataset_paths.is_empty(), "--tables {} has no subdirectories", directory.display());

    println!(
        "\nTest error, log-loss and AUC, and seconds to fit; Klassa's are means over {} seeds",
        context.args.seeds
    );
    let mut results = Vec::new();
    for path in &dataset_paths {
        let scores = evaluate_dataset(context, path)?;
        print_scores(&path.file_name().unwrap_or_default().to_string_lossy(), &scores);
        results.push(scores);
    }
    print_summary(&results);
    Ok(())
}

fn evaluate_dataset(context: &BenchContext, directory: &Path) -> Result<DatasetScores> {
    let paths = [find_split_file(directory, "train")?, find_split_file(directory, "test")?];
    let mut scores = Vec::new();
    if let Some(python_path) = &context.args.python {
        for name in PEER_NAMES.into_iter().filter(|name| context.peers.is_selected(name)) {
            scores.extend(evaluate_peer(python_path, name, &paths)?.map(|scores| (name, scores)));
        }
    }
    let search = scores.first().map(|&(_, [.., seconds])| {
        (SEARCH_NAME, Mlp::default().search(Duration::from_secs_f64(seconds)))
    });
    let efforts = EFFORTS.map(|(name, effort)| (name, Mlp::default().effort(effort)));
    for (name, mlp) in efforts.into_iter().chain(search) {
        if context.args.efforts.iter().any(|selected_name| selected_name == name) {
            scores.push((name, evaluate_klassa(&paths, &mlp, context.args.seeds.get())?));
        }
    }
    Ok(scores)
}

/// Prints each model's means over the datasets that it applies to.
fn print_summary(results: &[DatasetScores]) {
    println!(
        "  over all: exp(mean(ln(value + 0.01))), mean AUC, total time, and the geometric mean of the"
    );
    println!("  log-loss over that of the best peer on each dataset");
    for name in PEER_NAMES.into_iter().chain(EFFORTS.map(|(name, _)| name)).chain([SEARCH_NAME]) {
        let select_scores = |scores: &DatasetScores| {
            let peer_scores = scores.iter().filter(|(name, _)| PEER_NAMES.contains(name));
            let best_loss = peer_scores.map(|(_, scores)| scores[1]).fold(f64::NAN, f64::min);
            Some((scores.iter().find(|(other, _)| *other == name)?.1, best_loss))
        };
        let rows: Vec<_> = results.iter().filter_map(select_scores).collect();
        let compute_mean = |get_value: &dyn Fn(&(Scores, f64)) -> f64| {
            rows.iter().map(get_value).sum::<f64>() / rows.len() as f64
        };
        let [error_rate, log_loss] =
            [0, 1].map(|index| compute_mean(&|row| (row.0[index] + 0.01).ln()).exp());
        let (auc, seconds) = (compute_mean(&|row| row.0[2]), rows.iter().map(|row| row.0[3]).sum());
        let ratio = compute_mean(&|(scores, best_loss)| (scores[1] / best_loss).ln()).exp();
        if !rows.is_empty() {
            let line = format_scores(name, [error_rate, log_loss, auc, seconds]);
            println!("{line}{ratio:8.3}  ({} datasets)", rows.len());
        }
    }
}

fn format_scores(name: &str, [error_rate, log_loss, auc, seconds]: Scores) -> String {
    format!("    {name:12}{error_rate:8.4}{log_loss:8.4}{auc:8.4}{seconds:9.2}")
}

fn print_scores(title: &str, scores: &[(&str, Scores)]) {
    println!("  {title}");
    scores.iter().for_each(|&(name, scores)| println!("{}", format_scores(name, scores)));
}

fn find_split_file(directory: &Path, split_name: &str) -> Result<PathBuf> {
    ["csv", "csv.gz"]
        .into_iter()
        .map(|extension| directory.join(format!("{split_name}.{extension}")))
        .find(|path| path.exists())
        .with_context(|| format!("{split_name}.csv not found in {}", directory.display()))
}

fn evaluate_klassa(paths: &[PathBuf; 2], mlp: &Mlp, seed_count: u64) -> Result<Scores> {
    let [train_path, test_path] = paths;
    let train = Dataset::from_csv(train_path, "target")?;
    let test = Dataset::from_csv(test_path, "target")?;
    let mut means = [0.0; 4];
    for seed in 0..seed_count {
        let start_time = Instant::now();
        let model = mlp.clone().seed(seed).fit(&train.x, &train.y)?;
        let seconds = start_time.elapsed().as_secs_f64();
        let report = model.report(&test.x, &test.y)?;
        let scores =
            [1.0 - report.accuracy, report.log_loss, report.macro_auc.unwrap_or(f64::NAN), seconds];
        for (mean, score) in means.iter_mut().zip(scores) {
            *mean += score / seed_count as f64;
        }
    }
    Ok(means)
}

/// Returns `None` if the peer does not apply to the dataset.
fn evaluate_peer(python_path: &Path, name: &str, paths: &[PathBuf; 2]) -> Result<Option<Scores>> {
    let output = Command::new(python_path)
        .args(["-c", include_str!("../python/accuracy.py"), name])
        .args(paths)
        .output()?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr));
    let stdout = String::from_utf8(output.stdout)?;
    let Some(line) = stdout.lines().last() else { return Ok(None) };
    let scores: Vec<_> = line.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    scores
        .try_into()
        .ok()
        .map(Some)
        .with_context(|| format!("expected 4 scores from {name}, got {line:?}"))
}
