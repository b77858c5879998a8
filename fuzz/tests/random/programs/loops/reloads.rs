//! Loops that load their bound, a length or a base in each iteration, from a cell that their own stores may hit.
//!
//! The stores are of whole cells, and of values that would do in that one. So the loop ends and stays in its arrays
//! whether they hit it or not.

use std::array::from_fn;

use windlass::ir::{IntCond, Mem, Opcode, Type, Value};

use super::Generator;

const MOST_TRIPS: usize = 6;
const CELLS: usize = 14;

/// What the cell holds.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Bound,
    Length,
    Base,
}

impl Generator<'_, '_> {
    pub(super) fn reloading_loop(&mut self) {
        let role = self.choices.pick(&[Role::Bound, Role::Bound, Role::Length, Role::Base]);
        let ty = if role == Role::Base { Type::I64 } else { self.element_type(CELLS) };
        let (held, [cell, row], mem) = self.cells(role, ty);
        let [first, other] = [(); 2].map(|()| self.content(role, ty));
        let count = self.number_up_to(ty, MOST_TRIPS);
        self.b.store(if role == Role::Length && !self.choices.one_in(4) { count } else { first }, cell, mem);

        let [header, body, exit] = [(); 3].map(|()| self.b.block());
        let (counter, [zero, one]) = (self.variable(ty, 2), [0, 1].map(|n| self.constant(ty, n).value));
        self.b.set(counter, zero);
        self.b.jump(header, &[]);
        self.b.switch_to(header);
        let (index, cond) = (self.b.get(counter), self.choices.pick(&[IntCond::Ult, IntCond::Slt]));
        let bound = if role == Role::Bound { self.b.load(held, cell, mem) } else { count };
        self.branch_on_comparison(cond, index, bound, body, exit);

        self.b.switch_to(body);
        let (wide, stores_first) = (self.convert(index, Type::I64), self.choices.one_in(2));
        let store = |this: &mut Self| {
            let offset = this.scale(wide, ty);
            let address = this.binary(Opcode::Ptradd, row, offset);
            this.b.store(other, address, mem);
        };
        if stores_first {
            store(self);
        }
        if role != Role::Bound {
            let loaded = self.b.load(held, cell, mem);
            self.rely_on(role, loaded, index);
        }
        if !stores_first {
            store(self);
        }
        let next = self.binary(Opcode::Add, index, one);
        self.b.set(counter, next);
        self.b.jump(header, &[]);
        self.b.switch_to(exit);
    }

    /// What type the cells have, the one that is loaded and the first that is stored to, and how they are accessed.
    fn cells(&mut self, role: Role, ty: Type) -> (Type, [Value; 2], Mem) {
        // Addresses differ from one way of running to another, so they stay out of the arrays that are compared.
        let (held, start, mem) = if role == Role::Base {
            (Type::PTR, self.b.stack_slot(CELLS as u32 * 8, 8), Mem::PLAIN)
        } else {
            let array = self.array(true);
            (ty, array.start, self.access(array))
        };
        let addresses = [CELLS - 1, CELLS - MOST_TRIPS].map(|last| {
            let index = self.number_up_to(Type::I64, last);
            let offset = self.scale(index, ty);
            self.binary(Opcode::Ptradd, start, offset)
        });
        (held, addresses, mem)
    }

    fn number_up_to(&mut self, ty: Type, most: usize) -> Value {
        let numbers = from_fn(|_| self.choices.below(most + 1) as i128);
        self.parameter(ty, numbers)
    }

    fn content(&mut self, role: Role, ty: Type) -> Value {
        let number = self.number_up_to(ty, MOST_TRIPS);
        if role != Role::Base {
            return number;
        }
        let array = self.array(false);
        self.element_address(array, Type::I8, number)
    }

    fn rely_on(&mut self, role: Role, loaded: Value, index: Value) {
        if role == Role::Length {
            return self.require(IntCond::Ult, index, loaded);
        }
        let address = self.binary(Opcode::Ptradd, loaded, index);
        let byte = self.b.load(Type::I8, address, Mem::PLAIN);
        self.accumulate(byte);
    }
}
