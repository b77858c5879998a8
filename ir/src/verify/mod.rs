//! The verifier, which every function body passes on its way into a module.
//!
//! One walk checks the shape of the blocks and notes where each value is available. A second checks
//! each instruction's operands for dominance and against its row of the opcode table. Nothing is
//! indexed by a handle before that handle has been checked, and text is made only for a fault.

mod history;
mod leaving;
mod screen;
mod symbols;
mod types;

pub(crate) use symbols::{data, declaration, signature};

use crate::analysis::{Cfg, Dominators};
use crate::{
    Block, Effect, EntityRef, Error, Function, Inst, Module, Opcode, Otherwise, Result, Slot, Span, Symbol,
    Table, Type, Value, limits,
};

/// Returns an error with a formatted cause unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($cause:tt)+) => {
        if !$condition {
            return Err($crate::verify::fault(format_args!($($cause)+)));
        }
    };
}
use ensure;

#[cold]
#[inline(never)]
fn fault(cause: std::fmt::Arguments<'_>) -> Error {
    Error::invalid(cause.to_string())
}

/// Where a value is defined. Parameters are at index 0, and instructions count from 1.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub(crate) block: Block,
    pub(crate) index: u32,
}

const NOWHERE: Place = Place { block: Block::NONE, index: 0 };

/// What is known of a value. A *point* is a block's place in the dominator tree's preorder, and then an index in it.
#[derive(Clone, Copy)]
struct Known {
    /// It is available after this point, and before the block in this place.
    after: u64,
    before: u32,
    ty: Type,
    kind: u8,
    is_placed: bool,
}

impl Known {
    #[inline]
    fn new(ty: Type, is_everywhere: bool) -> Self {
        Self {
            after: 0,
            before: u32::MAX * u32::from(is_everywhere),
            ty,
            kind: screen::kind(ty),
            is_placed: false,
        }
    }

    #[inline]
    fn is_available_at(&self, point: u64) -> bool {
        (self.after < point) & ((point >> 32) < self.before.into())
    }
}

/// Checks function bodies, keeping its memory from one to the next.
#[derive(Default)]
pub struct Verifier {
    /// There is one entry more than there are values, for a handle that is out of range.
    known: Table<Value, Known>,
    pub(crate) cfg: Cfg,
    pub(crate) dominators: Dominators,
    cases: Vec<u128>,
    personality: Option<Value>,
    /// What is being checked, and so after a failure what is at fault.
    pub(crate) at: Place,
}

impl Verifier {
    /// Checks that `function` is a well-formed body for `symbol`.
    pub fn verify(&mut self, module: &Module, symbol: Symbol, function: &Function) -> Result<()> {
        self.verify_with(module, symbol, function, Self::analyse)
    }

    /// The same, if the function's edges haven't changed since [`analyse`](Self::analyse).
    pub(crate) fn verify_analysed(
        &mut self,
        module: &Module,
        symbol: Symbol,
        function: &Function,
    ) -> Result<()> {
        self.verify_with(module, symbol, function, |_, _| {})
    }

    /// Analyses a function whose edges all lead to blocks that it has, other than the entry.
    pub(crate) fn analyse(&mut self, function: &Function) {
        self.cfg.compute(function);
        self.dominators.compute(function, &self.cfg);
    }

    fn verify_with(
        &mut self,
        module: &Module,
        symbol: Symbol,
        function: &Function,
        analyse: fn(&mut Self, &Function),
    ) -> Result<()> {
        let info = module.symbol(symbol)?;
        self.at = NOWHERE;
        let verdict = match info.signature {
            Some(declared) if declared == function.signature => self.check(module, function, analyse),
            _ => Err(Error::invalid("the body's signature isn't the declared one")),
        };
        verdict.map_err(|error| self.locate(error, module, function).in_symbol(&info.name))
    }

    #[cold]
    fn locate(&self, error: Error, module: &Module, function: &Function) -> Error {
        let printer = function.display(module);
        match self.at {
            Place { block: Block::NONE, .. } => error,
            Place { block, index: 0 } => error.at_instruction(printer.block_header(block)),
            Place { block, index } => error.at_instruction(printer.instruction(block, index as usize - 1)),
        }
    }

