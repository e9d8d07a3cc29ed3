//! Parsing of cell text into numbers, quantities, dates, durations and normalised values.

pub mod boolean;
pub mod cell;
pub mod date;
pub mod decimal;
pub mod duration;
pub mod missing;
pub mod quantity;
