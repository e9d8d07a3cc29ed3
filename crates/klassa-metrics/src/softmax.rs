//! The softmax of one row of logits, in `f64`.

/// A numerically stable softmax: every term is relative to the maximum logit.
pub(crate) struct RowSoftmax<'a> {
    pub logits: &'a [f32],
    /// The index of the maximum logit. Ties resolve to the lowest index.
    pub argmax: usize,
    /// The exponential of each shifted logit. It is 1 at `argmax`.
    pub exponentials: &'a [f64],
    /// The sum of `exponentials`. It is at least 1.
    pub normalizer: f64,
    /// The sum of `exponentials` without the term at `argmax`, which would absorb small terms.
    non_maximum_sum: f64,
}

impl<'a> RowSoftmax<'a> {
    /// Computes the softmax of the finite `logits`. `buffer` has the same length.
    pub fn new(logits: &'a [f32], buffer: &'a mut [f64]) -> Self {
        let argmax = find_argmax(logits);
        for (exponential, &logit) in buffer.iter_mut().zip(logits) {
            *exponential = (f64::from(logit) - f64::from(logits[argmax])).exp();
        }
        let non_maximum_sum: f64 = buffer[..argmax].iter().chain(&buffer[argmax + 1..]).sum();
        let normalizer = 1.0 + non_maximum_sum;
        Self { logits, argmax, exponentials: buffer, normalizer, non_maximum_sum }
    }

    pub fn get_probability(&self, class: usize) -> f64 {
        self.exponentials[class] / self.normalizer
    }

    pub fn compute_cross_entropy(&self, label: usize) -> f64 {
        self.non_maximum_sum.ln_1p() - self.get_shifted_logit(label)
    }

    /// Returns the squared distance from the probabilities to the one-hot encoding of `label`.
    pub fn compute_squared_error(&self, label: usize) -> f64 {
        (0..self.exponentials.len())
            .map(|class| (self.get_probability(class) - f64::from(class == label)).powi(2))
            .sum()
    }

    /// Returns the log-odds of `class`. Log-odds order rows as probabilities do, and still
    /// distinguish probabilities that round to 0 or 1.
    pub fn compute_log_odds(&self, class: usize) -> f64 {
        let complement = match class == self.argmax {
            true => self.non_maximum_sum,
            false => self.normalizer - self.exponentials[class],
        };
        self.get_shifted_logit(class) - complement.ln()
    }

    /// Returns the zero-based rank of `label` by descending logit. Lower indices win ties.
    pub fn compute_rank(&self, label: usize) -> usize {
        let label_logit = self.logits[label];
        let precedes_label = |&(class, &logit): &(usize, &f32)| {
            logit > label_logit || (logit == label_logit && class < label)
        };
        self.logits.iter().enumerate().filter(precedes_label).count()
    }

    fn get_shifted_logit(&self, class: usize) -> f64 {
        f64::from(self.logits[class]) - f64::from(self.logits[self.argmax])
    }
}

fn find_argmax(logits: &[f32]) -> usize {
    let select_maximum = |(argmax, max_logit), (class, &logit)| {
        if logit > max_logit { (class, logit) } else { (argmax, max_logit) }
    };
    logits.iter().enumerate().fold((0, f32::NEG_INFINITY), select_maximum).0
}

/// Returns the log-odds of `class` given one row of finite `logits`, of which there are at least two.
pub fn compute_log_odds(logits: &[f32], class: usize) -> f64 {
    let others = logits[..class].iter().chain(&logits[class + 1..]).map(|&logit| f64::from(logit));
    let max_logit = others.clone().fold(f64::MIN, f64::max);
    let log_sum = match logits.len() {
        2 => 0.0,
        _ => others.map(|logit| (logit - max_logit).exp()).sum::<f64>().ln(),
    };
    f64::from(logits[class]) - max_logit - log_sum
}

/// Returns the probability with these `log_odds`.
pub(crate) fn convert_to_probability(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}
