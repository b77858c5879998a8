//! A function body: instructions in one array, and blocks that list their handles in a pool.
//!
//! These methods trust their caller. The builder is the checked way to make a function, and a
//! module verifies every body that it is given.

mod edit;
pub(crate) mod heat;
pub(crate) mod history;
mod tracking;

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use self::heat::Heat;
use self::history::{History, Origin};
use crate::{Block, EntityRef, Inst, Opcode, SigId, Slot, Span, Symbol, Table, Type, Value};

/// An edge of the control-flow graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Edge {
    /// Where control goes.
    pub target: Block,
    /// The values for the target's parameters, in the function's pool.
    pub args: Span,
    /// How often the edge is taken, relative to the block's other edges. If all are 0, nothing is known.
    pub weight: u32,
}

/// Memory in a function's frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackSlot {
    /// The size in bytes.
    pub size: u32,
    /// The alignment in bytes, a power of two.
    pub align: u32,
}

#[derive(Clone, Copy, Debug, Default)]
struct BlockLists {
    params: Span,
    insts: Span,
    edges: Span,
}

/// The body of a function.
///
/// A [`Value`] indexes the instructions and says nothing about position. Instructions that no block
/// lists, and parts of the pool that nothing points to, are garbage and mean nothing.
#[derive(Debug, Default)]
pub struct Function {
    /// The signature, whose parameters are those of the entry block.
    pub signature: SigId,
    /// The stack slots.
    pub slots: Table<Slot, StackSlot>,
    /// How much it ran, if it has a profile. Its weights are then measured, and say how long its loops run.
    pub heat: Option<Heat>,
    insts: Table<Value, Inst>,
    blocks: Table<Block, BlockLists>,
    edges: Vec<Edge>,
    pool: Vec<Value>,
    /// The high halves of constants that need more than 64 bits.
    high_halves: Vec<u64>,
    constants: HashTable<Value>,
    /// These three stay empty until something is set.
    origins: Table<Value, Origin>,
    history: Option<Box<History>>,
    block_names: Table<Block, Option<std::sync::Arc<str>>>,
}

/// Values.
impl Function {
    /// Empties the function, keeping its memory.
    pub fn clear(&mut self) {
        self.slots.clear();
        self.heat = None;
        self.insts.clear();
        self.blocks.clear();
        self.edges.clear();
        self.pool.clear();
        self.high_halves.clear();
        self.origins.clear();
        self.history = None;
        self.block_names.clear();
        // Clearing costs the table's capacity, which one huge function mustn't charge to all later ones.
        if self.constants.capacity() > 256 + 8 * self.constants.len() {
            self.constants = HashTable::new();
        }
        self.constants.clear();
    }

    /// One more than the greatest value's index.
    #[inline]
    pub fn value_count(&self) -> usize {
        self.insts.len()
    }

    /// Every value, garbage included.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + use<> {
        self.insts.keys()
    }

    /// The instruction of every value, in order.
    #[inline]
    pub fn all_insts(&self) -> &[Inst] {
        &self.insts
    }

    /// The instruction of `value`, if the function has such a value.
    #[inline]
    pub fn get(&self, value: Value) -> Option<&Inst> {
        self.insts.lookup(value)
    }

    /// The type of a value.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.insts[value].ty
    }

    /// Adds an instruction, in no block yet. Constants must come from [`intern`](Self::intern) instead.
    #[inline]
    pub fn add(&mut self, inst: Inst) -> Value {
        self.insts.add(inst)
    }

    /// Makes an instruction of any opcode, putting its operands in the pool if they go there.
    #[inline]
    pub fn make(&mut self, op: Opcode, ty: Type, operands: &[Value]) -> Inst {
        if !op.is_pooled() {
            return Inst::new(op, ty, operands);
        }
        let span = self.add_list(operands);
        Inst::new(op, ty, &[Value(span.start), Value(span.len)])
    }

    /// The operands of a value. A branch's arguments are on its [`edges`](Self::edges).
    #[inline]
    pub fn operands(&self, value: Value) -> &[Value] {
        let inst = &self.insts[value];
        inst.words.get(..inst.op.inline_operands().into()).unwrap_or_else(|| self.list(inst.span()))
    }

    /// The operands of a value, unless its span is outside the pool.
    #[inline]
    pub(crate) fn checked_operands(&self, value: Value) -> Option<&[Value]> {
        let inst = &self.insts[value];
        inst.pooled().map_or(Some(inst.args()), |span| self.checked_list(span))
    }

    #[inline]
    pub(crate) fn checked_list(&self, span: Span) -> Option<&[Value]> {
        self.pool.get(span.range())
    }

    /// The operands of a value, to change.
    #[inline]
    pub fn operands_mut(&mut self, value: Value) -> &mut [Value] {
        let inst = &mut self.insts[value];
        match inst.pooled() {
            Some(span) => &mut self.pool[span.range()],
            None => inst.args_mut(),
        }
    }
}

