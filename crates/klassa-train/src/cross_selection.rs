//! Selecting, for each part of the validation rows, the best epoch on the other parts.
//!
//! The epoch that is best on all validation rows overstates their scores. A part that is scored with
//! the weights that the other parts select has no such gain.

use std::ops::Range;

use klassa_model::Model;

use crate::{
    early_stopping::{BestEpoch, Metric},
    history::Monitors,
    member::MemberState,
    member_group::MemberGroup,
    trained_ensemble::ValidationPart,
};

/// Some validation rows, the members that hold them out, and the epoch that the other rows select.
pub(crate) struct PartSelector<M> {
    pub member_indices: Vec<usize>,
    /// The positions of the rows in the validation set of those members.
    positions: Range<usize>,
    pub best_epoch: BestEpoch,
    /// The members at `best_epoch`, or `None` if that is also the best epoch on all rows.
    pub models: Option<Vec<M>>,
}

/// Creates one selector for each fold or, if the members share their validation set, for each half.
pub(crate) fn create_selectors<M>(members: &[&MemberState<'_>]) -> Vec<PartSelector<M>> {
    let create_selector = |fold: usize, positions| PartSelector {
        member_indices: (0..members.len()).filter(|&index| members[index].fold == fold).collect(),
        positions,
        best_epoch: BestEpoch::default(),
        models: None,
    };
    let fold_count = members.iter().map(|member| member.fold + 1).max().unwrap_or(0);
    // The first members have the folds in order.
    let list_parts =
        |fold: usize| members[fold].validation_parts.iter().map(move |range| (fold, range.clone()));
    (0..fold_count)
        .flat_map(list_parts)
        .map(|(fold, positions)| create_selector(fold, positions))
        .collect()
}

/// Records the epoch that `groups` have just validated. `is_best_overall` tells whether it is about
/// to replace their best models.
pub(crate) fn record_epoch<M: Model>(
    selectors: &mut [PartSelector<M>],
    groups: &[MemberGroup<'_, M>],
    (metric, epoch_number): (Metric, usize),
    is_best_overall: bool,
) {
    let members = || groups.iter().flat_map(|group| &group.members);
    for selector in selectors {
        let own_fold = members().nth(selector.member_indices[0]).map(|member| member.fold);
        let other_parts = members().flat_map(|member| {
            let is_own = |positions: &Range<usize>| {
                Some(member.fold) == own_fold && *positions == selector.positions
            };
            let parts = member.validation_parts.iter().zip(&member.part_monitors);
            parts.filter(move |(positions, _)| !is_own(positions)).map(|(_, monitors)| monitors)
        });
        // A single validation row has no other part, and takes the latest epoch.
        let is_best = Monitors::average(other_parts).is_none_or(|monitors| {
            selector.best_epoch.update(epoch_number, metric.compute_score(&monitors))
        });
        match (is_best, is_best_overall) {
            (true, true) => selector.models = None,
            (true, false) => {
                selector.models = Some(copy_members(
                    groups,
                    &selector.member_indices,
                    MemberGroup::get_validated_model,
                ))
            }
            (false, true) if selector.models.is_none() => {
                selector.models = Some(copy_members(
                    groups,
                    &selector.member_indices,
                    MemberGroup::get_best_model,
                ));
            }
            (false, _) => {}
        }
    }
}

/// Copies the members at the ascending `member_indices` from the model that `get_model` selects.
pub(crate) fn copy_members<'g, 'a, M: Model>(
    groups: &'g [MemberGroup<'a, M>],
    member_indices: &[usize],
    get_model: impl Fn(&'g MemberGroup<'a, M>) -> &'g M,
) -> Vec<M> {
    let members =
        groups.iter().flat_map(|group| (0..group.members.len()).map(move |index| (group, index)));
    (members.enumerate().filter(|(index, _)| member_indices.contains(index)))
        .map(|(_, (group, index))| match group.members.len() {
            1 => get_model(group).create_snapshot(),
            _ => get_model(group).copy_member(index),
        })
        .collect()
}

impl<M: Model> PartSelector<M> {
    /// Returns the part, with a copy of any models.
    pub fn copy_part(&self) -> ValidationPart<M> {
        let models =
            self.models.as_ref().map(|models| models.iter().map(M::create_snapshot).collect());
        ValidationPart { models, ..self.copy_rows() }
    }

    /// Returns the part without models.
    pub fn copy_rows(&self) -> ValidationPart<M> {
        ValidationPart {
            member_indices: self.member_indices.clone(),
            positions: self.positions.clone(),
            models: None,
        }
    }

    pub fn into_part(self) -> ValidationPart<M> {
        ValidationPart {
            member_indices: self.member_indices,
            positions: self.positions,
            models: self.models,
        }
    }
}
