//! Edits that passes make in a batch.

use std::hint::select_unpredictable;

use super::{BlockLists, Function};
use crate::opcode::OPERAND_MASKS;
use crate::{Block, Edge, EntityRef, Inst, Opcode, Span, Table, Type, Value};

impl Function {
    /// Adds arguments to the edge with this number.
    #[inline]
    pub fn extend_args(&mut self, number: u32, more: impl IntoIterator<Item = Value>) {
        self.edges[number as usize].args = self.extended_list(self.edges[number as usize].args, more);
    }

    /// A new list of the values of an old one and some more.
    #[inline]
    pub(crate) fn extended_list(&mut self, list: Span, more: impl IntoIterator<Item = Value>) -> Span {
        let start = self.pool.len();
        list.range().for_each(|index| self.pool.push(self.pool[index]));
        more.into_iter().for_each(|value| self.pool.push(value));
        Span::new(start, self.pool.len())
    }

    #[inline]
    pub(crate) fn params_span_mut(&mut self, block: Block) -> &mut Span {
        &mut self.blocks[block].params
    }

    #[inline]
    pub(crate) fn insts_span_mut(&mut self, block: Block) -> &mut Span {
        &mut self.blocks[block].insts
    }

    /// Gives a block the edges from number `first` on, and this new one.
    #[inline]
    pub(crate) fn add_edge(&mut self, block: Block, first: usize, edge: Edge) {
        self.edges.push(edge);
        self.blocks[block].edges = Span::new(first, self.edges.len());
    }

    /// Keeps those instructions of a block for which `keep` says so. It may change anything but that list.
    #[inline]
    pub fn retain_insts(&mut self, block: Block, mut keep: impl FnMut(&mut Self, Value) -> bool) {
        let span = self.blocks[block].insts;
        let mut end = span.start as usize;
        for index in span.range() {
            let value = self.pool[index];
            self.pool[end] = value;
            end += usize::from(keep(self, value));
        }
        self.blocks[block].insts = Span::new(span.start as usize, end);
    }

    /// Replaces each operand of a block's instructions, and each argument of its edges.
    #[inline]
    pub fn map_uses(&mut self, block: Block, mut map: impl FnMut(Value) -> Value) {
        let lists = self.blocks[block];
        let (insts, pool) = (self.insts.as_mut_slice(), self.pool.as_mut_slice());
        let mut map_all = |values: &mut [Value]| values.iter_mut().for_each(|value| *value = map(*value));
        for position in lists.insts.range() {
            let inst = &mut insts[pool[position].index()];
            match inst.pooled() {
                Some(span) => map_all(&mut pool[span.range()]),
                None => map_all(inst.args_mut()),
            }
        }
        self.edges[lists.edges.range()].iter().for_each(|edge| map_all(&mut pool[edge.args.range()]));
    }

    /// The same by a table, where [`Value::NONE`] or no entry leaves a value as it is. One with every entry is quickest.
    #[inline]
    pub fn replace_uses(&mut self, block: Block, table: &Table<Value, Value>) {
        let (lists, table) = (self.blocks[block], table.as_slice());
        let (insts, pool) = (self.insts.as_mut_slice(), self.pool.as_mut_slice());
        // Which words are operands, and which of those change, is too hard to predict.
        let replace = |word: &mut Value, mask: u32| {
            let new = table.get((word.0 & mask) as usize).map_or(Value::NONE, |new| Value(new.0 | !mask));
            *word = select_unpredictable(new != Value::NONE, new, *word);
        };
        for position in lists.insts.range() {
            let inst = &mut insts[pool[position].index()];
            match inst.op.inline_operands() {
                ..=2 => {
                    let [first, second] = OPERAND_MASKS[inst.op as usize];
                    replace(&mut inst.words[0], first);
                    replace(&mut inst.words[1], second);
                }
                3 => inst.words.iter_mut().for_each(|word| replace(word, !0)),
                _ => pool[inst.span().range()].iter_mut().for_each(|word| replace(word, !0)),
            }
        }
        for edge in self.edges[lists.edges.range()].iter().filter(|edge| edge.args.len != 0) {
            pool[edge.args.range()].iter_mut().for_each(|word| replace(word, !0));
        }
    }

    /// Replaces a block's terminator with a jump along `edge`.
    pub fn set_jump(&mut self, block: Block, edge: Edge) {
        let terminator = self.terminator(block);
        self.insts[terminator] = Inst::new(Opcode::Jump, Type::VOID, &[]);
        self.blocks[block].edges.len = 1;
        self.edges_mut(block)[0] = Edge { weight: 0, ..edge };
    }

