//! Selection by cost: the cheapest cover of a block, after NOLTIS (Koes and Goldstein).
//!
//! 1. From the last instruction to the first, each that some tile may read gets its tiles. One that is wanted elsewhere,
//!    or that no tile could cover, is *fixed*: it is computed whatever else is chosen, so reading it is free.
//! 2. Bottom-up, each is labelled with its cheapest tile, and that of all it reads, as if the block were a tree.
//! 3. Top-down, the cover is read off. That recomputes a shared value in each user, so the users say what they would save
//!    if it were there already. If that is more than it costs, it is fixed, and labelling starts again.
//!
//! A block with no shared value that a tile could cover is a forest, where the largest tiles are as good. It is left to those.
//! The cover only answers the rules' guards. What is selected still follows from what the tiles really read.

use std::fmt::Write;

use windlass_ir::{Block, Effect, Function, Span, Table, Value};

use super::automaton::Met;
use super::guards::Purpose;
use super::trials::Tile;
use super::{Scratch, Selector, is_selected_by_rules};
use crate::Isa;

/// What a tile pays for a constant in a register, which is often made once for several.
const CONSTANT: u32 = 2;
const MOST_ROUNDS: usize = 4;

#[derive(Clone, Copy, Default)]
struct Label {
    /// The values that its tiles' masks stand for, and those tiles. It has none unless rules select it.
    met: Span,
    tiles: Span,
    /// Those of the values that are constants.
    constants: u32,
    /// Its cheapest tile, and the cost of that with all that it reads.
    best: u32,
    total: u32,
    /// What a tile pays for reading it.
    price: u32,
    /// How many tiles of the cover read it, and what they and the others would save if that were free.
    readers: u32,
    saving: u32,
    /// Whether some tile reads it, and whether some tile covers it.
    is_wanted: bool,
    is_coverable: bool,
    /// Whether it is computed because of something that is no tile of its block.
    is_root: bool,
    is_fixed: bool,
    /// Whether it is fixed only because that seemed to pay.
    is_shared: bool,
}

#[derive(Default)]
pub(super) struct Cover {
    labels: Table<Value, Label>,
    met: Vec<Value>,
    /// The block's instructions that have labels, from the last to the first.
    nodes: Vec<Value>,
}

impl Cover {
    pub fn reset(&mut self, values: usize) {
        self.labels.reset(values, Label::default());
        self.met.clear();
    }

    /// The values that a mask stands for.
    #[inline]
    pub fn among(&self, met: Span, mask: u32) -> impl Iterator<Item = Value> {
        Met::members(mask).map(move |index| self.met[met.start as usize + index])
    }

    #[inline]
    pub fn purpose(&self, value: Value, tiles: &[Tile]) -> Purpose {
        let Label { met, tiles: own, best, .. } = self.labels[value];
        let chosen = tiles[own.range()].get(best as usize);
        chosen.map_or(Purpose::FirstMatch, |tile| Purpose::Chosen { met, declined: tile.declined })
    }

    fn total(&self, label: &Label, tile: &Tile) -> u32 {
        let prices = self.among(label.met, tile.reads).map(|value| self.labels[value].price);
        prices.fold(own_cost(label, tile), u32::saturating_add)
    }

    fn label(&mut self, tiles: &[Tile]) {
        for index in (0..self.nodes.len()).rev() {
            let label = self.labels[self.nodes[index]];
            let totals =
                (0..).zip(&tiles[label.tiles.range()]).map(|(at, tile)| (self.total(&label, tile), at));
            // Of two that cost the same, the later covers less, and so leaves shorter lives.
            let (total, best) =
                totals.min_by_key(|&(total, at): &(u32, u32)| (total, !at)).unwrap_or_default();
            let price = if label.is_fixed { 0 } else { total };
            self.labels[self.nodes[index]] = Label { best, total, price, readers: 0, saving: 0, ..label };
        }
    }

    fn reduce(&mut self, tiles: &[Tile]) {
        for index in 0..self.nodes.len() {
            let label = self.labels[self.nodes[index]];
            let tiles = &tiles[label.tiles.range()];
            if tiles.is_empty() || !label.is_root && label.readers == 0 {
                continue;
            }
            for place in Met::members(tiles.iter().fold(0, |set, tile| set | tile.reads)) {
                let value = self.met[label.met.start as usize + place];
                let reading = tiles.iter().filter(|tile| tile.reads >> place & 1 != 0);
                let least = reading.map(|tile| self.total(&label, tile)).min().unwrap_or_default();
                let read = &mut self.labels[value];
                let saving = read.price.saturating_sub(least - label.total);
                read.saving = read.saving.saturating_add(saving);
                read.readers += tiles[label.best as usize].reads >> place & 1;
            }
        }
    }

