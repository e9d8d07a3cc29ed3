//! The network that learns an ensemble's probabilities, and its training.

use std::sync::{Arc, atomic::AtomicBool};

use klassa_model::{
    Activation, Architecture, ArchitectureInternals, Dense, Model, Network, NetworkInternals,
};
use klassa_train::{History, Member, ShardSource, TrainingLoop, TrainingSource};

use super::synthetic_rows::SyntheticRows;
use crate::{
    classifier::Classifier,
    error::Result,
    selection::scale_logits,
    settings::{DataShape, Mlp, Population, RuntimeOptions, Seeds, Variant, resolve_config},
};

/// The number of synthetic rows in a step.
pub(super) const BATCH_ROW_COUNT: usize = 256;

/// Trains one network on `rows`, from the member of `teacher` at `member_index` or, with `widths`, from its
/// embedding. `shape` is that of the source rows.
pub(super) fn train_student(
    (teacher, member_index): (&Classifier, usize),
    rows: SyntheticRows,
    shape: DataShape,
    widths: Option<&[usize]>,
    interrupt_flag: Arc<AtomicBool>,
) -> Result<(Network, History)> {
    // Every row is new and its label has no noise, so there is nothing to regularise.
    let mut settings = Mlp::default()
        .epochs(1)
        .shuffle(false)
        .hidden_dropout(0.0)
        .label_smoothing(0.0)
        .learning_rate(0.005);
    settings = settings.weight_decay(0.0).batch_size(BATCH_ROW_COUNT * rows.count_labels());
    settings.widths = widths.map(Vec::from);
    settings.check()?;
    let (defaults, row_count) =
        (settings.get_default_hyperparameters(shape), rows.list_row_counts().iter().sum());
    let population = Population::new(vec![Variant::BASE], 1);
    let config = resolve_config(&settings, Some(defaults), population, row_count, row_count);

    let mut model = teacher.ensemble.members()[member_index].clone();
    scale_logits(&mut model, teacher.temperature().recip())?;
    if let Some(widths) = widths {
        let architecture = replace_hidden_layers(model.architecture(), widths)?;
        settings.check_parameter_count(&architecture, 0)?;
        let mut params = architecture
            .initialize_params(&config.resolve_initializers(), &mut Seeds::new(0).init_rng)?;
        let embedding_count = params.len() - 2 * architecture.layers.len();
        params.splice(..embedding_count, model.to_params()?.into_iter().take(embedding_count));
        model = Network::new(architecture, &params, model.device())?;
    }
    let runtime = RuntimeOptions {
        thread_count: teacher.count_threads(),
        deadline: None,
        resumes_format_1: false,
        interrupt: Some(interrupt_flag),
    };
    let training_config = config.build_training_config(&model, runtime);
    let (factors, training) =
        (config.build_member_factors(&model, 0), TrainingSource::Shards(Arc::new(rows)));
    let member = Member { model, training, validation: None, fold: 0, factors, seed: 0 };
    let mut run = TrainingLoop::new(vec![member], training_config, teacher.classes.to_vec(), None)?;
    run.run_epoch(true)?;
    Ok(run.finish()?.members.remove(0))
}

fn replace_hidden_layers(architecture: &Architecture, widths: &[usize]) -> Result<Architecture> {
    let create_layer = |(number, &width)| Dense {
        name: format!("hid{number}"),
        width,
        activation: Activation::Relu,
    };
    let output_layer =
        Dense { name: "out".into(), width: architecture.outputs(), activation: Activation::Linear };
    let layers = (1..).zip(widths).map(create_layer).chain([output_layer]).collect();
    Ok(Architecture::new(architecture.inputs, architecture.embedding, layers)?)
}
