//! The end of selection: records are put in their true order, and registers get dense numbers.
//!
//! A value's register is replaced by the one that its tile left the result in, so a cast that needs
//! no instruction needs no copy either.

use windlass_ir::{EntityRef, Result, Span, Value};

use super::{Selector, register_for};
use crate::code::{Transfer, VRegInfo};
use crate::{Isa, McInst, VReg, pseudo};

impl Selector<'_> {
    pub(super) fn renumber<I: Isa>(&mut self, isa: &I) -> Result<()> {
        let constants = std::mem::take(&mut self.state.constants_read);
        let values = self.function.value_count();
        self.state.numbers.reset(values, VReg::NONE);
        for &constant in &constants {
            self.make_recipe(isa, constant)?;
        }
        self.state.constants_read = constants;
        self.state.constants_read.clear();

        let state = &mut *self.state;
        state.numbers.resize(values + state.temporaries.len(), VReg::NONE);
        state.roots.clear();
        state.roots.extend(state.numbers.keys());
        // A tile's result comes from that tile or an earlier one, so this order sees it resolved.
        for &(value, result) in state.results.iter().rev() {
            state.roots[value] = state.roots[result];
        }

        for block in self.code.blocks.keys() {
            let (info, start) = (self.code.blocks[block], self.code.insts.len());
            self.number_list(info.params);
            for index in info.insts.range().rev() {
                let inst = self.number_record::<I>(self.state.reversed[index]);
                self.code.insts.push(inst);
            }
            self.code.blocks[block].insts = Span::new(start, self.code.insts.len());
            for edge in info.edges.range() {
                self.number_list(self.code.edges[edge].args);
            }
        }
        let code = &mut *self.code;
        code.widest_register = code.vregs.iter().map(|info| info.bytes).fold(8, u8::max);
        // Edges were recorded from the last block to the first.
        let edges = code.edges.iter().enumerate().rev().map(|(index, edge)| (edge.target, index as u32));
        code.preds.rebuild(code.blocks.len(), edges);
        Ok(())
    }

    fn make_recipe<I: Isa>(&mut self, isa: &I, constant: Value) -> Result<()> {
        self.select_by_rules(isa, constant)?;
        debug_assert_eq!(self.state.tile.len(), 1, "a constant's tile is one record");
        let recipe = Some(self.code.recipes.len() as u32);
        self.code.recipes.append(&mut self.state.tile);
        let info = VRegInfo { recipe, ..register_for(self.function.ty(constant)) };
        self.state.numbers[VReg::new(constant.index())] = self.code.vregs.add(info);
        Ok(())
    }

    #[inline]
    fn number_record<I: Isa>(&mut self, mut inst: McInst) -> McInst {
        if pseudo::is_transfer(inst.op) {
            let Transfer { uses, defs } = self.code.transfers[inst.slots[1].as_number() as usize];
            for index in uses.range().chain(defs.range()) {
                self.code.pinned[index].0 = self.number(self.code.pinned[index].0);
            }
            return inst;
        }
        let shape = I::shape(inst.op);
        for (slot, vreg) in inst.vregs(shape.uses | shape.defs) {
            inst.slots[slot] = self.number(vreg).into();
        }
        inst
    }

    fn number_list(&mut self, list: Span) {
        for index in list.range() {
            self.code.lists[index] = self.number(self.code.lists[index]);
        }
    }

    #[inline]
    fn number(&mut self, raw: VReg) -> VReg {
        let root = self.state.roots[raw];
        if self.state.numbers[root] == VReg::NONE {
            let info = match root.index().checked_sub(self.function.value_count()) {
                Some(temporary) => self.state.temporaries[temporary],
                None => register_for(self.function.ty(Value::new(root.index()))),
            };
            self.state.numbers[root] = self.code.vregs.add(info);
        }
        self.state.numbers[root]
    }
}
