//! Rewrites each access to a split slot as loads and stores of whole pieces.

use windlass_ir::ssa::Substitution;
use windlass_ir::{Flags, Function, Inst, Mem, Opcode, Origin, Slot, Type, Value};

use super::pieces::{Piece, Pieces};
use super::{Access, Range};

#[derive(Default)]
pub(super) struct Scratch {
    insts: Vec<Value>,
    substitution: Substitution,
}

impl Scratch {
    /// The accesses are in the order of the blocks and their instructions.
    pub(super) fn run(&mut self, function: &mut Function, pieces: &mut Pieces, accesses: &[Access]) {
        self.substitution.clear();
        for accesses in accesses.chunk_by(|a, b| a.block == b.block) {
            let (block, mut pending) = (accesses[0].block, accesses.iter().peekable());
            self.insts.clear();
            for index in 0..function.insts(block).len() {
                let value = function.insts(block)[index];
                let Some(access) = pending.next_if(|access| access.inst == value) else {
                    self.insts.push(value);
                    continue;
                };
                let origin = function.origin(value);
                if let Some(loaded) =
                    (Writer { function, pieces, insts: &mut self.insts, origin }).rewrite(access)
                {
                    self.substitution.replace(value, loaded);
                }
            }
            function.set_insts(block, &self.insts);
        }
        self.substitution.apply(function);
    }
}

struct Writer<'a> {
    function: &'a mut Function,
    pieces: &'a mut Pieces,
    insts: &'a mut Vec<Value>,
    origin: Origin,
}

/// The integer with as many bytes as a scalar has.
fn whole_bytes(ty: Type) -> Type {
    Type::int(8 * ty.bytes()).expect("a scalar has at most 16 bytes")
}

fn lanes_of(range: Range, ty: Type) -> impl Iterator<Item = Range> {
    let len = ty.lane().bytes();
    (0..ty.lanes()).map(move |index| Range { start: range.start + index * len, len, ..range })
}

