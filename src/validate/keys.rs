//! Turns an instruction with an effect into events, whose keys must match between the two functions.

use super::alu::{Inputs, apply, evaluate};
use super::effects::{Event, Unmatched};
use super::footprint::Footprint;
use super::state::State;
use super::terms::{Args, Head, Term};
use super::walk::Walk;
use crate::bdd::Gate;
use crate::machine::{Effect, Family, Instr, MemoryForm, Operand, RegOperand, Unit};

impl<'a> Walk<'a, '_> {
    /// Returns a term for each dword that the instruction writes.
    pub fn effect(
        &mut self,
        state: &State,
        instr: &Instr,
        original: &'a Instr,
        inputs: &Inputs,
    ) -> Result<Args, String> {
        let is_plain = matches!(instr.effect(), Effect::Load | Effect::Store)
            && instr.regs().all(|it| !it.implicit || !it.reg.first.is_vector());
        let result = match instr.opcode.memory_form().filter(|form| is_plain && form.offsets(instr).is_some()) {
            Some(form) => return self.access(state, original, form, inputs),
            None if instr.is_constant_load() => {
                let (exec, loaded) = (state.exec(), apply(&mut self.pass.terms, instr, inputs, instr.opcode));
                let lanes = exec.into_iter().filter(|_| instr.reads(Unit::EXEC_LO));
                let base = self.pass.terms.make(Head::List, [loaded].into_iter().chain(lanes));
                self.pass
                    .footprints
                    .add(Footprint { instr: original, block: self.block, base, offsets: Vec::new() }, self.is_original);
                return Ok(evaluate(&mut self.pass.terms, instr, inputs, exec));
            }
            None => {
                let mut all: Args = self.branch_condition(state, instr, inputs).unwrap_or_else(|| {
                    let name = self.pass.terms.make(Head::Apply(instr.opcode), []);
                    [name].into_iter().chain(inputs.iter().flatten().copied()).collect()
                });
                if instr.pins_registers() && !instr.opcode.info().branch {
                    let is_named = |operand: &&RegOperand| !operand.reg.first.is_exec();
                    all.extend(
                        instr
                            .regs()
                            .filter(is_named)
                            .map(|it| self.pass.terms.make(Head::Input(it.reg.first.0), []))
                            .collect::<Args>(),
                    );
                }
                if instr.opcode.info().call
                    || instr.is_opaque()
                    || instr.opcode.info().returns && !state.function.context.is_entry()
                {
                    all.extend(self.shared.iter().map(|unit| state.get(unit).term));
                }
                let key = self.pass.terms.make(Head::List, all.iter().copied());
                self.event(state, Event { key, instr: original, address: None, inputs: all })?
            }
        };
        Ok((0..instr.written_units().count())
            .map(|dword| self.pass.terms.make(Head::Dword(dword as u16), [result]))
            .collect())
    }

    fn event(&mut self, state: &State, event: Event<'a>) -> Result<Term, String> {
        if self.is_original {
            return Ok(self.events.record(&mut self.pass.terms, event));
        } else if event.instr.effect() == Effect::Load {
            // An extra dword is harmless if it cannot fault, which its footprint shows. It equals nothing.
            let is_extra = event.address.is_some().then(|| self.pass.terms.make(Head::Half(false), [event.key]));
            return self.events.load(event.key).or(is_extra).ok_or_else(|| "the original has no such load here".into());
        }
        self.events.perform(&event).map_err(|unmatched| match unmatched {
            Unmatched::Reads(term, other) => {
                match event.instr.read_units().find(|&unit| state.get(unit).term == term) {
                    Some(unit) => format!("{unit} does not hold what `{other}` reads in the original"),
                    None => format!("its operands are not those of `{other}` in the original"),
                }
            }
            Unmatched::Passes(other) => format!("it comes before `{other}`, which it must follow"),
            Unmatched::Unknown => "the original has no such effect".into(),
        })
    }

    /// A branch on VCC or SCC, as a test of SCC where the two agree.
    fn branch_condition(&mut self, state: &State, instr: &Instr, inputs: &Inputs) -> Option<Args> {
        let (exec, has_threads) =
            (state.exec(), instr.opcode.info().branch && self.pass.has_threads(self.cfg, self.block, state.exec()));
        let terms = &mut self.pass.terms;
        let (condition, on_set) = match instr.name() {
            "S_CBRANCH_SCC0" | "S_CBRANCH_SCC1" => (state.get(Unit::SCC).term, instr.name().ends_with('1')),
            "S_CBRANCH_VCCZ" | "S_CBRANCH_VCCNZ" if has_threads => {
                let mask: Args = state.function.context.vcc().units().map(|unit| state.get(unit).term).collect();
                let mut forms = terms
                    .spreads_in(mask[0])
                    .into_iter()
                    .flat_map(|spread| [(spread, Gate::AND), (spread, Gate::AND_NOT)]);
                let (spread, gate) = forms.find(|&(spread, gate)| {
                    mask.iter().zip(exec).all(|(&mask, exec)| terms.gate(gate, exec, spread) == mask)
                })?;
                (terms.node(spread).1[0], instr.name().ends_with("NZ") == (gate == Gate::AND))
            }
            _ => return None,
        };
        let is_only_test = state
            .function
            .block(self.block)
            .instrs
            .iter()
            .rev()
            .take_while(|it| it.opcode.info().terminator)
            .filter(|it| it.name() != "S_BRANCH")
            .count()
            == 1;
        let if_set =
            self.cfg.successors(self.block).iter().find(|&&next| (instr.operands[0] == Operand::Block(next)) == on_set);
        if let Some(&next) = if_set.filter(|_| self.is_original && is_only_test && condition != Term::UNDEFINED) {
            self.pass.branches.insert(self.block, (condition, next));
        }
        Some(Args::from_slice(&[terms.make(Head::Field(on_set.into()), []), inputs[0][0], condition]))
    }

    fn access(&mut self, state: &State, instr: &'a Instr, form: &MemoryForm, inputs: &Inputs) -> Result<Args, String> {
        let terms = &mut self.pass.terms;
        let mut address: Args = form.address(instr).into_iter().flat_map(|at| inputs[at].iter().copied()).collect();
        let shift = match (form.family, &address[..]) {
            (Family::Lds, &[base]) => {
                address[0] = terms.split_offset(base).0;
                i64::from(terms.split_offset(base).1 as i32)
            }
            (Family::Scalar | Family::Global, &[low, high, ..]) => {
                let (base, shift) = terms.split_offset64([low, high]);
                address[..2].copy_from_slice(&base);
                shift
            }
            _ => 0,
        };
        let kind = instr.opcode.dword_load();
        let first_field = instr.opcode.info().operands.len() - form.policy(instr).len();
        let is_exec = |at: usize| instr.reg(at).is_some_and(|reg| reg.first.is_exec());
        address
            .extend((first_field..inputs.len()).filter(|&at| !is_exec(at)).flat_map(|at| inputs[at].iter().copied()));
        let own = address.first().copied();
        let place = terms.make(Head::Apply(kind), address);
        let base =
            if form.is_scalar() { place } else { terms.make(Head::List, [place, state.exec()[0], state.exec()[1]]) };
        let offsets: Vec<i64> = form.offsets(instr).into_iter().flatten().map(|offset| offset + shift).collect();
        let mut data = form.data().flat_map(|at| inputs[at].iter().copied());
        let mut results = Args::new();
        for &offset in &offsets {
            let field = self.pass.terms.make(Head::Field(offset), []);
            if instr.is_constant_load() {
                results.push(self.pass.terms.make(Head::List, [place, field]));
                continue;
            }
            let parts: Args = [base, field].into_iter().chain(data.next()).collect();
            let key = self.pass.terms.make(Head::List, parts.iter().copied());
            let inputs = own.into_iter().chain(parts.into_iter().skip(1)).chain(state.exec()).collect();
            results.push(self.event(state, Event { key, instr, address: Some((base, offset)), inputs })?);
        }
        self.pass.footprints.add(Footprint { instr, block: self.block, base, offsets }, self.is_original);
        Ok(results)
    }
}
