//! Builds the members of an ensemble, and the run that trains them.

use klassa_kernels::{Adapter, Device};
use klassa_model::{Architecture, ArchitectureInternals, Model, Network, NetworkInternals, Param};
use klassa_train::{
    Member, Penalty, RemoteEpoch, TrainingLoop, TrainingSource, should_train_on_gpu,
};
use rand::{Rng, rngs::Xoshiro256PlusPlus};

use crate::{
    classifier::Classifier,
    error::Result,
    prepare::{ModelInputs, PreparedData, RemoteRows},
    selection::TrainingContext,
    settings::{ResolvedConfig, RuntimeOptions, validate_thread_limit},
    warm_start::widen_network,
};

/// The inputs for building one member's model.
pub(crate) struct MemberConfig<'a> {
    config: &'a ResolvedConfig<'a>,
    pub inputs: ModelInputs<'a>,
    member_index: usize,
    init_rng: &'a mut Xoshiro256PlusPlus,
}

/// The inputs of [`create_run`] besides the models, the data and the settings.
pub(crate) struct RunOptions<'a> {
    pub runtime: RuntimeOptions,
    pub penalty: Option<Penalty<'a>>,
    /// The number of similar fits that amortise the start-up cost of a GPU.
    pub fit_count: usize,
    /// Whether the initial weights are validated, as a baseline for early stopping.
    pub is_warm_start: bool,
    pub remote_trainer: Option<&'a dyn RemoteTrainer>,
}

/// Runs the training steps in other processes.
pub(crate) trait RemoteTrainer: RemoteRows {
    /// Returns the device of those processes.
    fn device(&self) -> Device;

    /// Returns the number of copies of each of `member_count` members that train at once.
    fn count_lanes(&self, member_count: usize) -> usize;

    /// Prepares to train `members`. `class_factors` are those of [`PreparedData::get_class_factors`].
    fn create_epoch_runner(
        &self,
        members: &[(&Architecture, &TrainingSource<'_>)],
        class_factors: &[f64],
    ) -> Result<RemoteEpoch<'_>>;
}

/// Calls `build_model` for each member, in order.
pub(crate) fn build_models<M: Model>(
    config: &ResolvedConfig<'_>,
    inputs: ModelInputs<'_>,
    mut init_rng: Xoshiro256PlusPlus,
    mut build_model: impl FnMut(MemberConfig<'_>) -> Result<M>,
) -> Result<Vec<M>> {
    let build_member = |member_index| {
        let init_rng = &mut init_rng;
        build_model(MemberConfig { config, inputs, member_index, init_rng })
    };
    (0..config.population.count_members()).map(build_member).collect()
}

/// Returns a newly initialised network, or the member of `warm_start_model`, widened as needed.
pub(crate) fn build_network(
    member: MemberConfig<'_>,
    warm_start_model: Option<&Classifier>,
) -> Result<Network> {
    let MemberConfig { config, inputs, member_index, init_rng } = member;
    let ModelInputs { encoder, class_count, .. } = inputs;
    let (architecture, params) = match warm_start_model {
        Some(model) => widen_network(
            &model.ensemble.members()[member_index],
            &model.encoder,
            encoder,
            class_count,
        )?,
        None => {
            let architecture = config.build_architecture(encoder, class_count, member_index)?;
            config.settings.check_parameter_count(&architecture, member_index)?;
            let mut params =
                architecture.initialize_params(&config.resolve_initializers(), init_rng)?;
            let variant_member_index = config.population.locate_member(member_index).1;
            for input in inputs.iter_ignored_inputs(variant_member_index) {
                disconnect_input(&architecture, &mut params, input);
            }
            (architecture, params)
        }
    };
    config.settings.check_architecture(&architecture)?;
    Ok(Network::new(architecture, &params, &config.settings.device.burn()?)?)
}

/// Zeroes the scale and the first layer's weights of a direct `input`. The gradient of each is
/// proportional to the other, so both stay zero.
fn disconnect_input(architecture: &Architecture, params: &mut [Param], input: usize) {
    let weights_name = format!("{}.w", architecture.layers[0].name);
    let first_layer_index = params
        .iter()
        .position(|param| param.name == weights_name)
        .expect("the first layer has weights");
    let width = architecture.layers[0].width;
    params[0].values[input] = 0.0;
    params[first_layer_index].values[input * width..][..width].fill(0.0);
}

/// Returns the run that trains `models` on `data`, and what its classifier records.
pub(crate) fn create_run<'a, M: Model>(
    config: &ResolvedConfig<'_>,
    data: &PreparedData<'a>,
    models: Vec<M>,
    member_seed_rng: Xoshiro256PlusPlus,
    options: RunOptions<'a>,
) -> Result<(TrainingLoop<'a, M>, TrainingContext)> {
    let RunOptions { runtime, penalty, fit_count, is_warm_start, remote_trainer } = options;
    let mut training_config = config.build_training_config(&models[0], runtime);
    let mut members = create_members(config, models, data, member_seed_rng);
    let mut adapter = config.settings.device.adapter()?;
    if config.settings.device == Device::Auto
        && remote_trainer.is_none()
        && should_train_on_gpu(&members, &training_config, penalty.is_some(), fit_count)
    {
        let gpu = Device::Wgpu.burn()?;
        let move_to_gpu = |member: Member<'a, M>| {
            Ok(Member { model: member.model.move_to_device(&gpu)?, ..member })
        };
        members = members.into_iter().map(move_to_gpu).collect::<Result<_>>()?;
        adapter = Device::Wgpu.adapter()?;
    }
    training_config.allows_16_bit = config.allows_16_bit(
        &members[0].model,
        remote_trainer.map_or(adapter.device, RemoteTrainer::device),
    );
    let create_runner = |trainer: &'a dyn RemoteTrainer| {
        training_config.batch_size = config.get_lane_batch_size(trainer.count_lanes(members.len()));
        let members = members
            .iter()
            .filter_map(|member| Some((member.model.get_architecture()?, &member.training)));
        trainer.create_epoch_runner(&members.collect::<Vec<_>>(), data.get_class_factors())
    };
    let remote_epoch = remote_trainer.map(create_runner).transpose()?;
    let mut run = TrainingLoop::new(members, training_config, data.classes.to_vec(), penalty)?;
    remote_epoch.into_iter().for_each(|run_epoch| run.set_remote_epoch(run_epoch));
    if is_warm_start {
        run.validate_initial_weights()?;
    }
    Ok((run, create_context(config, adapter)?))
}