/// Constants.
impl Function {
    /// The constant of type `ty` with the low bits of `bits` in every lane.
    #[inline]
    pub fn constant(&mut self, ty: Type, bits: u128) -> Value {
        let bits = bits & ty.mask();
        let low = Inst::new(Opcode::Const, ty, &[Value(bits as u32), Value((bits >> 32) as u32)]);
        self.intern_with_high(low, (bits >> 64) as u64)
    }

    /// The address of a symbol.
    pub fn symbol_addr(&mut self, symbol: Symbol) -> Value {
        self.intern(Inst::new(Opcode::SymbolAddr, Type::PTR, &[]).with_imm(symbol))
    }

    /// The address of a stack slot.
    pub fn slot_addr(&mut self, slot: Slot) -> Value {
        self.intern(Inst::new(Opcode::SlotAddr, Type::PTR, &[]).with_imm(slot))
    }

    /// The one value of an address, of poison, or of a constant that fits 64 bits.
    #[inline]
    pub fn intern(&mut self, inst: Inst) -> Value {
        self.intern_with_high(inst, 0)
    }

    /// This function's value for a constant of another function.
    #[inline]
    pub fn import_constant(&mut self, from: &Function, value: Value) -> Value {
        let (low, high) = split_constant(from[value], &from.high_halves);
        self.intern_with_high(low, high)
    }

    fn intern_with_high(&mut self, low: Inst, high: u64) -> Value {
        let hash = |(low, high): (Inst, u64)| low.hash_code() ^ FxBuildHasher.hash_one(high);
        let key = |value: &Value| split_constant(self.insts[*value], &self.high_halves);
        let entry = self.constants.entry(hash((low, high)), |v| key(v) == (low, high), |v| hash(key(v)));
        let entry = entry.or_insert_with(|| {
            if high == 0 {
                return self.insts.add(low);
            }
            self.high_halves.push(high);
            self.insts.add(low.with_imm(self.high_halves.len() as u32))
        });
        *entry.get()
    }

    /// The bits of each lane of `value`, zero-extended, if it is a `constant`.
    #[inline]
    pub fn const_bits(&self, value: Value) -> Option<u128> {
        let inst = self.insts[value];
        (inst.op == Opcode::Const).then(|| {
            let (low, high) = split_constant(inst, &self.high_halves);
            u128::from(low.words[0].0) | u128::from(low.words[1].0) << 32 | u128::from(high) << 64
        })
    }

    /// The symbol whose address `value` is.
    #[inline]
    pub fn as_symbol(&self, value: Value) -> Option<Symbol> {
        let inst = &self.insts[value];
        (inst.op == Opcode::SymbolAddr).then(|| inst.imm())
    }
}

/// A constant without its reference into `high_halves`, and the half that it refers to.
#[inline]
fn split_constant(inst: Inst, high_halves: &[u64]) -> (Inst, u64) {
    match inst.imm::<u32>() {
        number @ 1.. if inst.op == Opcode::Const => {
            (inst.with_imm(0u32), high_halves.get(number as usize - 1).copied().unwrap_or(0))
        }
        _ => (inst, 0),
    }
}

/// Blocks and edges.
impl Function {
    /// The number of blocks.
    #[inline]
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// Every block, in the order of their handles.
    #[inline]
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator + Clone + use<> {
        self.blocks.keys()
    }

    /// Adds an empty block.
    #[inline]
    pub fn add_block(&mut self) -> Block {
        self.blocks.add(BlockLists::default())
    }

    /// The parameters of a block.
    #[inline]
    pub fn params(&self, block: Block) -> &[Value] {
        self.list(self.blocks[block].params)
    }

    /// The instructions of a block, ending with its terminator.
    #[inline]
    pub fn insts(&self, block: Block) -> &[Value] {
        self.list(self.blocks[block].insts)
    }

