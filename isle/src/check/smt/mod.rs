//! Terms in SMT-LIB, for the solver. A test holds this to `eval::scalar`, opcode by opcode.
//!
//! Term number `n` becomes its bits `tn`, whether it is poison `pn`, and where they apply, its value as a float `fn`
//! and why it stops `sn`.

mod float;
mod integer;

use std::collections::BTreeSet;
use std::fmt::Write;

use windlass_ir::{Flags, Opcode, Type};

use super::formula::{Formula, Kind, Operation, Term};

/// How to put what solvers find hard. Each way proves some rules at once that the other never finishes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// Products, quotients and conversions to floats are just some functions, so a model may be no counterexample.
    Opaque,
    /// All is exact, and what goes with a product is written as a polynomial.
    Exact,
}

/// Commands that assert some truth values.
pub(super) fn assert(formula: &Formula, truths: &[Term], style: Style) -> String {
    let cone = formula.cone(truths.iter().copied());
    let is_product =
        |&term: &Term| matches!(formula.kind(term), Kind::Operation(Operation { op: Opcode::Mul, .. }));
    let is_polynomial = style == Style::Exact && cone.iter().any(is_product);
    let mut writer =
        Writer { formula, style, is_polynomial, declarations: BTreeSet::new(), bindings: Vec::new() };
    cone.into_iter().for_each(|term| writer.define(term));
    let mut text: String = writer.declarations.into_iter().collect();
    text += "(assert ";
    writer.bindings.iter().for_each(|binding| writeln!(text, "(let (({binding}))").unwrap());
    let all = truths.iter().map(|truth| format!("(not p{0}) (= t{0} #b1)", truth.index()));
    text + &format!("(and {}){})\n", all.collect::<Vec<_>>().join(" "), ")".repeat(writer.bindings.len()))
}

/// Assertions, one of which must hold, that each fix the amount of a shift or a power of two. Given one, a product or a
/// quotient is a shift by a constant. There are none if the terms have no such unknown.
pub(super) fn pieces(formula: &Formula, cone: &[Term]) -> Vec<String> {
    use Opcode::*;
    let operation =
        |term| if let Kind::Operation(operation) = formula.kind(term) { Some(operation) } else { None };
    let source = |mut term| {
        while let Some(resize) = operation(term).filter(|inner| matches!(inner.op, Zext | Trunc)) {
            term = resize.args[0];
        }
        if let Kind::Unknown(unknown) = formula.kind(term) { Some((term, unknown.is_input)) } else { None }
    };
    let found = cone.iter().filter_map(|&term| operation(term)).find_map(|user| match user.op {
        Shl | Lshr | Ashr => Some((source(user.args[1])?, false)),
        Ctz | Udiv | Urem | Sdiv | Srem => {
            Some((source(user.args[usize::from(user.op != Ctz)]).filter(|found| !found.1)?, true))
        }
        _ => None,
    });
    let Some(((unknown, is_input), is_power)) = found else { return Vec::new() };
    let (name, width) = (format!("v{}", unknown.index()), formula.ty(unknown).bits());
    // An amount that the rule can't see is any number at all, of which only the remainder counts.
    let subject = if is_input { format!("(bvurem {name} {})", number(width, width.into())) } else { name };
    let each =
        |log: u32| format!("(= {subject} {})", number(width, if is_power { 1 << log } else { log.into() }));
    let values: Vec<_> = (0..width).map(each).collect();
    let rest = format!("(not (or {}))", values.join(" "));
    [rest].into_iter().chain(values).map(|piece| format!("(assert {piece})")).collect()
}

struct Writer<'a> {
    formula: &'a Formula,
    style: Style,
    is_polynomial: bool,
    declarations: BTreeSet<String>,
    bindings: Vec<String>,
}

/// What an operation comes to, if its operands aren't poison.
#[derive(Default)]
struct Meaning {
    bits: String,
    /// Each flag, with what would break its promise.
    promises: Vec<(Flags, String)>,
    stop: Option<String>,
}

impl From<String> for Meaning {
    fn from(bits: String) -> Self {
        Self { bits, ..Self::default() }
    }
}

impl Meaning {
    fn unless(bits: String, promises: impl Into<Vec<(Flags, String)>>) -> Self {
        Self { bits, promises: promises.into(), stop: None }
    }
}

fn number(width: u32, bits: u128) -> String {
    format!("(_ bv{bits} {width})")
}

fn from_bool(holds: &str) -> String {
    format!("(ite {holds} #b1 #b0)")
}

fn bit(bits: &str, index: u32) -> String {
    format!("(= ((_ extract {index} {index}) {bits}) #b1)")
}

fn extend(signed: bool, by: u32, bits: &str) -> String {
    format!("((_ {}_extend {by}) {bits})", if signed { "sign" } else { "zero" })
}

/// The bits of the exponent and of the significand.
fn format_of(ty: Type) -> String {
    let exponent = [(Type::F16, 5), (Type::F32, 8), (Type::F64, 11)]
        .iter()
        .find(|known| known.0 == ty)
        .map_or(15, |known| known.1);
    format!("{exponent} {}", ty.bits() - exponent)
}

