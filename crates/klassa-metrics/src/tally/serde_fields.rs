//! Serde adapters for the tally fields whose default representation does not round-trip in JSON.

/// A confusion matrix as a list of `f64` rows.
pub mod confusion_rows {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use crate::confusion::Confusion;

    pub fn serialize<S: Serializer>(matrix: &Confusion, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(matrix.iter_rows())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Confusion, D::Error> {
        let rows = Vec::<Vec<f64>>::deserialize(deserializer)?;
        match rows.iter().find(|row| row.len() != rows.len()) {
            Some(row) => Err(de::Error::custom(format_args!(
                "`confusion` must be square, got {} rows and a row of length {}",
                rows.len(),
                row.len()
            ))),
            None => Ok(Confusion { class_count: rows.len(), cells: rows.concat() }),
        }
    }
}

/// A number that can be positive infinity, which JSON cannot represent.
pub mod infinity_as_null {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        value.is_finite().then_some(value).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        Ok(Option::deserialize(deserializer)?.unwrap_or(f64::INFINITY))
    }
}

/// `f32` values as IEEE 754 bit patterns, which preserve both infinities.
pub mod f32_bits {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(values: &[f32], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(values.iter().map(|value| value.to_bits()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<f32>, D::Error> {
        Ok(Vec::deserialize(deserializer)?.into_iter().map(f32::from_bits).collect())
    }
}
