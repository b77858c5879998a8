//! The unwind codes of x86-64 Windows. They describe only the prologue, and the system knows an epilogue by its form.
//!
//! Once a frame pointer is declared, saved registers are found upwards from a base at most 240 bytes below
//! it. Here they are pushed after it is set, so the codes speak as if room had been made for them first.

use windlass_machine::{FrameStep, MachineCode, PReg, RegClass, Unwind};

use super::{Table, handlers, handlers_of};

const RSP: PReg = PReg::int(4);
pub(crate) const RBP: PReg = PReg::int(5);
/// The first vector register that the system's convention preserves.
const FIRST_PRESERVED_VECTOR: u8 = 6;

/// The flags that have a personality routine asked while searching, and while unwinding.
const HAS_HANDLER: u8 = 3 << 3;

#[derive(Clone, Copy)]
pub(crate) enum Code {
    Push(PReg),
    Allocate(u32),
    /// The frame pointer is set, so far above the base.
    SetFrame(u32),
    /// A register is stored so far above the base.
    Save(PReg, u32),
}

/// The codes in the order of the prologue, each with the offset after its instruction.
pub(crate) fn codes(unwind: &Unwind) -> Vec<(u32, Code)> {
    let is_described = |step: &&(u32, FrameStep)| !matches!(step.1, FrameStep::Saved(reg, _) if reg.class() == RegClass::Float && reg.number() < FIRST_PRESERVED_VECTOR);
    let mut steps = unwind.steps[..unwind.prologue as usize].iter().filter(is_described).copied().peekable();
    let (mut codes, mut height) = (Vec::new(), 8);
    while let Some((offset, step)) = steps.next() {
        match step {
            FrameStep::Top(RSP, new) => {
                let grown = (new - std::mem::replace(&mut height, new)) as u32;
                codes.push(match steps.next_if(|next| next.0 == offset) {
                    Some((_, FrameStep::Saved(reg, _))) => (offset, Code::Push(reg)),
                    _ => (offset, Code::Allocate(grown)),
                });
            }
            FrameStep::Top(..) => {
                let depths = steps.clone().filter_map(|step| {
                    if let FrameStep::Saved(_, place) = step.1 { Some(-place) } else { None }
                });
                let room = ((depths.max().unwrap_or(height) - height) as u32).next_multiple_of(16);
                height += room as i32;
                codes.extend((room != 0).then_some((offset, Code::Allocate(room))));
                codes.push((offset, Code::SetFrame(room)));
            }
            FrameStep::Saved(reg, place) => codes.push((offset, Code::Save(reg, (height + place) as u32))),
            FrameStep::Restored(_) => {}
        }
    }
    codes
}

/// Appends a function's `UNWIND_INFO`, unless it has no frame. Gives where that needs the address of a personality routine.
pub(crate) fn append(code: &MachineCode, table: &mut Table) -> Option<Option<usize>> {
    let codes = Some(codes(&code.unwind)).filter(|codes| !codes.is_empty())?;
    table.bytes.extend(info(&codes, handlers_of(code).is_some()));
    Some(handlers_of(code).map(|own| {
        table.bytes.extend([0; 4]);
        handlers::append(own, code, table) - 4
    }))
}

fn info(codes: &[(u32, Code)], has_handler: bool) -> Vec<u8> {
    let (mut slots, mut frame) = (Vec::<u16>::new(), 0);
    for &(offset, code) in codes.iter().rev() {
        let (operation, detail, operands) = match code {
            Code::Push(reg) => (0, reg.number().into(), vec![]),
            Code::Allocate(bytes @ ..=128) => (2, bytes / 8 - 1, vec![]),
            Code::Allocate(bytes @ ..0x8_0000) => (1, 0, vec![bytes / 8]),
            Code::Allocate(bytes) => (1, 1, vec![bytes, bytes >> 16]),
            Code::SetFrame(above) => {
                frame = RBP.number() | above as u8;
                (3, 0, vec![])
            }
            Code::Save(reg, place) => {
                let (near, unit) = if reg.class() == RegClass::Int { (4, 8) } else { (8, 16) };
                let is_near = place / unit <= u16::MAX.into();
                (
                    near + u32::from(!is_near),
                    reg.number().into(),
                    if is_near { vec![place / unit] } else { vec![place, place >> 16] },
                )
            }
        };
        slots.extend(
            [offset | operation << 8 | detail << 12].into_iter().chain(operands).map(|slot| slot as u16),
        );
    }
    let prologue = codes.last().map_or(0, |last| last.0 as u8);
    let mut bytes = vec![1 | if has_handler { HAS_HANDLER } else { 0 }, prologue, slots.len() as u8, frame];
    bytes.extend(slots.iter().flat_map(|slot| slot.to_le_bytes()));
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}