    fn check(
        &mut self,
        module: &Module,
        function: &Function,
        analyse: fn(&mut Self, &Function),
    ) -> Result<()> {
        ensure!(function.block_count() > 0, "the body has no entry block");
        limits::check_size(function)?;
        for slot in function.slots.iter() {
            ensure!(
                slot.align.is_power_of_two(),
                "a stack slot's alignment is {}, not a power of two",
                slot.align
            );
        }
        function.blocks().try_for_each(|block| self.check_targets(function, block))?;
        analyse(self, function);
        let mut has_stray_symbol = false;
        self.known.clear();
        self.known.extend(function.values().map(|value| {
            let inst = &function[value];
            let is_usable = inst.is_constant() && problem_with_constant(module, function, inst).is_none();
            has_stray_symbol |= !is_usable & (inst.op == Opcode::SymbolAddr);
            Known::new(inst.ty, is_usable)
        }));
        self.known.push(Known::new(Type::VOID, false));
        function.blocks().try_for_each(|block| self.check_shape(function, block))?;
        self.at = NOWHERE;
        let arguments =
            function.blocks().flat_map(|block| function.edges(block)).map(|edge| edge.args.len as usize);
        limits::check(arguments.sum(), limits::BLOCK_ARGUMENTS, "block arguments")?;
        check_entry(module, function)?;
        self.personality = None;
        function.blocks().try_for_each(|block| self.check_block(module, function, block))?;
        // Nothing uses it, or its user would have been blamed, but the back end looks at every address.
        self.at = NOWHERE;
        ensure!(!has_stray_symbol, "it takes the address of a symbol of another module");
        if function.history().is_none() && function.origins().is_empty() {
            return Ok(());
        }
        let is_defined = |known: &Known| known.ty != Type::VOID && (known.is_placed || known.before != 0);
        history::check(module, function, |value| self.known.lookup(value).is_some_and(is_defined))
    }

    #[inline]
    fn check_targets(&mut self, function: &Function, block: Block) -> Result<()> {
        self.at = Place { block, index: function.insts(block).len() as u32 };
        for edge in function.edges(block) {
            ensure!(edge.target.index() < function.block_count(), "{} is from another function", edge.target);
            ensure!(edge.target != Block::ENTRY, "no edge may lead to the entry block");
        }
        Ok(())
    }

    #[inline]
    fn check_shape(&mut self, function: &Function, block: Block) -> Result<()> {
        let (subtree, insts) = (self.dominators.subtree(block), function.insts(block));
        let (top, before) = (u64::from(subtree.start) << 32, subtree.start.saturating_add(subtree.len));
        let mut place = |value: Value, index: u32| {
            self.at = Place { block, index };
            let Some((inst, known)) = function.get(value).zip(self.known.get_mut(value.index())) else {
                return Err(Error::invalid("the value is from another function"));
            };
            ensure!(!known.is_placed, "the value is placed twice");
            (known.after, known.before, known.is_placed) = (top + u64::from(index), before, true);
            Ok(inst)
        };
        for &param in function.params(block) {
            let inst = place(param, 0)?;
            ensure!(inst.op == Opcode::Param, "`{}` can't be a block parameter", inst.op.name());
            ensure!(inst.ty != Type::VOID, "a parameter can't be void");
        }
        for (index, &value) in insts.iter().enumerate() {
            let op = place(value, index as u32 + 1)?.op;
            let (last, ends) = (index + 1 == insts.len(), op.effect() == Effect::Ends);
            if (op.effect() == Effect::Constant) | (op == Opcode::Param) | (ends != last) {
                ensure!(
                    op.effect() != Effect::Constant && op != Opcode::Param,
                    "it can't be an instruction of a block"
                );
                ensure!(ends, "the block ends here without a terminator");
                ensure!(last, "instructions follow this terminator");
            }
        }
        self.at = Place { block, index: 0 };
        ensure!(!insts.is_empty(), "the block is empty, and has no terminator");
        Ok(())
    }

    #[inline]
    fn check_block(&mut self, module: &Module, function: &Function, block: Block) -> Result<()> {
        let mut point = u64::from(self.dominators.subtree(block).start) << 32;
        for &value in function.insts(block) {
            point += 1;
            let inst = &function[value];
            let accepted =
                screen::accepts(inst, screen::kind(inst.ty), point, &self.known, module.alias_class_count());
            if !accepted || cfg!(debug_assertions) {
                self.at = Place { block, index: point as u32 };
                let verdict = self.check_instruction(module, function, value, point);
                debug_assert!(verdict.is_ok() || !accepted, "the screen accepted {inst:?}: {verdict:?}");
                verdict?;
            }
        }
        self.at = Place { block, index: point as u32 };
        self.check_edges(module, function, point)
    }

