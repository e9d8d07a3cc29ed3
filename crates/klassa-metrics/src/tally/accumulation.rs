//! Adding rows to a tally.

use super::statistics::{CALIBRATION_BIN_COUNT, CLASS_BIN_THRESHOLDS, Statistics};
use crate::{error::Error, report::Mistake, softmax::RowSoftmax, validation::check_scores};

impl Statistics {
    pub fn add_batch(
        &mut self,
        logits: &[f32],
        labels: &[u32],
        weights: Option<&[f64]>,
        predicted_classes: Option<&[u32]>,
    ) -> Result<(), Error> {
        check_scores(logits, self.output_count, labels, self.classes.len(), weights)?;
        self.resize_to_class_count();
        let mut softmax_buffer = vec![0.0; self.output_count];
        let rows = logits.chunks_exact(self.output_count).zip(labels);
        for (row_index, (row_logits, &label)) in rows.enumerate() {
            let weight = weights.map_or(1.0, |weights| weights[row_index]);
            if weight > 0.0 {
                let softmax = RowSoftmax::new(row_logits, &mut softmax_buffer);
                let predicted = match predicted_classes {
                    Some(classes) => classes[row_index] as usize,
                    None => self.decision_rule.select_class(&softmax),
                };
                self.add_prediction(&softmax, label as usize, predicted, weight);
                self.add_probabilities(&softmax, label as usize, weight);
                self.scored_row_count = self.scored_row_count.saturating_add(1);
            }
            self.input_row_count = self.input_row_count.saturating_add(1);
        }
        Ok(())
    }

    /// Updates the statistics that depend on the decision rule.
    fn add_prediction(
        &mut self,
        softmax: &RowSoftmax<'_>,
        label: usize,
        predicted: usize,
        weight: f64,
    ) {
        let confidence = softmax.get_probability(predicted);
        self.confusion.add_weight(label, predicted, weight);
        self.weight_norms[label] = self.weight_norms[label].hypot(weight);

        let bin_position =
            CALIBRATION_BIN_COUNT as f64 * softmax.exponentials[predicted] / softmax.normalizer;
        let bin_index = (bin_position as usize).min(CALIBRATION_BIN_COUNT - 1);
        self.calibration_bins[bin_index].add_row(confidence, predicted == label, weight);

        if predicted != label {
            let row = self.input_row_count;
            self.insert_mistake(Mistake { row, truth: label, predicted, confidence });
        }
    }

    /// Updates the statistics that depend only on the probabilities.
    fn add_probabilities(&mut self, softmax: &RowSoftmax<'_>, label: usize, weight: f64) {
        self.brier_sum += weight * softmax.compute_squared_error(label);
        if label < self.output_count {
            self.rank_weights[softmax.compute_rank(label)] += weight;
            self.log_loss_sum += weight * softmax.compute_cross_entropy(label);
        } else {
            // A class that the model does not have has probability 0.
            self.brier_sum += weight;
            self.log_loss_sum = f64::INFINITY;
        }
        for (class, bins) in self.class_bins.iter_mut().enumerate() {
            let probability = softmax.get_probability(class);
            let bounds =
                CLASS_BIN_THRESHOLDS[1..].iter().take_while(|&&bound| bound <= probability);
            bins[bounds.count()].add_row(probability, class == label, weight);
        }
        if let Some(samples) = &mut self.auc_samples {
            let classes = 0..self.output_count;
            samples.log_odds.extend(classes.map(|class| softmax.compute_log_odds(class) as f32));
            samples.labels_and_weights.push((label as u32, weight));
        }
    }
}
