//! The builder: the checked way to make a function body.
//!
//! Instructions are logged with their blocks as they come, in any order of blocks, and sorted into
//! the function's lists when it finishes.

mod calls;
mod debug;
mod lists;
mod structured;
mod variables;

pub use calls::Catches;
pub use structured::LoopTargets;

use std::cell::Cell;

use crate::{
    Block, Edge, Effect, EntityRef, Error, Flags, Function, Inst, Module, Opcode, Result, SigId, Slot,
    SourceLoc, StackSlot, Symbol, Table, Type, Value, Verifier, limits,
};

/// A function with more values than this takes the builder's memory with it, which saves a copy.
const LARGE: usize = 1 << 16;

/// The builder's memory, which each thread keeps from one function to the next.
#[derive(Default)]
struct Scratch {
    function: Function,
    placed: lists::Log,
    params: lists::Log,
    ended: Table<Block, bool>,
    variables: variables::Variables,
    described: debug::Described,
    verifier: Verifier,
}

thread_local! {
    static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

/// Builds the body of one function; see [`Module::define_function`].
///
/// Methods don't return errors. The first misuse is remembered, and [`finish`](Self::finish) reports it.
/// A builder that is dropped unfinished defines nothing.
pub struct FunctionBuilder<'m> {
    module: &'m mut Module,
    symbol: Symbol,
    state: Box<Scratch>,
    current: Block,
    flags: Flags,
    loc: SourceLoc,
    error: Option<Error>,
}

/// Blocks, and the builder itself.
impl<'m> FunctionBuilder<'m> {
    pub(crate) fn new(module: &'m mut Module, symbol: Symbol, signature: SigId) -> Self {
        let mut state = SCRATCH.try_with(Cell::take).ok().flatten().unwrap_or_default();
        state.function.clear();
        state.function.signature = signature;
        state.placed.clear();
        state.params.clear();
        state.ended.clear();
        state.variables.ssa.clear();
        state.described.clear();
        let (flags, loc) = Default::default();
        let mut builder = Self { module, symbol, state, current: Block::ENTRY, flags, loc, error: None };
        builder.block();
        builder.switch_to(Block::ENTRY);
        for index in 0..builder.module[signature].params.len() {
            builder.block_param(Block::ENTRY, builder.module[signature].params[index].ty);
        }
        builder
    }

    /// Verifies the body and defines the function with it.
    pub fn finish(mut self) -> Result<()> {
        if let Some(error) = self.error.take() {
            return Err(error.in_symbol(&self.module[self.symbol].name));
        }
        let Scratch { function, placed, params, ended, variables, described, verifier } = &mut *self.state;
        let in_function = |error: Error| error.in_symbol(&self.module[self.symbol].name);
        limits::check_size(function).map_err(in_function)?;
        params.distribute(function, Function::params_span_mut);
        placed.distribute(function, Function::insts_span_mut);
        end_unused_blocks(function, ended);
        described.finish(function);
        // Variables change no edge, so they can share the verifier's analyses.
        verifier.analyse(function);
        variables.resolve(function, verifier).map_err(in_function)?;
        self.module.timing_verifier(|module| verifier.verify_analysed(module, self.symbol, function))?;
        if function.value_count() > LARGE {
            self.module.define_verified(self.symbol, std::mem::take(function));
        } else {
            self.module.define_verified(self.symbol, function.clone());
            // A thread that is ending has no further use for it.
            let _ = SCRATCH.try_with(|scratch| scratch.set(Some(self.state)));
        }
        Ok(())
    }

    /// The module, for declaring what the body turns out to need.
    pub fn module(&mut self) -> &mut Module {
        self.module
    }

    /// A parameter of the function.
    pub fn param(&mut self, index: usize) -> Value {
        match self.state.params.values.get(index) {
            Some(&value) if self.state.params.is_in_entry(index) => value,
            _ => self.misuse("param", format!("the function has no parameter {index}")),
        }
    }

    /// The type of a value; `void` if it is from another function.
    #[inline]
    pub fn type_of(&self, value: Value) -> Type {
        self.state.function.get(value).map_or(Type::VOID, |inst| inst.ty)
    }

    /// Adds an empty block. The entry block is there from the start.
    #[inline]
    pub fn block(&mut self) -> Block {
        self.state.ended.push(false);
        self.state.function.add_block()
    }

    /// Adds a parameter to a block.
    pub fn block_param(&mut self, block: Block, ty: Type) -> Value {
        if !self.has_block("block_param", block) {
            return Value::NONE;
        }
        let value = self.state.function.add(Inst::new(Opcode::Param, ty, &[]));
        self.state.params.switch_to(block);
        self.state.params.values.push(value);
        value
    }

    /// Names a block, for the text form and for messages.
    pub fn name_block(&mut self, block: Block, name: &str) {
        if self.has_block("name_block", block) {
            self.state.function.set_block_name(block, name);
        }
    }

    /// Makes further instructions go at the end of `block`.
    #[inline]
    pub fn switch_to(&mut self, block: Block) {
        if self.has_block("switch_to", block) {
            self.current = block;
            self.state.placed.switch_to(block);
        }
    }

