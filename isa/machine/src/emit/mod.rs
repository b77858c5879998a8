//! Emission: from a stream of records to bytes and relocations.
//!
//! Records are encoded once, leaving out branches and padding, which are noted as *sites*. The
//! jump tables follow the stream. When [`relax`] has sized the sites, the bytes
//! are copied into place around them. A fixup whose target is a label is then resolved, and the
//! others become relocations.

mod fixup;
mod relax;

use windlass_ir::{Error, ErrorKind, Result, Span, Table};

pub use fixup::{Encoded, Fixup, FixupKind, Reloc, RelocTarget, ThreadLocalPart};

use crate::code::Code;
use crate::notes::Mark;
use crate::stream::Remark;
use crate::unwind::FrameNote;
use crate::{Isa, Label, McInst, Notes, OperandKind, Stream, Unwind, pseudo};
use relax::{Site, SiteKind};

/// The compiled form of one function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MachineCode {
    /// The code, with its constants and jump tables. It must start at a multiple of [`ALIGN`](Self::ALIGN).
    pub bytes: Vec<u8>,
    /// What it refers to outside itself, in order.
    pub relocs: Vec<Reloc>,
    /// How to find its caller from each instruction.
    pub unwind: Unwind,
    /// Its locations, traps, stack maps, handlers and variables, if it has any.
    pub notes: Option<Box<Notes>>,
    /// What the bytes were made from, if that was asked for.
    pub listing: Vec<Line>,
}

impl MachineCode {
    /// The alignment that every function needs.
    pub const ALIGN: u32 = 16;
}

/// One step of a function's listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    /// Padding to a multiple of `align`, unless that takes more than `most` bytes.
    Align {
        /// A power of two.
        align: u8,
        /// The greatest padding.
        most: u8,
    },
    /// A label is bound here.
    Label(Label),
    /// An instruction, and whether it is a branch that needed its long form.
    Inst(McInst, bool),
    /// The bytes of a constant.
    Bytes(Vec<u8>),
    /// An entry of a jump table: the distance from the second label to the first, in 32 bits.
    Distance(Label, Label),
    /// This is an offset that [`MachineCode::unwind`] or [`MachineCode::notes`] may speak of.
    Offset(u32),
}

/// A point in the bytes as first encoded: their offset, and how many sites come before it.
#[derive(Clone, Copy, Default)]
struct Point {
    offset: u32,
    sites: u32,
}

#[derive(Default)]
pub(crate) struct Emitter {
    encoded: Encoded,
    sites: Vec<Site>,
    points: Table<Label, Point>,
    pending: Vec<u32>,
    /// Where each of the stream's remarks is.
    remarked: Vec<Point>,
    frame_notes: Vec<(u32, FrameNote)>,
    /// The last function's marks, with their offsets.
    pub marks: Vec<(u32, Mark)>,
}

/// Each jump table's label, with the targets of its entries.
fn tables<'a>(code: &'a Code, stream: &'a Stream) -> impl Iterator<Item = (Label, &'a [Label])> {
    let mut targets = &stream.table_targets[..];
    code.tables
        .iter()
        .filter_map(move |table| Some((table.label, targets.split_off(..table.entries.len as usize)?)))
}

/// Each table of constants, with its label.
fn constant_tables(code: &Code) -> impl Iterator<Item = (Label, impl Iterator<Item = u8>)> {
    let bytes = |words: Span| code.table_entries[words.range()].iter().flat_map(|word| word.to_le_bytes());
    code.data.iter().map(move |&(label, words)| (label, bytes(words)))
}

