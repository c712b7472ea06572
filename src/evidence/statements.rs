//! The straight-line code of generated functions.

use super::generate::Writer;
use rand::Rng;
use rand::seq::IndexedRandom;

impl Writer {
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).expect("not empty")
    }

    pub fn sgpr(&mut self) -> String {
        self.sgprs(1)
    }

    fn sgprs(&mut self, width: usize) -> String {
        let first = 8 + self.random.random_range(0..12 / width) * width;
        format!("s[{first}:{}]", first + width - 1)
    }

    fn vgprs(&mut self, width: usize) -> String {
        let first = self.random.random_range(0..=12 - width) & !usize::from(self.pairs_are_even && width > 1);
        format!("v[{first}:{}]", first + width - 1)
    }

    /// Anything that the first source of a vector instruction takes.
    fn source(&mut self) -> String {
        match self.random.random_range(0..4) {
            0 => self.sgpr(),
            1 => self.pick(&["0", "1", "4", "-1", "64", "1000", "1078530011"]).into(),
            _ => self.vgprs(1),
        }
    }

    pub fn compare(&mut self, mask: &str) -> String {
        let relation = self.pick(&["LT_U32", "GT_I32", "GE_U32", "LE_I32"]);
        format!("{mask} = V_CMP_{relation}_e64 {}, {}", self.vgprs(1), self.vgprs(1))
    }

    pub fn arithmetic(&mut self) {
        let operation = self.pick(&["XOR_B32", "AND_B32", "MUL_F32", "ADD_F32", "SUB_F32", "MAX_U32", "LSHLREV_B32"]);
        let code = format!("{} = V_{operation}_e32 {}, {}", self.vgprs(1), self.source(), self.vgprs(1));
        self.line(&code);
    }

    /// Makes some registers matter.
    pub fn observe(&mut self) {
        let code =
            format!("EXP 0, {}, {}, {}, {}, 0, 0, 15", self.vgprs(1), self.vgprs(1), self.vgprs(1), self.vgprs(1));
        self.line(&code);
    }

    pub fn statement(&mut self) {
        let (v, other, s, t, source) = (self.vgprs(1), self.vgprs(1), self.sgpr(), self.sgpr(), self.source());
        let (small, width, mask) = (self.random.random_range(0..3), self.pick(&[1, 2, 4]), self.mask(48));
        let code = match self.random.random_range(0..32) {
            0..4 => return self.arithmetic(),
            4..10 => return self.accesses(),
            10 => return self.observe(),
            11 | 12 => format!("{v} = V_MOV_B32_e32 {source}"),
            13 => format!("{} = COPY {}", self.vgprs(width), self.vgprs(width)),
            14 => format!(
                "{} = COPY {}\n{s} = S_MOV_B32 {small}\n{t} = S_MOV_B32 0",
                self.sgprs(width),
                self.sgprs(width)
            ),
            15 => format!(
                "{s} = S_{} {t}, {}",
                self.pick(&["ADD_I32", "AND_B32", "XOR_B32", "MUL_I32", "MIN_U32", "CSELECT_B32"]),
                self.sgpr()
            ),
            16 => format!("S_CMP_{}_U32 {s}, {t}", self.pick(&["LT", "GT", "EQ"])),
            17 => format!("{}\n{v} = V_CNDMASK_B32_e64 0, {small}, 0, {other}, {mask}", self.compare(&mask)),
            18 => format!(
                "{mask} = S_{}_B $EXEC, {mask}\n{v} = V_CNDMASK_B32_e64 0, {v}, 0, {other}, {mask}",
                self.pick(&["AND", "ANDN2", "XOR"])
            ),
            19 => format!("{s} = V_READFIRSTLANE_B32 {v}"),
            20 => {
                format!("SI_SPILL_V{}_SAVE {}, stack.{width}, s32, 0 :: store private", 32 * width, self.vgprs(width))
            }
            21 => format!(
                "{} = SI_SPILL_V{}_RESTORE stack.{width}, s32, 0 :: load private",
                self.vgprs(width),
                32 * width
            ),
            22 => format!(
                "v47 = SI_SPILL_S32_TO_VGPR {s}, {small}, v47\n{t} = SI_RESTORE_S32_FROM_VGPR v47, {}",
                self.pick(&[0, 1, 2])
            ),
            23 => format!(
                "m0 = S_MOV_B32 {}\n{v} = V_INTERP_MOV_F32 2, {small}, 0\nm0 = S_MOV_B32 -1",
                self.pick(&["s36", "s37", "5"])
            ),
            24 => {
                format!("{v} = V_{}_F32_e32 {source}, {other}, {v}", if self.generation < 10 { "MAC" } else { "FMAC" })
            }
            25 => self.indexed_load(&v, &other),
            26 => format!(
                "{mask} = ENTER_STRICT_WWM -1\nv46 = V_XOR_B32_e32 {s}, v46\n$EXEC = EXIT_STRICT_WWM {mask}\n{v} = COPY v46"
            ),
            27 => {
                let add = if self.generation > 8 { "ADD_U32" } else { "OR_B32" };
                let [first, second] =
                    [(); 2].map(|()| self.pick(&["XOR_B32", "OR_B32", "AND_B32", "LSHLREV_B32", add]));
                format!("{v} = V_{first}_e32 {source}, {other}\n{v} = V_{second}_e32 {}, {v}", self.source())
            }
            28 if self.has_agprs => format!("a{small} = COPY {v}"),
            29 if self.has_agprs => format!("{v} = COPY a{small}"),
            28..31 => format!("{v} = V_MOV_B32_e32 {}", self.pick(&["0", "1078530011"])),
            _ if small == 0 => self.call(),
            _ => self.pick(&["S_BARRIER", "v3 = V_MOV_B32_dpp v3, v4, 177, 15, 15, 0"]).into(),
        };
        self.line(&code);
    }

    /// A call, and new values for all that it destroys.
    fn call(&mut self) -> String {
        let vectors = (2..12).map(|number| format!("v{number} = V_XOR_B32_e32 {}, v{}\n", number / 2, number % 2));
        let scalars = (8..20).map(|number| format!("s{number} = S_XOR_B32 s36, {}\n", number / 3));
        let call = "s[30:31] = SI_CALL s[38:39], @callee, <clobbers>, implicit v0, implicit-def v0, implicit-def v1";
        format!("{call}\nm0 = S_MOV_B32 -1\n{}", vectors.chain(scalars).collect::<String>())
    }

    fn indexed_load(&mut self, result: &str, index: &str) -> String {
        let high = self.pick(&["V_MOV_B32_e32 0", "V_ASHRREV_I32_e32 31, v44"]);
        let (shift, family) = (self.pick(&[2, 4, 31]), if self.generation > 8 { "GLOBAL" } else { "FLAT" });
        let shifter = if self.generation >= 12 { "V_LSHLREV_B64_pseudo_e64" } else { "V_LSHLREV_B64_e64" };
        let lost = if self.generation < 10 { "$VCC" } else { "$NULL" };
        format!(
            "v44 = COPY {index}\nv45 = {high}\nv[44:45] = {shifter} {shift}, v[44:45]\nv11 = COPY s35
             v44, $VCC = V_ADD_CO_U32_e64 s34, v44\nv45, {lost} = V_ADDC_U32_e64 v11, v45, $VCC
             {result} = {family}_LOAD_DWORD v[44:45] :: load global 4"
        )
    }

    /// A few accesses near one base, with other code between them.
    fn accesses(&mut self) {
        let (family, is_store) = (self.random.random_range(0..6), self.random.random_bool(0.35));
        for _ in 0..self.random.random_range(1..4) {
            let width: usize = self.pick(&[1, 1, 1, 2, 2, 4]);
            let far = if family == 2 { self.pick(&[0, 0, 0, 256, 2048]) } else { 0 };
            let offset = 4 * width * self.random.random_range(0..8 / width) + far;
            let align = 1 << (offset | 16).trailing_zeros();
            let suffix = if width == 1 { String::new() } else { format!("X{width}") };
            let facts = |space: &str| {
                format!(":: {} {space} {} align {align}", if is_store { "store" } else { "load" }, 4 * width)
            };
            let (data, scalars) = (self.vgprs(width), self.sgprs(width));
            let lds = format!("B{}{}", 32 * width, if self.generation > 8 { "_gfx9" } else { "" });
            let exists = self.pick(&["", "dereferenceable"]);
            let code = match (family, is_store) {
                (0, _) => format!(
                    "{scalars} = S_LOAD_DWORD{suffix}_IMM s[34:35], {offset} :: load constant {} align {align} invariant {exists}",
                    4 * width
                ),
                (1, _) => format!(
                    "{scalars} = S_BUFFER_LOAD_DWORD{suffix}_IMM s[52:55], {offset} :: load constant {} invariant",
                    4 * width
                ),
                (2 | 3, false) => format!("{data} = DS_READ_{lds} v40, {offset} {}", facts("lds")),
                (2 | 3, true) => format!("DS_WRITE_{lds} v40, {data}, {offset} {}", facts("lds")),
                (4, false) if self.generation > 8 => {
                    format!("{data} = GLOBAL_LOAD_DWORD{suffix} v[42:43], {offset} {}", facts("global"))
                }
                (4, true) if self.generation > 8 => {
                    format!("GLOBAL_STORE_DWORD{suffix} v[42:43], {data}, {offset} {}", facts("global"))
                }
                (_, false) => {
                    format!("{data} = BUFFER_LOAD_DWORD{suffix}_OFFEN v41, s[52:55], 0, {offset} {}", facts("global"))
                }
                (_, true) => {
                    format!("BUFFER_STORE_DWORD{suffix}_OFFEN {data}, v41, s[52:55], 0, {offset} {}", facts("global"))
                }
            };
            self.line(&code);
            if self.random.random_bool(0.3) {
                self.statement();
            }
        }
    }
}