    /// The block that instructions go to.
    pub fn current_block(&self) -> Block {
        self.current
    }

    /// Whether the current block has its terminator.
    #[inline]
    pub fn is_terminated(&self) -> bool {
        self.state.ended[self.current]
    }

    /// Gives further instructions this source location.
    pub fn set_loc(&mut self, loc: SourceLoc) {
        self.loc = loc;
    }

    /// Makes promises about the next instruction, as in `b.promise(Flags::NSW).add(x, y)`.
    #[inline]
    pub fn promise(&mut self, flags: Flags) -> &mut Self {
        self.flags = flags;
        self
    }

    #[inline]
    fn has_block(&mut self, method: &str, block: Block) -> bool {
        let known = block.index() < self.state.function.block_count();
        if !known {
            self.foreign_block(method, block);
        }
        known
    }

    #[cold]
    fn foreign_block(&mut self, method: &str, block: Block) {
        self.misuse(method, format!("{block} is from another function"));
    }

    #[cold]
    fn misuse(&mut self, what: &str, cause: String) -> Value {
        let place = format!("{what} in {}", self.current);
        self.error.get_or_insert_with(|| Error::invalid(cause).at_instruction(place));
        Value::NONE
    }
}

/// Ends with `unreachable` each block that is empty and that no edge leads to.
fn end_unused_blocks(function: &mut Function, ended: &mut Table<Block, bool>) {
    if !ended.contains(&false) {
        return;
    }
    let in_use = ended;
    in_use[Block::ENTRY] = true;
    function.blocks().flat_map(|block| function.edges(block)).for_each(|edge| in_use[edge.target] = true);
    for block in function.blocks().filter(|&block| !in_use[block]) {
        if function.insts(block).is_empty() {
            let end = function.add(Inst::new(Opcode::Unreachable, Type::VOID, &[]));
            function.set_insts(block, &[end]);
        }
    }
}

/// Constants and addresses.
impl FunctionBuilder<'_> {
    /// A scalar with the low bits of `bits`, or a vector with them in every lane.
    #[inline]
    pub fn constant(&mut self, ty: Type, bits: u128) -> Value {
        self.state.function.constant(ty, bits)
    }

    /// An integer or a pointer, or a vector with it in every lane. The number wraps to the width.
    #[inline]
    pub fn iconst(&mut self, ty: Type, number: i64) -> Value {
        if ty.is_float() {
            return self.misuse("iconst", format!("{ty} isn't an integer type"));
        }
        self.constant(ty, number as u128)
    }

    /// An `f32`.
    pub fn f32const(&mut self, number: f32) -> Value {
        self.constant(Type::F32, number.to_bits().into())
    }

    /// An `f64`.
    pub fn f64const(&mut self, number: f64) -> Value {
        self.constant(Type::F64, number.to_bits().into())
    }

    /// Poison.
    pub fn poison(&mut self, ty: Type) -> Value {
        self.state.function.intern(Inst::new(Opcode::Poison, ty, &[]))
    }

    /// The address of a function or a data object.
    pub fn symbol_addr(&mut self, symbol: Symbol) -> Value {
        self.state.function.symbol_addr(symbol)
    }

    /// Adds a stack slot of `size` bytes at a multiple of `align`, and gives its address.
    pub fn stack_slot(&mut self, size: u32, align: u32) -> Value {
        let slot: Slot = self.state.function.slots.add(StackSlot { size, align });
        self.state.function.slot_addr(slot)
    }

    /// Adds a stack slot for a pointer that a garbage collector may read and change during any call, and gives its
    /// address. It is null from here until it is stored to, and every path to a use of it must pass here.
    pub fn root_slot(&mut self) -> Value {
        let address = self.stack_slot(8, 8);
        self.root(address);
        address
    }
}

