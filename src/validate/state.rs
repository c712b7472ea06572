//! What the registers, spill slots and lanes of one of the two functions hold.

use super::terms::Term;
use crate::machine::{BlockId, Function, Instr, Operand, SlotId, Unit, UnitSet};
use rustc_hash::{FxHashMap, FxHashSet};

/// A lane mask. In wave32 the upper half is zero.
pub type Lanes = [Term; 2];
pub const ALL_LANES: Lanes = [Term::ONES; 2];

/// A unit by its index, or a cell by a number after those.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Location(pub u32);

impl From<Unit> for Location {
    fn from(unit: Unit) -> Location {
        Location(unit.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cell {
    Scratch(SlotId, usize),
    Lane(Unit, i64),
    /// A slot that holds one dword for the whole wave.
    Scalar(SlotId),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Content {
    pub term: Term,
    /// Where a vector value was written, and in which lanes.
    pub block: BlockId,
    pub lanes: Lanes,
}

impl Content {
    pub const UNDEFINED: Content = Content::whole(Term::UNDEFINED, BlockId::ENTRY);

    pub const fn whole(term: Term, block: BlockId) -> Content {
        Content { term, block, lanes: ALL_LANES }
    }
}

/// What passes between blocks, by ascending location. Anything else is undefined.
pub type Snapshot = Vec<(Location, Content)>;

pub fn look_up(snapshot: &Snapshot, location: Location) -> Content {
    snapshot.binary_search_by_key(&location, |entry| entry.0).map_or(Content::UNDEFINED, |at| snapshot[at].1)
}

pub struct State<'a> {
    pub function: &'a Function,
    pub is_wave64: bool,
    contents: Vec<Content>,
    cells: Vec<Cell>,
    numbers: FxHashMap<Cell, Location>,
    /// Reserved registers that either function names. They need not be listed as live.
    always: UnitSet,
}

impl<'a> State<'a> {
    /// `carriers` are the VGPRs whose lanes are cells.
    pub fn new(function: &'a Function, carriers: &UnitSet, always: UnitSet) -> State<'a> {
        let mut plain: FxHashSet<SlotId> =
            function.slots.iter().filter(|slot| slot.spill).map(|slot| slot.id).collect();
        for instr in function.instrs().filter(|instr| !instr.is_debug() && cells_of(instr).next().is_none()) {
            instr.operands.iter().for_each(|operand| {
                if let Operand::Slot(slot) = operand {
                    plain.remove(slot);
                }
            });
        }
        // The two kinds of spill lay a slot out differently.
        let scalar: FxHashSet<SlotId> = function.instrs().filter_map(Instr::scalar_cell).collect();
        function
            .instrs()
            .filter_map(Instr::spill_cell)
            .filter(|cell| scalar.contains(&cell.0))
            .for_each(|cell| _ = plain.remove(&cell.0));
        let mut state = State {
            function,
            is_wave64: function.context.wave64(),
            contents: Vec::new(),
            cells: Vec::new(),
            numbers: FxHashMap::default(),
            always,
        };
        for cell in function.instrs().flat_map(cells_of) {
            let is_plain = match cell {
                Cell::Scratch(slot, _) | Cell::Scalar(slot) => plain.contains(&slot),
                Cell::Lane(carrier, _) => carriers.contains(carrier),
            };
            if is_plain && !state.numbers.contains_key(&cell) {
                state.numbers.insert(cell, Location((Unit::COUNT + state.cells.len()) as u32));
                state.cells.push(cell);
            }
        }
        state.contents = vec![Content::UNDEFINED; Unit::COUNT + state.cells.len()];
        state
    }

    /// The cells that a spill or reload moves, if they are tracked.
    pub fn cells(&self, instr: &Instr) -> Option<Vec<Location>> {
        let cells: Option<Vec<Location>> = cells_of(instr).map(|cell| self.numbers.get(&cell).copied()).collect();
        cells.filter(|cells| !cells.is_empty())
    }

    pub fn is_per_thread(&self, location: Location) -> bool {
        match (location.0 as usize).checked_sub(Unit::COUNT) {
            Some(cell) => matches!(self.cells[cell], Cell::Scratch(..)),
            None => Unit(location.0).is_vector(),
        }
    }

    pub fn get(&self, location: impl Into<Location>) -> Content {
        self.contents[location.into().0 as usize]
    }

    pub fn set(&mut self, location: impl Into<Location>, content: Content) {
        self.contents[location.into().0 as usize] = content;
    }

    /// Forgets a register, and the lanes in it.
    pub fn destroy(&mut self, unit: Unit) {
        self.set(unit, Content::UNDEFINED);
        for (cell, content) in
            self.cells.iter().zip(&mut self.contents[Unit::COUNT..]).filter(|_| self.always.contains(unit))
        {
            if matches!(cell, Cell::Lane(carrier, _) if *carrier == unit) {
                *content = Content::UNDEFINED;
            }
        }
    }

    pub fn exec(&self) -> Lanes {
        let high = if self.is_wave64 { self.get(Unit::EXEC_HI).term } else { Term::ZERO };
        [self.get(Unit::EXEC_LO).term, high]
    }

    /// The locations that some block may read, in ascending order.
    pub fn live_into(&self, blocks: &[BlockId]) -> impl Iterator<Item = Location> + use<> {
        let units = blocks.iter().fold(self.always, |all, &block| all.union(&self.function.block(block).live_in));
        units.iter().map(Location::from).chain((Unit::COUNT as u32..self.contents.len() as u32).map(Location))
    }

    pub fn restore(&mut self, snapshot: &Snapshot) {
        self.contents.fill(Content::UNDEFINED);
        snapshot.iter().for_each(|&(location, content)| self.set(location, content));
    }
}

fn cells_of(instr: &Instr) -> impl Iterator<Item = Cell> {
    let scratch = instr.spill_cell().zip(instr.reg(0)).into_iter().flat_map(|((slot, first), data)| {
        (first..first + usize::from(data.width)).map(move |dword| Cell::Scratch(slot, dword))
    });
    scratch
        .chain(instr.spill_lane().map(|(carrier, lane)| Cell::Lane(carrier, lane)))
        .chain(instr.scalar_cell().map(Cell::Scalar))
}
