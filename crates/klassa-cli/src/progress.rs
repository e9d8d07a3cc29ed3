//! Training progress on standard error.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use klassa::{Epoch, Printable};

use crate::output::print_diagnostic;

pub struct TrainingProgress {
    bar: ProgressBar,
    is_verbose: bool,
}

impl TrainingProgress {
    /// Shows the progress bar. With `is_verbose`, each epoch also prints its monitors.
    pub fn start(is_verbose: bool) -> Result<Self> {
        let style =
            ProgressStyle::with_template("{elapsed:>4} {bar:24} epoch {pos}/{len}  {wide_msg}")?;
        let bar = ProgressBar::new(1).with_message("reading").with_style(style);
        bar.tick();
        Ok(Self { bar, is_verbose })
    }

    pub fn show_epoch(&self, epoch: &Epoch) {
        if self.bar.position() == 0 && epoch.number > 1 {
            self.print_line(format!("resumed from the checkpoint of epoch {}", epoch.number - 1));
        }
        if self.is_verbose {
            let monitors: String = epoch
                .monitors()
                .iter()
                .map(|(name, value)| format!("  {} {value:.4}", Printable(name)))
                .collect();
            self.print_line(format!("epoch {}{monitors}", epoch.number));
        }
        self.bar.set_length(epoch.most_epochs as u64);
        self.bar.set_position(epoch.number as u64);
        let (split_name, monitors) =
            epoch.valid.as_ref().map_or(("training", &epoch.train), |valid| ("validation", valid));
        self.bar.set_message(format!(
            "{split_name} loss {:.4}, accuracy {:.4}",
            monitors.loss, monitors.acc
        ));
    }

    pub fn clear_bar(&self) {
        self.bar.finish_and_clear();
    }

    pub fn print_line(&self, line: String) {
        self.bar.suspend(|| print_diagnostic(line));
    }
}
