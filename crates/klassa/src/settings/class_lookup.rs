//! Finding the class that a setting names.

use klassa_data::Vocabulary;

use crate::error::{Error, Result};

/// Returns the index of the class `name`, which the setting `source` refers to.
pub(crate) fn find_class(classes: &Vocabulary, name: &str, source: &str) -> Result<usize> {
    const MAX_LISTED_CLASS_COUNT: usize = 12;
    classes.find(name).map(|index| index as usize).ok_or_else(|| {
        let listed_classes = &classes[..classes.len().min(MAX_LISTED_CLASS_COUNT)];
        let suffix = if listed_classes.len() < classes.len() { " and more" } else { "" };
        Error::Settings(format!("{source} names {name:?}, which is not a class; the classes are {listed_classes:?}{suffix}"))
    })
}
