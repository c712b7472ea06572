//! The rules of `rewrites/`.

mod builtin;
mod file;
mod pattern;
mod tally;
mod term;

pub use builtin::Builtin;
pub use pattern::{Condition, Equation};
pub use tally::{Event, Tally};
pub use term::{Op, Term, hidden_inputs};

use crate::files::{self, FileError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

macro_rules! families {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../rewrites/", $name, ".toml")))),*] };
}

static EMBEDDED: LazyLock<Arc<Vec<Rule>>> = LazyLock::new(|| {
    let mut rules = Vec::new();
    for (family, text) in families!("exec", "m0", "merge", "schedule", "spill", "values") {
        file::parse(family, text, &mut rules).expect("built with the crate");
    }
    Arc::new(rules)
});

#[derive(Debug, thiserror::Error)]
pub enum RuleError {
    #[error("no rule or family is named {0}")]
    Unknown(String),
    #[error("{0} holds no rule file (*.toml)")]
    NoFiles(PathBuf),
    #[error(transparent)]
    File(#[from] FileError),
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    /// The name of its file.
    pub family: String,
    /// Its side conditions, as written.
    pub when: Vec<String>,
    /// All that its file says of it.
    pub definition: String,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Builtin { builtin: Builtin, max_gap: u8 },
    Equation(Equation),
}

/// The embedded rules by default.
#[derive(Clone, Debug)]
pub struct RuleSet {
    rules: Arc<Vec<Rule>>,
    /// The names of rules and families that have been removed.
    removed: Vec<String>,
}

impl Default for RuleSet {
    fn default() -> RuleSet {
        RuleSet { rules: EMBEDDED.clone(), removed: Vec::new() }
    }
}

impl RuleSet {
    /// Reads each `.toml` file in the folder as a family.
    pub fn from_dir(folder: &Path) -> Result<RuleSet, RuleError> {
        let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = entries.map_err(|cause| FileError::Read(folder.into(), cause))?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")));
        paths.sort();
        let mut rules = Vec::new();
        for path in &paths {
            let family = path.file_stem().unwrap_or_default().to_string_lossy();
            files::parse_settings(path, |text| file::parse(&family, text, &mut rules))?;
        }
        if paths.is_empty() {
            return Err(RuleError::NoFiles(folder.into()));
        }
        Ok(RuleSet { rules: Arc::new(rules), removed: Vec::new() })
    }

    /// Removes a rule, a family, or with `all` everything.
    pub fn disable(&mut self, name: &str) -> Result<(), RuleError> {
        let is = |other: &str| other.eq_ignore_ascii_case(name.trim());
        let (gone, kept): (Vec<Rule>, _) =
            self.rules.iter().cloned().partition(|rule| is("all") || is(&rule.name) || is(&rule.family));
        if gone.is_empty() && !is("all") && !self.removed.iter().any(|removed| is(removed)) {
            return Err(RuleError::Unknown(name.into()));
        }
        self.removed.extend(gone.into_iter().flat_map(|rule| [rule.name, rule.family]));
        self.rules = Arc::new(kept);
        Ok(())
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }
}
