//! The trials of a search so far.

use std::time::Duration;

use klassa_model::Network;

use super::padding::resize_network;
use crate::{
    classifier::Classifier,
    error::Result,
    prepare::PreparedData,
    selection::{Candidate, Selector, TrainingContext, build_classifier},
    settings::{Trial, merge_trials},
};

/// The networks of at most this many candidates stay in memory.
const MAX_CANDIDATE_COUNT: usize = 20;

/// The state of a search between two generations.
#[derive(Clone, Default)]
pub(super) struct Pool {
    /// The candidates of the trials that were trained on every fold, in order.
    pub candidates: Vec<Candidate<Network>>,
    /// The trials whose networks were discarded.
    pub dropped_trials: Vec<Trial>,
    pub generation_count: usize,
    /// The duration of the default model's training, per trial and per unit of [`estimate_cost`].
    pub seconds_per_cost: f64,
    /// The time spent before the latest start of the process.
    pub earlier_duration: Duration,
}

/// Estimates the cost of training a network of `widths` on `input_count` inputs.
pub(super) fn estimate_cost(input_count: usize, widths: &[usize], epoch_count: usize) -> f64 {
    let fan_ins = [&input_count].into_iter().chain(widths);
    epoch_count as f64
        * fan_ins.zip(widths).map(|(fan_in, width)| (fan_in * width) as f64).sum::<f64>()
}

impl Pool {
    pub fn count_trials(&self) -> usize {
        let trials = self.candidates.iter().map(|candidate| &candidate.trial);
        trials.chain(&self.dropped_trials).map(|trial| trial.number).max().unwrap_or(0)
    }

    fn select_candidates(&self, selector: &Selector) -> Vec<usize> {
        let scores: Vec<_> = self.candidates.iter().map(|candidate| &candidate.scores).collect();
        selector.select_candidates(&scores)
    }

    /// Returns the trial with the lowest log-loss.
    pub fn find_best_trial(&self) -> &Trial {
        let trials = self.candidates.iter().map(|candidate| &candidate.trial);
        let get_loss = |trial: &Trial| trial.log_loss.unwrap_or(f64::INFINITY);
        trials
            .min_by(|left, right| get_loss(left).total_cmp(&get_loss(right)))
            .expect("the default model is a candidate")
    }

    /// Returns the index of the one of `screened` that the ensemble gains most from.
    pub fn find_best_addition(
        &self,
        screened: &[Candidate<Network>],
        selector: &Selector,
    ) -> usize {
        let best = self.select_candidates(selector);
        let compute_loss = |candidate: &Candidate<Network>| {
            // It takes half of the weight, since a better candidate would replace some members.
            let additions =
                std::iter::repeat_n(&candidate.scores.label_probabilities[..], best.len());
            selector.compute_loss(
                &best
                    .iter()
                    .map(|&index| &self.candidates[index].scores.label_probabilities[..])
                    .chain(additions)
                    .collect::<Vec<_>>(),
            )
        };
        let losses = screened.iter().map(compute_loss).enumerate();
        losses.min_by(|left, right| left.1.total_cmp(&right.1)).map_or(0, |(index, _)| index)
    }

    /// Adds `candidate`. If there are then too many, the worst unselected one of the search is dropped.
    pub fn add_candidate(&mut self, candidate: Candidate<Network>, selector: &Selector) {
        self.candidates.push(candidate);
        if self.candidates.len() > MAX_CANDIDATE_COUNT {
            let selected = self.select_candidates(selector);
            let get_loss = |index: &usize| self.candidates[*index].trial.log_loss.unwrap_or(0.0);
            let unselected = (1..self.candidates.len()).filter(|index| !selected.contains(index));
            let worst = unselected.max_by(|left, right| get_loss(left).total_cmp(&get_loss(right)));
            self.dropped_trials.extend(worst.map(|index| self.candidates.remove(index).trial));
        }
    }

    /// Builds the model of the selected candidates, whose networks are padded to equal widths.
    pub fn build_classifier(
        &self,
        data: &PreparedData<'_>,
        context: &TrainingContext,
    ) -> Result<Classifier> {
        let selected = self.select_candidates(&Selector::new(data));
        let selected_widths = selected.iter().map(|&index| &self.candidates[index].trial.widths);
        let widths = selected_widths.max().expect("a candidate is selected");
        let pad_candidate = |(index, candidate): (usize, &Candidate<Network>)| {
            let members = candidate.members.iter().filter(|_| selected.contains(&index));
            let members =
                members.map(|member| resize_network(member, widths)).collect::<Result<_>>()?;
            Ok(Candidate { members, ..candidate.clone() })
        };
        let candidates =
            self.candidates.iter().enumerate().map(pad_candidate).collect::<Result<_>>()?;
        let mut model = build_classifier(candidates, data, context)?;
        model.trials.extend(self.dropped_trials.iter().cloned());
        merge_trials(&mut model.trials);
        Ok(model)
    }
}
