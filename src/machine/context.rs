//! What surrounds a function's code: its processor, calling convention and reservations.

use super::{Reg, UnitSet};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

/// LLVM's numbers for the calling conventions of kernels and shaders.
const KERNEL_CONVENTIONS: [u32; 2] = [76, 91];
const SHADER_CONVENTIONS: [u32; 7] = [87, 88, 89, 90, 93, 95, 96];

#[derive(Clone, Default, PartialEq, Debug, Deserialize)]
pub struct Context {
    pub cpu: String,
    /// LLVM's `CallingConv::ID`.
    pub calling_convention: u32,
    /// The `+feature,-feature` list that the user and the function asked for.
    pub requested_features: String,
    /// All of LLVM's subtarget features that are on.
    pub features: BTreeSet<String>,
    /// The function's `amdgpu-*` attributes.
    pub attributes: BTreeMap<String, String>,
    /// Bytes of scratch for each lane; known only in final code.
    pub stack_size: u64,
    /// The size of the code. Only final code has one.
    pub code_bytes: Option<u64>,
    pub virtual_registers: bool,
    /// Whether the blocks' live-in lists mean anything.
    pub tracks_liveness: bool,
    /// Never allocated, and always holding a value. Includes whole-wave VGPRs.
    pub reserved: UnitSet,
    pub callee_saved: UnitSet,
    /// The `machineFunctionInfo` section of a MIR file.
    pub function_info: String,
}

impl Context {
    pub fn has(&self, feature: &str) -> bool {
        self.features.contains(feature)
    }

    /// 9 for gfx90a, 11 for gfx1100.
    pub fn generation(&self) -> u8 {
        match self.cpu.as_bytes() {
            [b'g', b'f', b'x', b'1', units @ b'0'..=b'9', _, _] => 10 + units - b'0',
            [b'g', b'f', b'x', major @ b'6'..=b'9', _, _] => major - b'0',
            _ => 0,
        }
    }

    pub fn wave64(&self) -> bool {
        self.has("wavefrontsize64")
    }

    /// Dwords in a lane mask.
    pub fn mask_width(&self) -> u8 {
        1 + u8::from(self.wave64())
    }

    pub fn exec(&self) -> Reg {
        Reg { width: self.mask_width(), ..Reg::EXEC }
    }

    pub fn vcc(&self) -> Reg {
        Reg { width: self.mask_width(), ..Reg::VCC }
    }

    /// Whether a faulting load may be replayed, so that its inputs must survive it.
    pub fn xnack(&self) -> bool {
        let last_request = self.requested_features.rsplit(',').find(|feature| feature.get(1..) == Some("xnack"));
        self.has("xnack-support") && last_request != Some("-xnack")
    }

    pub fn is_shader(&self) -> bool {
        SHADER_CONVENTIONS.contains(&self.calling_convention)
    }

    /// Whether exec cannot be zero at the start: true of kernels, and of pixel and compute shaders.
    pub fn starts_with_threads(&self) -> bool {
        KERNEL_CONVENTIONS.contains(&self.calling_convention) || matches!(self.calling_convention, 89 | 90)
    }

    /// A kernel or a shader: nothing calls it.
    pub fn is_entry(&self) -> bool {
        self.is_shader()
            || KERNEL_CONVENTIONS.contains(&self.calling_convention)
            || self.info("isEntryFunction") == Some("true")
    }

    /// The first SGPR of the buffer descriptor for scratch, where there is one.
    pub fn scratch_descriptor(&self) -> Option<u16> {
        self.first_sgpr("scratchRSrcReg")
    }

    /// The number of the SGPR, or of the first of a tuple, that [`Context::function_info`] has for `key`.
    pub fn first_sgpr(&self, key: &str) -> Option<u16> {
        self.info(key)?.strip_prefix("'$sgpr")?.split(['_', '\'']).next()?.parse().ok()
    }

    /// The text after `key:` in [`Context::function_info`].
    pub fn info(&self, key: &str) -> Option<&str> {
        self.function_info.lines().find_map(|line| Some(line.trim_start().strip_prefix(key)?.strip_prefix(':')?.trim()))
    }
}