/// Instructions that don't come from the opcode table's own methods.
impl FunctionBuilder<'_> {
    /// Appends an instruction by its opcode, for front ends that are driven by tables.
    ///
    /// `ty` is needed only where the operands don't decide the result type, and `imm` is the
    /// [word](crate::Immediate::to_word) of the opcode's immediate, or 0.
    pub fn instruction(&mut self, op: Opcode, ty: Option<Type>, operands: &[Value], imm: u32) -> Value {
        self.append(op, ty, operands, imm)
    }

    /// Each opcode's method has its own copy of this, in which the opcode's row is a constant.
    #[inline(always)]
    pub(crate) fn append(&mut self, op: Opcode, ty: Option<Type>, operands: &[Value], imm: u32) -> Value {
        let flags = std::mem::take(&mut self.flags);
        let info = op.info();
        let operand_type =
            |index: usize| operands.get(index).map_or(Type::VOID, |&value| self.type_of(value));
        let ty = ty.or_else(|| info.result.exact(operand_type(0), operand_type(1)));
        let well_formed = (info.variadic || operands.len() == info.operands.len())
            && info.flags.contains(flags)
            && info.effect != Effect::Constant
            && !self.is_terminated();
        let Some(ty) = ty.filter(|_| well_formed) else {
            return self.malformed(op, operands.len(), flags);
        };
        let mut inst = self.state.function.make(op, ty, operands).with_flags(flags);
        if info.imm != crate::ImmKind::None {
            inst = inst.with_imm(imm);
        }
        let value = self.state.function.add(inst);
        if self.loc != SourceLoc::default() {
            self.state.function.set_loc(value, self.loc);
        }
        self.state.placed.values.push(value);
        if info.effect == Effect::Ends {
            self.state.ended[self.current] = true;
        }
        value
    }

    #[cold]
    fn malformed(&mut self, op: Opcode, operands: usize, flags: Flags) -> Value {
        let info = op.info();
        let cause = if self.is_terminated() {
            "the block already has its terminator".to_owned()
        } else if let Some((name, _)) = (flags - info.flags).iter_names().next() {
            format!("it can't promise `{}`", name.to_lowercase())
        } else if info.effect == Effect::Constant {
            "a constant sits in no block; use its own method".to_owned()
        } else if !info.variadic && operands != info.operands.len() {
            format!("it takes {} operands, not {operands}", info.operands.len())
        } else {
            "it needs a result type".to_owned()
        };
        self.misuse(info.name, cause)
    }

    /// A vector made of these scalars.
    pub fn vector(&mut self, lanes: &[Value]) -> Value {
        let lane = lanes.first().map_or(Type::VOID, |&value| self.type_of(value));
        match lane.by(lanes.len() as u32) {
            Some(ty) => self.instruction(Opcode::Vector, Some(ty), lanes, 0),
            None => self.misuse("vector", format!("there is no vector of {} lanes of {lane}", lanes.len())),
        }
    }

    /// A vector of the lanes of `a` and then `b` that `picks` number.
    pub fn shuffle(&mut self, a: Value, b: Value, picks: &[u32]) -> Value {
        let Some(ty) = self.type_of(a).lane().by(picks.len() as u32) else {
            return self.misuse("shuffle", format!("there is no vector of {} such lanes", picks.len()));
        };
        let mut operands = vec![a, b];
        operands.extend(picks.iter().map(|&pick| self.constant(Type::I32, pick.into())));
        self.instruction(Opcode::Shuffle, Some(ty), &operands, 0)
    }

    /// Returns from the function, ending the block.
    pub fn ret(&mut self, results: &[Value]) {
        self.instruction(Opcode::Ret, None, results, 0);
    }

    /// Goes to `target`, ending the block.
    pub fn jump(&mut self, target: Block, args: &[Value]) {
        self.branch(Opcode::Jump, &[], 0, [(target, args)]);
    }

    /// Goes to `then` if `cond` is true and to `otherwise` if not, ending the block.
    pub fn br(
        &mut self,
        cond: Value,
        then: Block,
        then_args: &[Value],
        otherwise: Block,
        otherwise_args: &[Value],
    ) {
        self.branch(Opcode::Br, &[cond], 0, [(then, then_args), (otherwise, otherwise_args)]);
    }

    /// Goes to the block of the case that equals `value`, or to `default`, ending the block.
    pub fn switch(&mut self, value: Value, default: Block, cases: &[(i128, Block)]) {
        let cases: Vec<_> = cases.iter().map(|&(case, target)| (case, target, &[][..])).collect();
        self.switch_with_args(value, default, &[], &cases);
    }

    /// As [`switch`](Self::switch), for blocks that have parameters.
    pub fn switch_with_args(
        &mut self,
        value: Value,
        default: Block,
        default_args: &[Value],
        cases: &[(i128, Block, &[Value])],
    ) {
        let ty = self.type_of(value);
        let mut operands = vec![value];
        operands.extend(cases.iter().map(|case| self.constant(ty, case.0 as u128)));
        let targets =
            std::iter::once((default, default_args)).chain(cases.iter().map(|case| (case.1, case.2)));
        self.branch(Opcode::Switch, &operands, 0, targets);
    }

    /// Says how often each edge of the current block's terminator is taken; a switch's default comes first.
    pub fn set_weights(&mut self, weights: &[u32]) {
        let edges = self.state.function.edges_mut(self.current);
        if edges.len() != weights.len() {
            let cause = format!("{} weights were given for {} edges", weights.len(), edges.len());
            self.misuse("set_weights", cause);
            return;
        }
        edges.iter_mut().zip(weights).for_each(|(edge, &weight)| edge.weight = weight);
    }

    #[inline(always)]
    fn branch<'a>(
        &mut self,
        op: Opcode,
        operands: &[Value],
        imm: u32,
        targets: impl IntoIterator<Item = (Block, &'a [Value])>,
    ) {
        self.append(op, None, operands, imm);
        let first = self.state.function.edge_count();
        for (target, args) in targets {
            if self.has_block(op.name(), target) && target == Block::ENTRY {
                self.misuse(op.name(), "no edge may lead to the entry block".to_owned());
            }
            let args = self.state.function.add_list(args);
            self.state.function.add_edge(self.current, first, Edge { target, args, weight: 0 });
        }
    }
}
