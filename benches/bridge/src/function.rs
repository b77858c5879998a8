//! Blocks, branches and constants. An `i1` is an `i8` that is 0 or 1, and a pointer is an `i64`.

use std::collections::HashMap;

use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use cranelift_frontend::{FunctionBuilder, Switch};
use windlass::ir::analysis::Cfg;
use windlass::ir::{Edge, Effect, Function, Slot, Table};
use windlass::{Block, Module, Opcode, Symbol, Type, Value};

use super::calls::Callee;
use super::{Bridged, Object, shape, unsupported};

const TRAP: clif::TrapCode = clif::TrapCode::unwrap_user(1);

/// The pair of floats that the C ABI makes of small structures. It travels as an `f64`.
pub const FLOAT_PAIR: Type = Type::F32.by(2).unwrap();

pub fn clif_type(ty: Type) -> Bridged<clif::Type> {
    Ok(match ty {
        Type::I1 | Type::I8 => types::I8,
        Type::I16 => types::I16,
        Type::I32 => types::I32,
        Type::I64 | Type::PTR => types::I64,
        Type::I128 => types::I128,
        Type::F32 => types::F32,
        Type::F64 | FLOAT_PAIR => types::F64,
        _ => return unsupported(format_args!("with {ty}")),
    })
}

/// Translates one function.
pub struct Translator<'a> {
    pub module: &'a Module,
    pub function: &'a Function,
    pub b: FunctionBuilder<'a>,
    pub object: &'a mut Object,
    pub values: HashMap<Value, clif::Value>,
    /// The constants that the current block has made. Each block makes its own, which keeps their lives short.
    constants: HashMap<Value, clif::Value>,
    blocks: HashMap<Block, clif::Block>,
    pub slots: HashMap<Slot, clif::StackSlot>,
    pub globals: HashMap<Symbol, clif::GlobalValue>,
    pub signatures: HashMap<clif::Signature, clif::SigRef>,
    pub callees: HashMap<Callee, clif::FuncRef>,
}

impl<'a> Translator<'a> {
    pub fn new(
        module: &'a Module,
        function: &'a Function,
        b: FunctionBuilder<'a>,
        object: &'a mut Object,
    ) -> Self {
        let (values, constants, blocks, slots, globals, signatures, callees) = Default::default();
        Self { module, function, b, object, values, constants, blocks, slots, globals, signatures, callees }
    }

    pub fn translate(mut self) -> Bridged<()> {
        let (function, mut cfg) = (self.function, Cfg::default());
        cfg.compute(function);
        let needed = shape::needed(function, &cfg);
        self.declare_signature()?;
        self.make_blocks(&cfg, &shape::cold_blocks(self.module, function, &cfg))?;
        for &block in cfg.order() {
            self.b.switch_to_block(self.blocks[&block]);
            self.constants.clear();
            if block == Block::ENTRY {
                self.receive_params();
            }
            for &value in function.insts(block).iter().filter(|&&value| needed[value]) {
                self.instruction(block, value)?;
            }
        }
        self.b.seal_all_blocks();
        self.b.finalize(self.object.isa.frontend_config());
        Ok(())
    }

    fn make_blocks(&mut self, cfg: &Cfg, cold: &Table<Block, bool>) -> Bridged<()> {
        for &block in cfg.order() {
            let made = self.b.create_block();
            self.blocks.insert(block, made);
            if cold[block] {
                self.b.set_cold_block(made);
            }
            for &param in self.function.params(block) {
                self.values
                    .insert(param, self.b.append_block_param(made, clif_type(self.function.ty(param))?));
            }
        }
        Ok(())
    }

    fn instruction(&mut self, block: Block, value: Value) -> Bridged<()> {
        let inst = &self.function[value];
        let result = match (inst.op, inst.op.effect()) {
            (Opcode::Call, _) => return self.call(block, value),
            (Opcode::Result, _) => return Ok(()),
            (_, Effect::Ends) => return self.terminator(block, value),
            (Opcode::TrapIf, _) => {
                let cond = self.value(inst.arg(0))?;
                self.b.ins().trapnz(cond, TRAP);
                None
            }
            (Opcode::Guard, _) => {
                let cond = self.value(inst.arg(0))?;
                self.b.ins().trapz(cond, TRAP);
                None
            }
            (_, Effect::Pure | Effect::Partial) => Some(self.arithmetic(value)?),
            _ => self.access(value)?,
        };
        self.values.extend(result.map(|result| (value, result)));
        Ok(())
    }

