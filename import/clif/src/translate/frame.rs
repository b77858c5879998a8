//! Stack slots, stack maps and the stack limit.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::function::StackLimit;
use cranelift_codegen::ir::{self as clif, ArgumentPurpose, GlobalValueData};
use windlass::{IntCond, Mem, Opcode, Type, Value};

use super::{Body, types};

/// Cranelift lays slots out in whole words, and front ends count on it.
const WORD: u32 = 8;
const VECTOR: u32 = 16;

/// Cranelift's slots lie one after another, and code that reaches from one into the next works there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slots {
    /// Each is an object of its own, which the optimiser may keep in registers.
    Apart,
    /// They are all one object, because a constant offset leads outside its slot.
    Together,
}

fn padded_size(slot: &clif::StackSlotData) -> u32 {
    slot.size.checked_next_multiple_of(WORD).unwrap_or(slot.size)
}

fn alignment(slot: &clif::StackSlotData) -> u32 {
    WORD.max(1 << slot.align_shift.min(31))
}

impl Body<'_, '_> {
    pub(super) fn lay_out_slots(&mut self) {
        if self.slots == Slots::Apart {
            return;
        }
        let (slots, mut end) = (self.function.sized_stack_slots.values(), 0_u64);
        let place = |slot| {
            let start = end.next_multiple_of(alignment(slot).into());
            end = start + u64::from(padded_size(slot));
            start as i64
        };
        let starts: Vec<_> = slots.map(place).collect();
        let align = self.function.sized_stack_slots.values().map(alignment).fold(VECTOR, u32::max);
        let all = self.b.stack_slot(end.try_into().unwrap_or(u32::MAX), align);
        for (index, start) in starts.into_iter().enumerate() {
            self.state.slots[index] = self.offset(all, start);
        }
    }

    /// Whether an access is inside a slot. If it isn't, the slots must lie together.
    pub(super) fn check_bounds(&mut self, slot: clif::StackSlot, offset: i64, ty: Type) -> bool {
        let size = self.function.sized_stack_slots.get(slot).map_or(0, padded_size);
        let is_inside = (0..=i64::from(size) - i64::from(ty.bytes())).contains(&offset);
        if !is_inside {
            self.slots = Slots::Together;
        }
        is_inside
    }

    pub(super) fn slot_address(&mut self, slot: clif::StackSlot, offset: i64) -> Value {
        let Some(data) = self.function.sized_stack_slots.get(slot) else { return self.foreign(slot) };
        let size = padded_size(data).max(WORD);
        let align = alignment(data).max(if size.is_multiple_of(VECTOR) { VECTOR } else { WORD });
        self.check_bounds(slot, offset, Type::VOID);
        let start = self.slot(slot.index(), size, align);
        self.offset(start, offset)
    }

    pub(super) fn dynamic_slot_address(&mut self, slot: clif::DynamicStackSlot) -> Value {
        let data = self.function.dynamic_stack_slots.get(slot);
        let Some(ty) = data.and_then(|data| self.dfg.dynamic_types.get(data.dyn_ty)) else {
            return self.foreign(slot);
        };
        self.slot(
            self.function.sized_stack_slots.len() + slot.index(),
            ty.base_vector_ty.bytes().max(VECTOR),
            VECTOR,
        )
    }

    fn slot(&mut self, index: usize, size: u32, align: u32) -> Value {
        if self.state.slots[index] == Value::NONE {
            self.state.slots[index] = self.b.stack_slot(size, align);
        }
        self.state.slots[index]
    }

    /// Notes the slots in a call's stack map. Windlass works out for itself at which calls each is live.
    pub(super) fn note_roots(&mut self, call: clif::Inst) {
        for entry in self.dfg.user_stack_map_entries(call).unwrap_or_default() {
            let root = match self.function.sized_stack_slots.get(entry.slot) {
                _ if self.slots == Slots::Together => {
                    self.unsupported("it has a stack map, in a function that reaches outside a stack slot")
                }
                Some(slot) if entry.offset != 0 || slot.size > WORD || slot.align_shift > 3 => self
                    .unsupported(format!("{} is in a stack map, so it must be one word at most", entry.slot)),
                _ => self.slot_address(entry.slot, 0),
            };
            self.state.roots.push(root);
        }
    }

    pub(super) fn declare_roots(&mut self) {
        self.state.roots.sort_unstable();
        self.state.roots.dedup();
        self.state.roots.iter().for_each(|&root| _ = self.b.root(root));
    }

    pub(super) fn check_stack_limit(&mut self, params: &[clif::Value]) {
        let Some(limit) = self.function.stack_limit.limit() else { return };
        let limit = self.global_value(limit, params);
        let limit = self.b.inttoptr(limit);
        let StackLimit::Call { func: handler, .. } = self.function.stack_limit else {
            self.b.check_stack(limit);
            return;
        };
        let top = self.b.stack_save();
        let overflows = self.b.icmp(top, limit, IntCond::Ult);
        let (handling, body) = (self.b.block(), self.b.block());
        self.b.br(overflows, handling, &[], body, &[]);
        self.weigh([true, false].into_iter());
        self.b.switch_to(handling);
        self.tail_call_handler(handler, params);
        self.b.switch_to(body);
    }

    /// A chain of loads and additions from the `vmctx` parameter or from a symbol.
    fn global_value(&mut self, last: clif::GlobalValue, params: &[clif::Value]) -> Value {
        let all = &self.function.global_values;
        let base = |&link: &clif::GlobalValue| match all.get(link)? {
            GlobalValueData::Load { base, .. } | GlobalValueData::IAddImm { base, .. } => Some(*base),
            _ => None,
        };
        let chain: Vec<_> = std::iter::successors(Some(last), base).take(all.len() + 2).collect();
        if chain.len() > all.len() + 1 {
            return self.invalid(format!("{last} depends on itself"));
        }
        chain.iter().rev().fold(Value::NONE, |base, &link| self.next_global_value(base, link, params))
    }

    fn next_global_value(&mut self, base: Value, link: clif::GlobalValue, params: &[clif::Value]) -> Value {
        match self.function.global_values.get(link) {
            None => self.foreign(link),
            Some(GlobalValueData::VMContext) => {
                match self.function.signature.special_param_index(ArgumentPurpose::VMContext) {
                    Some(index) => self.value(params[index]),
                    None => self.invalid(format!("{link} needs a `vmctx` parameter")),
                }
            }
            Some(GlobalValueData::Symbol { .. }) => {
                let address = self.symbol_value(link);
                self.b.ptrtoint(address)
            }
            Some(GlobalValueData::IAddImm { offset, .. }) => {
                self.with_constant(Opcode::Add, base, offset.bits() as u128)
            }
            // Another thread may move the limit, to interrupt this one.
            Some(&GlobalValueData::Load { offset, global_type, .. }) => {
                let (base, ty) = (self.b.inttoptr(base), self.or_fail(types::type_of(global_type)));
                let address = self.offset(base, offset.into());
                self.b.load(ty, address, Mem::PLAIN.volatile())
            }
            Some(GlobalValueData::DynScaleTargetConst { .. }) => self.b.iconst(Type::I64, 1),
        }
    }
}
