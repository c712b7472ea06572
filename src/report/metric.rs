//! The figures of [`Metrics`], by name.

use crate::cost::Metrics;

#[derive(Clone, Copy, Debug)]
pub struct Metric {
    pub name: &'static str,
    pub of: fn(&Metrics) -> u64,
}

macro_rules! metrics {
    ($($field:ident)*) => { [$(Metric { name: stringify!($field), of: |metrics| metrics.$field }),*] };
}

impl Metric {
    pub const ALL: [Metric; 12] = metrics!(instrs bytes memory spills scratch exec m0 copies vgprs sgprs waves cycles);

    pub fn more_is_better(self) -> bool {
        self.name == "waves"
    }

    pub fn total<'a>(self, functions: impl IntoIterator<Item = &'a Metrics>) -> u64 {
        functions.into_iter().map(self.of).sum()
    }
}
