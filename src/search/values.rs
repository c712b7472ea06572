//! Lifts a whole function into one e-graph, in which equal values are one class.

use super::masks::{Mask, Masks};
use crate::bdd::{Bdd, Gate};
use crate::machine::{BlockId, Effect, Family, Instr, Opcode, Operand, OperandInfo, Reg, is_inline};
use crate::program::{Liveness, Name, Names, Program, as_move, is_place};
use crate::rules::{Builtin, Op, Tally, Term, hidden_inputs};
use egg::{Analysis, DidMerge, Id};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// How many masks that went into one are tried as operands for computing it another way.
const ANCESTORS: usize = 7;

pub type Graph = egg::EGraph<Term, Constants>;

#[derive(Default)]
pub struct Constants;

impl Analysis<Term> for Constants {
    type Data = Option<u32>;

    fn make(graph: &mut Graph, term: &Term, _: Id) -> Option<u32> {
        let arg = |at: usize| graph[term.args[at]].data;
        match term.op {
            Op::Const(value) => Some(value),
            Op::Add => Some(arg(0)?.wrapping_add(arg(1)?)),
            Op::Shl => arg(0)?.checked_shl(arg(1)?),
            _ => None,
        }
    }

    fn merge(&mut self, into: &mut Option<u32>, other: Option<u32>) -> DidMerge {
        egg::merge_option(into, other, |_, _| DidMerge(false, false))
    }
}

pub struct Values {
    pub graph: Graph,
    pub liveness: Liveness,
    pub names: Names,
    pub masks: Masks,
    /// The rule that added each term that the code does not have, by its class then and its operation.
    pub derived: Vec<(Id, Op, usize)>,
    classes: Vec<Id>,
    by_mask: Vec<Option<Id>>,
    /// The fields that each number in a term stands for. The first is for fields that are all zero.
    pub fields: Vec<Vec<i64>>,
    field_numbers: FxHashMap<Vec<i64>, u32>,
}

impl Values {
    pub fn new(program: &Program, tally: &Tally) -> Values {
        let liveness = Liveness::new(program);
        let names = Names::new(program, &liveness);
        let mut values = Values {
            graph: Graph::default(),
            masks: Masks::new(program, &names),
            classes: Vec::with_capacity(names.sources.len()),
            derived: Vec::new(),
            by_mask: Vec::new(),
            fields: vec![Vec::new()],
            field_numbers: FxHashMap::default(),
            liveness,
            names,
        };
        [0, u32::MAX].into_iter().for_each(|value| _ = values.constant(value));
        for &block in program.cfg.order() {
            (0..values.names.phis[block.index()].len())
                .for_each(|at| values.name_next(values.same_on_all_edges(block, at)));
            for (position, instr) in program.instrs(block).iter().enumerate() {
                values.add_instr(block, position, instr);
                if let Some(rule) = tally.position(Builtin::SimplifyMask) {
                    values.add_other_logic(program, block, position, rule);
                }
            }
        }
        values.graph.rebuild();
        values
    }

    pub fn class(&self, name: Name) -> Id {
        self.graph.find(self.classes[name.index()])
    }

    pub fn class_of_mask(&self, mask: Bdd) -> Option<Id> {
        Some(self.graph.find((*self.by_mask.get(mask.0 as usize)?)?))
    }

    /// The class of each dword of a value of this width.
    pub fn dwords(&self, class: Id, width: u8) -> Option<SmallVec<[Id; 4]>> {
        if width == 1 {
            return Some([self.graph.find(class)].into_iter().collect());
        }
        let tuple =
            self.graph[class].iter().find(|term| term.op == Op::Tuple && term.args.len() == usize::from(width))?;
        Some(tuple.args.iter().map(|&dword| self.graph.find(dword)).collect())
    }

    /// The class of these dwords side by side.
    pub fn whole(&self, dwords: &[Id]) -> Option<Id> {
        if let [only] = dwords { Some(*only) } else { self.graph.lookup(Term::new(Op::Tuple, dwords.iter().copied())) }
    }

    /// The class of a value that a block is entered with, if each way there computes the same.
    fn same_on_all_edges(&self, block: BlockId, phi: usize) -> Option<Id> {
        let inputs = self.names.phis[block.index()][phi].inputs.iter();
        let mut classes = inputs.map(|input| Some(self.graph.find(*self.classes.get(input.index())?)));
        classes.next()?.filter(|&first| classes.all(|other| other == Some(first)))
    }

    fn constant(&mut self, value: u32) -> Id {
        let (class, mask) = (self.graph.add(Term::new(Op::Const(value), [])), self.masks.constant(value));
        self.same_mask(mask, Some(class)).expect("it was given")
    }

