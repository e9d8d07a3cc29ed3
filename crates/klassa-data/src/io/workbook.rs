//! Converting a worksheet of an `.xlsx` workbook to CSV text.
//!
//! A sheet has the same titles, empty rows and optional header as an exported CSV file, so it is
//! parsed as one.

use std::{fs::File, io::BufReader};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use super::{data_file::DataFile, input::Input};
use crate::{Decimal, Result, error::quote_text, parse::duration};

const FORMAT_NAME: &str = "xlsx";

/// The maximum product of the row count and the column count of a sheet.
const MAX_CELL_COUNT: usize = 500_000_000;

/// A worksheet as comma-separated text.
pub(super) struct SheetText {
    pub text: String,
    /// For each cell with line breaks: the line on which its row starts, and the number of line
    /// breaks in cells up to and including it.
    line_breaks: Vec<(u64, u64)>,
}

/// The cells of a sheet, in rows that end at their last non-empty cell.
#[derive(Default)]
struct RaggedRows {
    text: String,
    /// The end offset in `text` and the cell count of each row.
    row_ends: Vec<(usize, usize)>,
    first_column: Option<usize>,
    line_breaks: Vec<(u64, u64)>,
}

/// Reads the sheet that `file` selects, and records its name in `input`.
pub(super) fn read_sheet(file: &DataFile, input: &mut Input) -> Result<SheetText> {
    let reader = BufReader::new(input.open_file()?);
    let mut workbook = input.catch_decode_failure(FORMAT_NAME, || {
        Xlsx::new(reader).map_err(|error| match error {
            XlsxError::FileNotFound(_) => {
                "the zip archive is not a workbook; extract its files".into()
            }
            error => error.to_string(),
        })
    })?;
    let decimal = file.cell_options.decimal.unwrap_or(Decimal::Point);
    for name in list_candidate_sheets(&workbook, file.sheet.as_deref(), input)? {
        let rows =
            input.catch_decode_failure(FORMAT_NAME, || read_rows(&mut workbook, &name, decimal))?;
        if rows.first_column.is_some() {
            input.sheet_name = Some(name);
            return rows.into_sheet_text(input);
        }
    }
    Err(input.create_error("the worksheet is empty"))
}

/// Returns the name of the selected sheet or, with no selection, those of all visible ones.
fn list_candidate_sheets(
    workbook: &Xlsx<BufReader<File>>,
    selection: Option<&str>,
    input: &Input,
) -> Result<Vec<String>> {
    let sheets: Vec<_> = workbook
        .sheets_metadata()
        .iter()
        .filter(|sheet| sheet.typ == SheetType::WorkSheet)
        .collect();
    let Some(selection) = selection else {
        let visible_sheets = sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
        return Ok(visible_sheets.map(|sheet| sheet.name.clone()).collect());
    };
    let find_by_position = || sheets.get(selection.parse::<usize>().ok()?.checked_sub(1)?);
    match sheets
        .iter()
        .find(|sheet| sheet.name.to_lowercase() == selection.to_lowercase())
        .or_else(find_by_position)
    {
        Some(sheet) => Ok(vec![sheet.name.clone()]),
        None => {
            let names: Vec<_> = sheets.iter().map(|sheet| quote_text(&sheet.name)).collect();
            Err(input.create_error(format!(
                "no sheet named {}; the sheets are {}",
                quote_text(selection),
                names.join(", ")
            )))
        }
    }
}

fn read_rows(
    workbook: &mut Xlsx<BufReader<File>>,
    name: &str,
    decimal: Decimal,
) -> Result<RaggedRows, XlsxError> {
    let (mut reader, mut rows) = (workbook.worksheet_cells_reader(name)?, RaggedRows::default());
    while let Some((cell, style_index)) = reader.next_cell_with_style_id()? {
        let number_format =
            reader.styles().get(style_index).and_then(|style| style.number_format.as_ref());
        let format_code = number_format.map_or("", |format| &format.format_code);
        let (text, (row, column)) =
            (format_cell(cell.get_value(), format_code, decimal), cell.get_position());
        if !text.is_empty() && !rows.push_cell(row as usize, column as usize, &text) {
            return Err(XlsxError::Unexpected("a cell is out of order or out of range"));
        }
    }
    Ok(rows)
}

