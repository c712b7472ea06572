//! A stored run: for each processor a folder, with each module's code, listings and record.
//!
//! The record is written last, and names all that the result depends on. So a run can be killed at any
//! point, and runs of different modules merge by copying.

use super::modules::files_below;
use super::{CorpusError, Listing, Module};
use crate::bridge::Llc;
use crate::driver::{Format, FunctionStats, Job, Settings, optimize_guarded};
use crate::files::{self, Stored};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const RECORD: &str = "record.json";
const LISTINGS: &str = "listings.json";
/// A function of more instructions gets no listing.
const MAX_LISTED: usize = 2000;

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Record {
    pub module: String,
    pub cpu: String,
    pub wavesat: String,
    pub llvm: String,
    pub settings: Settings,
    pub llc_args: Vec<String>,
    /// A digest of the input and of all the above, with the contents of rule and cost files.
    pub key: String,
    /// Why the module did not compile, if it did not.
    pub error: Option<String>,
    pub functions: Vec<FunctionStats>,
}

impl Stored for Record {
    const FORMAT: &'static str = "wavesat-record";
    const VERSION: u32 = 1;
}

/// The changed functions of one module, each by name, before and after.
#[derive(Default, Serialize, Deserialize)]
pub struct Listings {
    pub functions: Vec<(String, Listing, Listing)>,
}

impl Stored for Listings {
    const FORMAT: &'static str = "wavesat-listings";
    const VERSION: u32 = 1;
}

/// Adds modules to a run.
pub struct Runner {
    folder: PathBuf,
    job: Job,
    blank: Record,
}

impl Runner {
    pub fn new(
        folder: &Path,
        cpus: &[String],
        settings: &Settings,
        llc_args: &[String],
    ) -> Result<Runner, CorpusError> {
        let job = settings.job("", llc_args)?;
        cpus.iter().try_for_each(|cpu| Job { cpu: cpu.clone(), ..job.clone() }.check())?;
        files::create_folder(folder)?;
        let (wavesat, llvm) = (env!("CARGO_PKG_VERSION").to_owned(), Llc::version()?);
        let key = files::digest(format!("{wavesat} {llvm} {llc_args:?} {}", settings.fingerprint()?));
        let (module, cpu, settings, llc_args) = (String::new(), String::new(), settings.clone(), llc_args.to_vec());
        let blank = Record { module, cpu, wavesat, llvm, settings, llc_args, key, error: None, functions: Vec::new() };
        Ok(Runner { folder: folder.into(), job, blank })
    }

    /// The module's record, and whether it had to be made. Only a fault of the run's folder is an error.
    pub fn add(&self, module: &Module) -> Result<(Record, bool), CorpusError> {
        let stem = self.folder.join(&module.cpu).join(&module.name);
        let input = files::read(&module.path).map(files::digest).unwrap_or_default();
        let key = files::digest(format!("{} {} {input}", self.blank.key, module.cpu));
        let is_whole = ["s", LISTINGS].iter().all(|part| beside(&stem, part).exists());
        if let Some(done) =
            Record::load(&beside(&stem, RECORD)).ok().filter(|it| it.key == key && it.error.is_none() && is_whole)
        {
            return Ok((done, false));
        }
        let (job, mut listings) = (Job { cpu: module.cpu.clone(), ..self.job.clone() }, Listings::default());
        let compiled = job.compile_with(&module.path, Format::Assembly, |function, compiler| {
            let outcome = optimize_guarded(function, &job.options, Some(compiler));
            let listed = outcome.code.iter().filter(|code| code.instrs().count() <= MAX_LISTED);
            listings
                .functions
                .extend(listed.map(|code| (function.name.clone(), Listing::new(function), Listing::new(code))));
            outcome
        });
        let mut record =
            Record { module: module.name.display().to_string(), cpu: module.cpu.clone(), key, ..self.blank.clone() };
        files::create_folder(stem.parent().expect("it lies in the run"))?;
        // No old record may stand beside new code, nor old code beside an error.
        [RECORD, "s", LISTINGS].iter().for_each(|part| _ = std::fs::remove_file(beside(&stem, part)));
        match compiled {
            Ok(compiled) => {
                files::write(&beside(&stem, "s"), compiled.code)?;
                files::write(&beside(&stem, LISTINGS), listings.to_compact_json())?;
                record.functions = compiled.functions;
            }
            Err(cause) => record.error = Some(cause.to_string()),
        }
        record.save(&beside(&stem, RECORD))?;
        Ok((record, true))
    }
}

fn beside(stem: &Path, part: &str) -> PathBuf {
    let mut path = stem.as_os_str().to_owned();
    path.push(format!(".{part}"));
    path.into()
}

/// The records of a run, by processor and module, each with the path that its files share.
pub struct Run(pub Vec<(PathBuf, Record)>);

impl Run {
    pub fn load(folder: &Path) -> Result<Run, CorpusError> {
        let paths =
            files_below(folder)?.into_iter().filter(|path| path.to_string_lossy().ends_with(&format!(".{RECORD}")));
        let load = |path: PathBuf| Ok((path.with_extension("").with_extension(""), Record::load(&path)?));
        let records: Vec<_> =
            paths.collect::<Vec<_>>().into_par_iter().map(load).collect::<Result<_, CorpusError>>()?;
        if records.is_empty() { Err(CorpusError::NoRecords(folder.into())) } else { Ok(Run(records)) }
    }

    pub fn listings(stem: &Path) -> Result<Listings, CorpusError> {
        Ok(Listings::load(&beside(stem, LISTINGS))?)
    }

    /// Copies the run that was loaded from `from` into another.
    pub fn copy(&self, from: &Path, to: &Path) -> Result<(), CorpusError> {
        for (stem, _) in &self.0 {
            let target = to.join(stem.strip_prefix(from).unwrap_or(stem));
            files::create_folder(target.parent().unwrap_or(to))?;
            for part in ["s", LISTINGS, RECORD].into_iter().filter(|part| beside(stem, part).exists()) {
                files::write(&beside(&target, part), files::read(&beside(stem, part))?)?;
            }
        }
        Ok(())
    }
}
