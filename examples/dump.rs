//! Prints the functions of a file as wavesat sees them: `cargo run --example dump -- FILE CPU`.

use wavesat::bridge::Llc;
use wavesat::machine::normalize;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, file, cpu] = &arguments[..] else { return Err("usage: dump FILE CPU".into()) };
    for function in Llc::read_functions(file.as_ref(), cpu, &[])? {
        print!("{}", normalize(&function));
    }
    Ok(())
}
