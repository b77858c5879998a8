//! Branches, and the blocks that they lead to.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self as clif, BlockArg, BlockCall};
use smallvec::SmallVec;
use windlass::{Block, Value};

use super::Body;

pub(super) type Values = SmallVec<Value, 8>;

/// How many times as often an edge is taken as one that leads to a cold block.
const HOT_WEIGHT: u32 = 2000;

impl Body<'_, '_> {
    pub(super) fn values(&mut self, values: &[clif::Value]) -> Values {
        values.iter().map(|&value| self.value(value)).collect()
    }

    /// The translation of a block, which is due to be filled from the first time that it is asked for.
    #[inline]
    fn target(&mut self, block: clif::Block) -> Block {
        match self.state.blocks.get(block.index()) {
            Some(&Some(translated)) => translated,
            _ => self.open(block),
        }
    }

    fn open(&mut self, block: clif::Block) -> Block {
        if self.function.layout.entry_block() == Some(block) {
            return self.invalid("no edge may lead to the entry block");
        } else if self.function.layout.first_inst(block).is_none() || !self.dfg.block_is_valid(block) {
            return self.invalid(format!("{block} is empty, or isn't in this function"));
        }
        let translated = self.b.block();
        for &param in self.dfg.block_params(block) {
            let ty = self.type_of(param);
            self.state.values[param.index()] = self.b.block_param(translated, ty);
        }
        self.state.blocks[block.index()] = Some(translated);
        self.state.pending.push((block, translated));
        translated
    }

    /// An edge's target and arguments. Those of a `try_call` may name its `results` or an exception's `payloads`.
    #[inline]
    fn edge(&mut self, call: BlockCall, results: &[Value], payloads: &[Value]) -> (Block, Values) {
        let pool = &self.dfg.value_lists;
        let mut args = Values::new();
        for arg in call.args(pool) {
            let value = match arg {
                BlockArg::Value(value) => Some(self.value(value)),
                BlockArg::TryCallRet(index) => results.get(index as usize).copied(),
                BlockArg::TryCallExn(index) => payloads.get(index as usize).copied(),
            };
            args.push(value.unwrap_or_else(|| self.invalid(format!("there is no `{arg}` on this edge"))));
        }
        (self.target(call.block(pool)), args)
    }

    pub(super) fn jump(&mut self, call: BlockCall, results: &[Value], payloads: &[Value]) {
        let (target, args) = self.edge(call, results, payloads);
        self.b.jump(target, &args);
    }

    pub(super) fn branch(&mut self, cond: clif::Value, calls: [BlockCall; 2]) {
        let cond = self.truth(cond);
        let (then, otherwise) = (self.edge(calls[0], &[], &[]), self.edge(calls[1], &[], &[]));
        self.b.br(cond, then.0, &then.1, otherwise.0, &otherwise.1);
        self.weigh_edges(&calls);
    }

    pub(super) fn branch_by_table(&mut self, index: clif::Value, table: clif::JumpTable) {
        let Some(data) = self.dfg.jump_tables.get(table) else { return self.foreign(table) };
        let (index, default) = (self.value(index), self.edge(data.default_block(), &[], &[]));
        let edges: Vec<_> = data.as_slice().iter().map(|&call| self.edge(call, &[], &[])).collect();
        let cases: Vec<_> = (0..).zip(&edges).map(|(case, edge)| (case, edge.0, &edge.1[..])).collect();
        self.b.switch_with_args(index, default.0, &default.1, &cases);
        self.weigh_edges(data.all_branches());
    }

    #[inline]
    fn weigh_edges(&mut self, calls: &[BlockCall]) {
        let function = self.function;
        self.weigh(calls.iter().map(|call| function.layout.is_cold(call.block(&function.dfg.value_lists))));
    }

    /// Gives the current block's edges their weights, from which of them are cold.
    #[inline]
    pub(super) fn weigh(&mut self, coldness: impl Iterator<Item = bool> + Clone) {
        if coldness.clone().any(|is_cold| is_cold) {
            let weights = coldness.map(|is_cold| if is_cold { 1 } else { HOT_WEIGHT });
            self.b.set_weights(&weights.collect::<SmallVec<u32, 2>>());
        }
    }
}
