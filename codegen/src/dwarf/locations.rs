//! Where one variable is, from the ranges of its fragments.

use gimli::Register;
use gimli::constants::DW_OP_stack_value;
use gimli::write::{AttributeValue, Expression, Location, LocationList};
use windlass_ir::Symbol;
use windlass_machine::{DwarfRegisters, VariableRange, Whereabouts};

use super::{Writer, address};

/// The bytes of the variable that a range is about.
fn bytes(range: &VariableRange) -> (u32, u32) {
    range.variable.fragment.bytes.map_or((0, u32::MAX), |(offset, size)| (offset, offset + size))
}

fn append(range: &VariableRange, registers: DwarfRegisters, expression: &mut Expression) {
    let number = |reg| Register((registers.number)(reg));
    match range.place {
        Whereabouts::Register(reg) if range.is_address => expression.op_breg(number(reg), 0),
        Whereabouts::Register(reg) => expression.op_reg(number(reg)),
        Whereabouts::Frame(offset) | Whereabouts::FrameAddress(offset) => expression.op_fbreg(offset.into()),
        Whereabouts::Constant(bits) => expression.op_constu(bits),
    }
    match (range.place, range.is_address) {
        (Whereabouts::Frame(_), true) => expression.op_deref(),
        (Whereabouts::FrameAddress(_) | Whereabouts::Constant(_), false) => expression.op(DW_OP_stack_value),
        _ => {}
    }
}

/// Puts together the fragments that are known at once, of a variable of this size. Where they overlap, one in memory wins.
fn combine(known: &[VariableRange], size: u64, registers: DwarfRegisters) -> Expression {
    let (mut chosen, mut expression, mut done) = (Vec::<&VariableRange>::new(), Expression::new(), 0);
    for range in [true, false]
        .into_iter()
        .flat_map(|is_address| known.iter().filter(move |range| range.is_address == is_address))
    {
        if chosen.iter().all(|other| bytes(other).1 <= bytes(range).0 || bytes(range).1 <= bytes(other).0) {
            chosen.push(range);
        }
    }
    chosen.sort_by_key(|range| bytes(range));
    for range in chosen {
        let (start, end) = bytes(range);
        if start > done {
            expression.op_piece((start - done).into());
        }
        append(range, registers, &mut expression);
        range.variable.fragment.bytes.into_iter().for_each(|(_, size)| expression.op_piece(size.into()));
        done = end;
    }
    // gdb takes bytes that have no piece for a "synthetic pointer".
    if done != u32::MAX && size > done.into() {
        expression.op_piece(size - u64::from(done));
    }
    expression
}

/// The location of a variable in a function of `size` bytes, unless it has none.
pub(super) fn of(
    writer: &mut Writer<'_>,
    (function, size): (Symbol, u32),
    mut ranges: Vec<VariableRange>,
) -> Option<AttributeValue> {
    let ty = writer.debug.variables()[ranges.first()?.variable.fragment.variable].ty;
    let bytes = writer.size_of(ty).unwrap_or_default();
    let end = |range: &VariableRange| range.code.start + range.code.len;
    let mut bounds: Vec<_> = ranges.iter().flat_map(|range| [range.code.start, end(range)]).collect();
    bounds.sort_unstable();
    bounds.dedup();
    ranges.sort_by_key(|range| std::cmp::Reverse(range.code.start));
    let (mut known, mut list) = (Vec::new(), Vec::<(u32, u32, Expression)>::new());
    for &[begin, until] in bounds.array_windows() {
        known.retain(|range| end(range) > begin);
        known.extend(std::iter::from_fn(|| ranges.pop_if(|range| range.code.start == begin)));
        match (combine(&known, bytes, writer.registers), list.last_mut()) {
            _ if known.is_empty() => {}
            (same, Some(last)) if (last.1, &last.2) == (begin, &same) => last.1 = until,
            (expression, _) => list.push((begin, until, expression)),
        }
    }
    if let [(0, until, everywhere)] = &list[..]
        && *until >= size
    {
        return Some(AttributeValue::Exprloc(everywhere.clone()));
    }
    list.first()?;
    let pairs = list.into_iter().map(|(begin, end, data)| Location::OffsetPair {
        begin: begin.into(),
        end: end.into(),
        data,
    });
    let list = LocationList(
        [Location::BaseAddress { address: address(function) }].into_iter().chain(pairs).collect(),
    );
    Some(AttributeValue::LocationListRef(writer.dwarf.unit.locations.add(list)))
}
