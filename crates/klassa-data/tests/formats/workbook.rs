//! The sheets, layouts and cell formats of `.xlsx` workbooks.

use klassa_data::DataFile;
use rust_xlsxwriter::{Format, Formula, Workbook, XlsxError};

use crate::{assert_error_contains, create_file, decode_lines, read_lines};

#[test]
fn cell_formats_decide_the_text_of_numbers() -> Result<(), XlsxError> {
    let cases = [
        (0.089, "0.0%", "8.9%"),
        (0.25, "0.0\\ %", "25%"),
        (0.25, "0%\" of total\"", "25%"),
        (25.0, "0\"%\"", "25"),
        (25.0, "0\\%", "25"),
        (501.0, "00000", "00501"),
        (1234.5, "\"$\"#,##0.00", "1234.5"),
        (43_890.0, "d/m/yy", "2020-02-29"),
        (43_890.75, "yyyy-mm-dd hh:mm", "2020-02-29 18:00:00"),
        (0.5, "hh:mm", "12:00:00"),
        (1.5, "[h]:mm", "36:00:00"),
    ];
    for (value, format_code, expected) in cases {
        let mut workbook = Workbook::new();
        let format = Format::new().set_num_format(format_code);
        let sheet = workbook.add_worksheet().write_row(0, 0, ["v", "x"])?;
        sheet.write_with_format(1, 0, value, &format)?.write(1, 1, 1)?;
        let lines = decode_lines(workbook.save_to_buffer()?).unwrap();
        assert_eq!(lines[1], format!("{expected}|1"), "{format_code}");
    }
    Ok(())
}

#[test]
fn table_may_have_a_title_and_an_offset() -> Result<(), XlsxError> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet().write(0, 1, "Report")?.write_row(2, 1, ["x", "y", "z"])?;
    sheet.write(3, 1, 1.5)?.write(3, 2, "a,\n\"b\"")?.write(3, 3, true)?;
    sheet.write(4, 1, 2)?.write(4, 2, Formula::new("=1/0").set_result("#DIV/0!"))?;
    let file = create_file(workbook.save_to_buffer()?);
    let lines = read_lines(&DataFile::new(&file)).unwrap();
    assert_eq!(lines, ["x|y|z", "1.5|a,\n\"b\"|true", "2|#DIV/0!|"]);
    let chunk = DataFile::new(&file).rows().unwrap();
    assert_eq!([chunk.line(0), chunk.line(1)], [4, 5]);
    Ok(())
}

#[test]
fn sheet_is_selected_by_name_or_position() -> Result<(), XlsxError> {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().set_name("Empty")?;
    for (name, value) in [("Hidden", 1), ("Train", 2), ("Test", 3)] {
        let sheet = workbook.add_worksheet().set_name(name)?.set_hidden(name == "Hidden");
        sheet.write(0, 0, "x")?.write(1, 0, value)?;
    }
    let file = create_file(workbook.save_to_buffer()?);
    let read_sheet = |sheet| read_lines(&DataFile::new(&file).sheet(sheet));
    assert_eq!(read_lines(&DataFile::new(&file)).unwrap(), ["x", "2"]);
    assert_eq!(read_sheet("test").unwrap(), ["x", "3"]);
    assert_eq!(read_sheet("2").unwrap(), ["x", "1"]);
    assert_error_contains(read_sheet("Empty"), "the worksheet is empty");
    assert_error_contains(read_sheet("5"), "the sheets are \"Empty\", \"Hidden\", \"Train\"");
    Ok(())
}
