//! A counterexample in words: the instructions before and after, each with its value.

use std::fmt::Write;

use windlass_ir::eval::Outcome;
use windlass_ir::text::display_lanes;
use windlass_ir::{Flags, FloatCond, ImmKind, Immediate, IntCond};

use super::claim::Case;
use super::formula::bits_of;
use super::path::{Definition, Value};

/// Describes the fault at a point, which has the value of each term. Gives nothing if there is none.
pub(super) fn fault_at(case: &Case, point: &[Outcome]) -> Option<String> {
    let holds = |term: super::Term| point[term.index()] == Outcome::Bits(1);
    let applies = case.path.conditions.iter().all(|&condition| holds(condition));
    let (_, why) = case.faults.iter().find(|fault| applies && holds(fault.0))?;
    let mut listing = Listing { case, point, text: format!("{why}\n  before:\n"), listed: Vec::new() };
    listing.list(case.old);
    for fact in &case.path.facts {
        let answer = bits_of(point[fact.answer.index()]).unwrap_or(0);
        writeln!(listing.text, "    ; {} of {} is {answer:#x}", fact.analysis, listing.name(fact.of))
            .unwrap();
    }
    if let Some(new) = case.new {
        listing.text += "  after:\n";
        case.values()
            .into_iter()
            .filter(|&value| case.path.node(value).is_built)
            .for_each(|value| listing.list(value));
        listing.line(&format!("the result is {}", listing.name(new)), new);
    }
    Some(listing.text)
}

struct Listing<'a> {
    case: &'a Case,
    point: &'a [Outcome],
    text: String,
    listed: Vec<Value>,
}

impl Listing<'_> {
    fn list(&mut self, value: Value) {
        let path = &self.case.path;
        let (value, node) = (path.find(value), path.node(value));
        if self.listed.contains(&value) || matches!(node.definition, Definition::Constant(_)) {
            return;
        }
        path.operands(value).iter().for_each(|&operand| self.list(operand));
        self.listed.push(value);
        let mut line = format!("{}: {}", self.name(value), node.ty);
        if let Definition::Inst { op, ref operands, imm } = node.definition {
            write!(line, " = {}", op.name()).unwrap();
            let flags = node.flags.and_then(|flags| bits_of(self.point[flags.index()])).unwrap_or(0);
            for (name, _) in Flags::from_bits_retain(flags as u16).iter_names() {
                write!(line, " {}", name.to_lowercase()).unwrap();
            }
            match op.info().imm {
                ImmKind::IntCond => write!(line, " {}", IntCond::from_word(imm).name()).unwrap(),
                ImmKind::FloatCond => write!(line, " {}", FloatCond::from_word(imm).name()).unwrap(),
                _ => {}
            }
            write!(
                line,
                " {}",
                operands.iter().map(|&operand| self.name(operand)).collect::<Vec<_>>().join(", ")
            )
            .unwrap();
        }
        self.line(&line, value);
    }

    fn line(&mut self, code: &str, value: Value) {
        writeln!(self.text, "    {code:40} ; {}", self.shown(value)).unwrap();
    }

    fn name(&self, value: Value) -> String {
        let (value, node) = (self.case.path.find(value), self.case.path.node(value));
        match (&node.definition, &node.name) {
            (Definition::Constant(_), _) => self.shown(value),
            (_, Some(name)) => format!("%{name}"),
            (_, None) => format!("%{}", self.listed.iter().position(|&listed| listed == value).unwrap_or(0)),
        }
    }

    fn shown(&self, value: Value) -> String {
        let (value, ty) = (self.case.path.find(value), self.case.path.ty(value));
        let each = |lane: &super::Term| match self.point[lane.index()] {
            Outcome::Bits(bits) => display_lanes(ty.lane(), &[bits]).to_string(),
            Outcome::Poison => "poison".to_owned(),
            Outcome::Trap(code) => format!("traps with {code}"),
            Outcome::Undefined => "undefined".to_owned(),
        };
        let lanes = self.case.lanes[value.0].iter().map(each).collect::<Vec<_>>().join(", ");
        if ty.is_vector() { format!("<{lanes}>") } else { lanes }
    }
}
