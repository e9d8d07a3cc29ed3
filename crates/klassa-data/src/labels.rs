//! Conversion of labels to class indices.

mod class_names;

use std::{borrow::Cow, fmt::Display, hash::Hash};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use ndarray::{ArrayBase, Data, Ix1};

use crate::{
    error::{Error, Result, quote_text},
    features::{FeatureData, Features},
    parse::{cell, missing},
    table::{DeclaredType, Table},
    vocabulary::{Frequency, Vocabulary},
};

/// The maximum number of classes. The size of a confusion matrix is quadratic in it.
pub const MAX_CLASS_COUNT: usize = 10_000;

/// The class of each row.
#[derive(Clone, Debug, PartialEq)]
pub struct Labels {
    column_name: Option<String>,
    classes: Vocabulary,
    indices: Vec<u32>,
    /// The distinct labels as they were written, and each row's index in them.
    spellings: Vec<String>,
    spelling_indices: Vec<u32>,
    is_case_sensitive: bool,
    has_integer_type: bool,
    is_forced_categorical: bool,
}

impl Labels {
    /// Returns the distinct labels, sorted numerically if all are numbers and otherwise alphabetically.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// Returns, for each row, the index of its label in [`Labels::classes`].
    pub fn indices(&self) -> &[u32] {
        &self.indices
    }

    /// Returns the name of the source column.
    pub fn column(&self) -> Option<&str> {
        self.column_name.as_deref()
    }

    /// Creates labels from distinct `names` and each row's index in them. A name that no row has is still
    /// a class. With `are_integers`, they are treated like labels of an integer type.
    pub fn from_indices(names: Vec<String>, indices: Vec<u32>, are_integers: bool) -> Result<Self> {
        if names.len() > MAX_CLASS_COUNT {
            let message = format!(
                "more than {MAX_CLASS_COUNT} different labels; the target must be categorical"
            );
            return Err(Error::new("labels", message));
        }
        if let Some(row) = indices.iter().position(|&index| index as usize >= names.len()) {
            return Err(create_row_error(row, "the label is missing"));
        }
        Ok(Self {
            has_integer_type: are_integers,
            ..Self::from_spellings(names, indices, false, create_row_error)?
        })
    }

    /// Sets the name of the source column, which a model records as its target.
    #[must_use]
    pub fn with_column(self, name: impl Into<String>) -> Self {
        Self { column_name: Some(name.into()), ..self }
    }

    pub(crate) fn from_column(table: &Table, column: usize) -> Result<Self> {
        let values = (0..table.rows()).map(|row| table.columns[column].get_value(row));
        let labels =
            Self::index_labels(values, table.options.is_case_sensitive, |row, message| {
                table.create_cell_error(row, column, message)
            })?;
        let is_forced_categorical =
            table.columns[column].declared_type == DeclaredType::ForcedCategorical;
        Ok(Self { column_name: Some(table.names[column].clone()), is_forced_categorical, ..labels })
    }

    /// Returns the distinct labels as they were written, and each row's index in them.
    pub(crate) fn get_spellings(&self) -> (&[String], &[u32]) {
        (&self.spellings, &self.spelling_indices)
    }

    pub(crate) fn without_column_name(self) -> Self {
        Self { column_name: None, ..self }
    }

    /// Returns the labels of `rows`, with only the classes that occur in them.
    pub(crate) fn select_rows(&self, rows: &[usize]) -> Result<Self> {
        let values = rows.iter().map(|&row| &self.spellings[self.spelling_indices[row] as usize]);
        let labels = Self::index_labels(values, self.is_case_sensitive, create_row_error)?;
        let (column_name, is_forced_categorical) =
            (self.column_name.clone(), self.is_forced_categorical);
        Ok(Self { column_name, is_forced_categorical, ..labels })
    }

