//! Sorts accesses into runs: sets with one base whose members may all meet at one place.

use crate::machine::{AddressSpace, Bank, BlockId, Effect, Family, Instr, MemoryForm, Operand, Unit};
use crate::program::{Name, Names, Program, Root, effects_commute};
use crate::rules::{Builtin, Tally};
use crate::search::room::Site;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;

/// Limits that keep the work linear: the members of a run, and the effects that one may cross.
const MAX_MEMBERS: usize = 256;
const MAX_CROSSED: usize = 128;

/// An access to neighbouring dwords.
#[derive(Clone)]
pub struct Member {
    pub block: BlockId,
    pub position: usize,
    /// In bytes from the base.
    pub start: i64,
    pub data: SmallVec<[Unit; 4]>,
    /// What its address is known to be a multiple of.
    pub align: i64,
    /// It loads constants that exist wherever its base does.
    pub anywhere: bool,
    /// From where on its address registers hold the base, if they hold nothing else.
    pub base_from: Option<Site>,
}

impl Member {
    pub fn end(&self) -> i64 {
        self.start + 4 * self.data.len() as i64
    }

    pub fn site(&self) -> Site {
        (self.block, self.position)
    }

    pub fn instr<'a>(&self, program: &'a Program) -> &'a Instr {
        &program.instrs(self.block)[self.position]
    }
}

#[derive(Clone)]
pub struct Run {
    pub form: MemoryForm,
    /// It makes scalar loads of memory that cannot change.
    pub is_constant: bool,
    /// In program order.
    pub members: Vec<Member>,
    /// The members of all runs with this base, by ascending offset.
    pub touched: Rc<[Member]>,
}

