//! Variables that one iteration hands to the next.

use windlass::ir::Type;

use super::Kernel;

impl Kernel<'_> {
    /// The slot of a new variable that starts as any value, and what it holds at this point.
    fn carried(&mut self, ty: Type, is_result: bool) -> (String, String) {
        let first = self.invariant(ty);
        let slot = self.variable(ty, &first, is_result);
        let old = self.emit(format!("load.{ty} {slot}"));
        (slot, old)
    }

    /// An operation that may be done in any order, and the type that it is done in.
    pub(super) fn associative(&mut self) -> (&'static str, Type) {
        let wide = self.choices.pick(&[Type::I32, Type::I64]);
        let ty = if self.choices.one_in(3) { wide } else { self.any_type() };
        let ops: &[_] = match ty.is_float() {
            true => &[
                "fadd reassoc",
                "fadd reassoc",
                "fadd reassoc",
                "fmul reassoc",
                "fmin",
                "fmax",
                "fminnum",
                "fmaxnum",
            ],
            false => &["add", "add", "add", "add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"],
        };
        (self.choices.pick(ops), ty)
    }

    /// What such an operation takes in. Floats that it may reorder are small whole numbers, so that it is exact.
    pub(super) fn term(&mut self, op: &str, ty: Type) -> String {
        match op {
            // Only a sum of nothing but -0 is -0.
            "fadd reassoc" if self.choices.one_in(3) => {
                let cond = self.condition(0);
                let count = self.convert(&cond, Type::I1, ty, false);
                self.emit(format!("fneg {count}"))
            }
            "fadd reassoc" => self.whole(ty),
            "fmul reassoc" => {
                let cond = self.condition(0);
                self.emit(format!("select {cond}, {ty} -1.0, 1.0"))
            }
            // A product of even numbers is soon 0.
            "mul" => {
                let value = self.value(ty, 1);
                self.emit(format!("or {value}, 1"))
            }
            "add" if self.choices.one_in(2) => self.widened(ty, 0),
            _ => self.value(ty, 2),
        }
    }

    fn whole(&mut self, ty: Type) -> String {
        let byte = self.value(Type::I8, 1);
        self.convert(&byte, Type::I8, ty, true)
    }

    /// The slot of a result that such an operation adds to.
    pub(super) fn total(&mut self, op: &str, ty: Type) -> String {
        let first = match op.contains("reassoc") {
            true => format!("{ty} {}", self.choices.pick(&["0.0", "-0.0", "-0.0", "3.0"])),
            false => self.invariant(ty),
        };
        self.variable(ty, &first, true)
    }

    pub(super) fn reduction(&mut self) {
        let (op, ty) = self.associative();
        let slot = self.total(op, ty);
        for _ in 0..self.choices.pick(&[1, 1, 1, 2]) {
            let step = |kernel: &mut Self| {
                let (term, old) = (kernel.term(op, ty), kernel.emit(format!("load.{ty} {slot}")));
                let op = match op {
                    "add" if kernel.choices.one_in(6) => "sub",
                    "fadd reassoc" if kernel.choices.one_in(6) => "fsub reassoc",
                    // A mixture of operations is no reduction.
                    "add" | "xor" | "smax" if kernel.is_hard() => "umin",
                    _ => op,
                };
                let [a, b] = if kernel.choices.one_in(3) { [&term, &old] } else { [&old, &term] };
                let mut new = kernel.emit(format!("{op} {a}, {b}"));
                if kernel.choices.one_in(6) {
                    let cond = kernel.condition(0);
                    new = kernel.emit(format!("select {cond}, {new}, {old}"));
                }
                kernel.line(format!("store {new}, {slot}"));
                if ty.is_int() && kernel.is_hard() {
                    let seen = if kernel.choices.one_in(2) { old } else { new };
                    kernel.show(ty, &seen);
                }
            };
            if self.choices.one_in(6) { self.conditionally(step) } else { self.part(step) }
        }
    }

    /// A sum of floats that must be taken in order.
    pub(super) fn ordered_sum(&mut self) {
        let ty = self.style.types.into_iter().find(|ty| ty.is_float()).unwrap_or(Type::F32);
        let ((slot, old), term) = (self.carried(ty, true), self.value(ty, 1));
        let new = self.emit(format!("fadd {old}, {term}"));
        self.line(format!("store {new}, {slot}"));
    }

    /// Whether a condition ever held, or the index or a value at the last time that it did.
    pub(super) fn search(&mut self) {
        let (ty, kind) = (self.any_type(), self.choices.below(5));
        let (ty, found) = match kind {
            0 => (ty, self.invariant(ty)),
            1 => (Type::I1, "i1 true".to_owned()),
            2 | 3 => (self.style.counter, "%i".to_owned()),
            _ => (ty, self.value(ty, 1)),
        };
        let (slot, old) = self.carried(ty, true);
        if self.choices.one_in(3) {
            return self.conditionally(|kernel| kernel.line(format!("store {found}, {slot}")));
        }
        let cond = self.condition(1);
        let [a, b] = if self.choices.one_in(3) { [old, found] } else { [found, old] };
        let new = self.emit(format!("select {cond}, {a}, {b}"));
        self.line(format!("store {new}, {slot}"));
    }

    /// `flag = flag || a || b`, or the same with `&&`, where `b` may be poison if it isn't needed.
    pub(super) fn flag(&mut self) {
        let (ty, is_any) = (self.int_type(), self.choices.one_in(2));
        let slot = self.variable(Type::I1, &format!("i1 {}", !is_any), true);
        let (is_defined, partial) = self.partial(ty, 0, false);
        let (value, first) = (self.emit(partial), self.emit(format!("xor {is_defined}, {is_any}")));
        let second = self.emit(format!("icmp {} {value}, 4", if is_any { "eq" } else { "ne" }));
        let mut flag = self.emit(format!("load.i1 {slot}"));
        for test in [first, second] {
            let arms = if is_any { format!("i1 true, {test}") } else { format!("{test}, false") };
            flag = self.emit(format!("select {flag}, {arms}"));
        }
        self.line(format!("store {flag}, {slot}"));
    }

    /// The least or the greatest value by comparison, and often where the first or the last of those is.
    pub(super) fn extreme(&mut self) {
        let (ty, is_result) = (self.any_type(), !self.choices.one_in(4));
        // Whole numbers keep the promises that let floats be compared in any order.
        let flags = if ty.is_float() && !self.choices.one_in(4) { "nnan nsz" } else { "" };
        let (first, value) = match flags {
            "" => (self.invariant(ty), self.value(ty, 1)),
            _ => (format!("{ty} 3.0"), self.whole(ty)),
        };
        let slot = self.variable(ty, &first, is_result);
        let best = self.emit(format!("load.{ty} {slot}"));
        let test = match ty.is_float() {
            true => format!("fcmp {flags} {}", self.choices.pick(&["olt", "ogt", "ole", "oge", "ult"])),
            false => format!("icmp {}", self.choices.pick(&["slt", "sgt", "ult", "ugt", "sle", "uge"])),
        };
        let is_better = self.emit(format!("{test} {value}, {best}"));
        let place = (!is_result || !self.choices.one_in(3)).then(|| self.carried(self.style.counter, true));
        for ((slot, old), (new, flags)) in
            [(slot, best)].into_iter().chain(place).zip([(&*value, flags), ("%i", "")])
        {
            let kept = self.emit(format!("select {flags} {is_better}, {new}, {old}"));
            self.line(format!("store {kept}, {slot}"));
        }
    }

    /// A variable with a step of its own, as data.
    pub(super) fn induction(&mut self) {
        let ty = if self.choices.one_in(4) { self.any_type() } else { self.int_type() };
        let is_result = self.choices.one_in(2);
        let ((slot, old), step) = (self.carried(ty, is_result), self.invariant(ty));
        let op = if ty.is_float() { "fadd" } else { self.choices.pick(&["add", "add", "sub", "add", "mul"]) };
        let new = self.emit(format!("{op} {old}, {step}"));
        self.line(format!("store {new}, {slot}"));
        let used = if self.choices.one_in(2) { new } else { old };
        self.show_mixed(ty, &used);
    }

    /// A value from one or two iterations before, which may be used before or after the next is made.
    pub(super) fn recurrence(&mut self) {
        let (ty, is_result) = (self.any_type(), self.choices.one_in(3));
        let (slot, mut old) = self.carried(ty, is_result);
        if self.choices.one_in(4) {
            let (earlier, oldest) = self.carried(ty, is_result);
            self.line(format!("store {old}, {earlier}"));
            old = oldest;
        }
        if self.choices.one_in(4) {
            self.show_mixed(ty, &old);
        }
        let new = self.value(ty, 1);
        self.line(format!("store {new}, {slot}"));
        let change = self.emit(format!("{} {new}, {old}", if ty.is_float() { "fsub" } else { "sub" }));
        self.show(ty, &change);
    }

    /// Stores a value, or leaves the last one as a result.
    pub(super) fn show(&mut self, ty: Type, value: &str) {
        if self.choices.one_in(5) {
            let (slot, _) = self.carried(ty, true);
            self.line(format!("store {value}, {slot}"));
        } else {
            self.store(ty, value);
        }
    }

    fn show_mixed(&mut self, ty: Type, value: &str) {
        self.known.push((ty, value.to_owned()));
        let other = self.value(ty, 1);
        let mixed = self.emit(format!("{} {value}, {other}", if ty.is_float() { "fmul" } else { "xor" }));
        self.show(ty, &mixed);
    }
}