impl Emitter {
    pub fn run<I: Isa>(&mut self, code: &Code, stream: &Stream, keep_records: bool) -> Result<MachineCode> {
        self.encode::<I>(stream);
        self.add_tables(code, stream);
        let too_large = || {
            Error::new(ErrorKind::Limit, format!("its code would take more than {} MiB", I::CODE_LIMIT >> 20))
        };
        if self.encoded.bytes.len() + 4 * self.sites.len() >= I::CODE_LIMIT {
            return Err(too_large());
        }
        relax::run(&mut self.sites, &self.points, &mut self.pending);
        let mut bytes = self.compact::<I>(stream)?;
        if bytes.len() >= I::CODE_LIMIT {
            return Err(too_large());
        }
        for (table, targets) in tables(code, stream) {
            let start = self.address(table);
            for (entry, &target) in bytes[start as usize..].as_chunks_mut().0.iter_mut().zip(targets) {
                *entry = self.address(target).wrapping_sub(start).to_le_bytes();
            }
        }
        let relocs = self.resolve_fixups(&mut bytes);
        Ok(MachineCode {
            bytes,
            relocs,
            unwind: self.place_remarks::<I>(stream),
            notes: None,
            listing: if keep_records { self.listing(code, stream) } else { Vec::new() },
        })
    }

    fn place_remarks<I: Isa>(&mut self, stream: &Stream) -> Unwind {
        self.frame_notes.clear();
        self.marks.clear();
        for (&point, &(_, remark)) in self.remarked.iter().zip(&stream.remarks) {
            match (relax::address(&self.sites, point), remark) {
                (offset, Remark::Frame(note)) => self.frame_notes.push((offset, note)),
                (offset, Remark::Mark(mark)) => self.marks.push((offset, mark)),
            }
        }
        Unwind::new(&self.frame_notes, &stream.prologue, I::DWARF.top_on_entry)
    }

    #[inline]
    fn address(&self, label: Label) -> u32 {
        relax::address(&self.sites, self.points[label])
    }

    fn here(&self) -> Point {
        Point { offset: self.encoded.bytes.len() as u32, sites: self.sites.len() as u32 }
    }

    fn add_site(&mut self, kind: SiteKind) {
        self.sites.push(Site::new(self.here().offset, kind));
    }

    fn encode<I: Isa>(&mut self, stream: &Stream) {
        self.encoded.bytes.clear();
        self.encoded.fixups.clear();
        self.sites.clear();
        self.points.reset(stream.label_count as usize, Point::default());
        self.remarked.clear();
        let mut done = 0;
        for until in stream.remarks.iter().map(|remark| remark.0).chain([stream.insts.len() as u32]) {
            self.encode_run::<I>(done, &stream.insts[done as usize..until as usize]);
            self.remarked.push(self.here());
            done = until;
        }
    }

    #[inline]
    fn encode_run<I: Isa>(&mut self, first: u32, insts: &[McInst]) {
        for (index, inst) in (first..).zip(insts) {
            if let Some(label) = bound_label(inst) {
                if inst.aux != 0 {
                    self.add_site(SiteKind::Padding { align: inst.mode, most: inst.aux });
                }
                self.points[label] = self.here();
            } else if inst.op == pseudo::DATA {
                self.encoded.bytes.extend(data(inst));
            } else if let Some(forms) = I::branch_forms(inst) {
                self.add_site(SiteKind::Branch { forms, inst: index });
            } else {
                I::encode(inst, &mut self.encoded);
            }
        }
    }

    fn add_tables(&mut self, code: &Code, stream: &Stream) {
        if !code.table_entries.is_empty() {
            self.add_site(SiteKind::Padding { align: 4, most: 3 });
        }
        for (label, targets) in tables(code, stream) {
            self.points[label] = self.here();
            self.encoded.bytes.extend(std::iter::repeat_n(0, 4 * targets.len()));
        }
        for (label, bytes) in constant_tables(code) {
            self.points[label] = self.here();
            self.encoded.bytes.extend(bytes);
        }
    }

