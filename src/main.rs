mod cli;

use std::process::ExitCode;

// The search makes many small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let worker = std::thread::Builder::new().stack_size(wavesat::driver::STACK_BYTES).spawn(cli::main);
    // Where address space is limited, the ordinary stack has to do.
    worker.map_or_else(|_| cli::main(), |worker| worker.join().unwrap_or(ExitCode::FAILURE))
}