    /// Fixes the values that pay for themselves, and frees those that no longer do. Says whether there were any.
    fn settle_shared(&mut self) -> bool {
        let mut has_changed = false;
        for &value in &self.nodes {
            let label = &mut self.labels[value];
            if !label.is_fixed && label.saving > label.total || label.is_shared && label.readers < 2 {
                (label.is_fixed, label.is_shared, has_changed) = (!label.is_fixed, !label.is_fixed, true);
            }
        }
        has_changed
    }
}

fn own_cost(label: &Label, tile: &Tile) -> u32 {
    tile.cost + CONSTANT * (tile.reads & label.constants).count_ones()
}

impl Selector<'_> {
    pub(super) fn choose_cover<I: Isa>(&mut self, isa: &I, block: Block) {
        if !self.function.insts(block).iter().any(|&value| self.reads_shared_value(block, value)) {
            return;
        }
        let mut has_choice = false;
        self.state.cover.nodes.clear();
        for &value in self.function.insts(block).iter().rev() {
            self.root = self.state.usage[value];
            let label = &mut self.state.cover.labels[value];
            label.is_root |= self.root.read | self.root.stays;
            label.is_fixed |= label.is_root | label.is_wanted & !label.is_coverable;
            if label.is_fixed | label.is_wanted {
                has_choice |= self.add_node(isa, value) > 1;
            }
        }
        let Scratch { cover, automaton, .. } = &mut *self.state;
        for round in (1..=MOST_ROUNDS).filter(|_| has_choice) {
            cover.label(&automaton.tiles);
            cover.reduce(&automaton.tiles);
            if round == MOST_ROUNDS || !cover.settle_shared() {
                break;
            }
        }
    }

    /// Whether an instruction has an operand that it might cover, and that has other uses.
    #[inline]
    fn reads_shared_value(&self, block: Block, value: Value) -> bool {
        self.function[value].args().iter().any(|&operand| {
            let usage = self.state.usage[operand];
            (usage.uses > 1) & (usage.block == block) & (self.function[operand].op.effect() == Effect::Pure)
        })
    }

    /// Gives an instruction its tiles, tells its operands of them, and says how many there are.
    fn add_node<I: Isa>(&mut self, isa: &I, value: Value) -> u32 {
        let function = self.function;
        let tiles = if is_selected_by_rules(function[value].op) {
            self.tiles_of(isa, value)
        } else {
            Span::default()
        };
        if tiles.len == 0 {
            for &operand in function.operands(value) {
                self.state.cover.labels[operand].is_root |= self.is_in_block(operand);
            }
            return 0;
        }
        let own = self.state.automaton.tiles[tiles.range()].iter();
        let (some, all, covered) = own.fold((0, !0, 0), |(some, all, covered), tile| {
            (some | tile.reads, all & tile.reads, covered | tile.covers)
        });
        let met = Span::append(&mut self.state.cover.met, self.state.trials.met.values().iter().copied());
        let (certain, mut constants) = (if self.state.cover.labels[value].is_fixed { all } else { 0 }, 0);
        for place in Met::members(some | covered) {
            let operand = self.state.trials.met.values()[place];
            constants |= u32::from(function[operand].is_constant()) << place;
            if self.is_in_block(operand) {
                let label = &mut self.state.cover.labels[operand];
                label.is_wanted |= some >> place & 1 != 0;
                label.is_coverable |= covered >> place & 1 != 0;
                label.is_fixed |= certain >> place & 1 != 0;
            }
        }
        let label = &mut self.state.cover.labels[value];
        (label.met, label.tiles, label.constants) = (met, tiles, constants);
        self.state.cover.nodes.push(value);
        tiles.len
    }
}

impl Scratch {
    /// Each block's instructions with their tiles: what each costs and reads, and a star on the cheapest. One that is
    /// computed whatever the others choose has a `!`.
    pub fn describe_covers(&self, function: &Function) -> Option<String> {
        let (cover, mut text) = (Some(&self.cover).filter(|cover| !cover.labels.is_empty())?, String::new());
        for block in function.blocks() {
            writeln!(text, "{block}:").unwrap();
            for &value in function.insts(block).iter().filter(|&&value| cover.labels[value].tiles.len != 0) {
                let label = &cover.labels[value];
                let tiles = (0..).zip(&self.automaton.tiles[label.tiles.range()]).map(|(at, tile)| {
                    let reads: String =
                        cover.among(label.met, tile.reads).map(|read| format!(" %{read}")).collect();
                    format!("{}{}{reads}", if at == label.best { "*" } else { "" }, own_cost(label, tile))
                });
                let mark = if label.is_root { "!" } else { "" };
                writeln!(text, "    %{value}{mark}: {}", tiles.collect::<Vec<_>>().join(" | ")).unwrap();
            }
        }
        Some(text)
    }
}
