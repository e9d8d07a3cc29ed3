//! Arbitrary worksheet XML must produce finite encoded features or an error. It is wrapped in a valid
//! archive, because the checksums would reject every mutated workbook.

#![no_main]

use std::io::{Cursor, Write};

use zip::{ZipWriter, result::ZipResult, write::SimpleFileOptions};

const PARTS: [(&str, &str); 4] = [
    (
        "_rels/.rels",
        r#"<Relationships><Relationship Id="rId1" Target="xl/workbook.xml"
        Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"/>
        </Relationships>"#,
    ),
    (
        "xl/workbook.xml",
        r#"<workbook><sheets><sheet name="a" sheetId="1" r:id="rId1"/></sheets></workbook>"#,
    ),
    (
        "xl/_rels/workbook.xml.rels",
        r#"<Relationships><Relationship Id="rId1" Target="worksheets/sheet1.xml"
        Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"/>
        </Relationships>"#,
    ),
    // The styles are general, percentage, timestamp and duration.
    (
        "xl/styles.xml",
        r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="10"/><xf numFmtId="22"/>
        <xf numFmtId="46"/></cellXfs></styleSheet>"#,
    ),
];

fn create_workbook(rows_xml: &[u8]) -> ZipResult<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in PARTS {
        archive.start_file(name, SimpleFileOptions::default())?;
        archive.write_all(xml.as_bytes())?;
    }
    archive.start_file("xl/worksheets/sheet1.xml", SimpleFileOptions::default())?;
    archive
        .write_all(&[b"<worksheet><sheetData>", rows_xml, b"</sheetData></worksheet>"].concat())?;
    Ok(archive.finish()?.into_inner())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = klassa_fuzz::check_file(&create_workbook(bytes).unwrap());
});
