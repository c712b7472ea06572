//! Prints a function as wavesat sees it, then its first candidate or the first that the validator
//! refuses: `cargo run --example dump -- FILE CPU [FUNCTION]`.

use wavesat::bridge::Llc;
use wavesat::machine::normalize;
use wavesat::optimizer::{Options, unproved_candidates};
use wavesat::validate::validate;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, file, cpu, names @ ..] = &arguments[..] else { return Err("usage: dump FILE CPU [FUNCTION]".into()) };
    let functions = Llc::read_functions(file.as_ref(), cpu, &[])?;
    for function in functions.iter().filter(|function| names.is_empty() || names.contains(&function.name)) {
        let before = normalize(function);
        print!("{before}");
        let candidates = unproved_candidates(&before, &Options::default());
        let refused = candidates.iter().find(|candidate| validate(&before, &candidate.code).is_err());
        if let Some(candidate) = refused.or(candidates.first()) {
            println!("; {:?}\n{}", validate(&before, &candidate.code).map_err(|it| it.to_string()), candidate.code);
        }
    }
    Ok(())
}
