//! Compares code before and after, and lays the figures out for people and programs.

mod html;
mod metric;
mod summary;
mod table;

pub use html::page;
pub use metric::Metric;
pub use summary::{Pair, Summary};
pub use table::{Cell, Table, printable};
