//! Checks that new loads and stores cannot fault, and that the hardware takes their shapes.

use super::terms::Term;
use crate::machine::{Access, AddressSpace, BlockId, Cfg, Context, Family, Instr, MemoryForm};
use rustc_hash::FxHashMap;

const PAGE: i64 = 4096;

/// One load or store: its base with the lanes that use it, and the offset of each dword.
pub struct Footprint<'a> {
    pub instr: &'a Instr,
    pub block: BlockId,
    pub base: Term,
    pub offsets: Vec<i64>,
}

#[derive(Default)]
pub struct Footprints<'a> {
    original: FxHashMap<Term, Vec<Footprint<'a>>>,
    new: Vec<Footprint<'a>>,
}

impl<'a> Footprints<'a> {
    pub fn add(&mut self, footprint: Footprint<'a>, is_original: bool) {
        if is_original { self.original.entry(footprint.base).or_default() } else { &mut self.new }.push(footprint);
    }

    pub fn first_unsafe(&mut self, cfg: &Cfg, context: &Context) -> Option<(BlockId, &'a Instr, &'static str)> {
        self.original.values_mut().for_each(|all| all.sort_by_key(|old| (old.offsets.first().copied(), old.block)));
        self.new.iter().find_map(|new| Some((new.block, new.instr, self.check(new, cfg, context).err()?)))
    }

    fn check(&self, new: &Footprint, cfg: &Cfg, context: &Context) -> Result<(), &'static str> {
        let all = self.original.get(&new.base).map_or(&[][..], |all| all);
        let is_sure = |old: &&Footprint| {
            let exists = |access: &Access| access.has(Access::DEREFERENCEABLE) && access.is_constant();
            cfg.dominates(old.block, new.block)
                || old.instr.opcode.memory_form().is_some_and(MemoryForm::is_scalar)
                    && old.instr.accesses.iter().all(exists)
        };
        let at_start = &all[all.partition_point(|old| old.offsets.first() < new.offsets.first())..];
        let mut alike = at_start.iter().take_while(|old| old.offsets.first() == new.offsets.first()).filter(is_sure);
        let is_old_shape = alike.any(|old| old.instr.opcode == new.instr.opcode && old.offsets == new.offsets);
        let Some(form) = new.instr.opcode.memory_form() else {
            return is_old_shape.then_some(()).ok_or("the original makes no such load");
        };
        let field = form.offset_position(new.instr);
        let range = if form.pair_stride.is_some() { 0..=255 } else { form.offset_range(context) };
        let fields = &new.instr.operands[field..=field + usize::from(form.pair_stride.is_some())];
        let was_legal = || all.iter().any(|old| old.instr.operands.get(field..field + fields.len()) == Some(fields));
        if !fields.iter().all(|field| field.imm().is_some_and(|offset| range.contains(&offset))) && !was_legal() {
            return Err("its offset does not fit");
        } else if is_old_shape {
            return Ok(());
        }
        let sure: Vec<&Footprint> = all.iter().filter(is_sure).collect();
        let is_touched = |offset: i64| sure.iter().any(|old| old.offsets.contains(&offset));
        let may_guess = matches!(form.family, Family::Scalar | Family::Global);
        if form.family != Family::ScalarBuffer
            && !new.offsets.iter().all(|&at| is_touched(at) || may_guess && shares_page(&sure, at))
        {
            return Err("it may touch memory that the original does not");
        }
        if form.is_scalar() && context.xnack() && form.dwords > 1 && !new.instr.name().ends_with("_ec") {
            return Err("XNACK could not replay it");
        }
        if matches!(form.family, Family::Lds | Family::Buffer) {
            let needed = (4 * u64::from(form.dwords)).next_power_of_two() as i64;
            let is_aligned = |&start: &i64| {
                sure.iter().any(|old| old.instr.known_alignment() >= needed && (start - old.offsets[0]) % needed == 0)
            };
            if form.dwords > 1 && !new.offsets.iter().step_by(form.dwords.into()).all(is_aligned) {
                return Err("its address is not known to be aligned");
            }
            let swizzle = if context.generation() >= 12 && form.family == Family::Buffer { 1 << 6 } else { 0 };
            let policy: Vec<i64> = form.policy(new.instr).iter().map(|field| field.imm().unwrap_or(-1)).collect();
            let is_private =
                sure.iter().flat_map(|old| &old.instr.accesses).any(|access| access.space == AddressSpace::PRIVATE);
            if policy.last() != Some(&0) || policy[0] & swizzle != 0 || is_private {
                return Err("it reshapes a swizzled or GDS access");
            }
        }
        Ok(())
    }
}

/// Whether an offset lies between two touched dwords less than a page apart, or in an aligned chunk
/// with one: a page border is a multiple of every smaller alignment.
fn shares_page(sure: &[&Footprint], offset: i64) -> bool {
    let Some(best) = sure.iter().max_by_key(|old| old.instr.known_alignment()) else { return false };
    let chunk = |at: i64| (at - best.offsets[0]).div_euclid(best.instr.known_alignment().min(PAGE));
    let touched = || sure.iter().flat_map(|old| old.offsets.iter().copied());
    let around = touched().filter(|&at| at < offset).max().zip(touched().filter(|&at| at > offset).min());
    touched().any(|at| chunk(at) == chunk(offset)) || around.is_some_and(|(below, above)| above - below <= PAGE)
}
