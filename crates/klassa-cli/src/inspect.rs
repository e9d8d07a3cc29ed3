//! The `inspect` subcommand.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;
use klassa::{Choices, Classifier, Printable, Provenance};
use serde::Serialize;
use serde_json::json;

use crate::{
    model_summary::{ColumnListing, format_kept_epochs, format_networks, write_columns},
    output::print_json,
};

/// Show a model's classes, layers, columns and training history
#[derive(clap::Args)]
#[command(after_help = "Examples:
  klassa inspect people.klassa
  klassa inspect people.klassa --json")]
pub struct Args {
    /// Model file
    model: PathBuf,
    /// Print everything as JSON, with each column's scaling and each epoch's monitors
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let model = Classifier::load(&args.model)?;
    if args.json {
        return print_json(&json!({
            "target": model.target(),
            "classes": model.classes(),
            "architecture": model.architecture(),
            "members": model.members(),
            "temperature": model.temperature(),
            "decision": model.decision(),
            "decision_rule": model.decision_rule(),
            "choices": model.choices(),
            "provenance": model.provenance(),
            "num_params": model.num_params(),
            "columns": model.columns(),
            "history": model.history(),
        }));
    }
    let mut stdout = io::stdout().lock();
    if let Some(target) = model.target() {
        writeln!(stdout, "target    {}", Printable(target))?;
    }
    writeln!(stdout, "classes   {}", Printable(&model.classes().join(", ")))?;
    let goal = model
        .decision()
        .map_or(String::new(), |decision| format!(" (for {})", Printable(&decision.to_string())));
    writeln!(stdout, "decision  {}{goal}", model.decision_rule().describe(model.classes()))?;
    write_architecture(&mut stdout, &model)?;
    // An imported model has neither settings nor a history.
    if let Some(choices) = model.choices() {
        write_settings(&mut stdout, choices)?;
        write_history(&mut stdout, &model)?;
    }
    model
        .provenance()
        .iter()
        .try_for_each(|provenance| write_provenance(&mut stdout, &model, provenance))?;
    Ok(write_columns(&mut stdout, &model, ColumnListing::Full)?)
}

fn write_architecture(output: &mut impl Write, model: &Classifier) -> io::Result<()> {
    let architecture = model.architecture();
    writeln!(output, "network   {}, {} parameters", format_networks(model), model.num_params())?;
    if let Some(embedding) = &architecture.embedding {
        writeln!(
            output,
            "  inputs  {}, with {} numeric embeddings of {} knots and {} categorical embeddings",
            architecture.inputs, embedding.curves, embedding.knots, embedding.words
        )?;
    }
    for layer in &architecture.layers {
        let name = Printable(&layer.name).to_string();
        writeln!(output, "  {name:7} {} units, {}", layer.width, layer.activation)?;
    }
    Ok(())
}

fn write_settings(output: &mut impl Write, choices: &Choices) -> io::Result<()> {
    let network_kind = match choices.effort {
        Some(effort) => format!("effort {}", get_variant_name(effort)),
        None => "a plain network".into(),
    };
    writeln!(
        output,
        "settings  {network_kind}, on {} rows in batches of {}",
        choices.rows, choices.batch_size
    )?;
    writeln!(
        output,
        "  {}, learning rate {:.3e}, {} schedule",
        get_variant_name(choices.optimizer),
        choices.learning_rate,
        get_variant_name(choices.schedule)
    )?;
    writeln!(
        output,
        "  weight decay {:.3}, dropout {:.3}, label smoothing {:.3}",
        choices.weight_decay, choices.hidden_dropout, choices.label_smoothing
    )
}

fn write_history(output: &mut impl Write, model: &Classifier) -> io::Result<()> {
    let history = model.history();
    let epoch_count = history.epochs.len();
    writeln!(
        output,
        "training  kept {} of {epoch_count}: {}",
        format_kept_epochs(model),
        history.stop
    )?;
    writeln!(output, "  temperature {:.3}", model.temperature())
}

fn write_provenance(
    output: &mut impl Write,
    model: &Classifier,
    provenance: &Provenance,
) -> io::Result<()> {
    let Provenance { version, seed, class_weights, row_count, data_hash, .. } = provenance;
    writeln!(output, "origin    Klassa {}, seed {seed}, {row_count} rows", Printable(version))?;
    writeln!(output, "  data hash {}", Printable(data_hash))?;
    let Some(class_weights) = class_weights else {
        return writeln!(output, "  class weights equal");
    };
    let entries: Vec<_> = model
        .classes()
        .iter()
        .zip(class_weights)
        .map(|(class, weight)| format!("{class}={weight:.4}"))
        .collect();
    writeln!(output, "  class weights {}", Printable(&entries.join(", ")))
}

/// Returns the name that a config file uses for the enum value `variant`.
fn get_variant_name(variant: impl Serialize) -> String {
    let value = json!(variant);
    value.get("name").unwrap_or(&value).as_str().unwrap_or("").to_owned()
}
