//! The cross-entropy of a batch, and its weighted sums over a pass.

use burn::tensor::Device;

#[cfg(feature = "wgpu")]
use crate::gpu;
use crate::{
    DeviceError, Executor, Matrix, PassScores, TargetSelection,
    calibration::compute_calibrated_loss, cpu, input::get_only, reference, selection::Targets,
};

/// Accumulates each member's [`PassScores`] on the device that computes them.
#[derive(Debug)]
pub struct ScoreAccumulator(Accumulator);

#[derive(Debug)]
enum Accumulator {
    Host(HostScores),
    #[cfg(feature = "wgpu")]
    Device(gpu::DeviceScores),
}

/// Rows are added in order, in `f64`, so the sums do not depend on the batch size or thread count.
#[derive(Debug, Default)]
struct HostScores {
    scores: PassScores,
    labels: Vec<u32>,
    weights: Vec<f32>,
    /// For each row of a batch: both cross-entropies, and 1 if it was predicted correctly.
    row_scores: Vec<[f32; 3]>,
    is_calibrated: bool,
    calibration_logits: Vec<f32>,
    calibration_targets: Vec<(u32, f64)>,
}

impl ScoreAccumulator {
    /// For batches of up to `shape`, which is rows × classes. With `calibration_row_count`, passes of
    /// up to that many rows also get their calibrated loss.
    #[cfg_attr(not(feature = "wgpu"), expect(unused_variables))]
    pub fn new(
        executor: &Executor,
        device: &Device,
        member_count: usize,
        shape: [usize; 2],
        calibration_row_count: Option<usize>,
    ) -> Self {
        #[cfg(feature = "wgpu")]
        if let (Executor::Gpu(_), Some(gpu)) = (executor, gpu::Gpu::from_device(device)) {
            let scores = gpu::DeviceScores::new(&gpu, member_count, shape, calibration_row_count);
            return Self(Accumulator::Device(scores));
        }
        Self(Accumulator::Host(HostScores {
            scores: PassScores::new(shape[1]),
            is_calibrated: calibration_row_count.is_some(),
            ..HostScores::default()
        }))
    }

    /// Returns each member's scores in each of `passes`, and resets them. A GPU is read only once.
    pub fn take_scores<'a>(
        passes: impl IntoIterator<Item = &'a mut Self>,
    ) -> Result<Vec<Vec<PassScores>>, DeviceError> {
        let mut scores = Vec::new();
        #[cfg(feature = "wgpu")]
        let mut device_passes = Vec::new();
        for Self(accumulator) in passes {
            match accumulator {
                Accumulator::Host(host) => scores.push(vec![host.take_scores()]),
                #[cfg(feature = "wgpu")]
                Accumulator::Device(device) => device_passes.push(device),
            }
        }
        #[cfg(feature = "wgpu")]
        if !device_passes.is_empty() {
            return gpu::DeviceScores::take_scores(device_passes);
        }
        Ok(scores)
    }
}

impl HostScores {
    fn add_batch(
        &mut self,
        executor: &mut Executor,
        logits: &Matrix,
        selection: TargetSelection<'_>,
        smoothing: f32,
        delta: &mut Matrix,
    ) -> Result<(), DeviceError> {
        let rows = selection.rows;
        self.labels.clear();
        self.labels.extend(rows.iter().map(|&row| selection.labels[row]));
        self.weights.clear();
        self.weights.extend(rows.iter().map(|&row| selection.get_weight(row)));
        let targets = Targets { labels: &self.labels, weights: &self.weights, smoothing };
        if let Executor::Cpu(cpu) = executor {
            self.row_scores.resize(rows.len(), [0.0; 3]);
            let delta = delta.resize_on_cpu(rows.len());
            cpu::softmax_cross_entropy(cpu, logits.as_cpu(), targets, delta, &mut self.row_scores);
        } else {
            let (gradient, row_scores) =
                reference::softmax_cross_entropy(logits.to_tensor(), targets);
            *delta = gradient.into();
            self.row_scores = row_scores.try_into_vec_as::<f32>()?.as_chunks().0.into();
        }
        let targets = self.labels.iter().zip(&self.weights);
        let targets = targets.map(|(&label, &weight)| (label, f64::from(weight)));
        for ((label, weight), row_scores) in targets.clone().zip(&self.row_scores) {
            let [label_loss, uniform_loss, is_correct] = row_scores.map(f64::from);
            let sums = [1.0, is_correct, label_loss, uniform_loss].map(|score| weight * score);
            self.scores.add_sums(label as usize, sums);
        }
        if self.is_calibrated {
            self.calibration_logits.extend(logits.to_vec()?);
            self.calibration_targets.extend(targets);
        }
        Ok(())
    }

    fn take_scores(&mut self) -> PassScores {
        let class_count = self.scores.class_weights.len();
        let (logits, targets) = (
            std::mem::take(&mut self.calibration_logits),
            std::mem::take(&mut self.calibration_targets),
        );
        self.scores.calibrated_loss =
            self.is_calibrated.then(|| compute_calibrated_loss(&logits, class_count, &targets));
        std::mem::replace(&mut self.scores, PassScores::new(class_count))
    }
}

impl Executor {
    /// Adds each member's rows of `logits` to `scores`. It writes to `delta` the gradient of their
    /// weighted cross-entropy with label `smoothing`, divided by the member's row count.
    pub fn score_logits<'a>(
        &mut self,
        logits: &Matrix,
        targets: impl Iterator<Item = TargetSelection<'a>> + Clone,
        smoothing: f32,
        delta: &mut Matrix,
        scores: &mut ScoreAccumulator,
    ) -> Result<(), DeviceError> {
        match &mut scores.0 {
            Accumulator::Host(host) => {
                host.add_batch(self, logits, get_only(targets), smoothing, delta)
            }
            #[cfg(feature = "wgpu")]
            Accumulator::Device(device) => {
                let delta = delta.resize_on_gpu(logits.shape()[0]);
                device.add_batch(logits.as_gpu(), targets, smoothing, delta);
                Ok(())
            }
        }
    }
}
