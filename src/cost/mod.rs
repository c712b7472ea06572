//! What code costs on a processor: occupancy steps, estimated cycles, and weights from `cost/`.

mod class;
mod cycles;
mod file;
mod metrics;
mod occupancy;
mod pipeline;
mod pseudo;
mod target;
mod usage;
mod waits;

pub use file::{CostError, Costs};
pub use metrics::{Metrics, measure, memory_instrs};
pub use occupancy::Occupancy;
pub use target::{Target, Weights};
pub use usage::Usage;
