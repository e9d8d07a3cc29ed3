//! Delimited text: dialect detection, tokenizing and parsing.

mod delimiter;
mod dialect;
mod header;
mod preamble;
mod reader;
mod record;
mod repeated_header;
mod stray_quote;
mod tokenizer;

pub(super) use self::{dialect::Dialect, reader::parse_block, tokenizer::find_last_row_end};