    fn compact<I: Isa>(&mut self, stream: &Stream) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(relax::address(&self.sites, self.here()) as usize);
        let first = &self.encoded.bytes;
        let mut fixups = self.encoded.fixups.iter_mut().peekable();
        let mut copied = 0;
        for site in self.sites.iter().map(Some).chain([None]) {
            let until = site.map_or(first.len(), |site| site.offset as usize);
            while let Some(fixup) = fixups.next_if(|fixup| (fixup.offset as usize) < until) {
                fixup.offset += (bytes.len() - copied) as u32;
            }
            bytes.extend_from_slice(&first[std::mem::replace(&mut copied, until)..until]);
            match site.map(|site| (site.kind, site.size)) {
                Some((SiteKind::Padding { .. }, size)) => I::pad(size.into(), &mut bytes),
                Some((SiteKind::Branch { forms, inst }, size)) => {
                    let distance =
                        relax::address(&self.sites, self.points[forms.target]) as i32 - bytes.len() as i32;
                    if size == forms.short && !(forms.reach.0..=forms.reach.1).contains(&distance) {
                        return Err(Error::new(
                            ErrorKind::Internal,
                            "relaxation has left a branch out of reach",
                        ));
                    }
                    I::encode_branch(&stream.insts[inst as usize], size != forms.short, distance, &mut bytes);
                }
                None => {}
            }
        }
        Ok(bytes)
    }

    fn resolve_fixups(&self, bytes: &mut [u8]) -> Vec<Reloc> {
        let mut relocs = Vec::with_capacity(self.encoded.fixups.len());
        for &Fixup { offset, kind, target, addend } in &self.encoded.fixups {
            let target = match target.kind() {
                OperandKind::Symbol(symbol) => RelocTarget::Symbol(symbol),
                OperandKind::Got(symbol) => RelocTarget::Got(symbol),
                OperandKind::Routine(routine) => RelocTarget::Routine(routine),
                OperandKind::Label(label) => {
                    let target = u64::from(self.address(label)).wrapping_add_signed(addend.into());
                    let fits = kind.apply(&mut bytes[offset as usize..], offset.into(), target);
                    debug_assert!(fits, "a function's own labels are within reach");
                    continue;
                }
                other => unreachable!("an encoder made a fixup for {other:?}"),
            };
            relocs.push(Reloc { offset, kind, target, addend });
        }
        relocs
    }

    fn listing(&self, code: &Code, stream: &Stream) -> Vec<Line> {
        let mut lines = Vec::new();
        let mut long = self.sites.iter().filter_map(Site::long_branch).peekable();
        let offset =
            |(remark, &point): (&(u32, Remark), &Point)| (remark.0, relax::address(&self.sites, point));
        let mut offsets: Vec<_> = stream.remarks.iter().zip(&self.remarked).map(offset).collect();
        offsets.dedup_by_key(|remark| remark.1);
        let mut offsets = offsets.into_iter().peekable();
        for (index, inst) in (0..).zip(&stream.insts) {
            lines.extend(offsets.next_if(|remark| remark.0 == index).map(|remark| Line::Offset(remark.1)));
            if let Some(label) = bound_label(inst) {
                lines.extend((inst.aux != 0).then_some(Line::Align { align: inst.mode, most: inst.aux }));
                lines.push(Line::Label(label));
            } else if inst.op == pseudo::DATA {
                lines.push(Line::Bytes(data(inst).collect()));
            } else {
                lines.push(Line::Inst(*inst, long.next_if_eq(&index).is_some()));
            }
        }
        lines.extend(offsets.map(|remark| Line::Offset(remark.1)));
        lines.extend(code.table_entries.first().map(|_| Line::Align { align: 4, most: 3 }));
        for (table, targets) in tables(code, stream) {
            lines.push(Line::Label(table));
            lines.extend(targets.iter().map(|&target| Line::Distance(target, table)));
        }
        lines.extend(
            constant_tables(code)
                .flat_map(|(label, bytes)| [Line::Label(label), Line::Bytes(bytes.collect())]),
        );
        lines
    }
}

#[inline]
fn bound_label(inst: &McInst) -> Option<Label> {
    if inst.op == pseudo::LABEL { inst.slots[0].as_label() } else { None }
}

fn data(inst: &McInst) -> impl Iterator<Item = u8> {
    inst.slots.into_iter().flat_map(|slot| slot.as_number().to_le_bytes()).take(inst.mode.into())
}
