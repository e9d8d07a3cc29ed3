//! Deserializers for the scalar shorthands of a settings file: `"adam"` for `{ name = "adam" }`,
//! and `64` for `{ width = 64 }`.

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, Error},
};
use serde_json::{Value, json};

/// Deserializes a table, or a scalar that is its `name`.
pub fn deserialize_named<'de, D: Deserializer<'de>, T: Serialize + DeserializeOwned>(
    deserializer: D,
) -> Result<T, D::Error> {
    expand_shorthand(Value::deserialize(deserializer)?, "name")
}

/// Deserializes an optional list of layers. Each is a table, or a scalar that is its `width`.
pub fn deserialize_layers<'de, D: Deserializer<'de>, T: Serialize + DeserializeOwned>(
    deserializer: D,
) -> Result<Option<Vec<T>>, D::Error> {
    Option::<Vec<Value>>::deserialize(deserializer)?
        .map(|layers| layers.into_iter().map(|layer| expand_shorthand(layer, "width")).collect())
        .transpose()
}

/// Deserializes `input`, and treats a scalar as a table with the single entry `key`.
fn expand_shorthand<T: Serialize + DeserializeOwned, E: Error>(
    input: Value,
    key: &str,
) -> Result<T, E> {
    let input = if input.is_object() || input.is_null() { input } else { json!({ key: input }) };
    let value = T::deserialize(&input).map_err(E::custom)?;
    // Serde ignores unknown keys of unit variants, so they are detected by a round trip.
    let serialized = json!(value);
    match input.as_object().into_iter().flatten().find(|(key, _)| serialized.get(key).is_none()) {
        Some((unknown_key, _)) => Err(E::custom(format!("unknown field `{unknown_key}`"))),
        None => Ok(value),
    }
}
