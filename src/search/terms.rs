//! The other ways to get an instruction's result: from where it already is, or by another term.

use super::extract::{Choice, Extractor};
use super::operands::{MARGIN, Supply};
use super::places::constant;
use crate::machine::{Bank, Effect, Family, Instr, Operand, Reg, RegOperand, Unit, is_inline};
use crate::program::{as_move, fresh, is_place};
use crate::rules::{Builtin, Op, Term, hidden_inputs};
use egg::Id;
use smallvec::SmallVec;

/// The terms of one class that are tried.
const MAX_TERMS: usize = 24;

impl Extractor<'_> {
    pub fn other_ways(&mut self, position: usize, instr: &Instr, choices: &mut SmallVec<[Choice; 2]>) {
        let mut names = self.values.names.writes(self.places.block, position);
        let mut results: SmallVec<[(Reg, SmallVec<[Id; 4]>); 1]> = SmallVec::new();
        for def in instr.defs() {
            let names: SmallVec<[_; 4]> = names.by_ref().take(def.reg.width.into()).collect();
            let is_state = def.reg.first.is_exec() || def.reg == Reg::M0;
            let is_read = names.iter().any(|name| self.values.names.sources[name.index()].readers > 0);
            if is_state || is_read && !def.reg.first.is_null() {
                results.push((def.reg, names.iter().map(|&name| self.values.class(name)).collect()));
            }
        }
        let [(to, dwords)] = &results[..] else { return };
        let builtin = match to.first {
            Unit::M0 => Builtin::DropM0,
            first if first.is_exec() || instr.opcode.gate().is_some() => Builtin::SimplifyMask,
            _ if as_move(instr).is_some() => Builtin::Propagate,
            _ => Builtin::Reuse,
        };
        if let Some(rule) = self.tally.position(builtin) {
            if to.units().zip(dwords).all(|(unit, &class)| self.places.holds(self.values, unit, class)) {
                return choices.push(Choice { instrs: SmallVec::new(), cost: 0.0, rule: Some(rule) });
            }
            let moves = is_place(*to).then(|| self.moves(instr, *to, dwords)).flatten();
            choices.extend(moves.map(|choice| Choice { rule: choice.rule.or(Some(rule)), ..choice }));
        }
        // A move is as cheap as any instruction, but one into exec can take in the logic before it.
        if as_move(instr).is_some() && !to.first.is_exec() {
            return;
        }
        let Some(whole) = self.values.whole(dwords) else { return };
        let terms: SmallVec<[Term; 2]> = self.values.graph[whole]
            .iter()
            .filter(|term| matches!(term.op, Op::Instr { .. } | Op::Part(_)))
            .take(MAX_TERMS)
            .cloned()
            .collect();
        for term in terms.iter().filter(|_| terms.len() > 1 || as_move(instr).is_some()) {
            let Op::Instr { opcode, .. } = term.op else { continue };
            let is_own = (opcode == instr.opcode || opcode.commuted() == Some(instr.opcode)) && opcode.gate().is_none();
            let rule = self.derived.get(&(whole, term.op)).copied().or(self.tally.position(builtin));
            if !is_own && rule.is_some() {
                choices.extend(self.build(position, term, *to).map(|choice| Choice { rule, ..choice }));
            }
        }
        if to.bank() == Bank::Vgpr && to.width == 1 {
            choices.extend(self.as_upper_half(position, *to, dwords[0]));
        }
    }

    /// Where a sum with a carry ends, one instruction may give both of its halves.
    fn as_upper_half(&mut self, position: usize, to: Reg, class: Id) -> Option<Choice> {
        let graph = &self.values.graph;
        let pairs = graph[class].parents().take(MAX_TERMS).map(|parent| (graph.find(parent), graph.id_to_node(parent)));
        let pairs =
            pairs.filter(|(_, term)| term.op == Op::Tuple && term.args.len() == 2 && graph.find(term.args[1]) == class);
        let (whole, term, rule) = pairs.into_iter().find_map(|(whole, _)| {
            let is_derived =
                |term: &&Term| matches!(term.op, Op::Instr { .. }) && self.derived.contains_key(&(whole, term.op));
            graph[whole].iter().find(is_derived).map(|term| (whole, term.clone(), self.derived[&(whole, term.op)]))
        })?;
        let pair = fresh(&mut self.units, Bank::Vgpr, 2);
        let mut choice = self.build(position, &term, pair)?;
        choice.instrs.push(self.program.copy(to, Operand::read(pair.part(1, 1))));
        let halves = self.values.dwords(whole, 2)?;
        // The lower half comes with it.
        let lower = self.places.holders(self.values, &halves[..1]).iter().map(|holder| holder.1).reduce(f64::min);
        choice.cost -= lower.unwrap_or(0.0);
        self.spare = pair.units().zip(halves).collect();
        Some(Choice { rule: Some(rule), ..choice })
    }

    /// One instruction that computes a term into a register.
    pub fn build(&mut self, position: usize, term: &Term, to: Reg) -> Option<Choice> {
        let Op::Instr { opcode, result, fields } = term.op else { return None };
        let (info, mask_width) = (opcode.info(), self.program.exec().width);
        let writes_scc = info.implicit_defs == [Reg::SCC];
        let is_wanted = if to == Reg::SCC { writes_scc && info.defs == 0 } else { result == 0 && info.defs > 0 };
        let spares_state =
            info.implicit_defs.is_empty() || writes_scc && (to == Reg::SCC || self.scc_is_free[position]);
        if !is_wanted
            || !spares_state
            || info.may_load
            || info.convergent && !opcode.is_compare()
            || info.operands.iter().any(|it| it.tied_to.is_some())
        {
            return None;
        }
        let width = |at: usize| {
            let class = info.operands[at].class;
            let is_mask =
                opcode.is(crate::machine::Encoding::Valu) && class.is_some_and(|it| !it.vgpr && it.bits == 64);
            if is_mask { mask_width } else { class.map_or(1, |class| (class.bits / 32) as u8) }
        };
        let mut fields = self.values.fields[fields as usize].iter().copied();
        let mut operands = Vec::new();
        for (at, declared) in info.operands.iter().enumerate() {
            operands.push(match (at, declared.class) {
                (0, Some(class)) if info.defs > 0 => {
                    let fits = match to.bank() {
                        Bank::Vgpr => class.vgpr,
                        Bank::Agpr => false,
                        Bank::Sgpr => class.sgpr && (class.vcc || !Reg::VCC.overlaps(to)),
                        Bank::Special => {
                            opcode.is(crate::machine::Encoding::Salu)
                                && (to == Reg::M0 || class.exec && opcode.gate().is_some())
                        }
                    };
                    (fits && width(0) == to.width).then_some(Operand::write(to))?
                }
                _ if at < info.defs.into() && self.program.context().has("gfx10-3-insts") => {
                    Operand::write(Reg::new(Reg::NULL.first, mask_width))
                }
                _ if at < info.defs.into() => Operand::write(fresh(&mut self.units, Bank::Sgpr, mask_width)),
                _ if declared.is_value() => Operand::read(Reg::NULL),
                _ => Operand::Imm(fields.next().unwrap_or(0)),
            });
        }
        let instr = self.program.instr(opcode, operands);
        let mut args = term.args.iter();
        let mut supplies: SmallVec<[(usize, Supply); 4]> = SmallVec::new();
        for (at, &class) in opcode.sources().zip(args.by_ref()) {
            let dwords = self.values.dwords(class, Some(width(at)).filter(|&width| width > 0)?)?;
            let mut supply = self.supply(&instr, at, &dwords);
            supply.retain(|(source, _)| {
                !info.operands[0].early_clobber || source.reg().is_none_or(|it| !it.reg.overlaps(to))
            });
            supplies.push((at, supply));
        }
        for (hidden, &class) in hidden_inputs(opcode, result).zip(args) {
            let reg = instr.uses().find(|read| read.implicit && read.reg.first == hidden.first)?.reg;
            let dwords = self.values.dwords(class, reg.width)?;
            reg.units().zip(dwords).all(|(unit, class)| self.places.holds(self.values, unit, class)).then_some(())?;
        }
        let implicit = self.implicit_price(&instr);
        self.cheapest(instr, &supplies).map(|choice| Choice { cost: choice.cost + implicit + MARGIN, ..choice })
    }

    fn moves(&mut self, instr: &Instr, to: Reg, dwords: &[Id]) -> Option<Choice> {
        let step = if to.width == 2 && (as_move(instr).is_some() || !to.first.is_vector()) { 2 } else { 1 };
        let mut choice = Choice { instrs: SmallVec::new(), cost: MARGIN, rule: None };
        for (number, dwords) in dwords.chunks(step).enumerate() {
            let part = to.part(number * step, step as u8);
            let is_source = |from: &Reg| match (to.bank(), from.bank()) {
                _ if from.overlaps(to) => false,
                (Bank::Sgpr | Bank::Special, Bank::Special) => from.first.is_exec() && to.bank() == Bank::Sgpr,
                (Bank::Sgpr | Bank::Special, bank) => bank == Bank::Sgpr,
                (Bank::Vgpr, bank) => bank != Bank::Special,
                (Bank::Agpr, _) => from.first.is_vector(),
            };
            let mut holders = self.places.holders(self.values, dwords);
            holders.retain(|holder| is_source(&holder.0));
            let twin =
                holders.iter().find(|holder| holder.0.bank() == to.bank() && holder.0.first.is_variable()).copied();
            let takes_any = step == 1 && to.bank() != Bank::Agpr;
            let known = constant(self.values, dwords).filter(|&value| takes_any || is_inline(value, 32 * step as u16));
            // A copy within a bank often goes away, and one of exec never does.
            let handicap = |from: Reg| {
                if from.bank() == to.bank() {
                    0.0
                } else if from.first.is_exec() {
                    0.5
                } else {
                    MARGIN
                }
            };
            let sources = holders.iter().map(|&(from, price)| (Operand::read(from), price + handicap(from)));
            let (source, price) = known
                .map(|value| (Operand::Imm(value), 0.0))
                .into_iter()
                .chain(sources)
                .min_by(|a, b| a.1.total_cmp(&b.1))?;
            let first_source = as_move(instr)
                .map(|(_, from)| from)
                .filter(|from| from.reg().is_none_or(|from| from.reg.bank() == Bank::Sgpr && to.first.is_vector()));
            if let Some((twin, _)) = twin.filter(|twin| twin.1 == 0.0 && self.policy.is_last && to.first.is_variable())
                && let Some(first_source) = first_source.filter(|_| self.tally.is_on(Builtin::Coalesce))
            {
                let mut copy = self.program.copy(part, Operand::read(twin));
                copy.operands.push(match known.map_or(first_source.clone(), Operand::Imm) {
                    Operand::Reg(from) => Operand::Reg(RegOperand::read(from.reg).implicit()),
                    constant => constant,
                });
                let cost = self.cost(instr) / 2.0;
                return Some(Choice {
                    instrs: [copy].into_iter().collect(),
                    cost,
                    rule: self.tally.position(Builtin::Reuse),
                });
            }
            let stays_in_bank =
                source.reg().is_some_and(|from| from.reg.bank() == to.bank() && to.bank() != Bank::Special);
            let copy = self.program.copy(part, source);
            choice.cost +=
                price + self.cost(&copy) * if stays_in_bank { 0.5 / f64::from(to.width).sqrt() } else { 1.0 };
            choice.instrs.push(copy);
        }
        Some(choice)
    }

    /// An access whose base is a sum with a constant, with that constant in its offset field.
    pub fn with_folded_offset(&mut self, position: usize, instr: &Instr) -> Option<Choice> {
        let rule = self.tally.position(Builtin::FoldOffset)?;
        // The others check or choose their segment by the base alone.
        let form = instr
            .opcode
            .memory_form()
            .filter(|form| matches!(form.family, Family::Scalar | Family::Global | Family::Lds))
            .filter(|_| instr.effect() != Effect::Ordered)?;
        let (at, field) = (*form.address(instr).first()?, form.offset_position(instr));
        let base = instr.operands[at].reg().filter(|base| !base.undef)?.reg;
        let whole = self.values.whole(&self.classes(position, instr, base))?;
        let sums =
            self.values.graph[whole].iter().filter(|term| term.op == if base.width == 1 { Op::Add } else { Op::Add64 });
        let (rest, addend) = sums.flat_map(|sum| [(sum.args[0], sum.args[1]), (sum.args[1], sum.args[0])]).find_map(
            |(rest, addend)| {
                Some((
                    self.values.dwords(rest, base.width)?,
                    constant(self.values, &self.values.dwords(addend, base.width)?)?,
                ))
            },
        )?;
        let mut folded = instr.clone();
        let (step, range) =
            form.pair_stride.map_or((1, form.offset_range(self.program.context())), |stride| (stride, 0..=255));
        for field in &mut folded.operands[field..=field + usize::from(form.pair_stride.is_some())] {
            *field = Operand::Imm(field.imm()?.checked_add(addend / step).filter(|offset| range.contains(offset))?);
        }
        let others: f64 = instr
            .uses()
            .filter(|read| !read.implicit && read.reg != base)
            .map(|read| self.places.price(read.reg))
            .sum();
        let supply = self.supply(instr, at, &rest);
        // A scalar load drops the low two bits of its base.
        let choice = self.cheapest(folded, &[(at, supply)]).filter(|_| addend % step.max(4) == 0)?;
        // On a tie the shared base wins: it may let two accesses merge.
        Some(Choice {
            rule: Some(rule),
            cost: choice.cost + others + self.implicit_price(instr) - 2.0 * MARGIN,
            ..choice
        })
    }
}
