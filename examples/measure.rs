//! Prints the cost model's figures for each function of a file, as lines of JSON:
//! `cargo run --example measure -- FILE CPU`. `early` is the estimate where wavesat meets the
//! function, and `final` is measured after LLVM's later passes.

use wavesat::bridge::Llc;
use wavesat::cost::{Costs, measure};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, file, cpu, for_llc @ ..] = &arguments[..] else { return Err("usage: measure FILE CPU".into()) };
    let target = Costs::default().target(cpu)?;
    Llc::new(file.as_ref(), cpu, "/dev/null".as_ref()).args(for_llc).run(|function, compiler| {
        let function = function.expect("a readable function");
        let finished = compiler.final_code(None).expect("LLVM's own code compiles");
        let (early, last) = (measure(&function, &target), measure(&finished, &target));
        println!("{}", serde_json::json!({ "name": function.name, "early": early, "final": last }));
    })?;
    Ok(())
}
