//! How many waves of a function fit on a SIMD, as LLVM counts them.

use super::target::SgprStep;
use super::{Target, Usage};
use crate::machine::{Context, Function};

/// The VGPRs, and likewise the AGPRs, that an instruction can name.
const ADDRESSABLE_VGPRS: u32 = 256;
const MAX_WORK_GROUP: u32 = 1024;
/// LLVM's number for the calling convention of compute shaders.
const COMPUTE_SHADER: u32 = 90;

/// The staircase from registers to waves, for one function.
#[derive(Clone, Debug)]
pub struct Occupancy {
    max_waves: u32,
    vgpr_pool: u32,
    vgpr_granule: u32,
    has_agprs: bool,
    addressable_sgprs: u16,
    sgpr_steps: Vec<SgprStep>,
    /// SGPRs that are set aside above the function's own, even if it leaves VCC alone.
    extra_sgprs: u16,
}

impl Occupancy {
    pub fn new(target: &Target, function: &Function) -> Occupancy {
        let context = &function.context;
        let file = target.wave32.filter(|_| !context.wave64()).unwrap_or(target.wave64);
        let groups = WorkGroups::new(target, context);
        let flat_scratch = context.has("architected-flat-scratch") || context.info("flatScratchInit").is_some();
        let mut occupancy = Occupancy {
            max_waves: target.max_waves,
            vgpr_pool: file.vgprs.get().into(),
            vgpr_granule: file.granule.get().into(),
            has_agprs: target.agprs,
            addressable_sgprs: target.sgprs,
            sgpr_steps: target.sgpr_steps.clone(),
            extra_sgprs: match context.generation() {
                10.. => 0,
                _ if flat_scratch => 6,
                _ if context.xnack() => 4,
                _ => 0,
            },
        };
        let padded = occupancy.padded_vgprs(groups.requested_waves(context));
        let lds_bytes = context.info("ldsSize").and_then(|bytes| bytes.parse().ok()).unwrap_or(0);
        occupancy.max_waves = occupancy.waves_by_vgprs(padded).min(groups.most_waves(lds_bytes));
        occupancy
    }

    /// The most waves that the processor, LDS and the function's attributes allow.
    pub fn max_waves(&self) -> u32 {
        self.max_waves
    }

    pub fn waves(&self, usage: Usage) -> u32 {
        self.waves_by_vgprs(self.total_vgprs(usage).into()).min(self.waves_by_sgprs(self.total_sgprs(usage)))
    }

    /// The most SGPRs that allow `waves`, with VCC in use.
    pub fn sgpr_limit(&self, waves: u32) -> u16 {
        let waves = waves.min(self.max_waves);
        let allows = |&sgprs: &u16| self.waves_by_sgprs(sgprs + self.extra_sgprs.max(2)) >= waves;
        (0..=self.addressable_sgprs).rev().find(allows).unwrap_or(0)
    }

    /// The most VGPRs that allow `waves` beside `agprs`.
    pub fn vgpr_limit(&self, waves: u32, agprs: u16) -> u16 {
        let total = self.vgprs_for(waves.clamp(1, self.max_waves));
        let own = if self.has_agprs && agprs > 0 { total.saturating_sub(agprs.into()) / 4 * 4 } else { total };
        own.min(ADDRESSABLE_VGPRS) as u16
    }

    /// SGPRs with VCC, XNACK's mask and the flat scratch address.
    pub fn total_sgprs(&self, usage: Usage) -> u16 {
        usage.sgprs + self.extra_sgprs.max(2 * u16::from(usage.vcc))
    }

    /// VGPRs with the AGPRs that follow them.
    pub fn total_vgprs(&self, usage: Usage) -> u16 {
        if usage.agprs > 0 { usage.vgprs.next_multiple_of(4) + usage.agprs } else { usage.vgprs }
    }

    fn waves_by_vgprs(&self, vgprs: u32) -> u32 {
        (self.vgpr_pool / vgprs.max(1).next_multiple_of(self.vgpr_granule)).clamp(1, self.max_waves)
    }

