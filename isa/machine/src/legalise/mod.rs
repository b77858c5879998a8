//! The legaliser: rewrites a function until the target can select every instruction.
//!
//! One walk in reverse postorder replaces each illegal instruction, and what replaces it is
//! legalised as it is built. A value of an illegal type is represented by an *artefact*: an
//! instruction in no block that lists legal parts. An odd-width integer is a `trunc` of its promoted
//! form, an `i128` is a `pair`, and a [vector] lists its registers or its lanes. Users take artefacts
//! apart again, so none reaches selection.
//!
//! Arithmetic is legalised by the rules in `rules/`. The files here do what needs lists or blocks.

mod calls;
mod catching;
mod legality;
mod memory;
mod roots;
mod rules;
mod switch;
mod values;
mod variadic;
mod vector;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use windlass_ir::analysis::Cfg;
use windlass_ir::{
    Block, CallConv, Edge, Effect, Error, ErrorKind, Function, Immediate, Inst, Module, Opcode, Origin,
    Result, Routine, Slot, Span, Table, Type, Value,
};

use crate::abi::{Convention, Plan, is_legal_type, is_plain_type};
use crate::{Handlers, Isa};

type Values = SmallVec<Value, 8>;

/// The convention and the plan of each call whose operands have been cut into pieces.
pub(crate) type CallPlans = FxHashMap<Value, (CallConv, Plan)>;

/// What the legaliser learns for a function's [notes](crate::notes).
#[derive(Default)]
pub(crate) struct Findings {
    pub handlers: Option<Handlers>,
    /// The list of clauses of each call that catches.
    pub clauses: FxHashMap<Value, u32>,
    pub live_roots: FxHashMap<Value, Vec<Slot>>,
}

impl Findings {
    pub fn is_empty(&self) -> bool {
        self.handlers.is_none() && self.live_roots.is_empty()
    }
}

/// The legaliser's memory, kept from one function to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    /// What stands for each of the original values.
    replacements: Table<Value, Value>,
    /// Whether each of them is legal as it stands.
    legal: Table<Value, bool>,
    original: Vec<Value>,
    original_edges: Vec<Edge>,
    /// The instructions of the block in hand.
    placed: Vec<Value>,
    own_plan: Plan,
    pub call_plans: CallPlans,
    pub findings: Findings,
    vectors: vector::Facts,
}

/// What the legaliser asks of an ISA. It isn't generic, so that the rules are compiled once.
trait Target {
    fn supports(&self, inst: &Inst, operand: Type) -> bool;
    fn vector_bytes(&self) -> u32;
    fn supports_vector(&self, inst: &Inst, operand: Type) -> bool;
    fn convention(&self, conv: CallConv) -> Option<&Convention>;
    fn inline_conv(&self) -> CallConv;
    fn routines_pass_half_bits(&self) -> bool;
}

impl<I: Isa> Target for I {
    fn supports(&self, inst: &Inst, operand: Type) -> bool {
        Isa::supports(self, inst, operand)
    }

    fn vector_bytes(&self) -> u32 {
        Isa::vector_bytes(self)
    }

    fn supports_vector(&self, inst: &Inst, operand: Type) -> bool {
        Isa::supports_vector(self, inst, operand)
    }

    fn convention(&self, conv: CallConv) -> Option<&Convention> {
        Isa::convention(self, conv)
    }

    fn inline_conv(&self) -> CallConv {
        I::INLINE_CONV
    }

    fn routines_pass_half_bits(&self) -> bool {
        Isa::routines_pass_half_bits(self)
    }
}

struct Legaliser<'a> {
    target: &'a dyn Target,
    module: &'a Module,
    function: &'a mut Function,
    state: &'a mut Scratch,
    block: Block,
    origin: Origin,
    numbering: catching::Numbering,
    /// The addresses of the slots that are roots.
    roots: FxHashSet<Value>,
    /// Where results go that don't fit in registers, or what an `sret` function returns.
    result_pointer: Option<Value>,
    /// Whether what is legal can be left as it is; see [`legality::survey`].
    is_plain: bool,
    /// Whether any value has been replaced, so that its users must be found.
    has_replaced: bool,
    error: Option<Error>,
}

