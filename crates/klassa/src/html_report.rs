//! A report as a self-contained HTML page.

mod charts;
mod class_curves;
mod effect_chart;
mod findings;
mod heat_map;
mod operating_point;
mod page;
mod svg;
mod text;

pub use page::Page;
