//! Pointers that alias, and what is done through them. Every access is inside its object.

use windlass::ir::{AliasClass, Flags, Immediate, IntCond, Mem, Opcode, Ordering, Type, Value};

use super::values::COMMON;
use super::{ARRAY_BYTES, Base, Generator, Repeated, Storage, VALUE_BYTES};

/// The bases before this one last as long as the function, and are writable.
const LASTING: usize = 6;

/// Distances around the limits of the ISAs' displacements and of a page.
const DISTANCES: [i64; 8] = [128, 256, 512, 4096, 8192, 16384, 32768, 70_000];

impl Generator<'_, '_> {
    pub(super) fn make_bases(&mut self, is_helper: bool) {
        for index in 0..2 {
            let (variable, value) = (self.b.variable(Type::PTR), self.b.param(index));
            self.b.set(variable, value);
            let address = Storage::Variable(variable);
            self.bases.push(Base { address, class: AliasClass::ANY, is_aligned: false, is_writable: true });
        }
        let is_large = self.features.frames && self.choices.one_in(2);
        let padding = if is_large { self.choices.pick(&DISTANCES) } else { 0 };
        let align = if self.features.frames { self.choices.pick(&[16, 16, 64, 4096]) } else { 16 };
        let array = self.b.stack_slot(ARRAY_BYTES + padding as u32, align);
        let array = self.offset(array, padding);
        self.add_fresh_base(array, Mem::PLAIN.aligned(align.min(16).into()));
        for (name, class) in [("shared", 1), ("first", 2), ("second", 3), ("table", 0)] {
            let address = self.data(name);
            let hides = self.features.rare_opcodes && self.choices.one_in(2);
            let address = Storage::Slot(if hides { self.b.opaque(address) } else { address });
            let class = AliasClass::from_u32(class);
            self.bases.push(Base { address, class, is_aligned: true, is_writable: name != "table" });
        }
        if self.features.frames && !is_helper && self.choices.one_in(2) {
            let own = self.data("own");
            self.add_fresh_base(own, Mem::PLAIN);
        }
    }

    fn data(&mut self, name: &str) -> Value {
        let symbol = self.b.module().lookup(name).unwrap();
        self.b.symbol_addr(symbol)
    }

    fn add_fresh_base(&mut self, array: Value, mem: Mem) {
        let (byte, size) = (self.constant(Type::I8), self.b.iconst(Type::I64, ARRAY_BYTES.into()));
        self.b.memset(array, byte, size, mem);
        let address = Storage::Slot(array);
        self.bases.push(Base { address, class: AliasClass::ANY, is_aligned: true, is_writable: true });
    }

    pub(super) fn base_address(&mut self, index: usize) -> Value {
        match self.bases[index].address {
            Storage::Variable(variable) => self.b.get(variable),
            Storage::Slot(address) => address,
        }
    }

    fn base_where(&mut self, suits: impl Fn(&Base) -> bool) -> (Value, Base) {
        let suitable: Vec<_> = (0..self.bases.len()).filter(|&index| suits(&self.bases[index])).collect();
        let index = self.choices.pick(&suitable);
        (self.base_address(index), self.bases[index])
    }

    pub(super) fn offset(&mut self, address: Value, bytes: i64) -> Value {
        if bytes == 0 {
            return address;
        }
        let offset = self.b.iconst(Type::I64, bytes);
        self.promising(Opcode::Ptradd, None, &[address, offset], 0)
    }

    pub(super) fn last_byte_of_table(&mut self) -> Value {
        let (table, last) = (self.data("table"), self.b.iconst(Type::I64, i64::from(ARRAY_BYTES) - 1));
        let address = self.b.ptradd(table, last);
        self.b.load(Type::I8, address, Mem::PLAIN.volatile())
    }

    /// One of the lasting bases, perhaps by a roundabout way.
    pub(super) fn pointer(&mut self) -> Value {
        let [first, second] = [(); 2].map(|()| {
            let index = self.choices.below(LASTING);
            self.base_address(index)
        });
        match self.choices.below(8) {
            4 => {
                let cond = self.condition(0);
                self.b.select(cond, first, second)
            }
            5 => {
                let number = self.b.ptrtoint(first);
                self.b.inttoptr(number)
            }
            6 => {
                let slot = self.b.stack_slot(8, 8);
                self.b.store(first, slot, Mem::PLAIN);
                self.b.load(Type::PTR, slot, self.choices.pick(&[Mem::PLAIN, Mem::PLAIN.volatile()]))
            }
            7 if self.features.vectors => {
                let (both, none) =
                    (self.b.vector(&[first, second]), self.b.iconst(Type::I64.by(2).unwrap(), 0));
                let (both, index) = (self.b.ptradd(both, none), self.lane_index(2));
                self.b.extract_lane(both, index)
            }
            _ => first,
        }
    }