    pub fn value(&mut self, value: Value) -> Bridged<clif::Value> {
        if let Some(&known) = self.values.get(&value).or_else(|| self.constants.get(&value)) {
            return Ok(known);
        }
        let inst = &self.function[value];
        let made = match inst.op {
            Opcode::SymbolAddr => self.symbol_address(inst.imm())?,
            Opcode::SlotAddr => self.slot_address(inst.imm()),
            _ => self.constant(inst.ty, self.function.const_bits(value).unwrap_or(0))?,
        };
        self.constants.insert(value, made);
        Ok(made)
    }

    pub fn all(&mut self, values: &[Value]) -> Bridged<Vec<clif::Value>> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    pub fn constant(&mut self, ty: Type, bits: u128) -> Bridged<clif::Value> {
        Ok(match ty {
            Type::F32 => self.b.ins().f32const(Ieee32::with_bits(bits as u32)),
            Type::F64 => self.b.ins().f64const(Ieee64::with_bits(bits as u64)),
            FLOAT_PAIR => self.constant(Type::F64, bits << 32 | bits)?,
            Type::I128 => {
                let [low, high] = [bits, bits >> 64].map(|half| self.b.ins().iconst(types::I64, half as i64));
                self.b.ins().iconcat(low, high)
            }
            _ => self.b.ins().iconst(clif_type(ty)?, (bits & ty.mask()) as i64),
        })
    }

    fn edge(&mut self, edge: &Edge) -> Bridged<(clif::Block, Vec<clif::BlockArg>)> {
        let args = self.all(self.function.list(edge.args))?;
        Ok((self.blocks[&edge.target], args.into_iter().map(clif::BlockArg::from).collect()))
    }

    fn terminator(&mut self, block: Block, value: Value) -> Bridged<()> {
        let (edges, operands) = (self.function.edges(block), self.function.operands(value));
        match self.function[value].op {
            Opcode::Jump => {
                let (target, args) = self.edge(&edges[0])?;
                self.b.ins().jump(target, &args)
            }
            Opcode::Br => {
                let (cond, then, otherwise) =
                    (self.value(operands[0])?, self.edge(&edges[0])?, self.edge(&edges[1])?);
                self.b.ins().brif(cond, then.0, &then.1, otherwise.0, &otherwise.1)
            }
            Opcode::Switch => return self.switch(operands, edges),
            Opcode::Ret => {
                let results = self.all(operands)?;
                self.b.ins().return_(&results)
            }
            _ => self.b.ins().trap(TRAP),
        };
        Ok(())
    }

    /// `Switch` passes no arguments, so edges that have some go through a block that does.
    fn switch(&mut self, operands: &[Value], edges: &[Edge]) -> Bridged<()> {
        let function = self.function;
        let (mut by_edge, mut passing) = (HashMap::new(), Vec::new());
        let mut target = |edge: &Edge| match function.list(edge.args) {
            [] => self.blocks[&edge.target],
            args => *by_edge
                .entry((edge.target, args))
                .or_insert_with(|| passing.push_mut((self.b.create_block(), *edge)).0),
        };
        let (default, mut switch) = (target(&edges[0]), Switch::new());
        for (&case, edge) in operands[1..].iter().zip(&edges[1..]) {
            switch.set_entry(function.const_bits(case).unwrap_or(0), target(edge));
        }
        let selector = self.value(operands[0])?;
        switch.emit(&mut self.b, selector, default);
        for (block, edge) in passing {
            self.b.switch_to_block(block);
            self.constants.clear();
            let (target, args) = self.edge(&edge)?;
            self.b.ins().jump(target, &args);
        }
        Ok(())
    }
}