impl Writer<'_> {
    /// Gives the result of a load.
    fn rewrite(&mut self, access: &Access) -> Option<Value> {
        let (inst, range) = (self.function[access.inst], access.to.or(access.from)?);
        match inst.op {
            Opcode::Load => return Some(self.load(range, &inst)),
            Opcode::Store => self.store(range, inst.arg(0)),
            Opcode::Memset => self.fill(range, self.function.operands(access.inst)[1]),
            _ => self.copy(access, range),
        }
        None
    }

    fn load(&mut self, range: Range, inst: &Inst) -> Value {
        let is_frozen = inst.flags().contains(Flags::FROZEN);
        let lanes: Vec<_> =
            lanes_of(range, inst.ty).map(|lane| self.gather(lane, inst.ty.lane(), is_frozen)).collect();
        if !inst.ty.is_vector() {
            return lanes[0];
        }
        let vector = self.function.make(Opcode::Vector, inst.ty, &lanes);
        self.add(vector)
    }

    fn store(&mut self, range: Range, value: Value) {
        let ty = self.function.ty(value);
        for (index, place) in (0..).zip(lanes_of(range, ty)) {
            let operands = [value, self.function.constant(Type::I32, index)];
            let lane = ty.is_vector().then(|| self.add(Inst::new(Opcode::ExtractLane, ty.lane(), &operands)));
            self.scatter(place, lane.unwrap_or(value));
        }
    }

    fn gather(&mut self, range: Range, ty: Type, is_frozen: bool) -> Value {
        let (pieces, wide, mut whole) = (self.pieces_of(range), whole_bytes(ty), None);
        for &piece in &pieces {
            let mut part = self.load_piece(range.slot, piece);
            if is_frozen {
                part = self.add(Inst::new(Opcode::Freeze, piece.ty, &[part]));
            }
            if pieces.len() == 1 {
                return self.convert(part, ty);
            }
            let part = self.convert(part, wide);
            let part = self.shift(Opcode::Shl, part, piece.start - range.start);
            whole = Some(whole.map_or(part, |low| self.add(Inst::new(Opcode::Or, wide, &[low, part]))));
        }
        self.convert(whole.expect("a load has bytes"), ty)
    }

    fn scatter(&mut self, range: Range, value: Value) {
        let pieces = self.pieces_of(range);
        let whole =
            if pieces.len() == 1 { value } else { self.convert(value, whole_bytes(self.function.ty(value))) };
        for piece in pieces {
            let part = self.shift(Opcode::Lshr, whole, piece.start - range.start);
            self.store_piece(range.slot, piece, part);
        }
    }

    fn fill(&mut self, range: Range, byte: Value) {
        for piece in self.pieces_of(range) {
            let wide = whole_bytes(piece.ty);
            let operands = [self.convert(byte, wide), self.function.constant(wide, u128::MAX / 0xff)];
            let pattern = self.add(Inst::new(Opcode::Mul, wide, &operands));
            self.store_piece(range.slot, piece, pattern);
        }
    }

    /// Every load comes before any store, so the ranges may overlap.
    fn copy(&mut self, access: &Access, range: Range) {
        let (mem, operands) = (self.function[access.inst].imm::<Mem>(), self.function.operands(access.inst));
        let (to, from, pieces) = (operands[0], operands[1], self.pieces_of(range));
        let load = |piece: &Piece| {
            let flags =
                if access.from.is_none() && piece.is_copied_out { Flags::FROZEN } else { Flags::empty() };
            let (address, mem) = self.part_of((from, access.from), mem, piece.start - range.start);
            self.add(Inst::new(Opcode::Load, piece.ty, &[address]).with_imm(mem).with_flags(flags))
        };
        let parts: Vec<_> = pieces.iter().map(load).collect();
        for (piece, part) in pieces.iter().zip(parts) {
            let (address, mem) = self.part_of((to, access.to), mem, piece.start - range.start);
            self.add(Inst::new(Opcode::Store, Type::VOID, &[part, address]).with_imm(mem));
        }
    }

    /// An address some way into one side of a copy, and how it is accessed.
    fn part_of(&mut self, (pointer, range): (Value, Option<Range>), mem: Mem, offset: u32) -> (Value, Mem) {
        match range {
            Some(range) => (self.in_slot(range.slot, range.start + offset), Mem::PLAIN),
            None => (self.offset(pointer, offset), Mem::PLAIN.aligned((mem.align() | offset).into())),
        }
    }

    fn pieces_of(&mut self, range: Range) -> Vec<Piece> {
        self.pieces.of(range).collect()
    }

    fn load_piece(&mut self, slot: Slot, piece: Piece) -> Value {
        let address = self.in_slot(slot, piece.start);
        self.add(Inst::new(Opcode::Load, piece.ty, &[address]).with_imm(Mem::PLAIN))
    }

    fn store_piece(&mut self, slot: Slot, piece: Piece, value: Value) {
        let operands = [self.convert(value, piece.ty), self.in_slot(slot, piece.start)];
        self.add(Inst::new(Opcode::Store, Type::VOID, &operands).with_imm(Mem::PLAIN));
    }

    fn in_slot(&mut self, slot: Slot, offset: u32) -> Value {
        let start = self.function.slot_addr(slot);
        self.offset(start, offset)
    }

    fn offset(&mut self, pointer: Value, bytes: u32) -> Value {
        let operands = [pointer, self.function.constant(Type::I64, bytes.into())];
        if bytes == 0 { pointer } else { self.add(Inst::new(Opcode::Ptradd, Type::PTR, &operands)) }
    }

    fn shift(&mut self, op: Opcode, value: Value, bytes: u32) -> Value {
        if bytes == 0 {
            return value;
        }
        let ty = self.function.ty(value);
        let amount = self.function.constant(ty, (8 * bytes).into());
        self.add(Inst::new(op, ty, &[value, amount]).with_flags(Flags::INRANGE))
    }

    /// A scalar with the same low bits, and zeros above those.
    fn convert(&mut self, mut value: Value, to: Type) -> Value {
        loop {
            let from = self.function.ty(value);
            let (op, ty) = match from.bits().cmp(&to.bits()) {
                _ if from == to => return value,
                _ if from.is_ptr() => (Opcode::Ptrtoint, Type::I64),
                _ if from.is_float() => (Opcode::Bitcast, from.as_int()),
                std::cmp::Ordering::Less => (Opcode::Zext, to.as_int()),
                std::cmp::Ordering::Greater => (Opcode::Trunc, to.as_int()),
                _ => (if to.is_ptr() { Opcode::Inttoptr } else { Opcode::Bitcast }, to),
            };
            value = self.add(Inst::new(op, ty, &[value]));
        }
    }

    fn add(&mut self, inst: Inst) -> Value {
        let value = self.function.add(inst);
        self.function.set_origin(value, self.origin);
        self.insts.push(value);
        value
    }
}