/// Legalises `function`, and leaves `cfg` computed for the result.
pub(crate) fn run<I: Isa>(
    isa: &I,
    module: &Module,
    function: &mut Function,
    cfg: &mut Cfg,
    state: &mut Scratch,
) -> Result<()> {
    if !state.call_plans.is_empty() {
        state.call_plans = CallPlans::default();
    }
    if !state.findings.is_empty() {
        state.findings = Findings::default();
    }
    let is_plain = legality::survey(isa, module, function, &mut state.legal);
    cfg.compute(function);
    if is_plain && !state.legal.contains(&false) {
        return Ok(());
    }
    // Constants, parameters and results come to no instruction that could be refused.
    let load = Inst::new(Opcode::Load, Type::F80, &[]).with_imm(windlass_ir::Mem::PLAIN);
    if !Isa::supports(isa, &load, Type::PTR)
        && function.values().any(|value| function.ty(value).lane() == Type::F80)
    {
        return Err(Error::new(ErrorKind::Unsupported, "the target has no type f80"));
    }
    state.replacements.clear();
    state.replacements.extend(function.values());
    let (block, edges) = (Block::ENTRY, function.edge_count());
    let (origin, numbering, roots) = Default::default();
    let mut legaliser = Legaliser {
        target: isa,
        module,
        function,
        state,
        block,
        origin,
        numbering,
        roots,
        result_pointer: None,
        is_plain,
        has_replaced: false,
        error: None,
    };
    legaliser.survey_vectors(cfg);
    cfg.order().iter().for_each(|&block| legaliser.rewrite_block(block));
    let Legaliser { error, roots, .. } = legaliser;
    error.map_or(Ok(()), Err)?;
    function.replace_in_history(|value| state.replacements.lookup(value).copied());
    if function.edge_count() != edges {
        cfg.compute(function);
    }
    if !roots.is_empty() {
        state.findings.live_roots = roots::find_live(function, cfg, &roots);
    }
    Ok(())
}

/// The walk.
impl Legaliser<'_> {
    fn rewrite_block(&mut self, block: Block) {
        if self.is_plain
            && block != Block::ENTRY
            && self.function.insts(block).iter().all(|&value| self.state.legal[value])
        {
            if self.has_replaced {
                self.function.replace_uses(block, &self.state.replacements);
            }
            return;
        }
        let mut original = std::mem::take(&mut self.state.original);
        original.clear();
        original.extend_from_slice(self.function.insts(block));
        self.state.original_edges.clear();
        self.state.original_edges.extend_from_slice(self.function.edges(block));
        self.block = block;
        let params = if self.is_plain { Values::new() } else { self.function.params(block).into() };
        if block == Block::ENTRY {
            self.receive_arguments();
            self.compute_addresses();
        } else {
            self.rewrite_params(block);
        }
        params.into_iter().for_each(|param| self.spread_if_condition(param));
        for (index, &value) in original.iter().enumerate() {
            // A further result of a call has been replaced along with the call.
            if self.state.replacements[value] == value {
                self.rewrite(value, &original[index + 1..]);
                self.spread_if_condition(value);
            }
        }
        self.state.original = original;
    }

    fn rewrite_params(&mut self, block: Block) {
        if self.function.params(block).iter().all(|&param| is_legal_type(self.function.ty(param))) {
            return;
        }
        let mut parts = Values::new();
        for param in Values::from(self.function.params(block)) {
            self.state.replacements[param] = self.new_param(self.function.ty(param), &mut parts);
        }
        self.function.set_params(block, &parts);
    }

    fn rewrite(&mut self, value: Value, following: &[Value]) {
        self.origin = self.function.origin(value);
        if !self.is_plain && self.works_on_vectors(value) {
            self.state.replacements[value] = self.rewrite_vector(value);
            return;
        }
        for operand in self.function.operands_mut(value) {
            *operand = self.state.replacements[*operand];
        }
        let is_settled = self.is_plain && self.state.legal[value];
        self.has_replaced |= !is_settled && self.function.ty(value) != Type::VOID;
        match self.function[value].op {
            op if is_settled && op.effect() == Effect::Ends => self.keep_terminator(value),
            _ if is_settled => self.state.placed.push(value),
            Opcode::Call | Opcode::TryCall if !self.is_legal(value) => self.rewrite_call(value, following),
            Opcode::TailCall => self.rewrite_tail_call(value),
            Opcode::Catch => self.lower_catch(value),
            Opcode::Switch => self.lower_switch(value),
            Opcode::Ret => self.rewrite_return(value),
            Opcode::Jump | Opcode::Br | Opcode::Trap | Opcode::Unreachable => {
                let edges: SmallVec<Edge, 2> =
                    (0..self.state.original_edges.len()).map(|index| self.edge(index)).collect();
                self.end_block(value, &edges);
            }
            _ => self.state.replacements[value] = self.legalise(value),
        }
    }

    /// Ends the block in hand with a legal terminator, whose edges stay where they are unless that block is new.
    fn keep_terminator(&mut self, terminator: Value) {
        for edge in &self.state.original_edges {
            self.function.list_mut(edge.args).iter_mut().for_each(|arg| *arg = self.state.replacements[*arg]);
        }
        if self.function.edges(self.block) != self.state.original_edges {
            self.function.set_edges(self.block, &self.state.original_edges);
        }
        self.state.placed.push(terminator);
        self.function.set_insts(self.block, &self.state.placed);
        self.state.placed.clear();
        self.state.vectors.issued.clear();
    }

    /// A legal copy of an original edge of the block in hand.
    fn edge(&mut self, index: usize) -> Edge {
        let edge = self.state.original_edges[index];
        let args: Values =
            self.function.list(edge.args).iter().map(|&arg| self.state.replacements[arg]).collect();
        Edge { args: self.edge_args(&args), ..edge }
    }

    fn edge_args(&mut self, args: &[Value]) -> Span {
        let mut parts = Values::new();
        args.iter().for_each(|&arg| self.flatten(arg, &mut parts));
        self.function.add_list(&parts)
    }

    fn end_block(&mut self, terminator: Value, edges: &[Edge]) {
        self.state.placed.push(terminator);
        self.function.set_insts(self.block, &self.state.placed);
        self.function.set_edges(self.block, edges);
        self.state.placed.clear();
        self.state.vectors.issued.clear();
    }

    /// Ends the block in hand with a new terminator.
    fn branch(&mut self, op: Opcode, operands: &[Value], edges: &[Edge]) {
        let inst = self.function.make(op, Type::VOID, operands);
        let terminator = self.add(inst);
        self.end_block(terminator, edges);
    }

    fn is_legal(&self, value: Value) -> bool {
        legality::is_legal(self.target, self.module, self.function, value)
    }

    /// Places an instruction whose operands are legal or artefacts, or what replaces it.
    fn legalise(&mut self, value: Value) -> Value {
        if self.is_legal(value) {
            self.state.placed.push(value);
            return value;
        }
        let inst = self.function[value];
        let operand =
            self.function.operands(value).first().map_or(Type::VOID, |&operand| self.function.ty(operand));
        let replacement = match inst.op {
            Opcode::Pair => Some(value),
            Opcode::Exception => Some(self.exception()),
            Opcode::Root => Some(self.clear_root(inst.arg(0))),
            Opcode::CheckStack => Some(self.check_stack(inst.arg(0))),
            Opcode::VaStart | Opcode::VaCopy | Opcode::VaArg | Opcode::VaArgAggregate => {
                Some(self.expand_variadic(inst))
            }
            Opcode::Bitcast if inst.ty == operand => Some(inst.arg(0)),
            _ if inst.ty.is_vector() || operand.is_vector() => Some(self.legalise_vector(value)),
            _ => self.expand_memory(value).or_else(|| rules::legalise(self, value)),
        };
        let routine = || Routine::computing(inst.op, inst.ty, operand);
        let replacement = replacement.or_else(|| Some(self.call_routine(routine()?, inst.args())));
        replacement.unwrap_or_else(|| self.refuse(inst, operand))
    }

    #[cold]
    fn refuse(&mut self, inst: Inst, operand: Type) -> Value {
        let ty = if is_plain_type(inst.ty) && operand != Type::VOID { operand } else { inst.ty };
        let error =
            Error::new(ErrorKind::Unsupported, format!("the target can't do this with the type {ty}"));
        self.error.get_or_insert(error.at_instruction(inst.op.name()));
        self.function.constant(inst.ty, 0)
    }
}

