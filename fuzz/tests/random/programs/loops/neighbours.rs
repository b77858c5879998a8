//! Accesses a constant distance apart, so that an iteration reads what another stores.

use windlass::ir::{Mem, Opcode, Type, Value};

use super::Generator;

/// How many elements an access may be from the one that the counter has got to.
const REACH: i128 = 3;

/// An element with room on either side.
#[derive(Clone, Copy)]
struct Centre {
    address: Value,
    mem: Mem,
    ty: Type,
}

impl Generator<'_, '_> {
    /// `a[i] = a[i + distance]`
    pub(super) fn slide(&mut self) {
        let (centre, distance) = (self.centre(), self.choices.pick(&[1, 1, -1, -1, 2, -2, REACH, 0]));
        let value = self.load_near(centre, distance);
        self.b.store(value, centre.address, centre.mem);
    }

    /// `a[i] = a[i - 1] + x`, often with other accesses close by.
    pub(super) fn recurrence(&mut self) {
        let (centre, distance) = (self.centre(), self.choices.pick(&[-1, -1, -1, -1, 1, 1, -2, 2]));
        self.disturb(centre);
        let earlier = self.load_near(centre, distance);
        self.disturb(centre);
        let (op, term) = (self.choices.pick(&[Opcode::Add, Opcode::Xor]), self.operand(centre.ty));
        let value = self.binary(op, earlier, term);
        self.now_and_then(|this| _ = this.b.store(value, centre.address, centre.mem));
        self.disturb(centre);
    }

    fn centre(&mut self) -> Centre {
        let (ty, index) = (self.accessed_type(), self.innermost().index.clone());
        let array = self.array(true);
        let inner = self.without_ends(array, REACH * i128::from(ty.bytes()));
        let (address, mem) = self.subscripted(inner, ty, &index);
        Centre { address, mem, ty }
    }

    /// Now and then it misses the start of an element by a byte.
    fn address_near(&mut self, centre: Centre, distance: i128) -> Value {
        let slip = if self.choices.one_in(10) { distance.signum() } else { 0 };
        let offset = self.constant(Type::I64, distance * i128::from(centre.ty.bytes()) - slip);
        self.binary(Opcode::Ptradd, centre.address, offset.value)
    }

    fn load_near(&mut self, centre: Centre, distance: i128) -> Value {
        let address = self.address_near(centre, distance);
        self.b.load(centre.ty, address, centre.mem)
    }

    /// Perhaps another access, which may be narrower.
    fn disturb(&mut self, centre: Centre) {
        self.part(|this| {
            if !this.choices.one_in(5) {
                return;
            }
            let distance = this.choices.pick(&[0, 0, -1, 1, -2, 2]);
            if this.choices.one_in(4) {
                let value = this.load_near(centre, distance);
                return this.accumulate(value);
            }
            let ty = this.choices.pick(&[centre.ty, centre.ty, Type::I8]);
            let (value, address) = (this.operand(ty), this.address_near(centre, distance));
            this.now_and_then(|this| _ = this.b.store(value, address, centre.mem));
        });
    }

    /// Makes something that usually runs in every iteration, and else behind a test.
    fn now_and_then(&mut self, make: impl FnOnce(&mut Self)) {
        if !self.choices.one_in(6) {
            return make(self);
        }
        let cond = self.condition();
        self.when(cond, make);
    }
}