    pub(super) fn move_pointer(&mut self) {
        if let (Storage::Variable(variable), value) =
            (self.bases[self.choices.below(2)].address, self.pointer())
        {
            self.b.set(variable, value);
        }
    }

    /// A question about addresses whose answer is the same wherever the objects are.
    pub(super) fn compare_pointers(&mut self) -> Value {
        let (first, cond) = (self.pointer(), self.choices.pick(&[IntCond::Eq, IntCond::Ne]));
        match self.choices.below(3) {
            1 => {
                let [left, right] = [(); 2].map(|()| self.indexed(first));
                self.b.icmp(left, right, self.choices.pick(IntCond::ALL).unsigned())
            }
            2 if self.features.frames => {
                let (frame, eight) = (self.b.frame_address(), self.b.iconst(Type::I64, 8));
                let place = self.b.ptradd(frame, eight);
                let (saved, given) = (self.b.load(Type::PTR, place, Mem::PLAIN), self.b.return_address());
                self.b.icmp(saved, given, cond)
            }
            _ => {
                let second = self.pointer();
                self.b.icmp(first, second, cond)
            }
        }
    }

    /// At most 7 bytes on, by a scaled index that may be negative.
    fn indexed(&mut self, base: Value) -> Value {
        let (ty, shift) =
            (self.choices.pick(&[Type::I64, Type::I32, Type::I8]), self.choices.below(4) as i64);
        let (index, mask) = (self.expression(ty, 0), self.b.iconst(ty, 7 >> shift));
        let (mut index, mut base) = (self.b.and(index, mask), base);
        if self.choices.one_in(3) {
            let bias = self.choices.pick(&[1, 100, -100]);
            let (amount, back) = (self.b.iconst(ty, bias), self.b.iconst(Type::I64, bias << shift));
            (index, base) = (self.b.sub(index, amount), self.b.ptradd(base, back));
            index = if ty == Type::I64 { index } else { self.b.sext(Type::I64, index) };
        }
        let (index, shift) = (self.convert(index, Type::I64), self.b.iconst(Type::I64, shift));
        let offset = self.b.shl(index, shift);
        self.b.ptradd(base, offset)
    }

    /// The same address, as a large displacement from a register.
    fn displaced(&mut self, address: Value) -> Value {
        let distance = self.choices.pick(&DISTANCES) << self.choices.pick(&[0, 0, 0, 16]);
        let distance =
            (distance + self.choices.pick(&[0, -1, 1, -4, 4, -8, 8])) * self.choices.pick(&[1, -1]);
        let [away, back] = [-distance, distance].map(|bytes| self.b.iconst(Type::I64, bytes));
        let elsewhere = self.b.ptradd(address, away);
        let hidden = self.b.opaque(elsewhere);
        self.b.ptradd(hidden, back)
    }

    /// An address with room for any value.
    pub(super) fn address(&mut self, writable: bool) -> (Value, Mem) {
        let (mut address, class) = self.repeatable(Repeated::Address, |this| {
            let (address, base) = this.base_where(|base| base.is_writable || !writable);
            (if this.choices.one_in(4) { this.indexed(address) } else { address }, base.class)
        });
        for _ in 0..self.choices.pick(&[0, 0, 1, 2]) {
            let bytes = self.choices.pick(&[4, 1, 4, 8]);
            address = self.offset(address, bytes);
        }
        if self.features.rare_opcodes && self.choices.one_in(4) {
            address = self.displaced(address);
        }
        (address, if self.choices.one_in(20) { Mem::PLAIN.volatile() } else { Mem::PLAIN.in_class(class) })
    }

    pub(super) fn load(&mut self, ty: Type) -> Value {
        // Most bits aren't an `f80`.
        let ty = if ty.lane() == Type::F80 { Type::F64 } else { ty };
        let (address, mem) = self.address(false);
        if matches!(ty, Type::I16 | Type::I32 | Type::I64) && self.choices.one_in(8) {
            return self.load_in_pieces(ty, address, mem);
        }
        let is_frozen = self.features.rare_opcodes && !self.features.poison && self.choices.one_in(8);
        self.b.promise(if is_frozen { Flags::FROZEN } else { Flags::empty() }).load(ty, address, mem)
    }

