//! The end of selection: records are put in their true order, and each value becomes its register.
//!
//! That is the register that the value's tile left its result in, so a cast that needs no
//! instruction needs no copy either.

use windlass_ir::{Result, Span};

use super::{Selector, raw, register_for};
use crate::code::VRegInfo;
use crate::{Isa, Operand, VReg};

impl Selector<'_> {
    pub(super) fn finish<I: Isa>(&mut self, isa: &I) -> Result<()> {
        self.make_recipes(isa)?;
        let (code, registers) = (&mut *self.code, &mut self.state.registers);
        // A value comes after the one that it stands for, and so was listed before it.
        for &(value, other) in self.state.aliases.iter().rev() {
            registers[value] = registers[other];
        }
        let last = registers.keys().next_back().unwrap_or_default();
        code.insts.reverse();
        code.makers.reverse();
        code.ties.reverse();
        for inst in &mut code.insts {
            let shape = I::shape(inst.op);
            for slot in 0..4 {
                // Which slots hold registers is too hard to predict, so all are looked up.
                let vreg = inst.vreg_or(shape.uses | shape.defs, slot, VReg::NONE);
                let register = Operand::from(registers[vreg.min(last)]);
                inst.slots[slot] =
                    std::hint::select_unpredictable(vreg == VReg::NONE, inst.slots[slot], register);
            }
        }
        let pinned = code.pinned.iter_mut().map(|pin| &mut pin.0);
        code.lists.iter_mut().chain(pinned).for_each(|vreg| *vreg = registers[*vreg]);
        for Span { start, len } in code.blocks.iter_mut().map(|block| &mut block.insts) {
            *start = code.insts.len() as u32 - *start - *len;
        }
        Ok(())
    }

    fn make_recipes<I: Isa>(&mut self, isa: &I) -> Result<()> {
        let end = self.code.insts.len();
        while let Some(constant) = self.state.constants_read.pop() {
            let result = self.select_by_rules(isa, constant)?;
            debug_assert_eq!(self.code.insts.len(), end + 1, "a constant's tile is one record");
            self.define(constant, result);
            let (vreg, recipe) = (self.state.registers[raw(constant)], Some(self.code.recipes.len() as u32));
            self.code.vregs[vreg] = VRegInfo { recipe, ..register_for(self.function.ty(constant)) };
            let mut record = self.code.insts[end];
            record.slots[0] = vreg.into();
            self.code.insts.truncate(end);
            self.code.recipes.push(record);
        }
        Ok(())
    }
}
