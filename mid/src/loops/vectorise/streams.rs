//! How a loop goes through memory.
//!
//! The loads, or the stores, of one address make a *cell*. Cells that are the fields of one structure make a *stream*,
//! which is one access in the vector loop. Whether that may move them past each other is for [`hazards`](super::hazards).

use windlass_ir::{AliasClass, Flags, Mem, Type, Value};

use super::body::{Blocks, Body};
use crate::loops::effects::{Access, readable};
use crate::loops::{Miss, Survey, require};
use crate::scev::{Atom, Range, Scev, Sign, Sum};

/// The most fields of a structure that is loaded or stored whole.
const MAX_FIELDS: i128 = 8;
/// No constant step or offset that is looked at is greater, so that a few can be multiplied and added.
pub(super) const FAR: i128 = 1 << 24;

/// An address, as `start + step·n + scale·index` in the `n`th iteration.
#[derive(Clone, PartialEq)]
pub(super) struct Address {
    /// What the start points into. Without that, the index is the whole address.
    pub(super) base: Option<Value>,
    pub(super) start: Sum,
    pub(super) step: Sum,
    pub(super) index: Option<Subscript>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Subscript {
    pub(super) value: Value,
    pub(super) sign: Sign,
    pub(super) scale: i128,
}

impl Address {
    fn of(scev: &mut Scev<'_>, body: &Body<'_>, pointer: Value) -> Self {
        let this = body.shape.this;
        if let Some(chain) = scev.chain(pointer, body.shape, None).filter(|chain| chain.degree(this) < 2)
            && let start = chain.link(this, 0)
            && let base @ Some(_) = scev.base(&start)
        {
            return Self { base, start, step: chain.link(this, 1), index: None };
        }
        Self::indexed(scev, body, pointer).unwrap_or_else(|| {
            let index = Some(Subscript { value: pointer, sign: Sign::Signed, scale: 1 });
            Self { base: None, start: Sum::default(), step: Sum::default(), index }
        })
    }

    fn indexed(scev: &mut Scev<'_>, body: &Body<'_>, pointer: Value) -> Option<Self> {
        let sum = scev.modular(pointer);
        let (fixed, varying): (Vec<_>, Vec<_>) =
            sum.terms().partition(|&term| scev.is_invariant(&Sum::from_iter([term]), body.shape.this));
        let ([term], start) = (varying.as_array()?, Sum::from_iter(fixed));
        let Atom::Value(value, sign) = term.as_atom()? else { return None };
        let index = Some(Subscript { value, sign, scale: term.coefficient });
        scev.function.ty(value).is_int().then_some(())?;
        Some(Self { base: Some(scev.base(&start)?), start, step: Sum::default(), index })
    }

    /// The step, if that is a small constant and all that changes.
    pub(super) fn stride(&self) -> Option<i128> {
        self.step.as_constant().filter(|step| step.abs() < FAR && self.index.is_none())
    }

    /// How far another address is ahead of this in every iteration, if that is a small constant.
    pub(super) fn lead_of(&self, other: &Self) -> Option<i128> {
        let is_alike = self.step == other.step && self.index == other.index && self.base == other.base;
        is_alike.then(|| (&other.start - &self.start).as_constant().filter(|lead| lead.abs() < FAR))?
    }
}

/// A load or a store, with its place among the loop's accesses and that of its block.
#[derive(Clone, Copy)]
pub(super) struct Reference {
    pub(super) access: Access,
    pub(super) number: usize,
    pub(super) block: usize,
}

pub(super) struct Cell {
    pub(super) address: Address,
    pub(super) ty: Type,
    pub(super) writes: bool,
    pub(super) references: Vec<Reference>,
    /// Whether it needs no mask.
    pub(super) is_sure: bool,
    pub(super) stream: usize,
    pub(super) field: u32,
}

impl Cell {
    pub(super) fn size(&self) -> i128 {
        self.ty.bytes().into()
    }

    pub(super) fn blocks(&self) -> Blocks {
        self.references.iter().fold(0, |blocks, reference| blocks | 1 << reference.block)
    }

