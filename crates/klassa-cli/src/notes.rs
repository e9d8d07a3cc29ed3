//! Printing notes, with the flags that they suggest.

use klassa::{Dependence, Note, Notice, Printable};

use crate::output::print_diagnostic;

/// Describes `notice`, with any flag that changes what it reports.
pub fn describe_notice(notice: &Notice) -> Note {
    let has_case_variant =
        |(spelling, value): &(String, String)| spelling.to_lowercase() == value.to_lowercase();
    let advice = match notice {
        Notice::Streamed { .. } => "; --memory raises the limit",
        Notice::MergedSpellings { merges, .. } if merges.iter().any(has_case_variant) => {
            "; --case-sensitive keeps letter case"
        }
        Notice::DependentRows { random_fold_scores: Some(_), .. } => {
            "; --random-folds asks for those alone"
        }
        Notice::DependentRows { dependence: Dependence::Time, .. } => "; pass --time",
        Notice::DependentRows { .. } => "; pass --group",
        Notice::UnknownTrainingRows => "; pass --valid with new rows",
        _ => "",
    };
    Note::from_notice(notice, advice)
}

pub fn print_notes(notes: &[Note]) {
    notes
        .iter()
        .for_each(|note| print_diagnostic(format_args!("note: {}", Printable(&note.to_string()))));
}