    fn waves_by_sgprs(&self, sgprs: u16) -> u32 {
        let waves = |step: &SgprStep| u32::from(step.waves.get());
        let fitting = self.sgpr_steps.iter().filter(|step| sgprs <= step.sgprs).map(waves).max();
        fitting.or(self.sgpr_steps.iter().map(waves).min()).unwrap_or(self.max_waves)
    }

    fn vgprs_for(&self, waves: u32) -> u32 {
        self.vgpr_pool / waves / self.vgpr_granule * self.vgpr_granule
    }

    /// LLVM keeps a function from having more than `waves` by claiming at least this many VGPRs.
    fn padded_vgprs(&self, waves: u32) -> u32 {
        let addressable = ADDRESSABLE_VGPRS << u32::from(self.has_agprs);
        let waves = waves.max(self.waves_by_vgprs(addressable));
        if waves >= self.max_waves || self.vgprs_for(waves) == self.vgprs_for(self.max_waves) {
            return 0;
        }
        let below = self.vgprs_for(waves).saturating_sub(self.vgpr_granule).min(self.vgprs_for(waves + 1));
        (below + 1).min(addressable)
    }
}

/// How a function's work-groups share a compute unit.
struct WorkGroups {
    max_waves: u32,
    simds: u32,
    lds_bytes: u32,
    barriers: u32,
    /// Waves in the smallest and in the largest group that may be launched.
    smallest: u32,
    largest: u32,
}

impl WorkGroups {
    fn new(target: &Target, context: &Context) -> WorkGroups {
        let lanes = 32 * u32::from(context.mask_width());
        let is_graphics = context.is_shader() && context.calling_convention != COMPUTE_SHADER;
        let (smallest, largest) = match pair(context, "amdgpu-flat-work-group-size") {
            Some((low, Some(high))) if 1 <= low && low <= high && high <= MAX_WORK_GROUP => (low, high),
            _ => (1, if is_graphics { lanes } else { MAX_WORK_GROUP }),
        };
        let share = if context.generation() >= 10 && context.has("cumode") { 2 } else { 1 };
        WorkGroups {
            max_waves: target.max_waves,
            simds: target.simds.div_ceil(share),
            lds_bytes: target.lds_bytes / share,
            barriers: target.barriers.div_ceil(share),
            smallest: smallest.div_ceil(lanes),
            largest: largest.div_ceil(lanes),
        }
    }

    /// Waves on a SIMD, for the most favourable size of group.
    fn most_waves(&self, lds_bytes: u32) -> u32 {
        let slots = self.max_waves * self.simds;
        let resident = |waves: u32| {
            // A group of one wave needs no barrier.
            let by_barriers = if waves == 1 { slots } else { self.barriers };
            (slots / waves).min(by_barriers).min(self.lds_bytes / lds_bytes.max(1))
        };
        let groups = resident(self.smallest);
        let mut waves = groups * self.smallest;
        if waves < resident(self.largest) * self.largest {
            waves = resident(self.largest) * self.largest;
            // LLVM lets as many groups as the smallest size allows grow into the slots left over.
            waves += groups * ((slots - groups * self.smallest) / groups).min(self.largest - self.smallest);
        }
        waves.div_ceil(self.simds).clamp(1, self.max_waves)
    }

    /// The upper end of `amdgpu-waves-per-eu`, where the request can be met.
    fn requested_waves(&self, context: &Context) -> u32 {
        let most = self.most_waves(pair(context, "amdgpu-lds-size").map_or(0, |(bytes, _)| bytes));
        let least = self.largest.div_ceil(self.simds).min(most);
        match pair(context, "amdgpu-waves-per-eu") {
            Some((low, Some(high))) if (least..=most).contains(&low) && (low..=self.max_waves).contains(&high) => {
                high.min(most)
            }
            _ => most,
        }
    }
}

/// An attribute of the form `low` or `low,high`.
fn pair(context: &Context, name: &str) -> Option<(u32, Option<u32>)> {
    let mut numbers = context.attributes.get(name)?.split(',').map(|number| number.trim().parse().ok());
    Some((numbers.next()??, numbers.next().flatten()))
}
