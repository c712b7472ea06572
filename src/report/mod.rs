//! Compares code before and after, and lays the figures out for people and programs.

mod metric;
mod table;

pub use metric::Metric;
pub use table::{Cell, Table, printable};
