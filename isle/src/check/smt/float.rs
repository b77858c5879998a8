//! Operations on floats.

use windlass_ir::{Flags, FloatCond, Inst, Opcode, TrapCode, Type, eval};

use super::{Meaning, Style, Writer, bit, extend, format_of, from_bool, has, number};
use crate::check::formula::{Operation, Term, UNDEFINED, bits_of, trap_number};

impl Writer<'_> {
    pub(super) fn float(&mut self, term: Term, operation: &Operation, float: &mut Option<String>) -> Meaning {
        use Opcode::*;
        let (op, ty, w) = (operation.op, self.formula.ty(term), operation.from.bits());
        let [x, y, _] = &operation.args.map(|arg| format!("t{}", arg.index()));
        let [a, b, c] = &operation.args.map(|arg| format!("f{}", arg.index()));
        let (sign, format) =
            (number(ty.bits(), ty.sign_bit()), format_of(if op == Fcmp { operation.from } else { ty }));
        let a_is_less = format!("(or (fp.lt {a} {b}) (and (fp.eq {a} {b}) (fp.isNegative {a})))");
        let extreme = |[less, greater]: [&String; 2], [if_a_nan, if_b_nan]: [&String; 2]| {
            format!(
                "(ite (fp.isNaN {a}) {if_a_nan} (ite (fp.isNaN {b}) {if_b_nan} (ite {a_is_less} {less} {greater})))"
            )
        };
        let value = match op {
            Fneg => {
                *float = Some(format!("(fp.neg {a})"));
                return format!("(bvxor {x} {sign})").into();
            }
            Fabs => return format!("(bvand {x} (bvnot {sign}))").into(),
            Copysign => return format!("(bvor (bvand {x} (bvnot {sign})) (bvand {y} {sign}))").into(),
            Fcmp => {
                let unordered = format!("(or (fp.isNaN {a}) (fp.isNaN {b}))");
                let outcomes = [FloatCond::Oeq, FloatCond::Ogt, FloatCond::Olt]
                    .map(|cond| (cond, format!("(fp.{} {a} {b})", &cond.name()[1..])));
                let allowed = outcomes
                    .into_iter()
                    .chain([(FloatCond::Uno, unordered)])
                    .filter(|outcome| outcome.0 as u32 & operation.imm != 0);
                return from_bool(
                    &allowed.fold("false".to_owned(), |any, outcome| format!("(or {any} {})", outcome.1)),
                )
                .into();
            }
            Fadd | Fsub | Fmul | Fdiv => format!("(fp.{} RNE {a} {b})", &op.name()[1..]),
            Fma => format!("(fp.fma RNE {a} {b} {c})"),
            Sqrt => format!("(fp.sqrt RNE {a})"),
            Floor => format!("(fp.roundToIntegral RTN {a})"),
            Ceil => format!("(fp.roundToIntegral RTP {a})"),
            Ftrunc => format!("(fp.roundToIntegral RTZ {a})"),
            Nearest => format!("(fp.roundToIntegral RNE {a})"),
            Fmin => extreme([a, b], [a, b]),
            Fmax => extreme([b, a], [a, b]),
            Fminnum => extreme([a, b], [b, a]),
            Fmaxnum => extreme([b, a], [b, a]),
            Fpext | Fptrunc => format!("((_ to_fp {format}) RNE {a})"),
            Sitofp | Uitofp if self.style == Style::Opaque => {
                let number = extend(op == Sitofp, 129 - w, x);
                format!("((_ to_fp {format}) {})", self.opaque("to_float", 129, ty.bits(), &[&number]))
            }
            Sitofp => format!("((_ to_fp {format}) RNE {x})"),
            Uitofp => format!("((_ to_fp_unsigned {format}) RNE {x})"),
            // SMT-LIB's remainder rounds otherwise.
            Frem => format!("((_ to_fp {format}) {})", self.opaque("frem", w, w, &[x, y])),
            _ => format!("|no encoding of {}|", op.name()),
        };
        let value = self.bind('f', term, &value);
        // Dividing zero by zero.
        let quiet = eval::scalar(&Inst::new(Fdiv, ty, &[]), ty, &[]);
        let quiet = number(ty.bits(), bits_of(quiet).unwrap_or(0));
        let nan = format!(
            "(ite {} (bvor {quiet} {sign}) {quiet})",
            bit(&format!("t{}", operation.choice.index()), 0)
        );
        let promises = if op == Uitofp { vec![(Flags::NNEG, bit(x, w - 1))] } else { Vec::new() };
        *float = Some(value.clone());
        Meaning::unless(format!("(ite (fp.isNaN {value}) {nan} (fp.to_ieee_bv {value}))"), promises)
    }
}

pub(super) fn to_integer(operation: &Operation, to: Type) -> Meaning {
    let (op, x, w) = (operation.op, operation.args[0].index(), to.bits());
    let signed = matches!(op, Opcode::Fptosi | Opcode::FptosiSat);
    let (least, greatest) = if signed { (to.sign_bit(), to.mask() >> 1) } else { (0, to.mask()) };
    let as_float = |bits: u128| format!("((_ to_fp {}) RNE {:.1})", format_of(operation.from), bits as f64);
    let (whole, end) =
        (format!("(fp.roundToIntegral RTZ f{x})"), format!("(fp.add RNE {0} {0})", as_float(to.sign_bit())));
    let fits = format!(
        "(and (fp.geq {whole} (fp.neg {})) (fp.lt {whole} {}))",
        as_float(least),
        if signed { as_float(least) } else { end }
    );
    let [least, greatest, zero] = [least, greatest, 0].map(|bits| number(w, bits));
    let clamped = format!("(ite (fp.isNaN f{x}) {zero} (ite (fp.isNegative f{x}) {least} {greatest}))");
    let bits =
        format!("(ite {fits} ((_ fp.to_{}bv {w}) RTZ f{x}) {clamped})", if signed { 's' } else { 'u' });
    if matches!(op, Opcode::FptosiSat | Opcode::FptouiSat) {
        return bits.into();
    }
    let [undefined, trap] = [UNDEFINED, trap_number(TrapCode::BAD_CONVERSION)].map(|stop| number(8, stop));
    let stop = format!(
        "(ite {} #x00 (ite p{x} {undefined} (ite {fits} #x00 {trap})))",
        has(operation, Flags::INRANGE)
    );
    Meaning { bits, promises: vec![(Flags::INRANGE, format!("(not {fits})"))], stop: Some(stop) }
}
