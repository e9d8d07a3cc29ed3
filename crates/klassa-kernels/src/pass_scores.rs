//! The loss and accuracy sums of a pass over a data set.

/// One member's weighted sums over a pass.
#[derive(Clone, Debug, Default)]
pub struct PassScores {
    /// For each class, the weight of its rows and of those that were predicted correctly.
    pub class_weights: Vec<[f64; 2]>,
    /// The cross-entropy against the labels.
    pub label_loss: f64,
    /// The cross-entropy against a uniform target.
    pub uniform_loss: f64,
    /// The mean cross-entropy at the estimated optimal temperature, if it was requested.
    pub calibrated_loss: Option<f64>,
}

impl PassScores {
    pub(crate) fn new(class_count: usize) -> Self {
        Self { class_weights: vec![[0.0; 2]; class_count], ..Self::default() }
    }

    /// Returns the sums over both passes. The calibrated loss is their weighted mean.
    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        let [weight, other_weight] = [&self, &other]
            .map(|scores| scores.class_weights.iter().map(|class| class[0]).sum::<f64>());
        self.calibrated_loss =
            (self.calibrated_loss.zip(other.calibrated_loss)).map(|(loss, other_loss)| {
                (weight * loss + other_weight * other_loss) / (weight + other_weight)
            });
        for (class, [weight, correct_weight]) in other.class_weights.into_iter().enumerate() {
            self.add_sums(class, [weight, correct_weight, 0.0, 0.0]);
        }
        self.add_sums(0, [0.0, 0.0, other.label_loss, other.uniform_loss]);
        self
    }

    pub(crate) fn add_sums(&mut self, class: usize, sums: [f64; 4]) {
        let [weight, correct_weight, label_loss, uniform_loss] = sums;
        self.class_weights[class][0] += weight;
        self.class_weights[class][1] += correct_weight;
        self.label_loss += label_loss;
        self.uniform_loss += uniform_loss;
    }
}
