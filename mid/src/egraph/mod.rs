//! The acyclic e-graph: value numbering, folding, rewriting and code motion in one walk.
//!
//! Blocks are visited in dominator-tree preorder, so operands are final before their users are seen.
//! Each instruction is folded, offered to the [rules], and looked up among those already made; a load
//! is looked up in [memory]. A branch on a [known condition](conditions) is folded, and a block that no
//! remaining edge leads to is skipped. [Elaboration](elaborate) then drops what is unused, picks among
//! alternative forms, and fills the blocks.
//!
//! The function's own values are the nodes. Two things hold throughout: a node's *home* block
//! dominates all its uses, and the schedule lists every node after its operands. Folding a branch
//! only adds to dominance, so the tree computed at the start stays safe to ask.

mod bits;
mod cache;
mod calls;
mod conditions;
mod control;
mod cost;
mod diamonds;
mod elaborate;
mod hoist;
mod loads;
mod memory;
mod nodes;
mod rules;

pub(crate) use conditions::{follows, interval};
pub(crate) use cost::{is_absorbed, latency};
pub(crate) use nodes::fold;
pub(crate) use rules::NAMES as RULE_NAMES;

use windlass_ir::{Block, Effect, Function, FunctionAttrs, Module, Opcode, Origin, Table, Type, Value};

use crate::Observer;
use crate::alias::{Aliases, Escapes};
use crate::flow::Flow;
use crate::observer::Watch;
use crate::program::Program;
use cache::Cache;
use calls::Calls;
use conditions::Conditions;
use control::{Arrival, BlockState};
use elaborate::Elaborator;
use memory::Memory;
use nodes::Node;

/// The pass's memory.
#[derive(Default)]
pub(crate) struct Egraph {
    nodes: Table<Value, Node>,
    /// The instructions that were kept or made. Terminators join them at the very end.
    schedule: Vec<Value>,
    /// Those of them that must run even if their results are unused.
    effects: Vec<Value>,
    numbering: Cache,
    blocks: Table<Block, BlockState>,
    arrivals: Vec<Arrival>,
    conditions: Conditions,
    memory: Memory,
    escapes: Escapes,
    calls: Calls,
    stack: Vec<Value>,
    elaborator: Elaborator,
}

/// The walk over one function.
struct Walk<'a> {
    module: &'a Module,
    aliases: Aliases<'a>,
    function: &'a mut Function,
    flow: &'a Flow,
    graph: &'a mut Egraph,
    /// Whether float operations must stay as written.
    strict_floats: bool,
    quiet_nans: bool,
    /// Whether a cycle with more than one entry has been met.
    irreducible: bool,
    block: Block,
    /// The state of `block` so far.
    here: BlockState,
    /// The instruction being visited, whose source location new nodes take.
    source: Value,
    /// How many more rules may fire for `source`.
    budget: u32,
    watch: Option<&'a mut dyn Observer>,
}

impl Egraph {
    /// Finding which addresses escape tells more accesses apart, and takes a scan.
    pub(crate) fn run(
        &mut self,
        program: Program<'_>,
        function: &mut Function,
        flow: &mut Flow,
        mut watch: Watch<'_>,
        finds_escapes: bool,
    ) {
        let (module, mut escapes) = (program.module, std::mem::take(&mut self.escapes));
        flow.need_loops(function);
        if flow.has_loops() {
            flow.need_frequencies(module, function);
        }
        self.nodes.reset(function.value_count(), Node::CONSTANT);
        self.schedule.clear();
        self.effects.clear();
        self.numbering.reset(function.inst_count());
        self.blocks.reset(function.block_count(), BlockState::default());
        self.arrivals.clear();
        self.conditions.clear();
        self.memory.reset(program, function, flow);
        self.calls.clear();
        let mut walk = Walk {
            strict_floats: module[function.signature].attrs.contains(FunctionAttrs::STRICTFP),
            quiet_nans: module[function.signature].attrs.contains(FunctionAttrs::QUIET_NANS),
            module,
            aliases: if finds_escapes {
                escapes.compute(program, function)
            } else {
                escapes.assume_all(program)
            },
            function,
            flow,
            graph: self,
            irreducible: false,
            block: Block::ENTRY,
            here: BlockState::default(),
            source: Value::NONE,
            budget: 0,
            watch: watch.lend().0,
        };
        flow.dominators.preorder().iter().for_each(|&block| walk.visit_block(block));
        let may_sink = !walk.irreducible && !walk.strict_floats;
        if walk.irreducible {
            self.drop_unreachable(function);
        }
        function.replace_in_history(|value| Some(self.nodes.lookup(value)?.replacement));
        self.elaborate(function, flow, may_sink);
        self.escapes = escapes;
    }
}

