//! CSV and Parquet reading, and end-to-end runs of `klassa predict`.

use std::{fmt::Write, fs, path::Path, process::Command, sync::Arc};

use anyhow::{Context, Result, ensure};
use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use klassa::{Dataset, Table};
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};
use serde_json::json;

use crate::{
    BenchContext,
    comparison::{Candidate, Comparison},
    shape::Shape,
};

pub fn time_file_processing(context: &BenchContext) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let mut comparison = Comparison::new(context, "ms for a file");
    let [input_path, parquet_path, model_path, output_path] =
        ["in.csv", "in.parquet", "model", "out.csv"].map(|name| directory.path().join(name));
    for (shape_name, row_count) in [("small", 1_000_000), ("medium", 1_000_000), ("medium", 1)] {
        let shape = Shape::parse(shape_name)?.remove(0);
        fs::write(&input_path, generate_csv(&shape, 2000)?)?;
        let data = Dataset::from_csv(&input_path, "y")?;
        shape.build_mlp().epochs(1).fit(&data.x, &data.y)?.save(&model_path)?;
        fs::write(&input_path, generate_csv(&shape, row_count)?)?;

        let case = json!({ "shape": shape, "input": input_path, "output": output_path });
        let description = format!("{row_count} rows of {} numbers", shape.layers[0]);
        if row_count > 1 {
            write_parquet(&Table::from_csv(&input_path)?, &parquet_path)?;
            let formats = [
                ("CSV", &input_path, &["polars"]),
                ("Parquet", &parquet_path, &["polars_parquet"]),
            ];
            for (format_name, path, peer_names) in formats {
                let read_table = || Ok(Table::from_csv(path)?);
                let mut candidates = vec![Candidate::from_iteration("Table::from_csv", read_table)];
                let read_case = json!({ "shape": shape, "input": path });
                candidates.extend(context.peers.create_candidates(peer_names, read_case));
                comparison.run_case(
                    &format!("reading {format_name}, {description}"),
                    1e3,
                    candidates,
                )?;
            }
        }
        let mut candidates = vec![Candidate::from_iteration("klassa predict", || {
            run_predict_command(&context.args.command, &model_path, &input_path, &output_path)
        })];
        if row_count > 1 {
            candidates.extend(context.peers.create_candidates(&["polars_onnxruntime"], case));
        }
        let case_name = format!("{} model, file to file, {description}", shape.name);
        comparison.run_case(&case_name, 1e3, candidates)?;
    }
    Ok(())
}

fn run_predict_command(
    executable_path: &Path,
    model_path: &Path,
    input_path: &Path,
    output_path: &Path,
) -> Result<()> {
    let mut command = Command::new(executable_path);
    command.arg("predict").args([model_path, input_path]).arg("-o").arg(output_path);
    let status = command.status().with_context(|| {
        format!("cannot run {}: build it or set --command", executable_path.display())
    })?;
    ensure!(status.success(), "klassa predict failed with {status}");
    Ok(())
}

/// Writes the columns of [`generate_csv`] with the defaults of pandas: Snappy and dictionaries.
fn write_parquet(table: &Table, path: &Path) -> Result<()> {
    let convert_column = |name: &String| -> Result<(String, ArrayRef)> {
        let cells = table.column(name)?;
        let values: ArrayRef = match name.as_str() {
            "y" => Arc::new(Int64Array::from(
                cells.map(|cell| cell.parse()).collect::<Result<Vec<i64>, _>>()?,
            )),
            _ => Arc::new(Float64Array::from(
                cells.map(|cell| cell.parse()).collect::<Result<Vec<f64>, _>>()?,
            )),
        };
        Ok((name.clone(), values))
    };
    let batch = RecordBatch::try_from_iter(
        table.names().iter().map(convert_column).collect::<Result<Vec<_>>>()?,
    )?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer =
        ArrowWriter::try_new(fs::File::create(path)?, batch.schema(), Some(properties))?;
    writer.write(&batch)?;
    writer.close()?;
    Ok(())
}

fn generate_csv(shape: &Shape, row_count: usize) -> Result<String> {
    let ((x, y), column_count) = (shape.generate_data(row_count), shape.layers[0]);
    let mut csv = (0..column_count).map(|index| format!("x{index},")).collect::<String>() + "y\n";
    for (row, label) in x.chunks(column_count).zip(y) {
        row.iter().try_for_each(|value| write!(csv, "{value:.4},"))?;
        writeln!(csv, "{label}")?;
    }
    Ok(csv)
}
