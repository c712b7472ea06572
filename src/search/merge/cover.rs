//! Exact cover by SAT: choose disjoint groups of accesses so that the fewest accesses remain.

use batsat::{BasicSolver, Lit, SolverInterface, lbool};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

/// The solver's steps for one problem, unless there is a deadline.
const STEPS: u64 = 200_000;

pub struct Cover {
    pub accesses: usize,
    /// The sets of accesses that one instruction could replace.
    pub groups: Vec<Vec<usize>>,
}

pub struct Solution {
    /// Positions in [`Cover::groups`], if they beat the choice that the search started from.
    pub better: Option<Vec<usize>>,
    pub remaining: usize,
    /// No choice leaves fewer accesses.
    pub bound: usize,
}

impl Cover {
    /// DIMACS literals: variable `g + 1` chooses group `g`. Those after them tell, for each access,
    /// whether it remains. Their sum is to be minimized.
    pub fn clauses(&self) -> Vec<Vec<i32>> {
        let mut around = vec![Vec::new(); self.accesses];
        for (group, variable) in self.groups.iter().zip(1..) {
            group.iter().enumerate().for_each(|(place, &access)| around[access].push((variable, place > 0)));
        }
        let mut clauses = Vec::new();
        for (groups, remains) in around.iter().zip(self.groups.len() as i32 + 1..) {
            clauses.push(groups.iter().filter(|group| group.1).map(|group| group.0).chain([remains]).collect());
            for (at, first) in groups.iter().enumerate() {
                clauses.extend(groups[at + 1..].iter().map(|second| vec![-first.0, -second.0]));
            }
        }
        clauses
    }

    /// An access counts for at least its share of the largest group that it can join, and accesses
    /// that no chain of groups connects are counted apart.
    fn counting_bound(&self) -> usize {
        let (mut largest, mut part): (Vec<usize>, Vec<usize>) = (vec![1; self.accesses], (0..self.accesses).collect());
        for group in &self.groups {
            for &access in group {
                largest[access] = largest[access].max(group.len());
                let (old, new) = (part[access], part[group[0]]);
                part.iter_mut().filter(|it| old != new && **it == old).for_each(|it| *it = new);
            }
        }
        let mut shares = vec![0.0; self.accesses];
        part.iter().zip(largest).for_each(|(&part, size)| shares[part] += 1.0 / size as f64);
        shares.iter().map(|share| (share - 1e-9).ceil().max(0.0) as usize).sum()
    }

    /// Looks for a choice that leaves fewer than `remaining`. `check` returns some of a choice's groups
    /// that cannot all be had, or nothing if it is legal.
    pub fn solve(
        &self,
        remaining: usize,
        deadline: Option<Instant>,
        mut check: impl FnMut(&[usize]) -> Option<Vec<usize>>,
    ) -> Solution {
        let mut solution = Solution { better: None, remaining, bound: self.counting_bound().min(remaining) };
        if solution.bound == remaining {
            return solution;
        }
        let mut solver = BasicSolver::default();
        let steps = AtomicU64::new(0);
        solver
            .cb_mut()
            .set_stop(move || deadline.map_or(steps.fetch_add(1, Ordering::Relaxed) > STEPS, |it| Instant::now() > it));
        let fresh = |solver: &mut BasicSolver, count| {
            (0..count).map(|_| Lit::new(solver.new_var_default(), true)).collect::<Vec<_>>()
        };
        let variables = fresh(&mut solver, self.groups.len() + self.accesses);
        for clause in self.clauses() {
            solver.add_clause_reuse(
                &mut clause.iter().map(|&it| variables[it.unsigned_abs() as usize - 1] ^ (it < 0)).collect(),
            );
        }
        // A sequential counter: `more_than[k]` holds if over k of the accesses so far remain.
        let mut more_than = fresh(&mut solver, remaining);
        for &remains in &variables[self.groups.len()..] {
            let next = fresh(&mut solver, remaining);
            for count in 0..remaining {
                solver.add_clause_reuse(&mut vec![!more_than[count], next[count]]);
                solver.add_clause_reuse(
                    &mut [!remains, next[count]]
                        .into_iter()
                        .chain(count.checked_sub(1).map(|it| !more_than[it]))
                        .collect(),
                );
            }
            more_than = next;
        }
        while solution.bound < solution.remaining {
            match solver.solve_limited(&[!more_than[solution.remaining - 1]]) {
                answer if answer == lbool::FALSE => solution.bound = solution.remaining,
                answer if answer == lbool::TRUE => {
                    let chosen: Vec<usize> =
                        (0..self.groups.len()).filter(|&at| solver.value_lit(variables[at]) == lbool::TRUE).collect();
                    match check(&chosen) {
                        Some(too_many) => {
                            _ = solver.add_clause_reuse(&mut too_many.iter().map(|&at| !variables[at]).collect())
                        }
                        None => {
                            solution.remaining =
                                self.accesses - chosen.iter().map(|&at| self.groups[at].len() - 1).sum::<usize>();
                            solution.better = Some(chosen);
                        }
                    }
                }
                _ => break,
            }
        }
        solution
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::seq::index::sample;
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    #[test]
    fn the_solver_agrees_with_brute_force() {
        let mut random = SmallRng::seed_from_u64(5);
        for _ in 0..10_000 {
            let (accesses, count) = (random.random_range(4..10), random.random_range(2..9));
            let group = |_| {
                let size = random.random_range(2..5);
                sample(&mut random, accesses, size).into_vec()
            };
            let cover = Cover { accesses, groups: (0..count).map(group).collect() };
            // The first two groups stand for a pair that needs too many registers.
            let check = |chosen: &[usize]| chosen.starts_with(&[0, 1]).then(|| vec![0, 1]);
            let remaining = |set: u32| {
                let chosen: Vec<usize> = (0..count).filter(|at| set >> at & 1 != 0).collect();
                let mut members: Vec<usize> = chosen.iter().flat_map(|&at| cover.groups[at].clone()).collect();
                members.sort_unstable();
                let is_legal = members.windows(2).all(|pair| pair[0] != pair[1]) && check(&chosen).is_none();
                is_legal.then(|| accesses - members.len() + chosen.len())
            };
            let best = (0..1 << count).filter_map(remaining).min();
            let solution = cover.solve(accesses, None, check);
            assert_eq!((Some(solution.remaining), Some(solution.bound)), (best, best), "{:?}", cover.groups);
        }
    }
}
