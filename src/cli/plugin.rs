//! `wavesat plugin`, and `wavesat serve`, which the plugin starts.

use super::{print, warn};
use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::{env, io};
use wavesat::bridge;
use wavesat::driver::{FunctionStats, Greedy, Settings, optimize_guarded};
use wavesat::optimizer::{Effort, Options};

const VARIABLE: &str = "WAVESAT_OPTIONS";

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true, args_override_self = true)]
struct ServerArgs {
    /// Print a line for each function
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    settings: Settings,
}

pub fn print_path() -> Result<()> {
    let path = bridge::install_plugin(&env::current_exe()?)
        .context("cannot install the plugin in the cache folder; set XDG_CACHE_HOME to a writable one")?;
    print([path.as_os_str().as_encoded_bytes(), b"\n"].concat())
}

pub fn serve() -> Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (options, verbose) = match read_options() {
        Ok(chosen) => chosen,
        Err(cause) => {
            return Ok(bridge::serve(socket, {
                // The warning waits for a function, as the compiler may end this process at any other time.
                let mut cause = Some(cause);
                move |_, _| {
                    cause.take().into_iter().for_each(|cause| warn(format!("{VARIABLE}: {cause}; LLVM's code is kept")))
                }
            })?);
        }
    };
    Ok(bridge::serve(socket, |function, compiler| {
        let stats = match function {
            Ok(function) => FunctionStats::new(&function.name, optimize_guarded(&function, &options, Some(compiler))),
            Err((name, cause)) => FunctionStats::unreadable(&name, cause),
        };
        match (stats.warning(), &stats.left_alone) {
            (Some(warning), _) => warn(warning),
            _ if !verbose => {}
            (_, Some(reason)) => super::tell(&stats.name, reason),
            (_, None) => {
                super::tell(&stats.name, format!("{} -> {} instructions", stats.before.instrs, stats.after.instrs))
            }
        }
    })?)
}

fn read_options() -> Result<(Options, bool)> {
    let text = env::var_os(VARIABLE).unwrap_or_default();
    let words = shlex::split(&text.to_string_lossy()).context("a quote is not closed")?;
    let ServerArgs { verbose, mut settings } = ServerArgs::try_parse_from(words)
        .map_err(|error| anyhow!("{}", error.to_string().lines().next().unwrap_or_default().replace("error: ", "")))?;
    ensure!(settings.greedy == Greedy::On, "--greedy off changes LLVM's pipeline, so only wavesat opt takes it");
    settings.effort.get_or_insert(Effort::Quick);
    Ok((settings.options()?, verbose))
}