    /// The last instruction of a finished block.
    #[inline]
    pub fn terminator(&self, block: Block) -> Value {
        self.pool[self.blocks[block].insts.range().end - 1]
    }

    /// The edges that leave a block, in the order that its terminator gives them.
    #[inline]
    pub fn edges(&self, block: Block) -> &[Edge] {
        &self.edges[self.blocks[block].edges.range()]
    }

    /// The edges that leave a block, to change.
    #[inline]
    pub fn edges_mut(&mut self, block: Block) -> &mut [Edge] {
        &mut self.edges[self.blocks[block].edges.range()]
    }

    /// Where a block's edges lie in a numbering of all edges, for side tables of [`edge_count`](Self::edge_count) entries.
    #[inline]
    pub fn edge_span(&self, block: Block) -> Span {
        self.blocks[block].edges
    }

    /// One more than the greatest edge number.
    #[inline]
    pub fn edge_count(&self) -> usize {
        self.edges.len()
    }

    /// The edge with this number.
    #[inline]
    pub fn edge(&self, number: u32) -> &Edge {
        &self.edges[number as usize]
    }

    /// The edge with this number, to change.
    #[inline]
    pub fn edge_mut(&mut self, number: u32) -> &mut Edge {
        &mut self.edges[number as usize]
    }

    /// Replaces the parameters of a block.
    #[inline]
    pub fn set_params(&mut self, block: Block, params: &[Value]) {
        self.blocks[block].params = self.add_list(params);
    }

    /// Replaces the instructions of a block.
    #[inline]
    pub fn set_insts(&mut self, block: Block, insts: &[Value]) {
        self.blocks[block].insts = self.add_list(insts);
    }

    /// Replaces the edges of a block.
    #[inline]
    pub fn set_edges(&mut self, block: Block, edges: &[Edge]) {
        self.blocks[block].edges = Span::append(&mut self.edges, edges.iter().copied());
    }

    /// Puts a list of values in the pool.
    #[inline]
    pub fn add_list(&mut self, values: &[Value]) -> Span {
        Span::append(&mut self.pool, values.iter().copied())
    }

    /// A list in the pool, such as the arguments of an edge.
    #[inline]
    pub fn list(&self, span: Span) -> &[Value] {
        &self.pool[span.range()]
    }

    /// A list in the pool, to change. No two owners share a list.
    #[inline]
    pub fn list_mut(&mut self, span: Span) -> &mut [Value] {
        &mut self.pool[span.range()]
    }

    /// The name that the front end gave a block.
    pub fn block_name(&self, block: Block) -> Option<&str> {
        self.block_names.lookup(block)?.as_deref()
    }

    /// Names a block, for the text form and for messages.
    pub fn set_block_name(&mut self, block: Block, name: &str) {
        let len = self.block_names.len().max(block.index() + 1);
        self.block_names.resize(len, None);
        self.block_names[block] = Some(name.into());
    }

    /// The number of instructions in blocks.
    pub fn inst_count(&self) -> usize {
        self.blocks.iter().map(|lists| lists.insts.len as usize).sum()
    }
}

impl Index<Value> for Function {
    type Output = Inst;

    #[inline]
    fn index(&self, value: Value) -> &Inst {
        &self.insts[value]
    }
}

impl IndexMut<Value> for Function {
    #[inline]
    fn index_mut(&mut self, value: Value) -> &mut Inst {
        &mut self.insts[value]
    }
}

impl Clone for Function {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.clone_from(self);
        copy
    }

    /// Copies into memory that is already there, which is how a warm compile gets its working copy.
    fn clone_from(&mut self, source: &Self) {
        let Self {
            signature,
            slots,
            heat,
            insts,
            blocks,
            edges,
            pool,
            high_halves,
            constants,
            origins,
            history,
            block_names,
        } = source;
        (self.signature, self.heat) = (*signature, *heat);
        self.slots.clone_from(slots);
        self.insts.clone_from(insts);
        self.blocks.clone_from(blocks);
        self.edges.clone_from(edges);
        self.pool.clone_from(pool);
        self.high_halves.clone_from(high_halves);
        self.constants.clone_from(constants);
        self.origins.clone_from(origins);
        self.history.clone_from(history);
        self.block_names.clone_from(block_names);
    }
}
