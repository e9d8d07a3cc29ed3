//! The codes that tell how the value of a cell is interpreted. A code below 32 is the fractional digit
//! count of a number.

/// Added to the digit count of a number that was written with a decimal comma.
pub const COMMA: u8 = 32;
/// A number in its shortest representation, or NaN for an empty cell.
pub const SHORTEST: u8 = 64;
/// A number in the shortest representation of an `f32`.
pub const SHORTEST_F32: u8 = 65;
/// Days since the Unix epoch.
pub const DATE: u8 = 66;
/// Fractional days since the Unix epoch, in UTC.
pub const TIMESTAMP: u8 = 67;
/// A duration or a clock time in seconds. The next three codes each divide the unit by 1,000.
pub const SECONDS: u8 = 68;
/// An index into the text of the column.
pub(super) const TEXT: u8 = u8::MAX;
