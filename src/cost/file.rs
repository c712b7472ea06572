//! Reads the files of `cost/`, and a user's changes to them.

use super::target::{SgprStep, Target, VgprFile, Weights};
use crate::files::{self, Fault, FileError};
use crate::machine::TIMING_MODELS;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU32};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use toml::Spanned;

const VERSION: u32 = 1;
const MAX_ANCESTORS: usize = 32;

const EMBEDDED: [&str; 8] = [
    include_str!("../../cost/weights.toml"),
    include_str!("../../cost/gfx803.toml"),
    include_str!("../../cost/gfx900.toml"),
    include_str!("../../cost/gfx90a.toml"),
    include_str!("../../cost/gfx942.toml"),
    include_str!("../../cost/gfx1030.toml"),
    include_str!("../../cost/gfx1100.toml"),
    include_str!("../../cost/gfx1201.toml"),
];

static DEFAULTS: LazyLock<Vec<File>> =
    LazyLock::new(|| EMBEDDED.iter().map(|text| File::parse(text).expect("built with the crate")).collect());

#[derive(Debug, thiserror::Error)]
pub enum CostError {
    #[error("unknown processor {cpu}; the known ones are {}", known.join(", "))]
    UnknownCpu { cpu: String, known: Vec<String> },
    #[error(transparent)]
    File(#[from] FileError),
}

/// The known processors: the embedded files of `cost/`, and what a user's file changes.
#[derive(Clone, Debug, Default)]
pub struct Costs {
    changes: Option<Arc<File>>,
}

impl Costs {
    /// The embedded costs, with every value that the file gives in place of theirs.
    pub fn with_file(path: &Path) -> Result<Costs, CostError> {
        Ok(files::parse_settings(path, Costs::with_text)?)
    }

    fn with_text(text: &str) -> Result<Costs, Fault> {
        let file = Arc::new(File::parse(text)?);
        let costs = Costs { changes: Some(file.clone()) };
        for name in file.processors.keys() {
            costs.resolve(name.get_ref()).map_err(|message| Fault::at(name, message))?;
        }
        Ok(costs)
    }

    pub fn target(&self, cpu: &str) -> Result<Target, CostError> {
        self.resolve(cpu).map_err(|_| CostError::UnknownCpu { cpu: cpu.into(), known: self.processors() })
    }

    /// The names of the known processors, oldest first.
    pub fn processors(&self) -> Vec<String> {
        let mut names: Vec<_> =
            self.files().flat_map(|file| file.processors.keys()).map(|name| name.get_ref().clone()).collect();
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        names.dedup();
        names
    }

    /// The user's file comes first.
    fn files(&self) -> impl Iterator<Item = &File> {
        self.changes.as_deref().into_iter().chain(DEFAULTS.iter())
    }

    /// All that is said of a processor and its ancestors, the most binding first.
    fn lineage(&self, cpu: &str) -> Result<Vec<&Processor>, String> {
        let mut lineage = Vec::new();
        let mut name = cpu;
        for _ in 0..MAX_ANCESTORS {
            let entries: Vec<_> = self.files().filter_map(|file| file.processors.get(name)).collect();
            if entries.is_empty() {
                return Err(format!("{cpu} inherits from {name}, which is no known processor"));
            }
            lineage.extend(&entries);
            match entries.iter().find_map(|entry| entry.inherits.as_deref()) {
                Some(parent) => name = parent,
                None => return Ok(lineage),
            }
        }
        Err(format!("the ancestors of {cpu} form a circle, or number more than {MAX_ANCESTORS}"))
    }

    fn resolve(&self, cpu: &str) -> Result<Target, String> {
        let lineage = self.lineage(cpu)?;
        let weights: Vec<_> =
            lineage.iter().map(|entry| &entry.weights).chain(self.files().map(|file| &file.weights)).collect();
        macro_rules! first {
            ($tables:ident.$field:ident) => {
                $tables
                    .iter()
                    .find_map(|table| table.$field.clone())
                    .ok_or_else(|| format!("{cpu} needs `{}`, or `inherits`", stringify!($field)))?
            };
        }
        Ok(Target {
            weights: Weights {
                latency: first!(weights.latency).0,
                instruction: first!(weights.instruction).0,
                size: first!(weights.size).0,
                memory: first!(weights.memory).0,
                m0: first!(weights.m0).0,
                scratch: first!(weights.scratch).0,
                occupancy: first!(weights.occupancy).0,
            },
            timing_model: first!(lineage.timing).0,
            max_waves: first!(lineage.max_waves).get().into(),
            simds: first!(lineage.simds).get().into(),
            lds_bytes: first!(lineage.lds_bytes).get(),
            barriers: first!(lineage.barriers).get().into(),
            wave32: lineage.iter().find_map(|entry| entry.wave32),
            wave64: first!(lineage.wave64),
            sgprs: first!(lineage.sgprs).get().into(),
            sgpr_steps: first!(lineage.sgpr_steps),
            agprs: first!(lineage.agprs),
            copy_dwords: first!(lineage.copy_dwords).get(),
            spill_dwords: first!(lineage.spill_dwords).get(),
            scalar_spills: lineage.iter().find_map(|entry| entry.scalar_spills).unwrap_or(false),
        })
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Spanned<u32>,
    #[serde(default)]
    weights: SomeWeights,
    #[serde(default)]
    processors: BTreeMap<Spanned<String>, Processor>,
}

impl File {
    fn parse(text: &str) -> Result<File, Fault> {
        let file: File = toml::from_str(text)?;
        match *file.version.get_ref() {
            VERSION => Ok(file),
            other => Err(Fault::at(
                &file.version,
                format!("this wavesat reads cost files of version {VERSION}, not {other}"),
            )),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Processor {
    inherits: Option<String>,
    timing: Option<TimingModel>,
    max_waves: Option<NonZeroU8>,
    simds: Option<NonZeroU8>,
    lds_bytes: Option<NonZeroU32>,
    barriers: Option<NonZeroU8>,
    wave32: Option<VgprFile>,
    wave64: Option<VgprFile>,
    sgprs: Option<NonZeroU8>,
    sgpr_steps: Option<Vec<SgprStep>>,
    agprs: Option<bool>,
    copy_dwords: Option<NonZeroU8>,
    spill_dwords: Option<NonZeroU8>,
    scalar_spills: Option<bool>,
    #[serde(default)]
    weights: SomeWeights,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct SomeWeights {
    latency: Option<Weight>,
    instruction: Option<Weight>,
    size: Option<Weight>,
    memory: Option<Weight>,
    m0: Option<Weight>,
    scratch: Option<Weight>,
    occupancy: Option<Weight>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "f64")]
struct Weight(f64);

impl TryFrom<f64> for Weight {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Weight, Self::Error> {
        (0.0..=1e6).contains(&value).then_some(Weight(value)).ok_or("a weight must lie between 0 and 1000000")
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct TimingModel(usize);

impl TryFrom<String> for TimingModel {
    type Error = String;

    fn try_from(name: String) -> Result<TimingModel, String> {
        let unknown = || format!("unknown timing model {name}; the known ones are {}", TIMING_MODELS.join(", "));
        TIMING_MODELS.iter().position(|&model| model == name).map(TimingModel).ok_or_else(unknown)
    }
}