    #[inline(never)]
    fn check_instruction(
        &mut self,
        module: &Module,
        function: &Function,
        value: Value,
        point: u64,
    ) -> Result<()> {
        let Some(operands) = function.checked_operands(value) else {
            return Err(Error::invalid("its operands are outside the function's pool"));
        };
        for (index, &operand) in operands.iter().enumerate() {
            if let Some(problem) = self.problem_with(module, function, operand, point) {
                return Err(fault(format_args!("operand {} {problem}", index + 1)));
            }
        }
        let check = types::Check { module, function, inst: &function[value], operands };
        check.against_table()?;
        let (before, following) = function.insts(self.at.block).split_at(self.at.index as usize);
        match check.inst.op {
            Opcode::Switch => check.switch(&mut self.cases),
            Opcode::Call => check.call(value, following),
            Opcode::TryCall => check.call(value, following).and_then(|()| check.try_call(value, following)),
            Opcode::TailCall => check.arguments().and_then(|_| check.tail_call()),
            Opcode::Catch => check.catch(before, &mut self.personality),
            Opcode::Result => {
                check.projection(before.iter().rev().nth(check.inst.imm::<u32>() as usize).copied())
            }
            _ => check.particulars(),
        }
    }

    /// Why `value` can't be used at `point`.
    #[inline]
    fn problem_with(
        &self,
        module: &Module,
        function: &Function,
        value: Value,
        point: u64,
    ) -> Option<&'static str> {
        match self.known.lookup(value) {
            Some(known) if known.is_available_at(point) && known.ty != Type::VOID => None,
            _ => self.problem_with_unavailable(module, function, value),
        }
    }

    #[cold]
    fn problem_with_unavailable(
        &self,
        module: &Module,
        function: &Function,
        value: Value,
    ) -> Option<&'static str> {
        match function.get(value) {
            None => Some("is from another function"),
            Some(inst) if inst.ty == Type::VOID => Some("is void"),
            Some(inst) if !self.known[value].is_placed => problem_with_constant(module, function, inst),
            Some(_) => self.cfg.is_reachable(self.at.block).then_some("isn't defined on every path to here"),
        }
    }

    #[inline]
    fn check_edges(&self, module: &Module, function: &Function, point: u64) -> Result<()> {
        let (terminator, edges) = (function.terminator(self.at.block), function.edges(self.at.block));
        let expected = match function[terminator].op {
            Opcode::Switch => function.operands(terminator).len(),
            Opcode::Catch => {
                function.operands(terminator).len()
                    + usize::from(function[terminator].imm::<Otherwise>() != Otherwise::Pass)
            }
            op => usize::from(op == Opcode::Jump) + 2 * usize::from(op == Opcode::Br),
        };
        ensure!(edges.len() == expected, "it has {} edges, not {expected}", edges.len());
        for (number, edge) in edges.iter().enumerate() {
            let params = function.params(edge.target);
            if edge.args.len != 0 || !params.is_empty() {
                self.check_arguments(module, function, (number + 1, edge.args), params, point)?;
            }
        }
        Ok(())
    }

    fn check_arguments(
        &self,
        module: &Module,
        function: &Function,
        (number, args): (usize, Span),
        params: &[Value],
        point: u64,
    ) -> Result<()> {
        let Some(args) = function.checked_list(args) else {
            return Err(Error::invalid("an edge's arguments are outside the function's pool"));
        };
        ensure!(
            args.len() == params.len(),
            "edge {number} passes {} arguments to a block that takes {}",
            args.len(),
            params.len()
        );
        for (index, (&arg, &param)) in args.iter().zip(params).enumerate() {
            if let Some(problem) = self.problem_with(module, function, arg, point) {
                return Err(fault(format_args!("argument {} of edge {number} {problem}", index + 1)));
            }
            let (found, wanted) = (self.known[arg].ty, self.known[param].ty);
            ensure!(found == wanted, "argument {} of edge {number} is {found}, not {wanted}", index + 1);
        }
        Ok(())
    }
}

#[inline]
fn problem_with_constant(module: &Module, function: &Function, inst: &Inst) -> Option<&'static str> {
    match inst.op {
        Opcode::Const | Opcode::Poison => None,
        Opcode::SymbolAddr | Opcode::SlotAddr if inst.ty != Type::PTR => Some("is an address, but not a ptr"),
        Opcode::SymbolAddr => (inst.imm::<Symbol>().index() >= module.symbols().len())
            .then_some("is a symbol of another module"),
        Opcode::SlotAddr => {
            function.slots.lookup(inst.imm::<Slot>()).is_none().then_some("is a slot of another function")
        }
        _ => Some("is in no block of this function"),
    }
}

fn check_entry(module: &Module, function: &Function) -> Result<()> {
    let signature = &module[function.signature];
    let found = function.params(Block::ENTRY).iter().map(|&param| function.ty(param));
    ensure!(
        found.eq(signature.params.iter().map(|param| param.ty)),
        "the entry block's parameters aren't the signature's"
    );
    ensure!(
        signature.named_params.is_none_or(|named| named as usize == signature.params.len()),
        "only a call's signature can describe unnamed arguments"
    );
    Ok(())
}