/// Building.
impl Legaliser<'_> {
    /// Adds an instruction to no block.
    fn add(&mut self, inst: Inst) -> Value {
        let value = self.function.add(inst);
        self.function.set_origin(value, self.origin);
        value
    }

    /// Places an instruction that the target is known to have.
    fn place(&mut self, inst: Inst) -> Value {
        let value = self.add(inst);
        self.state.placed.push(value);
        value
    }

    /// Simplifies and legalises a new instruction.
    fn build(&mut self, inst: Inst) -> Value {
        if let Some(folded) = self.fold(&inst) {
            return folded;
        }
        let value = self.add(inst);
        rules::simplify(self, value).unwrap_or_else(|| self.legalise(value))
    }

    fn build_with(&mut self, op: Opcode, ty: Type, operands: &[Value], imm: impl Immediate) -> Value {
        let inst = self.function.make(op, ty, operands).with_imm(imm);
        self.build(inst)
    }

    /// An operation whose result has the type of its first operand.
    fn binary(&mut self, op: Opcode, a: Value, b: Value) -> Value {
        self.build(Inst::new(op, self.function.ty(a), &[a, b]))
    }

    /// The same with a constant, which for `ptradd` is an `i64`.
    fn binary_const(&mut self, op: Opcode, a: Value, bits: u128) -> Value {
        let b = self.function.constant(self.function.ty(a).as_int(), bits);
        self.binary(op, a, b)
    }

    fn compare_const(&mut self, cond: windlass_ir::IntCond, a: Value, bits: u128) -> Value {
        let b = self.function.constant(self.function.ty(a), bits);
        self.compare(cond, a, b)
    }

    fn compare(&mut self, cond: windlass_ir::IntCond, a: Value, b: Value) -> Value {
        self.build_with(Opcode::Icmp, self.function.ty(a).with_lane(Type::I1), &[a, b], cond)
    }

    fn select(&mut self, cond: Value, a: Value, b: Value) -> Value {
        self.build(Inst::new(Opcode::Select, self.function.ty(a), &[cond, a, b]))
    }

    fn cast(&mut self, op: Opcode, ty: Type, a: Value) -> Value {
        if self.function.ty(a) == ty { a } else { self.build(Inst::new(op, ty, &[a])) }
    }

    /// An integer truncated, or extended with zeros.
    fn resize(&mut self, ty: Type, a: Value) -> Value {
        self.cast(if ty.bits() < self.function.ty(a).bits() { Opcode::Trunc } else { Opcode::Zext }, ty, a)
    }
}