    fn same_mask(&mut self, mask: Bdd, class: Option<Id>) -> Option<Id> {
        self.by_mask.resize(self.by_mask.len().max(mask.0 as usize + 1), None);
        let known = &mut self.by_mask[mask.0 as usize];
        if let Some((a, b)) = known.zip(class) {
            self.graph.union(a, b);
        }
        *known = known.or(class);
        *known
    }

    /// Names are numbered in the order in which we meet them.
    fn name_next(&mut self, class: Option<Id>) {
        let name = Name(self.classes.len() as u32);
        let class = self.same_mask(self.masks.of(name), class).unwrap_or_else(|| {
            let leaf = self.graph.add(Term::new(Op::Leaf(name.0), []));
            self.same_mask(self.masks.of(name), Some(leaf));
            leaf
        });
        self.classes.push(class);
    }

    fn tuple(&mut self, dwords: impl IntoIterator<Item = Id>) -> Id {
        let tuple = Term::new(Op::Tuple, dwords);
        if let [only] = tuple.args[..] { only } else { self.graph.add(tuple) }
    }

    fn register(&mut self, block: BlockId, position: usize, instr: &Instr, reg: Reg) -> Id {
        let names = self.names.read_at(block, position, instr, reg);
        let dwords: SmallVec<[Id; 4]> = names.iter().map(|name| self.classes[name.index()]).collect();
        self.tuple(dwords)
    }

    fn immediate(&mut self, value: i64, declared: &OperandInfo) -> Id {
        match declared.class.map_or(32, |class| class.bits) {
            32 if declared.takes_plain_constant() => self.constant(value as u32),
            64 if declared.takes_plain_constant() && is_inline(value, 64) => {
                let halves = [value as u32, (value >> 32) as u32].map(|half| self.constant(half));
                self.tuple(halves)
            }
            _ => self.graph.add(Term::new(Op::Special(value), [])),
        }
    }

