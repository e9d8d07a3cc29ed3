//! The entries that the checkpoint of a search adds to the model file. The keys are frozen.

use std::time::Duration;

use burn::tensor::Device;
use klassa_model::{Architecture, Network, NetworkInternals, Param};
use klassa_train::History;
use serde::{Deserialize, Serialize};

use super::pool::Pool;
use crate::{
    checkpoint::CheckpointEntries,
    error::Result,
    model_file::{Container, format_corruption_error, serialize_json},
    prepare::PreparedData,
    selection::{Candidate, ValidationScores},
    settings::Trial,
};

const SEARCH_KEY: &str = "search";
const PROBABILITIES_NAME: &str = "label_probabilities";
const REPEATED_NAME: &str = "repeated_probabilities";
const LOGITS_NAME: &str = "held_out_logits";

#[derive(Serialize, Deserialize)]
struct StoredPool {
    #[serde(rename = "candidates")]
    candidates: Vec<StoredCandidate>,
    #[serde(rename = "dropped")]
    dropped_trials: Vec<Trial>,
    #[serde(rename = "generations")]
    generation_count: usize,
    #[serde(rename = "seconds_per_cost")]
    seconds_per_cost: f64,
    #[serde(rename = "duration")]
    duration: Duration,
}

#[derive(Serialize, Deserialize)]
struct StoredCandidate {
    #[serde(rename = "trial")]
    trial: Trial,
    #[serde(rename = "members")]
    members: Vec<Architecture>,
    #[serde(rename = "member_histories")]
    member_histories: Vec<History>,
    #[serde(rename = "history")]
    history: History,
    #[serde(rename = "part_ends")]
    part_ends: Vec<usize>,
    #[serde(rename = "overfitted")]
    is_overfitted: bool,
}

fn format_tensor_name(trial: &Trial, history: &History, name: &str) -> String {
    format!("{SEARCH_KEY}/{}/{}/{name}", trial.number, history.kept)
}

/// Returns the stored form of `pool`, after a total search time of `duration`.
pub(super) fn store_pool(pool: &Pool, duration: Duration) -> Result<CheckpointEntries> {
    let (mut tensors, mut candidates) = (Vec::new(), Vec::new());
    for Candidate { trial, members, member_histories, history, scores } in &pool.candidates {
        for (index, member) in members.iter().enumerate() {
            let qualify_param = |param: Param| Param {
                name: format_tensor_name(trial, history, &format!("{index}.{}", param.name)),
                ..param
            };
            tensors.extend(member.to_params()?.into_iter().map(qualify_param));
        }
        let arrays = [
            (PROBABILITIES_NAME, scores.label_probabilities.clone()),
            (REPEATED_NAME, scores.repeated_probabilities.clone()),
            (LOGITS_NAME, scores.held_out_logits.clone()),
        ];
        tensors.extend(arrays.map(|(name, values)| Param {
            name: format_tensor_name(trial, history, name),
            shape: vec![values.len()],
            values,
        }));
        let members = members.iter().map(Network::architecture).cloned().collect();
        candidates.push(StoredCandidate {
            trial: trial.clone(),
            members,
            member_histories: member_histories.clone(),
            history: history.clone(),
            part_ends: scores.part_ends.clone(),
            is_overfitted: scores.is_overfitted,
        });
    }
    let Pool { generation_count, seconds_per_cost, .. } = *pool;
    let dropped_trials = pool.dropped_trials.clone();
    let stored =
        StoredPool { candidates, dropped_trials, generation_count, seconds_per_cost, duration };
    Ok(CheckpointEntries { metadata: vec![(SEARCH_KEY, serialize_json(&stored))], tensors })
}

/// Loads the pool of a search on `data`.
pub(super) fn load_pool(
    contents: &Container<'_>,
    data: &PreparedData<'_>,
    device: &Device,
) -> Result<Pool, String> {
    let StoredPool { candidates, dropped_trials, generation_count, seconds_per_cost, duration } =
        contents.parse_metadata_entry(SEARCH_KEY)?;
    let candidates: Vec<_> = candidates
        .into_iter()
        .map(|stored| load_candidate(stored, contents, device))
        .collect::<Result<_, _>>()?;
    let row_count = data.iter_validation_rows().count();
    let is_valid = |Candidate { scores, members, .. }: &Candidate<Network>| {
        !members.is_empty()
            && scores.part_ends.is_sorted()
            && scores.part_ends.last() == Some(&row_count)
            && scores.label_probabilities.len() == row_count
            && [0, row_count].contains(&scores.repeated_probabilities.len())
            && scores.held_out_logits.len() == row_count * data.classes.len()
    };
    if candidates.first().is_none_or(|first| first.scores.is_overfitted)
        || !candidates.iter().all(is_valid)
    {
        return Err(format_corruption_error("`search` does not match the validation rows"));
    }
    Ok(Pool {
        candidates,
        dropped_trials,
        generation_count,
        seconds_per_cost,
        earlier_duration: duration,
    })
}

fn load_candidate(
    stored: StoredCandidate,
    contents: &Container<'_>,
    device: &Device,
) -> Result<Candidate<Network>, String> {
    let StoredCandidate { trial, members, member_histories, history, part_ends, is_overfitted } =
        stored;
    let load_member = |(index, architecture)| {
        contents.load_network(
            architecture,
            |name| format_tensor_name(&trial, &history, &format!("{index}.{name}")),
            device,
        )
    };
    let members = members.iter().enumerate().map(load_member).collect::<Result<_, _>>()?;
    let read_values = |name| {
        Ok::<_, String>(contents.read_tensor(&format_tensor_name(&trial, &history, name))?.values)
    };
    let scores = ValidationScores {
        part_ends,
        label_probabilities: read_values(PROBABILITIES_NAME)?,
        repeated_probabilities: read_values(REPEATED_NAME)?,
        is_overfitted,
        held_out_logits: read_values(LOGITS_NAME)?,
    };
    Ok(Candidate { trial, members, member_histories, history, scores })
}