impl RaggedRows {
    /// Appends a cell. Returns `false` if it precedes the previous one or is beyond Excel's limits.
    fn push_cell(&mut self, row: usize, column: usize, text: &str) -> bool {
        if row + 1 < self.row_ends.len() || row >= 1 << 20 || column >= 1 << 14 {
            return false;
        }
        self.row_ends.resize(row + 1, (self.text.len(), 0));
        let cell_count = self.row_ends[row].1;
        if column < cell_count {
            return false;
        }
        self.text.extend(std::iter::repeat_n(',', column - cell_count.saturating_sub(1)));
        if text.contains([',', '"', '\n', '\r']) {
            let text = text.replace("\r\n", "\n").replace('\r', "\n");
            self.record_line_breaks(row, text.matches('\n').count() as u64);
            self.text += &format!("\"{}\"", text.replace('"', "\"\""));
        } else {
            self.text += text;
        }
        self.row_ends[row] = (self.text.len(), column + 1);
        self.first_column = Some(self.first_column.map_or(column, |first| first.min(column)));
        true
    }

    fn record_line_breaks(&mut self, row: usize, count: u64) {
        let previous_total = self.line_breaks.last().map_or(0, |&(_, total)| total);
        self.line_breaks.extend(
            (count > 0).then_some((row as u64 + 1 + previous_total, previous_total + count)),
        );
    }

    /// Drops the leading empty columns, and pads all rows to one length.
    fn into_sheet_text(self, input: &Input) -> Result<SheetText> {
        let column_count =
            self.row_ends.iter().map(|&(_, cell_count)| cell_count).max().unwrap_or(0);
        if column_count * self.row_ends.len() > MAX_CELL_COUNT {
            return Err(
                input.create_error(format!("the sheet has more than {MAX_CELL_COUNT} cells"))
            );
        }
        let (mut text, mut start) = (String::with_capacity(self.text.len()), 0);
        for (end, cell_count) in self.row_ends {
            if cell_count > 0 {
                text += &self.text[start + self.first_column.unwrap_or(0)..end];
                text.extend(std::iter::repeat_n(',', column_count - cell_count));
            }
            text.push('\n');
            start = end;
        }
        Ok(SheetText { text, line_breaks: self.line_breaks })
    }
}

impl SheetText {
    /// Returns a function from the line on which a row starts to its number in the sheet.
    pub fn create_row_mapper(&mut self) -> impl Fn(u64) -> u64 + Send + Sync + use<> {
        let line_breaks = std::mem::take(&mut self.line_breaks);
        move |line_number| {
            let preceding_count = line_breaks.partition_point(|&(line, _)| line < line_number);
            line_number - preceding_count.checked_sub(1).map_or(0, |index| line_breaks[index].1)
        }
    }
}

/// Returns the text of a cell. Its `format_code` shows a percentage or a code with leading zeros.
fn format_cell(value: &DataRef<'_>, format_code: &str, decimal: Decimal) -> String {
    let number = match value {
        DataRef::Int(number) => *number as f64,
        DataRef::Float(number) => *number,
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            return text.clone();
        }
        DataRef::SharedString(text) => return (*text).into(),
        DataRef::Bool(value) => return value.to_string(),
        DataRef::DateTime(time) => return format_time(time),
        DataRef::Error(error) => return error.to_string(),
        DataRef::Empty => return String::new(),
    };
    let text = if is_percent_format(format_code) {
        // Shifting the exponent avoids the rounding error of a multiplication.
        format!("{}%", format!("{number}e2").parse().unwrap_or(number))
    } else if number.fract() == 0.0 && format_code.bytes().all(|byte| byte == b'0') {
        format!("{number:0width$}", width = format_code.len().min(32))
    } else {
        number.to_string()
    };
    if decimal == Decimal::Comma { text.replace('.', ",") } else { text }
}

/// Returns whether `format_code` has a percent sign that is neither quoted nor escaped.
fn is_percent_format(format_code: &str) -> bool {
    let mut unquoted_parts = format_code.split('"').step_by(2);
    unquoted_parts.any(|part| {
        part.match_indices('%').any(|(offset, _)| !part[..offset].ends_with(['\\', '_', '*']))
    })
}

fn format_time(time: &ExcelDateTime) -> String {
    let is_duration = time.is_duration() || time.as_f64() < 1.0;
    match time.as_datetime().filter(|_| !is_duration) {
        Some(timestamp) if time.as_f64().fract() == 0.0 => timestamp.date().to_string(),
        Some(timestamp) => timestamp.to_string(),
        None => duration::format_duration((time.as_f64() * 86_400_000.0).round() / 1000.0),
    }
}
