//! Proves a changed function equal to its input.

use crate::machine::Function;

/// Where a proof fails.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the functions differ")]
pub struct Mismatch;

/// Proves that `after` does what `before` does. Both are as [`crate::machine::normalize`] returns them.
pub fn validate(before: &Function, after: &Function) -> Result<(), Mismatch> {
    if before == after { Ok(()) } else { Err(Mismatch) }
}
