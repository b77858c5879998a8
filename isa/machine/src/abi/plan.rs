//! Where every argument and result of one call goes.

use windlass_ir::{Param, Passing, Signature, Span, Type};

use super::{Class, Convention, Counting, Item, Part, Role, STACK_ALIGN, Unnamed, is_plain_type, promoted};
use crate::{PReg, RegClass};

/// Stack offsets saturate here, and the frame's own limit then refuses them.
const CEILING: u32 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Reg(PReg),
    /// At this offset among the stack arguments.
    Stack(u32),
    /// On the x87 register stack, the first such result on top.
    X87,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub part: Part,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum How {
    /// Its pieces are those of the argument's own value.
    Value,
    /// Its pieces are those of the aggregate that the argument points to.
    Contents,
    /// Its one piece points to a copy.
    Reference,
    /// Its bytes lie at this offset among the stack arguments.
    Copied(u32),
    /// It points to an aggregate that the result's pieces fill.
    Returned,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Crossing {
    pub how: How,
    pub pieces: Span,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub arguments: Vec<Crossing>,
    pub pieces: Vec<Piece>,
    /// The pieces of each result, unless they are in memory.
    pub results: Vec<Span>,
    pub result_pieces: Vec<Piece>,
    /// Whether the results are in memory, which one more piece before the arguments' points to.
    pub results_in_memory: bool,
    /// Whether the one result piece is the pointer to where the real results went.
    pub returns_pointer: bool,
    /// How many argument registers of each class are taken, and how much of the stack.
    pub registers: [usize; 2],
    pub stack_used: u32,
    pub stack_align: u32,
    /// The size of the stack arguments, with any room that the callee is owed besides.
    pub stack_bytes: u32,
}

impl Plan {
    /// Plans a call under `signature`, with further arguments of the types `extra`.
    pub fn compute(
        &mut self,
        convention: &Convention,
        signature: &Signature,
        extra: impl IntoIterator<Item = Type>,
    ) {
        if self.place_simply(convention, signature).is_none() {
            self.place_in_general(convention, signature, extra);
        }
        self.stack_bytes = self.stack_bytes.max(convention.least_stack_bytes);
    }

    /// Nearly every call has only plain values, which each get the next register of their class.
    #[inline]
    fn place_simply(&mut self, convention: &Convention, signature: &Signature) -> Option<()> {
        if signature.named_params.is_some()
            || signature.results.len() > 1
            || convention.counting == Counting::ByPosition
        {
            return None;
        }
        let piece = |param: &Param, regs: [&[PReg]; 2], taken: &mut [usize; 2]| {
            let class = RegClass::of(param.ty) as usize;
            let reg = *regs[class]
                .get(taken[class])
                .filter(|_| param.passing == Passing::Direct && is_plain_type(param.ty))?;
            taken[class] += 1;
            Some(Piece { part: Part { ty: param.ty, offset: 0 }, place: Place::Reg(reg) })
        };
        self.clear();
        for (start, param) in (0..).zip(&signature.params) {
            self.pieces.push(piece(param, convention.arguments, &mut self.registers)?);
            self.arguments.push(Crossing { how: How::Value, pieces: Span { start, len: 1 } });
        }
        if let Some(result) = signature.results.first() {
            self.result_pieces.push(piece(result, convention.results, &mut [0; 2])?);
            self.results.push(Span { start: 0, len: 1 });
        }
        Some(())
    }

    #[inline]
    fn clear(&mut self) {
        self.arguments.clear();
        self.pieces.clear();
        self.results.clear();
        self.result_pieces.clear();
        (self.results_in_memory, self.returns_pointer) = (false, false);
        (self.registers, self.stack_used, self.stack_align, self.stack_bytes) = ([0; 2], 0, STACK_ALIGN, 0);
    }

    fn place_in_general(
        &mut self,
        convention: &Convention,
        signature: &Signature,
        extra: impl IntoIterator<Item = Type>,
    ) {
        self.clear();
        let returned = signature
            .params
            .first()
            .map(|param| param.passing)
            .filter(|p| matches!(p, Passing::AggregateResult(_)));
        let aggregate = returned.and_then(|passing| signature.layout(passing)).map(Item::Aggregate);
        let items = signature.results.iter().map(|result| (Item::Value(result.ty), result.passing));
        let fit = self.place_results(convention, items.chain(aggregate.map(|item| (item, Passing::Direct))));
        self.results_in_memory = !fit && aggregate.is_none();
        if self.results_in_memory {
            self.place_result_pointer(convention, true);
        }

        let listed = signature.params.iter().map(|param| (param.ty, param.passing));
        for (index, (ty, passing)) in
            (0..).zip(listed.chain(extra.into_iter().map(|ty| (ty, Passing::Direct))))
        {
            let role = if signature.named_params.is_some_and(|named| index >= named) {
                Role::Unnamed
            } else {
                Role::Named
            };
            let first = self.pieces.len();
            let how = match passing {
                Passing::AggregateResult(_) if fit => How::Returned,
                Passing::AggregateResult(_) | Passing::Sret
                    if !self.results_in_memory && self.is_first_pointer(convention) =>
                {
                    self.place_result_pointer(convention, signature.results.is_empty())
                }
                Passing::ByVal { .. } if convention.counting == Counting::ByPosition => {
                    self.place_reference(convention, role)
                }
                Passing::ByVal { size, align } => How::Copied(self.reserve(size, align, 8)),
                _ => self.place(
                    convention,
                    signature.layout(passing).map_or(Item::Value(ty), Item::Aggregate),
                    passing,
                    role,
                ),
            };
            self.arguments.push(Crossing { how, pieces: Span::new(first, self.pieces.len()) });
        }
        let home = if convention.counting == Counting::ByPosition {
            8 * convention.arguments[0].len() as u32
        } else {
            0
        };
        self.stack_bytes = self.stack_used.next_multiple_of(8).max(home);
    }

    /// Says whether they all fit in registers.
    fn place_results<'a>(
        &mut self,
        convention: &Convention,
        results: impl Iterator<Item = (Item<'a>, Passing)>,
    ) -> bool {
        let (mut registers, mut x87) = (convention.results.map(|regs| regs.iter()), 0..2);
        let mut place = |(item, passing)| {
            let Class::Parts(parts) = convention.classify(item, Role::Result) else { return None };
            let first = self.result_pieces.len();
            for part in parts {
                let place = match part.ty {
                    Type::F80 => x87.next().map(|_| Place::X87),
                    ty => registers[RegClass::of(ty) as usize].next().copied().map(Place::Reg),
                };
                self.result_pieces.push(Piece { part: extended(part, passing), place: place? });
            }
            self.results.push(Span::new(first, self.result_pieces.len()));
            Some(())
        };
        let fit = results.into_iter().all(|result| place(result).is_some());
        if !fit {
            self.results.clear();
            self.result_pieces.clear();
        }
        fit
    }

    fn is_first_pointer(&self, convention: &Convention) -> bool {
        !self.returns_pointer
            && self.pieces.iter().all(|piece| convention.result_pointer.map(Place::Reg) != Some(piece.place))
    }

    fn place_result_pointer(&mut self, convention: &Convention, can_return_it: bool) -> How {
        let part = Part { ty: Type::PTR, offset: 0 };
        if let Some(reg) = convention.result_pointer {
            self.pieces.push(Piece { part, place: Place::Reg(reg) });
            return How::Value;
        }
        if can_return_it {
            self.returns_pointer = true;
            self.result_pieces.push(Piece { part, place: Place::Reg(convention.results[0][0]) });
        }
        self.place(convention, Item::Value(Type::PTR), Passing::Direct, Role::Named)
    }

    fn place_reference(&mut self, convention: &Convention, role: Role) -> How {
        self.place(convention, Item::Value(Type::PTR), Passing::Direct, role);
        How::Reference
    }

    /// The parts of one argument go all in registers or all on the stack.
    #[inline]
    fn place(&mut self, convention: &Convention, item: Item<'_>, passing: Passing, role: Role) -> How {
        let parts = match convention.classify(item, role) {
            Class::Reference => return self.place_reference(convention, role),
            Class::Copied => {
                return How::Copied(self.reserve(item.extent().0, convention.alignment(item).0, 8));
            }
            Class::Parts(parts) => parts,
        };
        let is_value = matches!(item, Item::Value(_));
        if self.take_registers(convention, item, &parts, passing, role) {
            return if is_value { How::Value } else { How::Contents };
        }
        let (size, align) = (item.extent().0, convention.alignment(item).0);
        let is_float = parts.iter().all(|part| RegClass::of(part.ty) == RegClass::Float);
        let packed = convention.packs_stack && role == Role::Named && (is_value || is_float);
        if !is_value {
            let align = if packed { parts[0].ty.bytes() } else { align };
            return How::Copied(self.reserve(size, align, if packed { 1 } else { 8 }));
        }
        let size = size.max(parts[0].ty.bytes());
        let start = self.reserve(size, size.min(STACK_ALIGN).max(align), if packed { 1 } else { 8 });
        let on_stack = |&part: &Part| Piece {
            part: match part.ty {
                Type::I1 if packed && passing != Passing::Direct => Part { ty: Type::I8, ..part },
                _ if packed => part,
                _ => extended(part, passing),
            },
            place: Place::Stack(start + part.offset),
        };
        self.pieces.extend(parts.iter().map(on_stack));
        How::Value
    }

    #[inline]
    fn take_registers(
        &mut self,
        convention: &Convention,
        item: Item<'_>,
        parts: &[Part],
        passing: Passing,
        role: Role,
    ) -> bool {
        if role == Role::Unnamed && convention.unnamed == Unnamed::OnStack {
            return false;
        }
        let (first, mut next) = (self.pieces.len(), self.registers);
        if parts.len() == 2 && parts[0].ty == Type::I64 && convention.alignment(item).1 {
            next[0] = next[0].next_multiple_of(2);
        }
        for &part in parts {
            let class = RegClass::of(part.ty) as usize;
            let Some(&reg) = convention.arguments[class].get(next[class]) else {
                self.pieces.truncate(first);
                if convention.counting == Counting::UntilOverflow {
                    self.registers[class] = convention.arguments[class].len();
                }
                return false;
            };
            self.pieces.push(Piece { part: extended(part, passing), place: Place::Reg(reg) });
            if class != 0 && role == Role::Unnamed && convention.unnamed == Unnamed::AlsoAsIntegers {
                let place = Place::Reg(convention.arguments[0][next[0]]);
                self.pieces.push(Piece { part: Part { ty: Type::I64, ..part }, place });
            }
            next[class] += 1;
            if convention.counting == Counting::ByPosition {
                next = [next[class]; 2];
                self.stack_used += 8;
            }
        }
        self.registers = next;
        true
    }

    /// Takes `size` bytes of the stack, with its size and alignment rounded up to `unit`.
    fn reserve(&mut self, size: u32, align: u32, unit: u32) -> u32 {
        let start = self.stack_used.next_multiple_of(align.clamp(unit, CEILING)).min(CEILING);
        self.stack_used = (start + size.min(CEILING).next_multiple_of(unit)).min(CEILING);
        self.stack_align = self.stack_align.max(align);
        start
    }
}

/// The part as wide as its extension makes it.
fn extended(part: Part, passing: Passing) -> Part {
    match passing {
        Passing::Zext | Passing::Sext if part.ty.is_int() && !part.ty.is_vector() => {
            Part { ty: promoted(part.ty), ..part }
        }
        _ => part,
    }
}