    /// An integer as a parser reads one, in either order of bytes. Now and then a piece is astray, or a store comes between.
    fn load_in_pieces(&mut self, ty: Type, address: Value, mem: Mem) -> Value {
        let piece = if ty != Type::I16 && self.choices.one_in(4) { Type::I16 } else { Type::I8 };
        let (size, room) = (i64::from(piece.bytes()), (ty.bytes() / piece.bytes()) as usize);
        let (count, is_reversed) = (self.choices.pick(&[room, 2, room - 1]) as i64, self.choices.one_in(2));
        let (op, lowest) =
            (self.choices.pick(&[Opcode::Or, Opcode::Add, Opcode::Xor]), self.choices.below(2) as i64);
        let mut sum = self.b.iconst(ty, 0);
        for index in 0..count {
            let astray = i64::from(self.choices.one_in(16));
            let from = self.offset(address, index * size + astray);
            let loaded = self.b.load(piece, from, mem);
            let place = lowest + if is_reversed { count - 1 - index } else { index };
            let (wide, amount) = (self.b.zext(ty, loaded), self.b.iconst(ty, 8 * size * place));
            let shifted = self.b.shl(wide, amount);
            sum = self.b.instruction(op, None, &[sum, shifted], 0);
            if self.choices.one_in(16) {
                let (to, mem) = self.address(true);
                self.b.store(loaded, to, mem);
            }
        }
        sum
    }

    pub(super) fn store(&mut self) {
        let ty = self.any_type();
        let (value, (address, mem)) = (self.expression(ty, 1), self.address(true));
        let value = self.without_nan(value);
        if ty.is_vector() && ty.lane_bits().is_multiple_of(8) && self.choices.one_in(3) {
            return self.store_masked(value, address);
        }
        self.b.store(value, address, mem);
    }

    pub(super) fn update_in_place(&mut self) {
        let ty = self.choices.pick(&[Type::I32, Type::I8, Type::I16, Type::I64]);
        let (operand, (address, mem)) = (self.expression(ty, 0), self.address(true));
        let old = self.b.load(ty, address, mem);
        if self.choices.one_in(4) {
            self.store();
        }
        let new = self.b.instruction(self.choices.pick(&COMMON[..10]), None, &[old, operand], 0);
        self.b.store(new, address, mem);
    }

    pub(super) fn copy_or_fill(&mut self) {
        let limit = self.choices.pick(&[9, 33, VALUE_BYTES as usize + 1]);
        let size = self.choices.below(limit);
        let mut size = self.b.iconst(Type::I64, size as i64);
        if self.choices.one_in(4) {
            let any = self.expression(Type::I64, 0);
            size = self.b.and(any, size);
        }
        match self.choices.below(3) {
            0 => {
                let ((to, _), byte) = (self.address(true), self.expression(Type::I8, 0));
                self.b.memset(to, byte, size, Mem::PLAIN)
            }
            1 => {
                let ((to, _), (from, _)) = (self.address(true), self.address(false));
                self.b.memmove(to, from, size, Mem::PLAIN)
            }
            _ => {
                let [to, from] = [2 + self.choices.below(LASTING - 2), 2 + self.choices.below(LASTING - 1)]
                    .map(|index| self.base_address(index));
                self.b.memcpy(to, from, size, Mem::PLAIN.aligned(self.choices.pick(&[1, 8, 16])))
            }
        };
    }

    /// Structures that are filled, copied and accessed at constant offsets, and whose addresses go nowhere.
    pub(super) fn with_structures(&mut self, depth: u32) {
        let size = self.choices.pick(&[16, 24, 8, 40, 12, 64]);
        let slots = [(); 2].map(|()| self.b.stack_slot(size as u32, 8));
        for slot in slots {
            let ((from, _), whole) = (self.address(false), self.b.iconst(Type::I64, size as i64));
            let byte = self.expression(Type::I8, 0);
            match self.choices.one_in(2) {
                true => self.b.memcpy(slot, from, whole, Mem::PLAIN),
                false => self.b.memset(slot, byte, whole, Mem::PLAIN),
            };
        }
        for _ in 0..=self.choices.below(6) {
            self.part(|this| match this.choices.below(if depth == 0 { 4 } else { 5 }) {
                0 => this.copy_part(slots, size),
                4 => {
                    let (cond, arm, after) = (this.condition(0), this.b.block(), this.b.block());
                    this.b.br(cond, arm, &[], after, &[]);
                    this.b.switch_to(arm);
                    this.access_field(slots, size);
                    this.b.jump(after, &[]);
                    this.b.switch_to(after);
                }
                _ => this.access_field(slots, size),
            });
        }
        let ((to, _), whole) = (self.address(true), self.b.iconst(Type::I64, size as i64));
        if !self.choices.one_in(3) {
            self.b.memcpy(to, slots[0], whole, Mem::PLAIN);
        }
    }

