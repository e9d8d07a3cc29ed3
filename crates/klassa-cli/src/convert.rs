//! The `export` and `import` subcommands.

use std::{path::PathBuf, slice};

use anyhow::Result;
use klassa::{Activation, Classifier, Printable};

use crate::output::{check_model_path, check_output_path, print_diagnostic, write_bytes};

/// Export a model to ONNX, including its encoding of raw columns
#[derive(clap::Args)]
#[command(after_help = "Example:\n  klassa export people.klassa -o people.onnx")]
pub struct ExportArgs {
    /// Model file
    model: PathBuf,
    /// Output path; `-` is standard output
    #[arg(short, long, value_name = "FILE.onnx")]
    output: PathBuf,
}

pub fn export_model(args: &ExportArgs) -> Result<()> {
    check_output_path(&args.output, slice::from_ref(&args.model))?;
    let model = Classifier::load(&args.model)?;
    write_bytes(&args.output, &model.to_onnx_bytes()?)?;
    for (name, description) in model.describe_onnx_inputs() {
        print_diagnostic(format_args!(
            "note: input \"{}\": {}",
            Printable(&name),
            Printable(&description)
        ));
    }
    Ok(())
}

/// Import a model from the state dict of a stack of PyTorch linear layers
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  klassa import net.safetensors --activation tanh --classes no,yes -o net.klassa"
)]
pub struct ImportArgs {
    /// Safetensors file
    weights: PathBuf,
    /// Activation between the layers, such as relu or tanh
    #[arg(long, value_name = "NAME")]
    activation: Activation,
    /// Class name of each output, in order [default: 0,1,…]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', allow_hyphen_values = true)]
    classes: Option<Vec<String>>,
    /// Output path of the model
    #[arg(short, long, value_name = "MODEL", default_value = "model.klassa")]
    output: PathBuf,
}

pub fn import_model(args: ImportArgs) -> Result<()> {
    check_model_path(&args.output, slice::from_ref(&args.weights))?;
    let mut model = Classifier::from_pytorch(&args.weights, args.activation)?;
    if let Some(classes) = args.classes {
        model = model.with_classes(classes)?;
    }
    write_bytes(&args.output, &model.to_bytes()?)?;
    print_diagnostic(format_args!("saved {} to {}", model.architecture(), args.output.display()));
    print_diagnostic(
        "note: LIBSVM indices count from 0, unless a file shows otherwise or --index-base is given",
    );
    Ok(())
}