    /// Whether one of its accesses may come before one of another's, in one iteration.
    pub(super) fn may_precede(&self, other: &Self, body: &Body<'_>) -> bool {
        let precedes =
            |a: &Reference, b: &Reference| a.number < b.number && body.leads_to(a.block, 1 << b.block);
        self.references.iter().any(|a| other.references.iter().any(|b| precedes(a, b)))
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.address.lead_of(&other.address).is_some_and(|lead| -other.size() < lead && lead < self.size())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Way {
    /// One structure after another, upwards or downwards.
    Consecutive { fields: u32, descends: bool },
    /// The same place in every iteration.
    Fixed,
    /// Each lane by itself.
    Scattered,
}

#[derive(Clone)]
pub(super) struct Stream {
    /// That of its first field.
    pub(super) address: Address,
    pub(super) way: Way,
    pub(super) ty: Type,
    pub(super) mem: Mem,
    pub(super) flags: Flags,
    pub(super) writes: bool,
    pub(super) is_masked: bool,
    /// Whether it reads up to where only the next iteration is sure to.
    pub(super) overhangs: bool,
}

impl Stream {
    pub(super) fn fields(&self) -> u32 {
        if let Way::Consecutive { fields, .. } = self.way { fields } else { 1 }
    }

    fn of(body: &Body<'_>, cells: &[&Cell], way: Way) -> Self {
        let insts = cells.iter().flat_map(|cell| &cell.references).map(|at| &body.function[at.access.inst]);
        let (first, mems) = (cells[0], insts.clone().map(|inst| inst.imm::<Mem>()));
        let mut stream = Self {
            address: first.address.clone(),
            way,
            ty: first.ty,
            mem: Mem::PLAIN,
            flags: insts.fold(Flags::empty(), |flags, inst| flags | inst.flags()),
            writes: first.writes,
            is_masked: !first.is_sure,
            overhangs: false,
        };
        let (fields, mut classes) = (stream.fields(), mems.map(Mem::class));
        let class = classes
            .next()
            .filter(|&class| cells.len() as u32 == fields && classes.all(|other| other == class));
        stream.mem = stream.mem.in_class(class.unwrap_or(AliasClass::ANY));
        if let Way::Consecutive { descends, .. } = way {
            stream.overhangs = cells.iter().all(|cell| cell.field != if descends { 0 } else { fields - 1 });
            stream.address.start = &first.address.start - i128::from(first.field) * first.size();
        }
        stream
    }
}

/// Whether a load stays in an object that is known to be there, in every iteration that the latch allows.
fn is_readable(survey: &mut Survey<'_>, body: &Body<'_>, cell: &Cell) -> Option<bool> {
    let (stride, base) = (cell.address.stride().filter(|_| !cell.writes)?, cell.address.base?);
    let size = readable(survey.aliases.program, body.function, survey.scev.nest, base)?.0;
    let (first, last) =
        (&cell.address.start - &Atom::Value(base, Sign::Signed).into(), survey.counted(body.shape)?.1.passes);
    let offsets = survey.scev.range(&first)?.hull(survey.scev.range(&(last.scaled(stride)? + &first))?);
    Some(offsets.is_within(Range { least: 0, greatest: i128::from(size) - cell.size() }))
}

/// The cells of those accesses that are `wanted`.
pub(super) fn cells(
    survey: &mut Survey<'_>,
    body: &Body<'_>,
    wanted: impl Fn(Value) -> bool,
) -> Result<Vec<Cell>, Miss> {
    let Scev { function, nest, .. } = survey.scev;
    let effects = survey.effects(body.shape);
    require(!effects.writes_anything, "it has too many loads and stores")?;
    let mut cells = Vec::<Cell>::new();
    for (number, &access) in effects.accesses.iter().enumerate().filter(|access| wanted(access.1.inst)) {
        let pointer = access.address(function).ok_or("it copies or fills memory")?;
        let ty = function.ty(if access.writes { function[access.inst].arg(0) } else { access.inst });
        require(ty != Type::I1, "it loads or stores an `i1`; an `i8` would do")?;
        let references = vec![Reference { access, number, block: body.place(nest.home(access.inst)) }];
        let (address, writes) = (Address::of(&mut survey.scev, body, pointer), access.writes);
        let new = Cell { address, ty, writes, references, is_sure: false, stream: 0, field: 0 };
        let is_between = |old: &Cell, other: &Cell| {
            other.writes != writes
                && other.overlaps(&new)
                && old.may_precede(other, body)
                && other.may_precede(&new, body)
        };
        let is_like = |old: &Cell| (old.writes, old.ty) == (writes, ty) && old.address == new.address;
        // A masked load needs its mask where it is, so only one that needs none stands for later ones.
        let may_join = |old: &Cell| writes || body.always_runs(old.blocks());
        match cells.iter().rposition(|old| {
            is_like(old) && may_join(old) && !cells.iter().any(|other| is_between(old, other))
        }) {
            Some(index) => cells[index].references.extend(new.references),
            None => cells.push(new),
        }
    }
    for index in 0..cells.len() {
        let cell = &cells[index];
        let shows_valid =
            |other: &&Cell| !cell.writes && other.address == cell.address && other.size() >= cell.size();
        let blocks =
            cells.iter().filter(shows_valid).fold(cell.blocks(), |blocks, other| blocks | other.blocks());
        let has_flags = cell.references.iter().any(|at| !function[at.access.inst].flags().is_empty());
        cells[index].is_sure = body.always_runs(blocks) || is_readable(survey, body, cell) == Some(true);
        require(cells[index].is_sure || !has_flags, "a `frozen` load in it would need a mask")?;
    }
    Ok(cells)
}

/// How a cell could go, if the other fields that it needs are there.
fn way_of(cell: &Cell) -> Way {
    match cell.address.stride() {
        Some(0) if cell.is_sure => Way::Fixed,
        Some(step) if step != 0 && step % cell.size() == 0 => match step.abs() / cell.size() {
            fields if fields == 1 || cell.is_sure && fields <= MAX_FIELDS => {
                Way::Consecutive { fields: fields as u32, descends: step < 0 }
            }
            _ => Way::Scattered,
        },
        _ => Way::Scattered,
    }
}

/// Gives each cell its stream and its field. A structure starts at its first field in the direction that it goes.
pub(super) fn streams(body: &Body<'_>, cells: &mut [Cell]) -> Vec<Stream> {
    let (mut streams, mut waiting) = (Vec::new(), Vec::from_iter(0..cells.len()));
    let direction = |cell: &Cell| if cell.address.step.offset() < 0 { -1 } else { 1 };
    waiting.sort_by_key(|&index| -cells[index].address.start.offset() * direction(&cells[index]));
    while let Some(first) = waiting.pop() {
        let (mut way, mut members) = (way_of(&cells[first]), vec![(first, 0)]);
        if let Way::Consecutive { fields: fields @ 2.., descends } = way {
            let leader = &cells[first];
            let field_of = |cell: &Cell| {
                let lead = leader.address.lead_of(&cell.address)? * direction(leader);
                let kind = |cell: &Cell| (cell.writes, cell.size(), cell.ty.is_ptr(), cell.is_sure);
                let is_like = kind(cell) == kind(leader);
                u32::try_from(lead / cell.size()).ok().filter(|_| is_like && lead % cell.size() == 0)
            };
            let find = |field| {
                Some((*waiting.iter().find(|&&other| field_of(&cells[other]) == Some(field))?, field))
            };
            members.extend((1..fields).filter_map(find));
            if leader.writes && members.len() < fields as usize {
                (way, members) = (Way::Scattered, vec![(first, 0)]);
            } else if descends {
                members.iter_mut().for_each(|member| member.1 = fields - 1 - member.1);
            }
        }
        waiting.retain(|&index| members.iter().all(|member| member.0 != index));
        members
            .iter()
            .for_each(|&(index, field)| (cells[index].stream, cells[index].field) = (streams.len(), field));
        streams.push(Stream::of(body, &Vec::from_iter(members.iter().map(|member| &cells[member.0])), way));
    }
    streams
}
