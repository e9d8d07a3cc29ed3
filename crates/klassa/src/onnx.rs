//! ONNX export.

mod builder;
mod calendar;
mod categories;
mod comparisons;
mod count_tables;
mod decision;
mod encoder;
mod export;
mod network;
mod proto;
mod smooth_clip;
