//! Expressions, with the idioms that vector units have instructions for.

use windlass::ir::{FloatCond, IntCond, Type};

use super::{Kernel, Role};

const ARITHMETIC: [&str; 12] =
    ["add", "sub", "mul", "and", "or", "xor", "add", "sub", "smin", "smax", "umin", "umax"];
const RARE_ARITHMETIC: [&str; 10] =
    ["uadd_sat", "sadd_sat", "usub_sat", "ssub_sat", "umulh", "smulh", "shl", "lshr", "ashr", "rotl"];
const FLOAT_ARITHMETIC: [&str; 11] =
    ["fadd", "fsub", "fmul", "fadd", "fsub", "fmul", "fdiv", "fmin", "fmax", "fminnum", "fmaxnum"];

impl Kernel<'_> {
    /// An expression that is at most so deep.
    pub(super) fn value(&mut self, ty: Type, depth: u32) -> String {
        let value = self.part(|kernel| match depth.checked_sub(1).filter(|_| kernel.choices.below(5) > 0) {
            None => kernel.leaf(ty),
            Some(depth) if ty.is_float() => kernel.float(ty, depth),
            Some(depth) => kernel.integer(ty, depth),
        });
        self.known.push((ty, value.clone()));
        value
    }

    fn leaf(&mut self, ty: Type) -> String {
        let (from, value) = match self.choices.below(12) {
            6 | 7 => {
                let from = self.any_type();
                (from, self.load(from))
            }
            8 if !self.known.is_empty() => self.known[self.choices.below(self.known.len())].clone(),
            9 if self.choices.one_in(2) => (self.style.counter, "%i".to_owned()),
            10 | 11 => (ty, self.invariant(ty)),
            _ => (ty, self.load(ty)),
        };
        let is_signed = self.choices.one_in(2);
        self.convert(&value, from, ty, is_signed)
    }

    /// A constant, which may differ from lane to lane, or a parameter.
    pub(super) fn invariant(&mut self, ty: Type) -> String {
        let (mut numbers, varies) = (self.choices.fork(), self.choices.one_in(2));
        if self.choices.one_in(2) {
            return self.scalar(&format!("{}_{ty}", if varies { 's' } else { 't' }), ty, Role::Any);
        }
        let lane = self.lane.filter(|_| varies).map_or(0, |lane| lane.index);
        constant(ty, (0..=lane).map(|_| numbers.bits(ty)).last().unwrap())
    }

    pub(super) fn convert(&mut self, value: &str, from: Type, to: Type, is_signed: bool) -> String {
        let op = match (from.is_float(), to.is_float(), from.bits() < to.bits()) {
            _ if from == to => return value.to_owned(),
            (false, false, true) => ["zext", "sext"],
            (false, false, false) => ["trunc"; 2],
            (false, true, _) => ["uitofp", "sitofp"],
            (true, false, _) => ["fptoui_sat", "fptosi_sat"],
            (true, true, true) => ["fpext"; 2],
            (true, true, false) => ["fptrunc"; 2],
        };
        self.emit(format!("{}.{to} {value}", op[usize::from(is_signed)]))
    }

    /// One of some operations. In a group, some lanes may have another, or the operands the other way round.
    fn binary(&mut self, ops: &[&str], ty: Type, depth: u32) -> String {
        let (mut op, other) = (self.choices.pick(ops), self.choices.pick(&ops[..3]));
        let (mut a, mut b) = (self.value(ty, depth), self.value(ty, depth));
        let [alternates, swaps] = [[0, 0, 0, 0, 0xaaaa, 0x4], [0, 0, 0, 0xaaaa, 0x36c9, 0x2]].map(|masks| {
            let mask = self.choices.pick(&masks);
            self.lane.is_some_and(|lane| mask >> lane.index & 1 == 1)
        });
        if alternates {
            op = other;
        }
        if swaps {
            (a, b) = (b, a);
        }
        self.emit(format!("{op} {a}, {b}"))
    }

    fn unary(&mut self, ops: &[&str], ty: Type, depth: u32) -> String {
        let (op, a) = (self.choices.pick(ops), self.value(ty, depth));
        self.emit(format!("{op} {a}"))
    }

    fn select(&mut self, ty: Type, depth: u32) -> String {
        let (cond, a, b) = (self.condition(depth), self.value(ty, depth), self.value(ty, 0));
        self.emit(format!("select {cond}, {a}, {b}"))
    }

    /// What is computed in another type.
    fn converted(&mut self, ty: Type, depth: u32) -> String {
        let from = if self.choices.one_in(3) { Type::I32 } else { self.any_type() };
        let (value, is_signed) =
            (self.value(from, depth + u32::from(from != ty && ty.is_int())), self.choices.one_in(2));
        self.convert(&value, from, ty, is_signed)
    }

    fn float(&mut self, ty: Type, depth: u32) -> String {
        match self.choices.below(10) {
            6 => self.unary(&["fneg", "fabs", "sqrt", "floor", "ceil", "ftrunc", "nearest"], ty, depth),
            7 => self.select(ty, depth),
            8 => self.converted(ty, depth),
            9 if self.is_hard() => {
                let operands = [depth, 0, 0].map(|depth| self.value(ty, depth));
                self.emit(format!("fma {}", operands.join(", ")))
            }
            _ => self.binary(&FLOAT_ARITHMETIC, ty, depth),
        }
    }

    fn integer(&mut self, ty: Type, depth: u32) -> String {
        match self.choices.below(18) {
            6 => self.binary(&RARE_ARITHMETIC, ty, depth),
            7 => self.unary(&["abs", "abs", "clz", "ctz", "popcnt", "bswap", "bitrev"], ty, depth),
            8 | 9 => self.shift(ty, depth),
            10 => {
                let (op, a) = (self.choices.pick(&["udiv", "sdiv", "urem", "srem"]), self.value(ty, depth));
                let divisor = self.choices.pick(&[3, 2, 7, 10, 16, 100, 127, -5, -128]);
                self.emit(format!("{op} {a}, {divisor}"))
            }
            11 => self.select(ty, depth),
            12 => self.converted(ty, depth),
            13..=15 => self.widened(ty, depth),
            16 => {
                let (cond, is_signed) = (self.condition(depth), self.choices.one_in(2));
                self.convert(&cond, Type::I1, ty, is_signed)
            }
            17 => self.skipping_poison(ty, depth),
            _ => self.binary(&ARITHMETIC, ty, depth),
        }
    }

    fn shift(&mut self, ty: Type, depth: u32) -> String {
        let (op, a) = (self.choices.pick(&["lshr", "ashr", "shl", "rotl"]), self.value(ty, depth));
        let amount = match self.choices.one_in(4) {
            true => self.invariant(ty),
            false => self.choices.below(ty.bits() as usize).to_string(),
        };
        self.emit(format!("{op} {a}, {amount}"))
    }

    /// An idiom that extends two narrow values, and is exact in the wide type. Some are a little off.
    pub(super) fn widened(&mut self, ty: Type, depth: u32) -> String {
        let narrow = Some(self.int_type()).filter(|ty| ty.bits() < 64).unwrap_or(Type::I16);
        let narrow =
            if narrow == ty && ty == Type::I32 && self.choices.one_in(2) { Type::I8 } else { narrow };
        let wide = Type::int((2 * narrow.bits()).max(self.choices.pick(&[32, 16, ty.bits()]))).unwrap();
        let is_signed = self.choices.one_in(2);
        let [a, b] = [is_signed, is_signed != self.choices.one_in(8)].map(|is_signed| {
            let value = self.value(narrow, depth.saturating_sub(1));
            self.convert(&value, narrow, wide, is_signed)
        });
        let (right, nsw) = (self.choices.pick(&["ashr", "lshr"]), self.style.nsw());
        let result = match self.choices.below(5) {
            0 => self.emit(format!("mul {a}, {b}")),
            1 => {
                let (product, bits) = (self.emit(format!("mul {a}, {b}")), narrow.bits());
                let amount = self.choices.pick(&[bits, bits - 1, bits + 1]);
                self.emit(format!("{right} {product}, {amount}"))
            }
            2 => {
                let (sum, bias) =
                    (self.emit(format!("add {nsw} {a}, {b}")), self.choices.pick(&[1, 0, 1, 2]));
                let rounded = self.emit(format!("add {nsw} {sum}, {bias}"));
                self.emit(format!("{right} {rounded}, 1"))
            }
            3 => self.absolute_difference(&a, &b),
            _ => {
                let op = self.choices.pick(&["add", "sub"]);
                let sum = self.emit(format!("{op} {nsw} {a}, {b}"));
                self.clamp(&sum, narrow, is_signed)
            }
        };
        self.convert(&result, wide, ty, is_signed)
    }

    fn absolute_difference(&mut self, a: &str, b: &str) -> String {
        let difference = self.emit(format!("sub {} {a}, {b}", self.style.nsw()));
        if self.choices.one_in(2) {
            let (is_less, opposite) =
                (self.emit(format!("icmp slt {a}, {b}")), self.emit(format!("sub {b}, {a}")));
            return self.emit(format!("select {is_less}, {opposite}, {difference}"));
        }
        self.emit(format!("abs {difference}"))
    }

    /// Keeps a wider value to about the range of a type.
    fn clamp(&mut self, value: &str, to: Type, is_signed: bool) -> String {
        let least = if is_signed != self.choices.one_in(8) { -(to.sign_bit() as i64) } else { 0 };
        let greatest = least + to.mask() as i64 + self.choices.pick(&[0, 0, 0, 0, 1, -1]);
        let least = least + self.choices.pick(&[0, 0, 0, 0, 0, -1, 1]);
        let raised = self.emit(format!("smax {value}, {least}"));
        if self.choices.one_in(2) {
            let is_over = self.emit(format!("icmp sgt {raised}, {greatest}"));
            return self.emit(format!("select {is_over}, {greatest}, {raised}"));
        }
        self.emit(format!("smin {raised}, {greatest}"))
    }

    /// A `select` whose first arm is poison whenever it isn't picked.
    fn skipping_poison(&mut self, ty: Type, depth: u32) -> String {
        let ((cond, partial), otherwise) = (self.partial(ty, depth, false), self.value(ty, 0));
        let value = self.emit(partial);
        self.emit(format!("select {cond}, {value}, {otherwise}"))
    }

    /// A condition, and an instruction that gives poison, or perhaps traps, unless that holds.
    pub(super) fn partial(&mut self, ty: Type, depth: u32, may_trap: bool) -> (String, String) {
        let (a, b) = (self.value(ty, depth), self.value(ty, 0));
        let (cond, partial) = match self.choices.below(5 + usize::from(may_trap)) {
            0 => (format!("icmp ult {b}, {}", ty.bits()), format!("shl inrange {a}, {b}")),
            1 => (format!("icmp uge {a}, {b}"), format!("sub nuw {a}, {b}")),
            2 => (format!("icmp ne {a}, 0"), format!("ctz inrange {a}")),
            3 => (format!("icmp ult {a}, 11"), format!("mul nsw {a}, {a}")),
            4 => {
                let float = self.style.types.into_iter().find(|ty| ty.is_float()).unwrap_or(Type::F32);
                let value = self.value(float, 0);
                let size = self.emit(format!("fabs {value}"));
                let flag = if may_trap && self.choices.one_in(2) { "" } else { "inrange" };
                (format!("fcmp olt {size}, 100.0"), format!("fptosi.{ty} {flag} {value}"))
            }
            _ => (
                format!("icmp sgt {b}, 0"),
                format!("{} {a}, {b}", self.choices.pick(&["sdiv", "urem notrap"])),
            ),
        };
        (self.emit(cond), partial)
    }

    pub(super) fn condition(&mut self, depth: u32) -> String {
        self.part(|kernel| match kernel.choices.below(12) {
            8 => {
                let (limit, cond) = (kernel.limit(), kernel.choices.pick(&["slt", "sge", "ne", "eq"]));
                kernel.emit(format!("icmp {cond} %i, {limit}"))
            }
            9 if depth > 0 => {
                let (a, b) = (kernel.condition(depth - 1), kernel.condition(0));
                let op = kernel.choices.pick(&["and", "or", "xor"]);
                kernel.emit(format!("{op} {a}, {b}"))
            }
            // The second test is of poison unless the first holds.
            10 => {
                let ty = kernel.int_type();
                let (cond, partial) = kernel.partial(ty, 0, false);
                let value = kernel.emit(partial);
                let second = kernel.emit(format!("icmp sgt {value}, 2"));
                kernel.emit(format!("select {cond}, {second}, false"))
            }
            _ => {
                let ty = kernel.any_type();
                let a = kernel.value(ty, depth.min(1));
                let b = if kernel.choices.one_in(2) { kernel.value(ty, 0) } else { kernel.invariant(ty) };
                let test = match ty.is_float() {
                    true => format!("fcmp {}", kernel.choices.pick(FloatCond::ALL).name()),
                    false => format!("icmp {}", kernel.choices.pick(IntCond::ALL).name()),
                };
                kernel.emit(format!("{test} {a}, {b}"))
            }
        })
    }

    pub(super) fn limit(&mut self) -> String {
        self.scalar("limit", self.style.counter, Role::Limit)
    }
}

fn constant(ty: Type, bits: u128) -> String {
    if ty.is_float() { format!("{ty} bits({bits:#x})") } else { format!("{ty} {}", ty.signed(bits)) }
}