impl Walk<'_> {
    fn visit_block(&mut self, block: Block) {
        self.block = block;
        self.start_on(self.function.terminator(block));
        if !self.enter() {
            return;
        }
        for index in 0..self.function.insts(block).len() - 1 {
            let value = self.function.insts(block)[index];
            self.take_operands(value);
            let result = self.visit(value);
            if result != value {
                self.graph.nodes[value].replacement = result;
            }
        }
        self.take_operands(self.function.terminator(block));
        self.leave();
    }

    #[inline]
    fn start_on(&mut self, source: Value) {
        (self.source, self.budget) = (source, nodes::BUDGET);
    }

    /// Replaces the operands of an instruction by what they have become.
    #[inline(always)]
    fn take_operands(&mut self, value: Value) {
        self.start_on(value);
        for operand in self.function.operands_mut(value) {
            *operand = self.graph.current(*operand);
        }
        let inst = &self.function[value];
        if matches!(inst.op, Opcode::Br | Opcode::Select | Opcode::TrapIf | Opcode::Guard | Opcode::Zext)
            && self.function.ty(inst.arg(0)) == Type::I1
            && let Some(holds) = self.decide(inst.arg(0))
        {
            self.function[value].args_mut()[0] = self.build_constant(Type::I1, holds.into());
        }
    }

    /// Gives the value that stands for an instruction from now on.
    #[inline]
    fn visit(&mut self, value: Value) -> Value {
        let inst = self.function[value];
        match (inst.op.effect(), inst.op) {
            (Effect::Pure | Effect::Partial, _) if self.strict_floats && self.touches_floats(value) => {
                self.keep(value, true)
            }
            (Effect::Pure, _) if inst.op.is_pooled() => self.keep(value, false),
            (Effect::Pure | Effect::Partial, _) => return self.add_node(value),
            (_, Opcode::Load) => return self.visit_load(value),
            (_, Opcode::Store) => self.visit_store(value),
            (_, Opcode::Memcpy | Opcode::Memmove | Opcode::Memset) if self.expand_small(value) => {}
            (_, Opcode::Call) => return self.visit_call(value),
            (_, Opcode::Assume) => self.learn(inst.arg(0), true),
            (_, Opcode::TrapIf) if self.function.const_bits(inst.arg(0)) == Some(0) => {}
            (_, Opcode::Guard) if self.function.const_bits(inst.arg(0)) == Some(1) => {}
            (_, Opcode::TrapIf | Opcode::Guard) => {
                self.keep(value, true);
                self.learn(inst.arg(0), inst.op == Opcode::Guard);
            }
            _ => {
                self.keep(value, true);
                self.note_writes(value);
            }
        }
        value
    }

    fn touches_floats(&self, value: Value) -> bool {
        self.function.operands(value).iter().chain([&value]).any(|&value| self.function.ty(value).is_float())
    }

    /// Leaves an instruction where it is. Unless it is `needed`, it stays only if its result is used.
    #[inline]
    fn keep(&mut self, value: Value, needed: bool) {
        self.schedule(value, self.block, self.block);
        self.here.arm = None;
        if needed {
            self.graph.effects.push(value);
        }
    }

    #[inline]
    fn schedule(&mut self, value: Value, home: Block, earliest: Block) {
        self.here.clock = self.here.clock.saturating_add(1);
        let node = &mut self.graph.nodes[value];
        (node.home, node.earliest, node.born) = (home, earliest, self.here.clock);
        self.graph.schedule.push(value);
    }

    fn origin(&self) -> Origin {
        self.function.origin(self.source)
    }
}

impl Egraph {
    /// What a value of the original function has become.
    #[inline]
    fn current(&self, value: Value) -> Value {
        match self.nodes[value].replacement {
            Value::NONE => value,
            replacement => replacement,
        }
    }
}
