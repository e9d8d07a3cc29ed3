//! The trials of a search as text.

use klassa::Trial;

/// The leaderboard has the selected trials, and at most this many others.
const MAX_UNSELECTED_COUNT: usize = 5;

fn format_widths(trial: &Trial) -> String {
    trial.widths.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
}

/// Formats a line that says how `trial` ended.
pub fn format_trial(trial: &Trial) -> String {
    let result = trial.log_loss.map_or("dropped".into(), |loss| format!("log-loss {loss:.4}"));
    format!(
        "trial {}: widths {}, {} epochs: {result}",
        trial.number,
        format_widths(trial),
        trial.epochs
    )
}

/// Formats the best of `trials` as a table, by ascending log-loss.
pub fn format_leaderboard(trials: &[Trial]) -> String {
    let mut rows: Vec<_> =
        trials.iter().filter_map(|trial| Some((trial.log_loss?, trial))).collect();
    if rows.is_empty() {
        return "note: there are no held-out rows to compare trials on, so nothing was searched"
            .into();
    }
    rows.sort_by(|left, right| left.0.total_cmp(&right.0));
    let selected_count = trials.iter().filter(|trial| trial.is_selected).count();
    let mut text = format!(
        "{} trials, {} trained on every fold, {selected_count} in the model (*)\n  trial  log-loss     widths  epochs       lr   decay  dropout  smoothing  input L1",
        trials.len(),
        rows.len()
    );
    let mut unselected_count = 0;
    for (log_loss, trial) in rows {
        unselected_count += usize::from(!trial.is_selected);
        if trial.is_selected || unselected_count <= MAX_UNSELECTED_COUNT {
            let Trial {
                number,
                epochs,
                learning_rate,
                weight_decay,
                hidden_dropout,
                label_smoothing,
                input_l1,
                ..
            } = trial;
            let (mark, widths) = (if trial.is_selected { '*' } else { ' ' }, format_widths(trial));
            text += &format!(
                "\n{mark}{number:6}{log_loss:10.4}{widths:>11}{epochs:8}{learning_rate:9.4}{weight_decay:8.3}{hidden_dropout:9.2}{label_smoothing:11.3}{input_l1:10.5}"
            );
        }
    }
    text
}
