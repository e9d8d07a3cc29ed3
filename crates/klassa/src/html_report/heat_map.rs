//! The confusion matrix as a heat map.

use klassa_metrics::Report;
use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::{
    svg::{ACCENT_COLOR, Canvas, DrawResult, FONT, NEUTRAL_COLOR, PRIMARY_COLOR, render_svg},
    text::truncate_text,
};

/// Maximum class count for which every class has an axis label.
const MAX_LABELED_CLASS_COUNT: usize = 40;

/// Maximum class count for which the cells are large enough to show their counts.
const MAX_ANNOTATED_CLASS_COUNT: usize = 15;

/// Maximum number of off-diagonal cells. The cells with the largest counts are drawn.
const MAX_CELL_COUNT: usize = 10_000;

/// Renders the confusion matrix. Opacity encodes each count as a fraction of its true class.
pub fn render_heat_map(report: &Report) -> String {
    let heat_map = HeatMap::new(report);
    let (start, end) = (heat_map.margin, heat_map.margin + heat_map.grid_size);
    render_svg(((end + 2) as u32, (end + 2) as u32), |canvas| {
        heat_map.draw_axis_labels(canvas)?;
        let diagonal_cells = (0..report.classes.len())
            .map(|class| (class, class, report.confusion.row(class)[class]))
            .filter(|&(.., count)| count > 0.0);
        let off_diagonal_cells = report.confusion.most_confused().into_iter().take(MAX_CELL_COUNT);
        for (true_class, predicted_class, count) in diagonal_cells.chain(off_diagonal_cells) {
            heat_map.draw_cell(canvas, true_class, predicted_class, count)?;
        }
        canvas.draw(&Rectangle::new([(start, start), (end, end)], NEUTRAL_COLOR))
    })
}

/// The layout of a heat map, in pixels. Both axes have the same layout.
struct HeatMap<'a> {
    report: &'a Report,
    /// The index and the truncated name of each labeled class.
    axis_labels: Vec<(usize, String)>,
    margin: i32,
    grid_size: i32,
}

impl<'a> HeatMap<'a> {
    fn new(report: &'a Report) -> Self {
        let class_count = report.classes.len();
        let (label_stride, max_label_length) = match class_count {
            ..=MAX_LABELED_CLASS_COUNT => (1, 18),
            _ => (class_count.div_ceil(25), 12),
        };
        let axis_labels: Vec<_> = (report.classes.iter().enumerate().step_by(label_stride))
            .map(|(class, name)| (class, truncate_text(name, max_label_length)))
            .collect();
        let label_length = axis_labels.iter().map(|(_, label)| label.chars().count()).max();
        let margin = 36 + 7 * label_length.unwrap_or(0) as i32;
        let max_grid_size = if class_count > MAX_ANNOTATED_CLASS_COUNT { 700 } else { 520 };
        Self {
            report,
            axis_labels,
            margin,
            grid_size: (class_count as i32 * 70).min(max_grid_size),
        }
    }

    fn get_cell_start(&self, class: usize) -> i32 {
        let class_count = self.report.classes.len() as i64;
        self.margin + (class as i64 * i64::from(self.grid_size) / class_count) as i32
    }

    fn get_cell_center(&self, class: usize) -> i32 {
        (self.get_cell_start(class) + self.get_cell_start(class + 1)) / 2
    }

    fn draw_axis_labels(&self, canvas: &Canvas<'_>) -> DrawResult {
        let grid_center = self.margin + self.grid_size / 2;
        let title_style = create_text_style(HPos::Center, &NEUTRAL_COLOR);
        canvas.draw_text("predicted", &title_style, (grid_center, 10))?;
        let rotated_title_style = title_style.transform(FontTransform::Rotate270);
        canvas.draw_text("true", &rotated_title_style, (10, grid_center))?;
        let row_style = create_text_style(HPos::Right, &BLACK);
        let column_style =
            create_text_style(HPos::Left, &BLACK).transform(FontTransform::Rotate270);
        for (class, label) in &self.axis_labels {
            let cell_center = self.get_cell_center(*class);
            canvas.draw_text(label, &row_style, (self.margin - 6, cell_center))?;
            canvas.draw_text(label, &column_style, (cell_center, self.margin - 6))?;
        }
        Ok(())
    }

    fn draw_cell(
        &self,
        canvas: &Canvas<'_>,
        true_class: usize,
        predicted_class: usize,
        count: f64,
    ) -> DrawResult {
        // The square root keeps small fractions visible.
        let opacity = 0.1 + 0.9 * (count / self.report.support[true_class]).sqrt();
        let color = if true_class == predicted_class { PRIMARY_COLOR } else { ACCENT_COLOR };
        let [(left, right), (top, bottom)] = [predicted_class, true_class].map(|class| {
            let start = self.get_cell_start(class);
            (start, self.get_cell_start(class + 1).max(start + 1))
        });
        canvas
            .draw(&Rectangle::new([(left, top), (right, bottom)], color.mix(opacity).filled()))?;
        if self.report.classes.len() > MAX_ANNOTATED_CLASS_COUNT {
            return Ok(());
        }
        let precision = if count.fract() == 0.0 || count >= 100.0 { 0 } else { 2 };
        let style = create_text_style(HPos::Center, if opacity > 0.7 { &WHITE } else { &BLACK });
        let center = (self.get_cell_center(predicted_class), self.get_cell_center(true_class));
        canvas.draw_text(&format!("{count:.precision$}"), &style, center)
    }
}

fn create_text_style(alignment: HPos, color: &'static RGBColor) -> TextStyle<'static> {
    TextStyle::from(FONT).color(color).pos(Pos::new(alignment, VPos::Center))
}