    /// Drops the parameters that `keep` refuses, other than the function's own, with their arguments.
    pub fn retain_params(&mut self, keep: impl Fn(Value) -> bool) {
        let (blocks, edges, pool) = (&mut self.blocks, &mut self.edges, self.pool.as_mut_slice());
        if blocks.iter().skip(1).all(|lists| pool[lists.params.range()].iter().all(|&param| keep(param))) {
            return;
        }
        let mut filter = |list: &mut Span, params: Span| {
            let mut end = list.start as usize;
            for (index, param) in list.range().zip(params.range()) {
                let kept = keep(pool[param]);
                pool[end] = pool[index];
                end += usize::from(kept);
            }
            *list = Span::new(list.start as usize, end);
        };
        for lists in blocks.iter() {
            edges[lists.edges.range()]
                .iter_mut()
                .filter(|edge| edge.args.len > 0)
                .for_each(|edge| filter(&mut edge.args, blocks[edge.target].params));
        }
        for BlockLists { params, .. } in blocks.iter_mut().skip(1) {
            filter(params, *params);
        }
    }

    /// Drops the blocks that `keep` refuses, which no kept block leads to. The others keep their
    /// order, and `renumbered` is left with their new handles.
    pub fn retain_blocks(&mut self, renumbered: &mut Table<Block, Block>, keep: impl Fn(Block) -> bool) {
        renumbered.reset(self.blocks.len(), Block::NONE);
        if !self.block_names.is_empty() {
            self.block_names.resize(self.blocks.len(), None);
        }
        let mut count = 0;
        for block in self.blocks.keys().filter(|&block| keep(block)) {
            renumbered[block] = Block::new(count);
            self.blocks.swap(count, block.index());
            if !self.block_names.is_empty() {
                self.block_names.swap(count, block.index());
            }
            count += 1;
        }
        if count < self.blocks.len() {
            self.blocks.truncate(count);
            self.block_names.truncate(count);
            for lists in self.blocks.iter() {
                self.edges[lists.edges.range()]
                    .iter_mut()
                    .for_each(|edge| edge.target = renumbered[edge.target]);
            }
        }
    }

    /// Drops all garbage, and the stack slots whose addresses are unused, by copying through `spare`.
    /// `renumbered` is left with the new handles, which follow the order of the blocks.
    pub fn compact(&mut self, spare: &mut Self, renumbered: &mut Table<Value, Value>) {
        std::mem::swap(self, spare);
        self.clear();
        (self.signature, self.heat) = (spare.signature, spare.heat);
        std::mem::swap(&mut self.block_names, &mut spare.block_names);
        renumbered.reset(spare.value_count(), Value::NONE);
        for lists in spare.blocks.iter() {
            let params = self.copy_values(spare, lists.params, renumbered);
            let insts = self.copy_values(spare, lists.insts, renumbered);
            let edges = Span::append(&mut self.edges, spare.edges[lists.edges.range()].iter().copied());
            self.blocks.push(BlockLists { params, insts, edges });
        }
        for (&new, &origin) in
            renumbered.iter().zip(spare.origins.iter()).filter(|(new, _)| **new != Value::NONE)
        {
            self.set_origin(new, origin);
        }
        self.renumber_uses(spare, renumbered);
        self.history = spare.history.take();
        self.history.iter_mut().for_each(|history| history.carry(spare, |value| renumbered[value]));
    }

    /// Copies the instructions of a list, as they are, and gives the list of the copies.
    #[inline(always)]
    fn copy_values(&mut self, old: &Self, list: Span, renumbered: &mut [Value]) -> Span {
        let (first, values) = (self.insts.len(), old.list(list));
        for &value in values {
            renumbered[value.index()] = self.insts.add(old[value]);
        }
        Span::append(&mut self.pool, (first..first + values.len()).map(Value::new))
    }

    /// Rewrites operands and arguments that still refer to `old`, importing constants as they are met.
    fn renumber_uses(&mut self, old: &Self, renumbered: &mut [Value]) {
        for value in self.values() {
            let mut inst = self[value];
            match inst.pooled() {
                Some(span) => {
                    let list = self.copy_list(old, span, renumbered);
                    inst.words[..2].copy_from_slice(&[Value(list.start), Value(list.len)]);
                }
                None => {
                    for operand in inst.args_mut() {
                        *operand = self.renumber(old, *operand, renumbered);
                    }
                }
            }
            self[value] = inst;
        }
        for number in 0..self.edges.len() {
            self.edges[number].args = self.copy_list(old, self.edges[number].args, renumbered);
        }
    }

    #[inline(always)]
    fn copy_list(&mut self, old: &Self, list: Span, renumbered: &mut [Value]) -> Span {
        let start = self.pool.len();
        for &value in old.list(list) {
            let value = self.renumber(old, value, renumbered);
            self.pool.push(value);
        }
        Span::new(start, self.pool.len())
    }

    #[inline(always)]
    fn renumber(&mut self, old: &Self, value: Value, renumbered: &mut [Value]) -> Value {
        let new = &mut renumbered[value.index()];
        if *new == Value::NONE {
            *new = self.import_address_or_constant(old, value);
        }
        *new
    }

    #[inline(never)]
    fn import_address_or_constant(&mut self, old: &Self, value: Value) -> Value {
        if old[value].op != Opcode::SlotAddr {
            return self.import_constant(old, value);
        }
        let slot = self.slots.add(old.slots[old[value].imm()]);
        self.slot_addr(slot)
    }
}