fn has(operation: &Operation, flag: Flags) -> String {
    bit(&format!("t{}", operation.flags.index()), flag.bits().trailing_zeros())
}

impl Writer<'_> {
    fn bind(&mut self, prefix: char, term: Term, value: &str) -> String {
        self.bindings.push(format!("{prefix}{} {value}", term.index()));
        format!("{prefix}{}", term.index())
    }

    /// A function of which nothing is known.
    fn opaque(&mut self, name: &str, from: u32, to: u32, args: &[&str]) -> String {
        let (name, sorts) = (format!("{name}_{from}_{to}"), format!("(_ BitVec {from})").repeat(args.len()));
        self.declarations.insert(format!("(declare-fun {name} ({sorts}) (_ BitVec {to}))\n"));
        format!("({name} {})", args.join(" "))
    }

    fn define(&mut self, term: Term) {
        let (ty, n, sound) = (self.formula.ty(term), term.index(), "false".to_owned());
        let either_poison = |[a, b]: [Term; 2]| format!("(or p{} p{})", a.index(), b.index());
        let (bits, poison) = match *self.formula.kind(term) {
            Kind::Operation(operation) => return self.define_operation(term, operation),
            Kind::Literal(bits) => (number(ty.bits(), bits.unwrap_or(0)), bits.is_none().to_string()),
            Kind::Unknown(unknown) => {
                self.declarations.insert(format!(
                    "(declare-const v{n} (_ BitVec {})) (declare-const q{n} Bool)\n",
                    ty.bits()
                ));
                (
                    format!("(bvand v{n} {})", number(ty.bits(), unknown.mask)),
                    if unknown.is_input { format!("q{n}") } else { sound },
                )
            }
            Kind::Call(function, pair) => {
                let [a, b] = pair.map(|arg| format!("t{}", arg.index()));
                (self.opaque(self.formula.function_name(function), 128, 128, &[&a, &b]), either_poison(pair))
            }
            Kind::IsPoison(operand) => (from_bool(&format!("p{}", operand.index())), sound),
            Kind::Stop(operand) => (format!("s{}", operand.index()), sound),
            Kind::SameFloat(pair @ [a, b]) => {
                (from_bool(&format!("(= f{} f{})", a.index(), b.index())), either_poison(pair))
            }
        };
        self.bind('p', term, &poison);
        self.bind_bits(term, &bits, None);
    }

    /// Binds a term's bits, and its value as a float. That is best given directly, which lets equal sums be seen as such.
    fn bind_bits(&mut self, term: Term, bits: &str, float: Option<String>) {
        let (ty, bits) = (self.formula.ty(term), self.bind('t', term, bits));
        if ty.is_float() {
            self.bind('f', term, &float.unwrap_or_else(|| format!("((_ to_fp {}) {bits})", format_of(ty))));
        }
    }

    fn define_operation(&mut self, term: Term, mut operation: Operation) {
        let (op, ty, n) = (operation.op, self.formula.ty(term), term.index());
        // Solvers can't tell that a multiplier commutes. Evaluation can.
        if op.info().commutes {
            operation.args[..2].sort();
        }
        let [a, b, c] = operation.args.map(Term::index);
        let mut poison = format!("(or p{a} p{b} p{c})");
        let mut float = None;
        let mut meaning = match op {
            Opcode::Select | Opcode::SelectBranchless => {
                let pick = |prefix| format!("(ite (= t{a} #b1) {prefix}{b} {prefix}{c})");
                (poison, float) = (format!("(or p{a} {})", pick('p')), Some(pick('f')));
                pick('t').into()
            }
            Opcode::Freeze => {
                poison = "false".to_owned();
                format!("(ite p{a} t{} t{a})", operation.choice.index()).into()
            }
            Opcode::Bitcast | Opcode::Splat => format!("t{a}").into(),
            Opcode::Udiv | Opcode::Sdiv | Opcode::Urem | Opcode::Srem => self.divide(&operation),
            Opcode::Fptosi | Opcode::Fptoui | Opcode::FptosiSat | Opcode::FptouiSat => {
                float::to_integer(&operation, ty)
            }
            _ if operation.from.is_float() || ty.is_float() => self.float(term, &operation, &mut float),
            _ => self.integer(&operation, ty),
        };
        self.bind_bits(term, &meaning.bits, float);
        if op.allowed_flags() == Flags::FAST {
            let operands = operation.args.iter().filter(|_| op != Opcode::Select);
            for float in operands.chain([&term]).filter(|&&term| self.formula.ty(term).is_float()) {
                let test = |name| format!("(fp.{name} f{})", float.index());
                meaning.promises.extend([(Flags::NNAN, test("isNaN")), (Flags::NINF, test("isInfinite"))]);
            }
        }
        if operation.flags != Term::NONE {
            for (flag, broken) in meaning.promises {
                poison = format!("(or {poison} (and {} {broken}))", has(&operation, flag));
            }
        }
        if let Some(stop) = meaning.stop {
            self.bind('s', term, &stop);
            poison = format!("(or {poison} (distinct s{n} #x00))");
        }
        self.bind('p', term, &poison);
    }
}
