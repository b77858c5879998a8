//! Operations on integers and addresses.

use windlass_ir::{Flags, Immediate, IntCond, Opcode, TrapCode, Type};

use super::{Meaning, Style, Writer, bit, extend, from_bool, has, number};
use crate::check::formula::{Kind, Operation, Term, UNDEFINED, trap_number};

fn slice(bits: &str, start: u32, width: u32) -> String {
    format!("((_ extract {} {start}) {bits})", start + width - 1)
}

/// The number of zeros before the first set bit, in some order of the bits.
fn zeros(bits: &str, width: u32, order: impl DoubleEndedIterator<Item = u32> + ExactSizeIterator) -> String {
    let count = |zeros: usize| number(width, zeros as u128);
    let tests: String = order
        .enumerate()
        .map(|(zeros, index)| format!("(ite {} {} ", bit(bits, index), count(zeros)))
        .collect();
    tests + &count(width as usize) + &")".repeat(width as usize)
}

fn magnitude(bits: &str, width: u32) -> String {
    format!("(ite {} (bvneg {bits}) {bits})", bit(bits, width - 1))
}

impl Writer<'_> {
    fn product(&mut self, width: u32, a: &str, b: &str) -> String {
        if self.style == Style::Exact {
            return format!("(bvmul {a} {b})");
        }
        let ordered =
            self.opaque("product", width, width, &["(ite (bvult a b) a b)", "(ite (bvult a b) b a)"]);
        format!("(let ((a {a}) (b {b})) {ordered})")
    }

    /// An extension, which passes through an addition that promises not to wrap: if it does, the bits don't matter.
    fn extension(&self, signed: bool, by: u32, operand: Term) -> String {
        let wide = |term: Term| extend(signed, by, &format!("t{}", term.index()));
        match self.formula.kind(operand) {
            Kind::Operation(sum @ Operation { op: Opcode::Add, args: [a, b, _], .. })
                if self.is_polynomial =>
            {
                let promised = has(sum, if signed { Flags::NSW } else { Flags::NUW });
                format!("(ite {promised} (bvadd {} {}) {})", wide(*a), wide(*b), wide(operand))
            }
            _ => wide(operand),
        }
    }

    pub(super) fn integer(&mut self, operation: &Operation, to: Type) -> Meaning {
        use Opcode::*;
        let (op, ty, w) = (operation.op, operation.from, operation.from.bits());
        let [a, b, c] = &operation.args.map(|arg| format!("t{}", arg.index()));
        let (k, negative) = (|bits| number(w, bits), |bits: &str| bit(bits, w - 1));
        let plain = |name: &str| format!("({name} {a} {b})");
        let wide = |name: &str, signed| format!("({name} {} {})", extend(signed, w, a), extend(signed, w, b));
        let overflows =
            |name, signed| format!("(distinct {} {})", wide(name, signed), extend(signed, w, &plain(name)));
        let wrapping = |name| {
            Meaning::unless(
                plain(name),
                [(Flags::NSW, overflows(name, true)), (Flags::NUW, overflows(name, false))],
            )
        };
        let reduced = |amount: &str| format!("(bvurem {amount} {})", k(w.into()));
        let (by, too_far) = (reduced(b), (Flags::INRANGE, format!("(bvuge {b} {})", k(w.into()))));
        let undone = |back: &str, shifted: &str| format!("(distinct ({back} {shifted} {by}) {a})");
        let funnel = |name: &str, low: &str, amount: &str| {
            let shifted = format!("({name} (concat {a} {low}) {})", extend(false, w, &reduced(amount)));
            slice(&shifted, if name == "bvshl" { w } else { 0 }, w)
        };
        let pick = |test: &str| format!("(ite {} {a} {b})", plain(test));
        let clamped =
            |name, signed, limit: &str| format!("(ite {} {limit} {})", overflows(name, signed), plain(name));
        let signed_limit = format!("(ite {} {} {})", negative(a), k(ty.sign_bit()), k(ty.mask() >> 1));
        let reversed = |unit| {
            (0..w / unit)
                .map(|index| slice(a, index * unit, unit))
                .reduce(|high, low| format!("(concat {high} {low})"))
        };
        let is_zero = [(Flags::INRANGE, format!("(= {a} {})", k(0)))];
        Meaning::from(match op {
            Add => return wrapping("bvadd"),
            Sub => return wrapping("bvsub"),
            Mul => return Meaning { bits: self.product(w, a, b), ..wrapping("bvmul") },
            Ptradd => {
                let sum = format!("(bvadd {} {})", extend(false, 1, a), extend(true, 1, b));
                return Meaning::unless(
                    plain("bvadd"),
                    [(Flags::NSW, bit(&sum, w)), (Flags::NUW, overflows("bvadd", false))],
                );
            }
            Umulh | Smulh => slice(&wide("bvmul", op == Smulh), w, w),
            And => plain("bvand"),
            Or => {
                return Meaning::unless(
                    plain("bvor"),
                    [(Flags::DISJOINT, format!("(distinct {} {})", plain("bvand"), k(0)))],
                );
            }
            Xor => plain("bvxor"),
            Shl => {
                let bits = if self.is_polynomial {
                    format!("(bvmul {a} (bvshl {} {by}))", k(1))
                } else {
                    format!("(bvshl {a} {by})")
                };
                let promises =
                    [too_far, (Flags::NUW, undone("bvlshr", &bits)), (Flags::NSW, undone("bvashr", &bits))];
                return Meaning::unless(bits, promises);
            }
            Lshr | Ashr => {
                let bits = format!("(bv{} {a} {by})", op.name());
                return Meaning::unless(bits.clone(), [too_far, (Flags::EXACT, undone("bvshl", &bits))]);
            }
            Rotl => funnel("bvshl", a, b),
            Rotr => funnel("bvlshr", a, b),
            Fshl => funnel("bvshl", b, c),
            Fshr => funnel("bvlshr", b, c),
            Clz => return Meaning::unless(zeros(a, w, (0..w).rev()), is_zero),
            Ctz => return Meaning::unless(zeros(a, w, 0..w), is_zero),
            Popcnt => (0..w).fold(k(0), |sum, index| {
                format!("(bvadd {sum} {})", extend(false, w - 1, &slice(a, index, 1)))
            }),
            Bswap => reversed(8).unwrap_or_default(),
            Bitrev => reversed(1).unwrap_or_default(),
            Abs => {
                return Meaning::unless(
                    magnitude(a, w),
                    [(Flags::NSW, format!("(= {a} {})", k(ty.sign_bit())))],
                );
            }
            Smin => pick("bvslt"),
            Smax => pick("bvsgt"),
            Umin => pick("bvult"),
            Umax => pick("bvugt"),
            UaddSat => clamped("bvadd", false, &k(ty.mask())),
            UsubSat => clamped("bvsub", false, &k(0)),
            SaddSat => clamped("bvadd", true, &signed_limit),
            SsubSat => clamped("bvsub", true, &signed_limit),
            UaddOverflows | SaddOverflows => from_bool(&overflows("bvadd", op == SaddOverflows)),
            UsubOverflows | SsubOverflows => from_bool(&overflows("bvsub", op == SsubOverflows)),
            UmulOverflows | SmulOverflows => from_bool(&overflows("bvmul", op == SmulOverflows)),
            Icmp => {
                let test = match IntCond::from_word(operation.imm) {
                    IntCond::Eq => plain("="),
                    IntCond::Ne => plain("distinct"),
                    cond => plain(&format!("bv{}", cond.name())),
                };
                return Meaning::unless(from_bool(&test), [(Flags::SAMESIGN, negative(&plain("bvxor")))]);
            }
            Zext => {
                return Meaning::unless(
                    self.extension(false, to.bits() - w, operation.args[0]),
                    [(Flags::NNEG, negative(a))],
                );
            }
            Sext => self.extension(true, to.bits() - w, operation.args[0]),
            Trunc => {
                let bits = slice(a, 0, to.bits());
                let loses = |signed| format!("(distinct {} {a})", extend(signed, w - to.bits(), &bits));
                return Meaning::unless(
                    bits.clone(),
                    [(Flags::NSW, loses(true)), (Flags::NUW, loses(false))],
                );
            }
            Ptrtoint | Inttoptr => a.clone(),
            // The solver rejects this, and the rule is reported with its message.
            _ => format!("|no encoding of {}|", op.name()),
        })
    }

    pub(super) fn divide(&mut self, operation: &Operation) -> Meaning {
        let (op, ty, w) = (operation.op, operation.from, operation.from.bits());
        let [x, y, _] = operation.args.map(Term::index);
        let (a, b, k) = (&format!("t{x}"), &format!("t{y}"), |bits| number(w, bits));
        let signed = matches!(op, Opcode::Sdiv | Opcode::Srem);
        let [n, d] = &[a, b].map(|bits| if signed { magnitude(bits, w) } else { bits.clone() });
        let size = match self.style {
            Style::Exact => format!("(bvudiv {n} {d})"),
            Style::Opaque => self.opaque("quotient", w, w, &[n, d]),
        };
        let is_negative = bit(&format!("(bvxor {a} {b})"), w - 1);
        let quotient = format!("(ite (and {signed} {is_negative}) (bvneg {size}) {size})");
        let remainder = format!("(bvsub {a} {})", self.product(w, &quotient, b));
        let bits = if matches!(op, Opcode::Udiv | Opcode::Sdiv) { quotient } else { remainder.clone() };
        let (undefined, notrap) = (number(8, UNDEFINED), has(operation, Flags::NOTRAP));
        let overflows =
            format!("(and {signed} (= {b} {}) (or p{x} (= {a} {})))", k(ty.mask()), k(ty.sign_bit()));
        let on_overflow = match op {
            Opcode::Sdiv => {
                format!("(ite p{x} {undefined} {})", number(8, trap_number(TrapCode::INTEGER_OVERFLOW)))
            }
            _ => number(8, 0),
        };
        let (by_zero, on_zero) =
            (format!("(= {b} {})", k(0)), number(8, trap_number(TrapCode::DIVISION_BY_ZERO)));
        let stop = format!(
            "(ite (or p{y} (and {notrap} (or {by_zero} {overflows}))) {undefined} (ite {by_zero} {on_zero} (ite {overflows} {on_overflow} #x00)))"
        );
        Meaning {
            bits,
            promises: vec![(Flags::EXACT, format!("(distinct {remainder} {})", k(0)))],
            stop: Some(stop),
        }
    }
}