impl Run {
    /// The positions of the members, by ascending offset.
    pub fn by_offset(&self) -> Vec<usize> {
        let mut positions: Vec<usize> = (0..self.members.len()).collect();
        positions.sort_by_key(|&at| (self.members[at].start, self.members[at].end()));
        positions
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    kind: (Family, &'static str, Bank, bool),
    /// The values of the address, exec and M0.
    inputs: SmallVec<[Root; 6]>,
    policy: SmallVec<[i64; 2]>,
}

pub fn rule_for(form: &MemoryForm) -> Builtin {
    match form.family {
        Family::Scalar | Family::ScalarBuffer => Builtin::MergeScalar,
        Family::Lds => Builtin::MergeLds,
        _ => Builtin::MergeVector,
    }
}

/// For each base that has several accesses, its runs.
pub fn find_runs(program: &Program, names: &Names, stores: bool, tally: &mut Tally) -> Vec<Vec<Run>> {
    let mut bases: Vec<Vec<Run>> = Vec::new();
    let mut numbers: FxHashMap<Key, usize> = FxHashMap::default();
    let crosses_blocks = tally.is_on(Builtin::MergeAcrossBlocks);
    for &block in program.cfg.order() {
        let instrs = program.instrs(block);
        let mut effects = Vec::new();
        for (position, instr) in instrs.iter().enumerate() {
            let form = instr.opcode.memory_form().filter(|form| form.store == stores);
            if let Some((form, (key, member))) =
                form.and_then(|form| Some((form, describe(program, names, block, position, form)?)))
            {
                let is_constant = key.kind.3;
                let number = *numbers.entry(key).or_insert(bases.len());
                bases.resize_with(bases.len().max(number + 1), Vec::new);
                let reaches = |run: &&mut Run| {
                    let head = run.members[0].block;
                    head == block || crosses_blocks && member.anywhere && program.cfg.dominates(head, block)
                };
                let found = bases[number].iter_mut().rev().take(16).find(reaches).filter(|run| {
                    let is_free = run.members[0].block != block || can_meet(program, run, &member, &effects);
                    if !is_free {
                        let pair = [run.members[0].instr(program).origin, instr.origin];
                        tally.note(rule_for(form), block, pair, Err("no-conflict-between"));
                    }
                    is_free && run.members.len() < MAX_MEMBERS
                });
                let form = MemoryForm { pair_stride: None, ..*form };
                match found {
                    Some(run) => run.members.push(member),
                    None => {
                        bases[number].push(Run { form, is_constant, members: vec![member], touched: Rc::default() })
                    }
                }
            }
            if instr.effect() != Effect::Pure && !instr.is_constant_load() && (stores || instr.effect() != Effect::Load)
            {
                effects.push(position);
            }
        }
    }
    bases.retain(|runs| runs[0].is_constant && runs.len() > 1 || runs.iter().any(|run| run.members.len() > 1));
    for runs in &mut bases {
        let mut touched: Vec<Member> = runs.iter().flat_map(|run| run.members.clone()).collect();
        touched.sort_by_key(|member| member.start);
        let touched: Rc<[Member]> = touched.into();
        runs.iter_mut().for_each(|run| run.touched = touched.clone());
    }
    bases
}

/// A load must be able to rise to the first of its run. All stores must be able to sink to the new one.
fn can_meet(program: &Program, run: &Run, new: &Member, effects: &[usize]) -> bool {
    let instrs = program.instrs(new.block);
    let since = |member: &Member| &effects[effects.partition_point(|&at| at <= member.position)..];
    if run.form.store {
        let crossed = since(run.members.last().expect("a run has a member"));
        crossed.len() <= MAX_CROSSED
            && run.members.iter().all(|member| {
                (member.end() <= new.start || new.end() <= member.start)
                    && crossed.iter().all(|&at| effects_commute(program, member.instr(program), &instrs[at]))
            })
    } else {
        let crossed = since(&run.members[0]);
        crossed.len() <= MAX_CROSSED
            && crossed.iter().all(|&at| effects_commute(program, &instrs[at], new.instr(program)))
    }
}

fn describe(
    program: &Program,
    names: &Names,
    block: BlockId,
    position: usize,
    form: &MemoryForm,
) -> Option<(Key, Member)> {
    let instr = &program.instrs(block)[position];
    let policy: SmallVec<[i64; 2]> = form.policy(instr).iter().map(Operand::imm).collect::<Option<_>>()?;
    // The last field is the GDS bit of an LDS access and the swizzle bit of a buffer access.
    let is_special = matches!(form.family, Family::Lds | Family::Buffer) && policy.last() != Some(&0);
    let is_swizzled = form.family == Family::Buffer
        && (instr.accesses.iter().any(|access| access.space == AddressSpace::PRIVATE)
            || program.context().generation() >= 12 && policy[0] & GFX12_SWIZZLE != 0);
    let is_plain = instr.regs().all(|it| !it.undef && (!it.implicit || !it.reg.first.is_vector()));
    if !matches!(instr.effect(), Effect::Load | Effect::Store) || is_special || is_swizzled || !is_plain {
        return None;
    }
    let offsets = form.offsets(instr).filter(|offsets| offsets.windows(2).all(|pair| pair[1] == pair[0] + 4))?;
    let data: SmallVec<[Unit; 4]> = form.data().filter_map(|at| instr.reg(at)).flat_map(|reg| reg.units()).collect();
    if data.iter().any(|&unit| program.pinned.contains(unit)) {
        return None;
    }
    let mut inputs = SmallVec::new();
    let state = instr.operands.iter().filter(|operand| operand.reg().is_some_and(|read| read.implicit));
    for operand in form.address(instr).into_iter().map(|at| &instr.operands[at]).chain(state) {
        match operand {
            Operand::Reg(read) => inputs.extend(
                names.read_at(block, position, instr, read.reg).into_iter().map(|name| names.root(program, name)),
            ),
            Operand::Imm(value) => inputs.push(Root::Constant(*value as u32)),
            Operand::Slot(slot) => inputs.extend([Root::Constant(slot.0 as u32); 2]),
            _ => return None,
        }
    }
    let is_constant = form.is_scalar() && instr.is_constant_load();
    let anywhere =
        is_constant && instr.accesses.iter().all(|access| access.has(crate::machine::Access::DEREFERENCEABLE));
    let filled_at = |name: &Name| {
        let source = names.sources[name.index()];
        let after = source.position.map_or(0, |position| position as usize + 1);
        names.stable[source.unit.index()].then_some((program.cfg.rank(source.block), (source.block, after)))
    };
    let address = names.reads(block, position)[..instr.read_units().count()].iter().map(filled_at);
    let base_from = address.collect::<Option<SmallVec<[_; 4]>>>().and_then(|all| Some(all.into_iter().max()?.1));
    let (align, base_from) = (instr.known_alignment(), base_from.filter(|_| is_constant));
    let member = Member { block, position, start: offsets[0], align, anywhere, base_from, data };
    Some((Key { kind: (form.family, form.mode, member.data[0].bank(), is_constant), inputs, policy }, member))
}

const GFX12_SWIZZLE: i64 = 1 << 6;
