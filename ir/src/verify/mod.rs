//! The verifier, which every function body passes on its way into a module.
//!
//! One walk checks the shape of the blocks and notes where each value is placed. A second checks
//! each instruction's operands for dominance and against its row of the opcode table. Nothing is
//! indexed by a handle before that handle has been checked, and text is made only for a fault.

mod symbols;
mod types;

pub(crate) use symbols::{data, declaration, signature};

use crate::analysis::{Cfg, Dominators};
use crate::{
    Block, Effect, EntityRef, Error, Function, Inst, Module, Opcode, Result, Slot, Symbol, Table, Type, Value,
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

/// Checks function bodies, keeping its memory from one to the next.
#[derive(Default)]
pub struct Verifier {
    places: Table<Value, Place>,
    cfg: Cfg,
    dominators: Dominators,
    cases: Vec<u128>,
    /// What is being checked, and so after a failure what is at fault.
    pub(crate) at: Place,
}

impl Verifier {
    /// Checks that `function` is a well-formed body for `symbol`.
    pub fn verify(&mut self, module: &Module, symbol: Symbol, function: &Function) -> Result<()> {
        let info = module.symbol(symbol)?;
        self.at = NOWHERE;
        let verdict = match info.signature {
            Some(declared) if declared == function.signature => self.check(module, function),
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

    fn check(&mut self, module: &Module, function: &Function) -> Result<()> {
        ensure!(function.block_count() > 0, "the body has no entry block");
        for slot in function.slots.iter() {
            ensure!(
                slot.align.is_power_of_two(),
                "a stack slot's alignment is {}, not a power of two",
                slot.align
            );
        }
        self.places.reset(function.value_count(), NOWHERE);
        function.blocks().try_for_each(|block| self.check_shape(function, block))?;
        self.at = NOWHERE;
        check_entry(module, function)?;
        self.cfg.compute(function);
        self.dominators.compute(function, &self.cfg);
        for block in function.blocks() {
            for (index, &value) in (1..).zip(function.insts(block)) {
                self.at = Place { block, index };
                self.check_instruction(module, function, value)?;
            }
            self.check_edges(module, function, block)?;
        }
        Ok(())
    }

    fn check_shape(&mut self, function: &Function, block: Block) -> Result<()> {
        self.at = Place { block, index: 0 };
        for &param in function.params(block) {
            let inst = self.place(function, param)?;
            ensure!(inst.op == Opcode::Param, "`{}` can't be a block parameter", inst.op.name());
            ensure!(inst.ty != Type::VOID, "a parameter can't be void");
        }
        let insts = function.insts(block);
        ensure!(!insts.is_empty(), "the block is empty, and has no terminator");
        for &value in insts {
            self.at.index += 1;
            let op = self.place(function, value)?.op;
            let last = self.at.index as usize == insts.len();
            ensure!(
                op.effect() != Effect::Constant && op != Opcode::Param,
                "it can't be an instruction of a block"
            );
            ensure!(op.effect() == Effect::Ends || !last, "the block ends here without a terminator");
            ensure!(op.effect() != Effect::Ends || last, "instructions follow this terminator");
        }
        for edge in function.edges(block) {
            ensure!(edge.target.index() < function.block_count(), "{} is from another function", edge.target);
            ensure!(edge.target != Block::ENTRY, "no edge may lead to the entry block");
        }
        Ok(())
    }

    #[inline]
    fn place<'f>(&mut self, function: &'f Function, value: Value) -> Result<&'f Inst> {
        ensure!(value.index() < function.value_count(), "the value is from another function");
        ensure!(self.places[value].block == Block::NONE, "the value is placed twice");
        self.places[value] = self.at;
        Ok(&function[value])
    }

    #[inline]
    fn check_instruction(&mut self, module: &Module, function: &Function, value: Value) -> Result<()> {
        let Some(operands) = function.checked_operands(value) else {
            return Err(Error::invalid("its operands are outside the function's pool"));
        };
        for (index, &operand) in operands.iter().enumerate() {
            if let Some(problem) = self.problem_with(module, function, operand) {
                return Err(fault(format_args!("operand {} {problem}", index + 1)));
            }
        }
        let check = types::Check { module, function, inst: &function[value], operands };
        check.against_table()?;
        match check.inst.op {
            Opcode::Switch => check.switch(&mut self.cases),
            Opcode::Call => check.call(value, &function.insts(self.at.block)[self.at.index as usize..]),
            Opcode::Result => {
                let call = self.places[operands[0]];
                check
                    .projection((call.block == self.at.block).then(|| self.at.index.wrapping_sub(call.index)))
            }
            _ => check.particulars(),
        }
    }

    /// Why `value` can't be used at the place that is being checked.
    #[inline(always)]
    fn problem_with(&self, module: &Module, function: &Function, value: Value) -> Option<&'static str> {
        let Some(inst) = function.get(value) else { return Some("is from another function") };
        let (defined, used) = (self.places[value], self.at);
        if inst.ty == Type::VOID {
            return Some("is void");
        } else if defined.block == Block::NONE {
            return problem_with_constant(module, function, inst);
        }
        let available = match defined.block == used.block {
            true => defined.index < used.index,
            false => self.dominators.dominates(defined.block, used.block),
        };
        (!available && self.cfg.is_reachable(used.block)).then_some("isn't defined on every path to here")
    }

    fn check_edges(&self, module: &Module, function: &Function, block: Block) -> Result<()> {
        let terminator = function.terminator(block);
        let expected = match function[terminator].op {
            Opcode::Jump => 1,
            Opcode::Br => 2,
            Opcode::Switch => function.operands(terminator).len(),
            _ => 0,
        };
        let edges = function.edges(block);
        ensure!(edges.len() == expected, "it has {} edges, not {expected}", edges.len());
        for (number, edge) in (1..).zip(edges) {
            let params = function.params(edge.target);
            let Some(args) = function.checked_list(edge.args) else {
                return Err(Error::invalid("an edge's arguments are outside the function's pool"));
            };
            ensure!(
                args.len() == params.len(),
                "edge {number} passes {} arguments to a block that takes {}",
                args.len(),
                params.len()
            );
            for (index, (&arg, &param)) in (1..).zip(args.iter().zip(params)) {
                if let Some(problem) = self.problem_with(module, function, arg) {
                    return Err(fault(format_args!("argument {index} of edge {number} {problem}")));
                }
                let (found, wanted) = (function.ty(arg), function.ty(param));
                ensure!(found == wanted, "argument {index} of edge {number} is {found}, not {wanted}");
            }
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
