//! `wavesat tune`

use super::{print, warn};
use anyhow::{Result, ensure};
use rayon::prelude::*;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use wavesat::corpus::{Profile, Tuning, find_modules, tune};
use wavesat::driver::Settings;
use wavesat::files::Stored;
use wavesat::optimizer::Objective;
use wavesat::report::{Pair, Summary};

#[derive(clap::Args)]
pub struct Args {
    /// A folder of .ll and .bc files
    folder: PathBuf,
    /// The processor, such as gfx900 or gfx1100
    #[arg(long, value_name = "CPU")]
    mcpu: String,
    /// The file for `wavesat opt --profile`
    #[arg(short, long, value_name = "PROFILE")]
    output: PathBuf,
    /// How often each module may be compiled; 12 tries everything
    #[arg(long, value_name = "N", default_value = "8")]
    budget: NonZeroUsize,
    /// What makes one result better than another
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    objective: Objective,
    /// How many modules to work on at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

pub fn run(args: Args) -> Result<()> {
    super::use_threads(args.jobs)?;
    let job = Settings::default().job(&args.mcpu, &[])?;
    job.check()?;
    let modules = find_modules(&args.folder, std::slice::from_ref(&job.cpu))?;
    super::check_output(&args.output, modules.iter().map(|module| &module.path))?;
    let bar = super::progress(modules.len());
    let one = |module| {
        let tuning = tune(module, args.objective, args.budget.get()).inspect_err(|cause| bar.suspend(|| warn(cause)));
        bar.inc(1);
        tuning.ok()
    };
    let tunings: Vec<Tuning> = modules.par_iter().with_max_len(1).filter_map(one).collect();
    bar.finish_and_clear();
    let (failed, gains) =
        (modules.len() - tunings.len(), tunings.iter().flat_map(|it| it.gains.iter().map(|gain| (&it.module, gain))));
    ensure!(!tunings.is_empty(), "no module compiled");
    let pairs: Vec<Pair> = gains.map(|(name, &(before, after))| Pair { name: name.clone(), before, after }).collect();
    Profile::new(&job.cpu, tunings)?.save(&args.output)?;
    print(format!(
        "Default options before, tuned after; cycles are estimates\n{}",
        Summary::new(&pairs).table().text()
    ))?;
    ensure!(failed == 0, "{failed} of {} modules did not compile, and are not in the profile", modules.len());
    Ok(())
}