    fn from_values<'a, T: Label + 'a>(
        values: impl Iterator<Item = &'a T>,
    ) -> Result<Cow<'static, Self>> {
        let labels = Self::index_labels(values, false, create_row_error)?;
        Ok(Cow::Owned(Self { has_integer_type: T::INTEGER, ..labels }))
    }

    /// Finds the classes of `values`. `create_error` receives a row index and a message.
    fn index_labels<T: Hash + Eq + Display>(
        values: impl Iterator<Item = T>,
        is_case_sensitive: bool,
        create_error: impl Fn(usize, &str) -> Error,
    ) -> Result<Self> {
        let mut distinct_values = IndexSet::<T, RandomState>::default();
        let mut indices = Vec::with_capacity(values.size_hint().0);
        for value in values {
            let (index, _) = distinct_values.insert_full(value);
            if index == MAX_CLASS_COUNT {
                let message = format!(
                    "more than {MAX_CLASS_COUNT} different labels; the target must be categorical"
                );
                return Err(create_error(indices.len(), &message));
            }
            indices.push(index as u32);
        }
        let spellings = distinct_values.iter().map(T::to_string).collect();
        Self::from_spellings(spellings, indices, is_case_sensitive, create_error)
    }

    /// Finds the classes of the distinct `spellings`, given each row's index in them.
    fn from_spellings(
        spellings: Vec<String>,
        indices: Vec<u32>,
        is_case_sensitive: bool,
        create_error: impl Fn(usize, &str) -> Error,
    ) -> Result<Self> {
        if let Some(missing_index) = find_missing_label(&spellings) {
            let row = indices.iter().take_while(|&&index| index as usize != missing_index).count();
            let message =
                format!("the label is missing ({})", quote_text(&spellings[missing_index]));
            return Err(create_error(row, &message));
        }
        let frequencies = count_spellings(&spellings, &indices);
        let classes: Vocabulary =
            class_names::select_class_names(frequencies, is_case_sensitive, |_| false).into();
        let class_indices: Vec<_> =
            spellings.iter().map(|spelling| classes.find(spelling).unwrap_or(0)).collect();
        Ok(Self {
            column_name: None,
            classes,
            indices: indices.iter().map(|&index| class_indices[index as usize]).collect(),
            spellings,
            spelling_indices: indices,
            is_case_sensitive,
            has_integer_type: false,
            is_forced_categorical: false,
        })
    }
}

fn count_spellings(spellings: &[String], spelling_indices: &[u32]) -> Vec<Frequency> {
    let mut counts = vec![0; spellings.len()];
    spelling_indices.iter().for_each(|&index| counts[index as usize] += 1);
    let create_frequency = |(value, count): (&String, usize)| {
        let mut frequency = Frequency { value: value.clone(), ..Frequency::default() };
        frequency.add_rows(0, count, 0.0);
        frequency
    };
    spellings.iter().zip(counts).map(create_frequency).collect()
}

/// Returns the index of the first of `labels` that is a missing value. `NA` is a missing value
/// among numbers or booleans, and a class among other text.
fn find_missing_label(labels: &[String]) -> Option<usize> {
    let parse_label = |label: &String| {
        cell::parse_number(label).or(label.to_lowercase().parse::<bool>().ok().map(f64::from))
    };
    let numbers: Option<Vec<_>> = labels.iter().map(parse_label).collect();
    let numbers = numbers.filter(|numbers| numbers.iter().any(|number| !number.is_nan()));
    (0..labels.len()).find(|&index| {
        missing::is_null_token(labels[index].trim())
            || numbers.as_ref().is_some_and(|numbers| numbers[index].is_nan())
    })
}

fn create_row_error(row: usize, message: &str) -> Error {
    Error::new(format_args!("row {row}"), message)
}

/// Methods of [`Labels`] for the other Klassa crates. `klassa` does not re-export this trait.
pub trait LabelsInternals {
    /// Returns whether the labels were Rust integers, which may be interpreted as class indices.
    fn has_integer_type(&self) -> bool;

    /// Returns whether the user declared the label column categorical.
    fn is_forced_categorical(&self) -> bool;

    /// Returns the classes to train on. Unlike [`Labels::classes`], they keep spellings apart that
    /// differ in letter case and in the distribution of `features`.
    fn select_classes(&self, features: &Features<'_>) -> Vec<String>;

    /// Returns each spelling that `classes` merges into a class of another name, with that name.
    fn list_merged_spellings(&self, classes: &Vocabulary) -> Vec<(String, String)>;

    /// Returns each row's index in `known_classes`, and the classes that are not in it. The indices
    /// of those unknown classes continue from `known_classes.len()`.
    fn map_to_classes(&self, known_classes: &Vocabulary) -> (Vec<u32>, Vec<String>);
}

impl LabelsInternals for Labels {
    fn has_integer_type(&self) -> bool {
        self.has_integer_type
    }

