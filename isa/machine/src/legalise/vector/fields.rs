//! Arrays of structures with two to four fields, where the target loads and stores a register for each field.
//!
//! The IR says that by a wide load whose every so-many-th lane is picked, or by a store of a shuffle that interleaves.

use windlass_ir::{Mem, Opcode, Type, Value};

use super::{Legaliser, Values, with_count};

impl Legaliser<'_> {
    fn pick_at(&self, shuffle: Value, lane: u32) -> u32 {
        self.known_bits(self.function.operands(shuffle)[2 + lane as usize]).unwrap_or(0) as u32
    }

    /// Whether a shuffle's picks rise from `first` by `step`.
    pub(in crate::legalise) fn has_stride(&self, shuffle: Value, first: u32, step: u32) -> bool {
        (0..self.function.ty(shuffle).lanes()).all(|lane| self.pick_at(shuffle, lane) == first + lane * step)
    }

    /// The type of each field of `whole`, if the target can move `count` of them at once.
    fn field_type(&self, whole: Type, count: u32, mem: Mem) -> Option<Type> {
        let field =
            whole.lane().by(whole.lanes() / count).filter(|ty| ty.lanes() * count == whole.lanes())?;
        let suits = self.fits_registers(field)
            && self.kept_as(field) == field
            && mem.is_plain()
            && (2..=4).contains(&count);
        (suits
            && field.bytes().is_multiple_of(self.layout(field).0.bytes())
            && self.has_instruction(Opcode::LoadFields, field, count))
        .then_some(field)
    }

    /// If `value` picks one field out of a vector: that vector, how many fields it has, and which this is.
    pub(in crate::legalise) fn picks_field(&self, value: Value) -> Option<(Value, u32, u32)> {
        let whole = (self.function[value].op == Opcode::Shuffle).then(|| self.function.operands(value)[0])?;
        let (lanes, first) = (self.function.ty(value).lanes(), self.pick_at(value, 0));
        let count = Some(self.function.ty(whole).lanes()).filter(|all| all % lanes == 0)? / lanes;
        (count > 1 && first < count && self.has_stride(value, first, count)).then_some((whole, count, first))
    }

    /// The same, out of a load whose fields the target can load apart.
    pub(super) fn as_field(&self, value: Value) -> Option<(Value, u32, u32)> {
        self.picks_field(value).filter(|&(load, count, _)| {
            let inst = &self.function[load];
            inst.op == Opcode::Load && self.field_type(inst.ty, count, inst.imm()).is_some()
        })
    }

    /// Replaces an original shuffle or store that is about fields. A load also gets its usual code, for other users.
    pub(super) fn rewrite_fields(&mut self, value: Value) -> Option<Value> {
        let inst = self.function[value];
        match inst.op {
            Opcode::Load => {
                let count = self.state.vectors.fields.get(&value)?.0;
                let fields = self.load_fields(
                    with_count(inst.ty, inst.ty.lanes() / count),
                    self.state.replacements[inst.arg(0)],
                    count,
                );
                self.state.vectors.fields.insert(value, (count, fields));
                None
            }
            Opcode::Store if self.function[inst.arg(0)].op == Opcode::Shuffle => {
                let address = self.state.replacements[inst.arg(1)];
                (2..=4).find_map(|count| self.store_fields(inst.arg(0), address, count, inst.imm()))
            }
            _ => {
                let (load, count, index) = self.as_field(value)?;
                self.state
                    .vectors
                    .fields
                    .get(&load)
                    .filter(|known| known.0 == count)?
                    .1
                    .get(index as usize)
                    .copied()
            }
        }
    }

    fn group_address(&mut self, base: Value, register: Type, count: u32, group: u32) -> Value {
        self.binary_const(Opcode::Ptradd, base, (group * count * register.bytes()).into())
    }

    fn load_fields(&mut self, field: Type, base: Value, count: u32) -> Values {
        let ((register, groups), mut fields) = (self.layout(field), vec![Values::new(); count as usize]);
        for group in 0..groups {
            let address = self.group_address(base, register, count, group);
            self.issue(Opcode::LoadFields, register, &[address], count);
            for (index, registers) in (0u32..).zip(&mut fields) {
                registers.push(self.issue(Opcode::LoadedField, register, &[], index));
            }
        }
        fields.iter().map(|registers| self.join_registers(field, registers)).collect()
    }

    fn store_fields(&mut self, shuffle: Value, base: Value, count: u32, mem: Mem) -> Option<Value> {
        let whole = self.function.ty(shuffle);
        let field = self.field_type(whole, count, mem)?;
        let sources = [0, 1].map(|index| self.state.replacements[self.function.operands(shuffle)[index]]);
        let interleaves =
            |lane: u32| self.pick_at(shuffle, lane) == self.pick_at(shuffle, lane % count) + lane / count;
        if !self.fits_registers(self.function.ty(sources[0])) || !(0..whole.lanes()).all(interleaves) {
            return None;
        }
        let registers_of = |index: u32| {
            let first = self.pick_at(shuffle, index);
            let field = self.pick_lanes(field.lanes(), sources, |lane| first + lane);
            self.registers(field)
        };
        let (fields, (register, groups)) =
            ((0..count).map(registers_of).collect::<Vec<_>>(), self.layout(field));
        for group in 0..groups {
            let address = self.group_address(base, register, count, group);
            for (index, registers) in (0u32..).zip(&fields) {
                self.issue(Opcode::StageField, Type::VOID, &[registers[group as usize]], index);
            }
            self.issue(Opcode::StoreFields, register, &[address], count);
        }
        Some(Value::NONE)
    }
}
