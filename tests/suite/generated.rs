//! Seeded property tests. `examples/evidence.rs` runs the same on many more functions.

use wavesat::evidence::{Fault, Trial, generate, inject_faults};
use wavesat::interpret::counterexample;
use wavesat::optimizer::{Effort, Options, unproved_candidates};
use wavesat::rules::{Kind, RuleSet};

#[test]
fn generated_functions_keep_their_meaning() {
    for (effort, first_match, seeds) in
        [(Effort::Full, false, 0..1000), (Effort::Exact, false, 1000..1400), (Effort::Full, true, 1400..1800)]
    {
        let trial = Trial::of_seeds(seeds, &Options { effort, first_match, ..Options::default() });
        assert!(trial.wrong.is_empty() && trial.candidates > 200, "{trial:#?}");
        assert!(trial.unproved.len() <= 2, "{:#?}", trial.unproved);
    }
}

#[test]
fn the_validator_refuses_every_fault_that_matters() {
    let mut seen = Vec::new();
    for seed in 0..300 {
        let before = generate(seed);
        for candidate in unproved_candidates(&before, &Options::default()).iter().take(1) {
            for verdict in inject_faults(&before, &candidate.code, seed).iter().filter(|verdict| verdict.matters) {
                assert!(verdict.is_refused, "function {seed}: {verdict:?}");
                seen.push(verdict.fault);
            }
        }
    }
    // The optimizer leaves generated functions no lanes to get wrong.
    assert!(Fault::ALL.iter().all(|fault| seen.contains(fault) || *fault == Fault::WrongLane), "{seen:?}");
}

#[test]
fn every_equation_holds_on_random_values() {
    for rule in RuleSet::default().rules() {
        if let Kind::Equation(equation) = &rule.kind {
            assert_eq!(counterexample(equation), None, "{}", rule.name);
        }
    }
}
