//! Loads and stores of vectors in registers, which touch no byte beyond the vector or outside its mask.

use windlass_ir::{Inst, Mem, Opcode, Type, Value};

use super::places::{Place, Places};
use super::{LEAST_BYTES, Legaliser, Values, filling, int_of};

/// The offsets and types of the scalars that cover fewer than sixteen bytes. Floats need no move between banks.
fn pieces(bytes: u32) -> impl DoubleEndedIterator<Item = (u32, Type)> {
    let types =
        [Type::F64, Type::F32, Type::I16, Type::I8].into_iter().filter(move |ty| bytes & ty.bytes() != 0);
    types.map(move |ty| (bytes & !(2 * ty.bytes() - 1), ty))
}

impl Legaliser<'_> {
    pub(super) fn access_vector(&mut self, inst: Inst, operands: &[Value]) -> Option<Value> {
        let ty = if inst.ty == Type::VOID { self.function.ty(operands[0]) } else { inst.ty };
        let (mem, register) = (inst.imm::<Mem>(), self.layout(ty).0);
        let starts = (0..ty.bytes()).step_by(register.bytes() as usize);
        let extents = starts.map(|start| (start, register.bytes().min(ty.bytes() - start)));
        Some(match (inst.op, operands) {
            (Opcode::Load | Opcode::Store, _) if ty.lane() == Type::I1 && ty.lanes() > 64 => return None,
            (Opcode::Load, &[address]) if ty.lane() == Type::I1 => {
                let bits = self.load(int_of(ty.lanes()), address, 0, mem);
                self.cast(Opcode::Bitcast, ty, bits)
            }
            (Opcode::Store, &[mask, address]) if ty.lane() == Type::I1 => {
                let bits = self.cast(Opcode::Bitcast, int_of(ty.lanes()), mask);
                self.store(bits, address, 0, mem)
            }
            (Opcode::Load, &[address]) => {
                let registers: Values =
                    extents.map(|extent| self.load_part(register, address, extent, mem)).collect();
                self.join_registers(ty, &registers)
            }
            (Opcode::Store, &[vector, address]) => {
                // A store that may trap starts with the highest, so that it meets a guard page before it has written
                // anything. Others go upwards, which is much faster where they straddle cache lines.
                let mut parts: Vec<_> = self.registers(vector).into_iter().zip(extents).collect();
                if mem.trap().is_some() {
                    parts.reverse();
                }
                parts.into_iter().for_each(|(part, extent)| self.store_part(part, address, extent, mem));
                Value::NONE
            }
            _ if !self.has_instruction(inst.op, ty, mem) => return None,
            (Opcode::Gather, &[addresses, mask]) => self.gather_registers(ty, addresses, mask, mem),
            _ => self.mask_registers(inst, ty, operands),
        })
    }

    /// A register that starts with so many bytes from an offset.
    pub(super) fn load_part(&mut self, ty: Type, base: Value, (start, bytes): (u32, u32), mem: Mem) -> Value {
        if bytes == ty.bytes() {
            let address = self.binary_const(Opcode::Ptradd, base, start.into());
            return self.issue(Opcode::Load, ty, &[address], Self::part_of(mem, start));
        } else if ty.bytes() > LEAST_BYTES {
            let [low, high] = halves(start, bytes)
                .map(|extent| self.load_part(filling(ty, LEAST_BYTES), base, extent, mem));
            return self.concat(low, high);
        }
        let mut register = self.poison(ty);
        for (offset, piece) in pieces(bytes) {
            let scalar = self.load(piece, base, start + offset, mem);
            register = if offset == 0 {
                self.with_low_bytes(ty, scalar)
            } else {
                let lanes = self.cast(Opcode::Bitcast, filling(piece, LEAST_BYTES), register);
                let lanes = self.insert(lanes, scalar, offset / piece.bytes());
                self.cast(Opcode::Bitcast, ty, lanes)
            };
        }
        register
    }

    fn store_part(&mut self, register: Value, base: Value, (start, bytes): (u32, u32), mem: Mem) {
        let ty = self.function.ty(register);
        if bytes == ty.bytes() {
            let address = self.binary_const(Opcode::Ptradd, base, start.into());
            self.issue(Opcode::Store, Type::VOID, &[register, address], Self::part_of(mem, start));
        } else if ty.bytes() > LEAST_BYTES {
            for (index, extent) in [0, 1].into_iter().zip(halves(start, bytes)).rev() {
                let half = self.half_of(register, index);
                self.store_part(half, base, extent, mem);
            }
        } else {
            for (offset, piece) in pieces(bytes).rev() {
                let lanes = self.cast(Opcode::Bitcast, filling(piece, LEAST_BYTES), register);
                let scalar = self.extract(piece, &[Some((lanes, offset / piece.bytes()))])[0];
                self.store(scalar, base, start + offset, mem);
            }
        }
    }

    /// A register with these lanes of a mask, and its spare lanes off.
    fn mask_register(&mut self, ty: Type, lanes: &[Place]) -> Value {
        let off = self.function.constant(ty, 0);
        let place = |lane: u32| lanes.get(lane as usize).copied().unwrap_or(Some((off, lane)));
        self.fill(ty, &(0..ty.lanes()).map(place).collect::<Places>())
    }

    /// A masked load or store.
    fn mask_registers(&mut self, inst: Inst, ty: Type, operands: &[Value]) -> Value {
        let (&[ref stored @ .., base, mask], register) = (operands, self.layout(ty).0) else {
            return Value::NONE;
        };
        let (mask, stored) =
            (self.mask_as(ty.as_int(), mask), stored.first().map(|&vector| self.registers(vector)));
        let mut loaded = Values::new();
        for (index, lanes) in self.places(mask).chunks(register.lanes() as usize).enumerate() {
            let mask = self.mask_register(register.as_int(), lanes);
            let address =
                self.binary_const(Opcode::Ptradd, base, index as u128 * u128::from(register.bytes()));
            loaded.push(match &stored {
                Some(stored) => {
                    self.issue(inst.op, inst.ty, &[stored[index], address, mask], inst.imm::<Mem>())
                }
                None => self.issue(inst.op, register, &[address, mask], inst.imm::<Mem>()),
            });
        }
        if stored.is_some() { Value::NONE } else { self.join_registers(ty, &loaded) }
    }

    /// Each register of addresses fills the first lanes of one result.
    fn gather_registers(&mut self, ty: Type, addresses: Value, mask: Value, mem: Mem) -> Value {
        let (mask, each) =
            (self.mask_as(ty.as_int(), mask), self.layout(self.function.ty(addresses)).0.lanes());
        let (register, mut places) = (filling(ty, LEAST_BYTES.max(each * ty.lane().bytes())), Places::new());
        for (addresses, lanes) in
            self.registers(addresses).into_iter().zip(self.places(mask).chunks(each as usize))
        {
            let mask = self.mask_register(register.as_int(), lanes);
            let gathered = self.issue(Opcode::Gather, register, &[addresses, mask], mem);
            places.extend((0..lanes.len() as u32).map(|lane| Some((gathered, lane))));
        }
        self.assemble(ty, &places)
    }
}

/// The parts of an extent that go in the two halves of a wide register.
fn halves(start: u32, bytes: u32) -> [(u32, u32); 2] {
    [(start, bytes.min(LEAST_BYTES)), (start + LEAST_BYTES, bytes.saturating_sub(LEAST_BYTES))]
}
