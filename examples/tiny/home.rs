//! Where a variable lives.

use windlass::debug::DebugVariable;
use windlass::{Content, FunctionBuilder, Mem, OptLevel, Type, Value, Variable};

#[derive(Clone, Copy)]
pub enum Home {
    /// The builder makes SSA of this, so an assignment is no instruction, and a value lasts only while it is needed.
    Variable(Variable),
    /// Every assignment is a store that a debugger can stop at, and the value is always there to print.
    Slot(Value),
}

impl Home {
    pub fn new(b: &mut FunctionBuilder, described: DebugVariable, level: OptLevel) -> Self {
        if level == OptLevel::O0 {
            let slot = b.stack_slot(8, 8);
            b.assign(described, Content::At(slot));
            Self::Slot(slot)
        } else {
            let variable = b.variable(Type::I64);
            b.describe(variable, described);
            Self::Variable(variable)
        }
    }

    pub fn get(self, b: &mut FunctionBuilder) -> Value {
        match self {
            Self::Variable(variable) => b.get(variable),
            Self::Slot(slot) => b.load(Type::I64, slot, Mem::PLAIN),
        }
    }

    pub fn set(self, b: &mut FunctionBuilder, value: Value) {
        match self {
            Self::Variable(variable) => b.set(variable, value),
            Self::Slot(slot) => _ = b.store(value, slot, Mem::PLAIN),
        }
    }
}
