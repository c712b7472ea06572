//! The rules of `rewrites/`.

use std::path::Path;

#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    #[error("no rule or family is named {0}")]
    Unknown(String),
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    /// The name of its file.
    pub family: String,
}

/// The embedded rules by default.
#[derive(Clone, Debug, Default)]
pub struct RuleSet {
    rules: Vec<Rule>,
}

impl RuleSet {
    pub fn from_dir(_folder: &Path) -> Result<RuleSet, RuleError> {
        Ok(RuleSet::default())
    }

    /// Removes a rule, a family, or with `all` everything.
    pub fn disable(&mut self, name: &str) -> Result<(), RuleError> {
        if name == "all" { Ok(()) } else { Err(RuleError::Unknown(name.into())) }
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }
}
