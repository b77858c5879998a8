//! `va_list` operations become loads, stores and selects, as the function's convention lays the list out.

use windlass_ir::{Inst, IntCond, Mem, Opcode, SigId, Type, Value};

use super::Legaliser;
use crate::abi::{Class, Convention, Counting, Item, Part, Role, SAVED_BYTES, VaList};
use crate::{Area, RegClass};

/// Where one class of registers stands in a `va_list`.
#[derive(Clone, Copy)]
struct Counter {
    old: Value,
    /// The offset of the argument's first register, and of the one after its last.
    first: Value,
    end: Value,
}

impl Legaliser<'_> {
    pub(super) fn expand_variadic(&mut self, inst: Inst) -> Value {
        let convention = self.convention(self.module[self.function.signature].conv);
        let list = inst.arg(0);
        match inst.op {
            Opcode::VaStart => self.start_list(convention, list),
            Opcode::VaCopy => {
                self.copy_memory(list, inst.arg(1), convention.va_list.map_or(8, |layout| layout.bytes))
            }
            Opcode::VaArg => {
                let address = self.next_argument(convention, Item::Value(inst.ty), list);
                self.load(inst.ty, address, 0, Mem::PLAIN)
            }
            _ => {
                let layout = &self.module[inst.imm::<SigId>()]
                    .layout(self.module[inst.imm::<SigId>()].params[0].passing);
                let layout = layout.expect("the verifier has found the aggregate");
                let address = self.next_argument(convention, Item::Aggregate(layout), list);
                self.copy_memory(inst.arg(1), address, layout.size())
            }
        }
    }

    fn start_list(&mut self, convention: &Convention, list: Value) -> Value {
        let (registers, stack_used) =
            (self.state.own_plan.registers, self.state.own_plan.stack_used.next_multiple_of(8));
        // Where each register has its own word among the stack arguments, saving them completes those.
        let stack =
            if convention.counting == Counting::ByPosition { Area::SavedArguments } else { Area::Incoming };
        let on_stack = self.area(stack, stack_used);
        let Some(layout) = convention.va_list else { return self.store(on_stack, list, 0, Mem::PLAIN) };
        let mut end = 0;
        for class in 0..2 {
            let count = convention.arguments[class].len() as u32;
            end += count * SAVED_BYTES[class];
            let base = self.area(Area::SavedArguments, end.wrapping_sub(layout.limits[class] as u32));
            self.store(base, list, layout.bases[class], Mem::PLAIN);
            let remaining = (count - registers[class] as u32) * SAVED_BYTES[class];
            let counter =
                self.function.constant(Type::I32, (layout.limits[class] - remaining as i32) as u128);
            self.store(counter, list, layout.counters[class], Mem::PLAIN);
        }
        self.store(on_stack, list, layout.stack, Mem::PLAIN)
    }

    /// Steps a `va_list` over an argument, and gives the address of its bytes.
    fn next_argument(&mut self, convention: &Convention, item: Item<'_>, list: Value) -> Value {
        let parts = match convention.classify(item, Role::Unnamed) {
            Class::Reference => {
                let pointer = self.next_argument(convention, Item::Value(Type::PTR), list);
                return self.load(Type::PTR, pointer, 0, Mem::PLAIN);
            }
            Class::Copied => Default::default(),
            Class::Parts(parts) => parts,
        };
        let field = convention.va_list.map_or(0, |layout| layout.stack);
        let (stack, align) = (self.load(Type::PTR, list, field, Mem::PLAIN), convention.alignment(item).0);
        let on_stack = if align > 8 { self.align_up(stack, align) } else { stack };
        let past = self.binary_const(Opcode::Ptradd, on_stack, item.extent().0.next_multiple_of(8).into());
        let Some(layout) = convention.va_list.filter(|_| !parts.is_empty()) else {
            self.store(past, list, field, Mem::PLAIN);
            return on_stack;
        };

        let counters =
            RegClass::ALL.map(|class| self.step_counter(convention, &layout, (item, &parts), class, list));
        let mut fits = self.function.constant(Type::I1, 1);
        for (counter, limit) in
            counters.iter().zip(layout.limits).filter_map(|(counter, limit)| Some(((*counter)?, limit)))
        {
            let within = self.compare_const(IntCond::Sle, counter.end, limit as u128);
            fits = self.binary(Opcode::And, within, fits);
        }
        let stack = self.select(fits, stack, past);
        self.store(stack, list, field, Mem::PLAIN);

        let image = (parts.len() > 1).then(|| self.new_slot(item.extent().0.next_multiple_of(16), 1));
        let mut address = on_stack;
        for (class, counter) in
            counters.into_iter().enumerate().filter_map(|(class, counter)| Some((class, counter?)))
        {
            let closed = self.function.constant(Type::I32, layout.limits[class] as u128);
            let new = self.select(
                fits,
                counter.end,
                if convention.counting == Counting::UntilOverflow { closed } else { counter.old },
            );
            self.store(new, list, layout.counters[class], Mem::PLAIN);
            let (base, first) = (
                self.load(Type::PTR, list, layout.bases[class], Mem::PLAIN),
                self.cast(Opcode::Sext, Type::I64, counter.first),
            );
            let mut saved = self.binary(Opcode::Ptradd, base, first);
            for part in parts.iter().filter(|part| RegClass::of(part.ty) as usize == class) {
                let stacked = self.binary_const(Opcode::Ptradd, on_stack, part.offset.into());
                let source = self.select(fits, saved, stacked);
                address = self.collect_part(image, *part, source);
                saved = self.binary_const(Opcode::Ptradd, saved, SAVED_BYTES[class].into());
            }
        }
        address
    }

    /// Copies a part from `source` into `image` if there is one, and gives the address of the whole argument.
    fn collect_part(&mut self, image: Option<Value>, part: Part, source: Value) -> Value {
        let Some(image) = image else {
            return self.binary_const(Opcode::Ptradd, source, u128::from(part.offset).wrapping_neg());
        };
        let value = self.load_register(part.ty, source, 0);
        self.store_register(value, image, part.offset);
        image
    }

    fn step_counter(
        &mut self,
        convention: &Convention,
        layout: &VaList,
        (item, parts): (Item<'_>, &[Part]),
        class: RegClass,
        list: Value,
    ) -> Option<Counter> {
        let count = parts.iter().filter(|part| RegClass::of(part.ty) == class).count() as u32;
        let old =
            (count > 0).then(|| self.load(Type::I32, list, layout.counters[class as usize], Mem::PLAIN))?;
        let mut first = old;
        if class == RegClass::Int && count == 2 && convention.alignment(item).1 {
            first = self.binary_const(Opcode::Add, first, 15);
            first = self.binary_const(Opcode::And, first, !15);
        }
        Some(Counter {
            old,
            first,
            end: self.binary_const(Opcode::Add, first, (count * SAVED_BYTES[class as usize]).into()),
        })
    }
}
