//! Interval arithmetic for the [graph](super::graph), and the narrowest lanes that hold a range.

use windlass_ir::{Opcode, Type};

use super::graph::{Graph, Id, Node, Recipe};
use crate::scev::{Range, Sign};

pub(super) const WIDTHS: [u32; 4] = [8, 16, 32, 64];

pub(super) fn int_of(bits: u32) -> Type {
    Type::int(bits).expect("it is the width of a lane")
}

/// How a range can be read from so many bits.
pub(super) fn sign_within(range: Range, bits: u32) -> Option<Sign> {
    [Sign::Unsigned, Sign::Signed].into_iter().find(|sign| range.is_within(sign.range(bits)))
}

pub(super) fn least_width(range: Range) -> u32 {
    WIDTHS.into_iter().find(|&bits| sign_within(range, bits).is_some()).unwrap_or(64)
}

/// A range if a type can hold it, and else all of that type.
pub(super) fn fitted(range: Option<Range>, ty: Type) -> Range {
    let bits = ty.bits().clamp(1, 64);
    range
        .filter(|&range| ty.is_int() && sign_within(range, bits).is_some())
        .unwrap_or(Sign::Unsigned.range(bits))
}

pub(super) fn read(range: Range, sign: Sign, bits: u32) -> Range {
    let least = sign.wrap(range.least, bits);
    let moved = Range { least, greatest: least + (range.greatest - range.least) };
    if moved.is_within(sign.range(bits)) { moved } else { sign.range(bits) }
}

/// The sign that a minimum or a maximum reads its operands with, and whether it is a minimum.
pub(super) fn extremum(op: Opcode) -> Option<(Sign, bool)> {
    Some(match op {
        Opcode::Smin => (Sign::Signed, true),
        Opcode::Smax => (Sign::Signed, false),
        Opcode::Umin => (Sign::Unsigned, true),
        Opcode::Umax => (Sign::Unsigned, false),
        _ => return None,
    })
}

pub(super) fn extremum_opcode(sign: Sign, is_least: bool) -> Opcode {
    match (sign, is_least) {
        (Sign::Signed, true) => Opcode::Smin,
        (Sign::Signed, false) => Opcode::Smax,
        (Sign::Unsigned, true) => Opcode::Umin,
        (Sign::Unsigned, false) => Opcode::Umax,
    }
}

/// What a node comes to before it wraps.
pub(super) fn of(graph: &Graph, node: &Node) -> Option<Range> {
    use Opcode::*;
    let op = match node.recipe {
        _ if !node.ty.is_int() => return None,
        Recipe::Constant(bits) => return Some(Range::only(node.ty.signed(bits))),
        Recipe::Lanewise(op, ..) => op,
        _ => return None,
    };
    let (range, shift) = (|index: usize| graph.range(node.args[index]), graph.shift_amount(node));
    let read = |index: usize, sign| graph.read(node.args[index], sign);
    let most = |index| read(index, Sign::Unsigned).greatest;
    let up_to = |greatest| Range { least: 0, greatest };
    let map = |range: Range, to: &dyn Fn(i128) -> i128| Range {
        least: to(range.least),
        greatest: to(range.greatest),
    };
    Some(match op {
        Add => range(0).plus(range(1))?,
        Sub if let Some(spread) = spread(graph, node.args[0], node.args[1]) => up_to(spread),
        Sub => range(0).plus(range(1).times(Range::only(-1))?)?,
        Mul if node.args[0] == node.args[1] => up_to(range(0).times(range(0))?.greatest),
        Mul => range(0).times(range(1))?,
        Shl => range(0).times(Range::only(1 << shift?))?,
        Lshr => shift.map_or(up_to(most(0)), |by| map(read(0, Sign::Unsigned), &|end| end >> by)),
        Ashr => match shift {
            Some(by) => map(read(0, Sign::Signed), &|end| end >> by),
            None => read(0, Sign::Signed).hull(Range::only(0)),
        },
        Udiv => up_to(most(0) / read(1, Sign::Unsigned).least.max(1)),
        Urem => up_to(most(0).min(most(1))),
        And => up_to(most(0).min(most(1))),
        Or | Xor => match range(0).hull(range(1)) {
            both if both.least >= 0 => up_to((both.greatest as u128 + 1).next_power_of_two() as i128 - 1),
            both => {
                Sign::Signed.range(WIDTHS.into_iter().find(|&bits| both.is_within(Sign::Signed.range(bits)))?)
            }
        },
        Smin | Smax | Umin | Umax => {
            let (sign, is_least) = extremum(op)?;
            let (a, b, pick) = (read(0, sign), read(1, sign), if is_least { i128::min } else { i128::max });
            Range { least: pick(a.least, b.least), greatest: pick(a.greatest, b.greatest) }
        }
        Abs => up_to(read(0, Sign::Signed).greatest.max(-read(0, Sign::Signed).least)),
        Select => range(1).hull(range(2)),
        Zext => read(0, Sign::Unsigned),
        Sext => read(0, Sign::Signed),
        Trunc => range(0),
        Popcnt => up_to(node.ty.bits().into()),
        _ => return None,
    })
}

/// How far apart two numbers can be, given their maximum and their minimum.
fn spread(graph: &Graph, greater: Id, lesser: Id) -> Option<i128> {
    let (sign, false) = extremum(graph[greater].opcode()?)? else { return None };
    let both = graph.operands::<2>(lesser, extremum_opcode(sign, true))?;
    let range = graph.read(both[0], sign).hull(graph.read(both[1], sign));
    (graph[greater].args[..] == both).then_some(range.greatest - range.least)
}
