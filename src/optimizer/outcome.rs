//! What became of a function.

use crate::cost::Metrics;
use crate::machine::{BlockId, Function};
use crate::rules::{Event, Tally};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Why a function is left as LLVM made it.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case", tag = "reason", content = "detail")]
pub enum LeftAlone {
    #[error("no candidate was better")]
    NoGain,
    #[error("optimization is off")]
    Off,
    #[error("unsupported: {0}")]
    Unsupported(String),
    #[error("the validator refused the result: {0}")]
    Refused(String),
    #[error("the search failed: {0}")]
    Failed(String),
}

/// One use of a rule, or one near miss.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Note {
    pub block: BlockId,
    pub rule: String,
    /// The instructions concerned, as they stood in the input.
    pub code: Vec<String>,
    /// The side conditions that held.
    pub conditions: Vec<String>,
    /// For a near miss, the side condition that did not.
    pub blocked_by: Option<String>,
    /// In the units of [`crate::cost::Weights`].
    pub saved: f64,
}

impl Note {
    pub(super) fn of_events(original: &Function, tally: &Tally) -> Vec<Note> {
        let Some(events) = &tally.events else { return Vec::new() };
        let by_origin: BTreeMap<_, _> = original.instrs().map(|instr| (instr.origin, instr)).collect();
        let note = |event: &Event| {
            let rule = &tally.rules.rules()[event.rule];
            let blocked_by = event.result.err().map(String::from);
            Note {
                block: event.block,
                rule: rule.name.clone(),
                code: event.instrs.iter().filter_map(|&id| by_origin.get(&Some(id))).map(ToString::to_string).collect(),
                conditions: rule.when.iter().filter(|_| blocked_by.is_none()).cloned().collect(),
                blocked_by,
                saved: event.result.unwrap_or(0.0).clamp(0.0, 1e6),
            }
        };
        events.iter().map(note).collect()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub before: Metrics,
    /// Equals `before` when the function is left alone.
    pub after: Metrics,
    /// Whether the metrics are of final code, after all of LLVM's later passes.
    pub measured_final: bool,
    /// The new code, which the validator has proved.
    pub code: Option<Function>,
    pub left_alone: Option<LeftAlone>,
    /// The first candidate that the validator or LLVM refused, even if another was taken.
    pub setback: Option<String>,
    /// How often each rule was used in `code`.
    pub rules: BTreeMap<String, u32>,
    pub notes: Vec<Note>,
    /// With exact effort: for each block with a merge candidate, how many accesses a better choice
    /// might still remove from `code`. Zero is a proof.
    pub slack: BTreeMap<BlockId, u32>,
}
