//! Where each value of a function lives while it runs.

use super::value::Lane;
use crate::{Function, Opcode, Slot, Symbol, Table, Value};

/// The first of a value's lanes.
#[derive(Clone, Copy)]
pub(super) enum Home {
    /// Among the registers of the frame.
    Register(usize),
    /// Among the constants of the plan, which frames share.
    Constant(usize),
}

/// A function, made ready to run.
pub(super) struct Plan<'m> {
    pub symbol: Symbol,
    pub function: &'m Function,
    pub homes: Table<Value, Home>,
    pub constants: Vec<Lane>,
    /// How many lanes a frame has.
    pub registers: usize,
    /// The value that is each slot's address.
    pub slots: Vec<(Value, Slot)>,
}

impl<'m> Plan<'m> {
    pub fn new(symbol: Symbol, function: &'m Function, addresses: &Table<Symbol, Lane>) -> Self {
        let (homes, constants, slots) = Default::default();
        let mut plan = Self { symbol, function, homes, constants, registers: 0, slots };
        for value in function.values() {
            let inst = &function[value];
            let lanes = inst.ty.lanes() as usize;
            // Values that nothing uses aren't verified, so their handles may be wild.
            let constant = match inst.op {
                Opcode::Const => function.const_bits(value).map(Lane::new),
                Opcode::Poison => Some(Lane::POISON),
                Opcode::SymbolAddr => addresses.lookup(inst.imm()).copied(),
                _ => None,
            };
            if let Some(lane) = constant {
                plan.homes.push(Home::Constant(plan.constants.len()));
                plan.constants.extend(std::iter::repeat_n(lane, lanes));
                continue;
            }
            plan.homes.push(Home::Register(plan.registers));
            plan.registers += lanes;
            if inst.op == Opcode::SlotAddr && function.slots.lookup(inst.imm()).is_some() {
                plan.slots.push((value, inst.imm()));
            }
        }
        plan
    }
}