pub(crate) fn create_context(
    config: &ResolvedConfig<'_>,
    training_adapter: Adapter,
) -> Result<TrainingContext> {
    Ok(TrainingContext {
        prediction_device: config.settings.device.burn()?,
        training_adapter,
        thread_limit: config.settings.threads.map(validate_thread_limit).transpose()?,
        choices: config.choices.clone(),
        trials: config.list_trials(),
    })
}

/// Pairs each of `models` with its training rows, validation rows and seed.
fn create_members<'a, M: Model>(
    config: &ResolvedConfig<'_>,
    models: Vec<M>,
    data: &PreparedData<'a>,
    mut member_seed_rng: Xoshiro256PlusPlus,
) -> Vec<Member<'a, M>> {
    // Converted once, so that members with the same validation set share its loss weights.
    let validation_examples: Vec<_> = (data.validation_sets.iter())
        .map(|validation_set| validation_set.to_examples(data.class_weights.as_deref()))
        .collect();
    let create_member = |(member_index, model)| {
        let (_, index) = config.population.locate_member(member_index);
        Member {
            factors: config.build_member_factors(&model, member_index),
            model,
            training: data.create_training_source(index),
            validation: validation_examples.get(data.get_fold(index)).cloned(),
            fold: data.get_fold(index),
            seed: member_seed_rng.next_u64(),
        }
    };
    models.into_iter().enumerate().map(create_member).collect()
}

#[cfg(test)]
mod tests {
    use klassa_model::{Dense, Embedding, Init};
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn disconnecting_an_input_zeroes_only_its_scale_and_weights() {
        for activation in ["relu", "prelu"] {
            let layers =
                [("hid1", 4, activation), ("out", 2, "linear")].map(|(name, width, activation)| {
                    Dense { name: name.into(), width, activation: activation.parse().unwrap() }
                });
            let embedding = Embedding { curves: 0, knots: 2, smoothness: 1.0, words: 0, levels: 0 };
            let architecture = Architecture::new(3, Some(embedding), layers.into()).unwrap();
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
            let mut params =
                architecture.initialize_params(&[Init::LecunNormal; 2], &mut rng).unwrap();
            let mut expected: Vec<_> = params.iter().map(|param| param.values.clone()).collect();
            expected[0][1] = 0.0;
            expected[1][4..8].fill(0.0);
            disconnect_input(&architecture, &mut params, 1);
            let actual: Vec<_> = params.into_iter().map(|param| param.values).collect();
            assert_eq!(actual, expected, "{activation}");
        }
    }
}