    fn is_forced_categorical(&self) -> bool {
        self.is_forced_categorical
    }

    fn select_classes(&self, features: &Features<'_>) -> Vec<String> {
        let list_rows = |spelling: &Frequency| {
            let is_spelled = |&row: &usize| {
                self.spellings[self.spelling_indices[row] as usize] == spelling.value
            };
            (0..features.row_count().min(self.indices.len())).filter(is_spelled).collect()
        };
        let are_separable = |group: &[Frequency]| {
            class_names::differ_in_features(
                features,
                &group.iter().map(list_rows).collect::<Vec<_>>(),
            )
        };
        let is_case_sensitive = self.is_case_sensitive
            || matches!(&features.0, FeatureData::Table(table) if table.options.is_case_sensitive);
        let frequencies = count_spellings(&self.spellings, &self.spelling_indices);
        class_names::select_class_names(frequencies, is_case_sensitive, are_separable)
    }

    fn list_merged_spellings(&self, classes: &Vocabulary) -> Vec<(String, String)> {
        let find_merge = |spelling: &String| {
            let class = &classes[classes.find(spelling)? as usize];
            (class != spelling).then(|| (spelling.clone(), class.clone()))
        };
        self.spellings.iter().filter_map(find_merge).collect()
    }

    fn map_to_classes(&self, known_classes: &Vocabulary) -> (Vec<u32>, Vec<String>) {
        let mut unknown_classes = IndexSet::<u32, RandomState>::default();
        // Unknown classes are numbered in the order of `self.classes`.
        let find_own_class = |spelling: &String| self.classes.find(spelling).unwrap_or(0);
        let unknown_spellings =
            self.spellings.iter().filter(|text| known_classes.find(text).is_none());
        unknown_classes.extend(unknown_spellings.map(find_own_class));
        unknown_classes.sort_unstable();
        let map_spelling = |spelling: &String| {
            known_classes.find(spelling).unwrap_or_else(|| {
                (known_classes.len() + unknown_classes.insert_full(find_own_class(spelling)).0)
                    as u32
            })
        };
        let class_indices: Vec<_> = self.spellings.iter().map(map_spelling).collect();
        (
            self.spelling_indices.iter().map(|&index| class_indices[index as usize]).collect(),
            unknown_classes.iter().map(|&class| self.classes[class as usize].clone()).collect(),
        )
    }
}

/// A class label: an integer, a boolean, a string, or a user-defined type.
pub trait Label: Hash + Eq + Display {
    /// Whether values of this type may be interpreted as class indices.
    const INTEGER: bool = false;
}

macro_rules! impl_integer_label {
    ($($integer:ty)*) => {$(
        impl Label for $integer {
            const INTEGER: bool = true;
        }
    )*};
}
impl_integer_label!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);
impl Label for bool {}
impl Label for char {}
impl Label for &str {}
impl Label for String {}

/// One label for each row: [`Labels`], or a slice, array, vector or `ndarray` of [`Label`]s.
pub trait AsLabels {
    /// Validates the labels and converts them to class indices.
    fn as_labels(&self) -> Result<Cow<'_, Labels>>;
}

impl AsLabels for Labels {
    fn as_labels(&self) -> Result<Cow<'_, Labels>> {
        Ok(Cow::Borrowed(self))
    }
}

impl<T: Label> AsLabels for [T] {
    fn as_labels(&self) -> Result<Cow<'_, Labels>> {
        Labels::from_values(self.iter())
    }
}

impl<T: Label, const ROW_COUNT: usize> AsLabels for [T; ROW_COUNT] {
    fn as_labels(&self) -> Result<Cow<'_, Labels>> {
        self[..].as_labels()
    }
}

impl<T: Label> AsLabels for Vec<T> {
    fn as_labels(&self) -> Result<Cow<'_, Labels>> {
        self[..].as_labels()
    }
}

impl<S: Data<Elem: Label>> AsLabels for ArrayBase<S, Ix1> {
    fn as_labels(&self) -> Result<Cow<'_, Labels>> {
        Labels::from_values(self.iter())
    }
}

impl<T: AsLabels + ?Sized> AsLabels for &T {
    fn as_labels(&self) -> Result<Cow<'_, Labels>> {
        T::as_labels(self)
    }
}