    fn field(&mut self, slots: [Value; 2], size: usize, len: usize) -> Value {
        let stride = self.choices.pick(&[len.max(1), len.max(1), 4, 1]);
        let (slot, offset) =
            (self.choices.pick(&slots), self.choices.below((size - len) / stride + 1) * stride);
        self.offset(slot, offset as i64)
    }

    fn copy_part(&mut self, slots: [Value; 2], size: usize) {
        let any = self.choices.below(size);
        let len = self.choices.pick(&[size, size / 2, any]);
        let ([to, from], len) =
            ([(); 2].map(|()| self.field(slots, size, len)), self.b.iconst(Type::I64, len as i64));
        self.b.memmove(to, from, len, Mem::PLAIN);
    }

    fn access_field(&mut self, slots: [Value; 2], size: usize) {
        let ty = Some(self.any_type()).filter(|ty| ty.bytes() as usize <= size && ty.lane() != Type::F80);
        let ty = ty.unwrap_or(Type::I32);
        let address = self.field(slots, size, ty.bytes() as usize);
        if self.choices.one_in(2) {
            let value = self.b.load(ty, address, Mem::PLAIN);
            return self.mix(value);
        }
        let value = self.expression(ty, 1);
        let value = self.without_nan(value);
        self.b.store(value, address, Mem::PLAIN);
    }

    pub(super) fn atomic(&mut self) {
        use Ordering::*;
        let widest = if self.features.odd_integers { Type::I128 } else { Type::I64 };
        let ty = self.choices.pick(&[Type::I32, Type::I64, Type::I8, Type::I16, widest]);
        let (base, _) = self.base_where(|base| base.is_aligned && base.is_writable);
        let offset = self.choices.below(3) as i64 * i64::from(ty.bytes());
        let (address, value) = (self.offset(base, offset), self.expression(ty, 1));
        let mem = Mem::PLAIN.aligned(ty.bytes().into());
        let any = mem.atomic(self.choices.pick(&[Relaxed, Acquire, Release, AcqRel, SeqCst]));
        let old = match self.choices.below(12) {
            0 => self.b.load(ty, address, mem.atomic(self.choices.pick(&[Relaxed, Acquire, SeqCst]))),
            1 => {
                self.b.store(value, address, mem.atomic(self.choices.pick(&[Relaxed, Release, SeqCst])));
                return;
            }
            2 => {
                self.b.fence(self.choices.pick(&[Acquire, Release, AcqRel, SeqCst]));
                return;
            }
            3..=5 => {
                let succeeds = self.choices.one_in(2);
                let expected = if succeeds { self.b.load(ty, address, mem) } else { self.expression(ty, 0) };
                let expected =
                    if self.features.narrow { self.with_garbage_above(expected) } else { expected };
                self.b.cmpxchg(expected, value, address, any)
            }
            _ => {
                let updates: Vec<_> =
                    Opcode::ALL.iter().filter(|op| op.name().starts_with("atomic_")).collect();
                self.b.instruction(*self.choices.pick(&updates), None, &[value, address], any.to_word())
            }
        };
        if !self.choices.one_in(4) {
            self.mix(old);
        }
    }

    /// Statements with one more array, which is on the stack for only as long as they run.
    pub(super) fn with_local_array(&mut self, depth: u32) {
        let scope = |this: &mut Self, array| {
            this.add_fresh_base(array, Mem::PLAIN.aligned(16));
            this.statements(5, depth);
            let last = this.b.load(Type::I64, array, Mem::PLAIN);
            this.mix(last);
            this.bases.pop();
        };
        if self.choices.one_in(2) {
            let (mark, extra) = (self.b.stack_save(), self.expression(Type::I64, 0));
            let [mask, least] = [self.choices.pick(&[0, 0x1f, 0x3fff]), ARRAY_BYTES.into()]
                .map(|number| self.b.iconst(Type::I64, number));
            let extra = self.b.and(extra, mask);
            let size = self.b.add(extra, least);
            let array = self.b.alloca(size, self.choices.pick(&[16, 16, 128]));
            scope(self, array);
            self.b.stack_restore(mark);
        } else {
            let array = self.b.stack_slot(ARRAY_BYTES, 16);
            self.b.lifetime_start(array);
            scope(self, array);
            self.b.lifetime_end(array);
        }
    }
}
