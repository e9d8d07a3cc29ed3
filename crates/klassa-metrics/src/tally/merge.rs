//! Merging two tallies.

use super::statistics::Statistics;
use crate::{error::Error, report::Mistake};

impl Statistics {
    /// Appends the rows of `other`. Classes that the model does not have are matched by name.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        let (model_classes, appended_classes) = other.classes.split_at(other.output_count);
        if self.classes[..self.output_count] != *model_classes {
            return Err(Error::DifferentClasses);
        }
        self.has_mixed_rules |= other.has_mixed_rules || self.decision_rule != other.decision_rule;
        // Maps each class index of `other` to a class index of `self`.
        let class_map: Vec<_> = (0..self.output_count as u32)
            .chain(appended_classes.iter().map(|name| self.get_or_insert_class(name)))
            .collect();
        self.resize_to_class_count();
        self.merge_class_statistics(other, &class_map);
        self.merge_mistakes(other, &class_map);
        self.merge_auc_samples(other, &class_map);
        self.merge_sums(other);
        Ok(())
    }

    fn merge_class_statistics(&mut self, other: &Self, class_map: &[u32]) {
        let class_statistics = other.confusion.iter_rows().zip(&other.weight_norms);
        for (&class, (counts, weight_norm)) in class_map.iter().zip(class_statistics) {
            let class = class as usize;
            for (predicted, &count) in counts[..self.output_count].iter().enumerate() {
                self.confusion.add_weight(class, predicted, count);
            }
            self.weight_norms[class] = weight_norm.hypot(self.weight_norms[class]);
        }
    }

    /// Offsets the row indices by `input_row_count`, so it must run before `merge_sums`.
    fn merge_mistakes(&mut self, other: &Self, class_map: &[u32]) {
        for &mistake in &other.mistakes {
            self.insert_mistake(Mistake {
                row: self.input_row_count.saturating_add(mistake.row),
                truth: class_map[mistake.truth] as usize,
                ..mistake
            });
        }
    }

    fn merge_auc_samples(&mut self, other: &Self, class_map: &[u32]) {
        let (Some(samples), Some(other_samples)) = (&mut self.auc_samples, &other.auc_samples)
        else {
            self.auc_samples = None;
            return;
        };
        let map_label = |&(label, weight): &(u32, f64)| (class_map[label as usize], weight);
        samples.log_odds.extend(&other_samples.log_odds);
        samples.labels_and_weights.extend(other_samples.labels_and_weights.iter().map(map_label));
    }

    fn merge_sums(&mut self, other: &Self) {
        // Deserialized row counts can be arbitrarily large.
        self.input_row_count = self.input_row_count.saturating_add(other.input_row_count);
        self.scored_row_count = self.scored_row_count.saturating_add(other.scored_row_count);
        self.log_loss_sum += other.log_loss_sum;
        self.brier_sum += other.brier_sum;
        for (weight, other_weight) in self.rank_weights.iter_mut().zip(&other.rank_weights) {
            *weight += other_weight;
        }
        let bins = self.calibration_bins.iter_mut().chain(self.class_bins.as_flattened_mut());
        for (bin, other_bin) in
            bins.zip(other.calibration_bins.iter().chain(other.class_bins.as_flattened()))
        {
            bin.total_weight += other_bin.total_weight;
            bin.confidence_sum += other_bin.confidence_sum;
            bin.correct_weight += other_bin.correct_weight;
        }
    }
}
