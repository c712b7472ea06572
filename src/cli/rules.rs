//! `wavesat rules check`

use super::print;
use anyhow::{Result, ensure};
use std::path::PathBuf;
use wavesat::evidence::Trial;
use wavesat::interpret::counterexample;
use wavesat::optimizer::Options;
use wavesat::report::{Table, printable};
use wavesat::rules::{Kind, RuleSet};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Test each rule of a folder on random instances
    Check {
        folder: PathBuf,
        /// How many generated functions to optimize with the rules
        #[arg(long, value_name = "N", default_value_t = 500)]
        functions: u32,
    },
}

pub fn run(Command::Check { folder, functions }: Command) -> Result<()> {
    super::use_threads(None)?;
    let options = Options { rules: RuleSet::from_dir(&folder)?, ..Options::default() };
    let trial = Trial::of_seeds(0..functions.into(), &options);
    let (mut table, mut wrong) = (Table::new(["rule", "uses", "random instances"]), Vec::new());
    for rule in options.rules.rules() {
        let verdict = match &rule.kind {
            Kind::Builtin { .. } => "built in".into(),
            Kind::Equation(equation) => {
                counterexample(equation).inspect(|_| wrong.push(rule.name.as_str())).unwrap_or("equal".into())
            }
        };
        table.push([
            rule.name.as_str().into(),
            trial.rules.get(&rule.name).copied().unwrap_or(0).into(),
            verdict.as_str().into(),
        ]);
    }
    let (all, unproved) = (trial.candidates, trial.unproved.len());
    print(format!(
        "{}{all} results for generated functions: {} wrong, {unproved} right but not proved\n",
        table.text(),
        trial.wrong.len()
    ))?;
    trial.wrong.iter().take(3).try_for_each(|(cause, _)| print(printable(cause) + "\n"))?;
    ensure!(wrong.is_empty(), "the two sides differ in {}", wrong.join(", "));
    ensure!(trial.wrong.is_empty(), "the rules change what some functions do");
    Ok(())
}