    fn number_fields<'a>(&mut self, fields: impl Iterator<Item = &'a Operand> + Clone) -> Option<u32> {
        if fields.clone().all(|field| *field == Operand::Imm(0)) {
            return Some(0);
        }
        let fields: Vec<i64> = fields.map(Operand::imm).collect::<Option<_>>()?;
        Some(*self.field_numbers.entry(fields).or_insert_with_key(|fields| {
            self.fields.push(fields.clone());
            self.fields.len() as u32 - 1
        }))
    }

    fn add_instr(&mut self, block: BlockId, position: usize, instr: &Instr) {
        let end = self.classes.len() + instr.written_units().count();
        if let Some((to, from)) = as_move(instr) {
            for dword in 0..to.width {
                let class = from.imm().map(|value| self.constant((value >> (32 * dword)) as u32));
                self.name_next(class);
            }
        } else if is_function_of_operands(instr) {
            self.add_results(block, position, instr);
        } else if let Some(form) = instr.opcode.memory_form() {
            // Rules may find a sum in the address.
            let base = form.address(instr).first().and_then(|&at| instr.operands[at].reg()).filter(|base| !base.undef);
            base.map(|base| self.register(block, position, instr, base.reg));
        }
        (self.classes.len()..end).for_each(|_| self.name_next(None));
    }

    fn add_results(&mut self, block: BlockId, position: usize, instr: &Instr) -> Option<()> {
        let mut sources: SmallVec<[Id; 4]> = SmallVec::new();
        for at in instr.sources() {
            sources.push(match instr.operands[at] {
                Operand::Reg(read) => self.register(block, position, instr, read.reg),
                Operand::Imm(value) => self.immediate(value, &instr.opcode.info().operands[at]),
                _ => return None,
            });
        }
        let form = instr.opcode.memory_form();
        if let Some(form) = form.filter(|form| form.is_scalar() || form.family == Family::Global) {
            let fields = self.number_fields(form.policy(instr).iter())?;
            let opcode = instr.opcode.dword_load();
            for offset in form.offsets(instr)? {
                let offset = self.constant(offset as u32);
                let dword =
                    self.graph.add(Term::new(Op::Loaded { opcode, fields }, sources.iter().copied().chain([offset])));
                self.name_next(Some(dword));
            }
            return Some(());
        }
        let fields =
            self.number_fields(instr.declared().filter(|(_, declared)| !declared.is_value()).map(|field| field.0))?;
        let mut opcode = instr.opcode;
        if let Some(commuted) = opcode.commuted().filter(|&commuted| {
            fields == 0 && (commuted, self.graph.find(sources[1])) < (opcode, self.graph.find(sources[0]))
        }) {
            opcode = commuted;
            sources.swap(0, 1);
        }
        for (def, result) in instr.defs().zip(0..) {
            if def.reg.first.is_null() {
                def.reg.units().for_each(|_| self.name_next(None));
                continue;
            }
            let mut term = Term { op: Op::Instr { opcode, result, fields }, args: sources.clone() };
            for hidden in hidden_inputs(opcode, result) {
                let read = instr.uses().find(|read| read.implicit && read.reg.first == hidden.first)?;
                term.args.push(self.register(block, position, instr, read.reg));
            }
            let whole = self.graph.add(term);
            let first = self.classes.len();
            for dword in 0..def.reg.width {
                let class =
                    if def.reg.width == 1 { whole } else { self.graph.add(Term::new(Op::Part(dword), [whole])) };
                self.name_next(Some(class));
            }
            let dwords: SmallVec<[Id; 4]> = self.classes[first..].into();
            let tuple = self.tuple(dwords);
            self.graph.union(whole, tuple);
        }
        Some(())
    }

    /// Adds each way to get a mask in one step from the masks that went into it.
    fn add_other_logic(&mut self, program: &Program, block: BlockId, position: usize, rule: usize) {
        let (instr, width) = (&program.instrs(block)[position], usize::from(program.exec().width));
        if instr.opcode.gate().is_none() || instr.reg(0).is_none_or(|to| usize::from(to.width) != width) {
            return;
        }
        let result: SmallVec<[Name; 2]> = self.names.writes(block, position).take(width).collect();
        let mut ancestors = vec![result.clone()];
        let mask = |masks: &Masks, names: &[Name]| names.iter().map(|&name| masks.of(name)).collect::<Mask>();
        for next in 0..3 * ANCESTORS {
            let Some(names) = ancestors.get(next) else { break };
            let inputs: Vec<SmallVec<[Name; 2]>> = match self.names.definition(program, names[0]) {
                Some((block, position, instr))
                    if instr.opcode.gate().is_some() || as_move(instr).is_some() || instr.opcode.is_compare() =>
                {
                    let masks = instr.uses().filter(|read| {
                        !read.reg.first.is_vector() && usize::from(read.reg.width) == width && is_place(read.reg)
                    });
                    masks.map(|read| self.names.read_at(block, position, instr, read.reg)).collect()
                }
                Some(_) => Vec::new(),
                None => names
                    .iter()
                    .map(|&name| self.names.inputs(name)?.iter().copied().min())
                    .collect::<Option<_>>()
                    .into_iter()
                    .collect(),
            };
            ancestors.extend(inputs);
        }
        let wanted = mask(&self.masks, &result);
        let mut operands: Vec<(Mask, Id)> = Vec::new();
        for names in &ancestors {
            let its_mask = mask(&self.masks, names);
            if its_mask != wanted && operands.len() < ANCESTORS && operands.iter().all(|known| known.0 != its_mask) {
                let dwords: SmallVec<[Id; 2]> = names.iter().map(|name| self.classes[name.index()]).collect();
                operands.push((its_mask, self.tuple(dwords)));
            }
        }
        let dwords: SmallVec<[Id; 2]> = result.iter().map(|name| self.classes[name.index()]).collect();
        let whole = self.tuple(dwords);
        for (first, (a, a_class)) in operands.iter().enumerate() {
            let (inside, around) = (self.masks.is_subset(&a[..1], &wanted), self.masks.is_subset(&wanted[..1], a));
            for (second, (b, b_class)) in operands.iter().enumerate() {
                let gates = [
                    (Gate::AND, around && first < second),
                    (Gate::OR, inside && first < second),
                    (Gate::AND_NOT, around),
                ];
                for (gate, _) in gates.into_iter().filter(|gate| gate.1) {
                    if (0..width).all(|dword| self.masks.apply(gate, a[dword], b[dword]) == Some(wanted[dword])) {
                        let op = Op::Instr {
                            opcode: Opcode::of_gate(gate.0, width).expect("a plain gate"),
                            result: 0,
                            fields: 0,
                        };
                        let term = self.graph.add(Term::new(op, [*a_class, *b_class]));
                        self.graph.union(whole, term);
                        self.derived.push((whole, op, rule));
                    }
                }
            }
        }
    }
}

/// Whether equal operands give equal results, wherever the instruction stands.
pub fn is_function_of_operands(instr: &Instr) -> bool {
    let info = instr.opcode.info();
    (instr.effect() == Effect::Pure && !info.meta && instr.opcode != crate::opcode!("COPY") || instr.is_constant_load())
        && !instr.opcode.reads_inactive_lanes()
        && instr.operands.len() == info.operands.len() + info.implicit_defs.len() + info.implicit_uses.len()
        && instr.regs().all(|operand| operand.reg.half.is_none() && !operand.undef)
        && instr
            .regs()
            .all(|operand| operand.implicit || is_place(operand.reg) || operand.def && operand.reg.first.is_null())
}
