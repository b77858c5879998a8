//! Emission: from a stream of records to bytes and relocations.
//!
//! Records are encoded once, leaving out branches and padding, which are noted as *sites*. When
//! [`relax`] has sized those, the bytes are copied into place around them. The constant pool and the
//! jump tables follow the code. A fixup whose target is a label is then resolved, and the others
//! become relocations.

mod relax;

use windlass_ir::{Error, ErrorKind, Result, Routine, Symbol, Table};

use crate::code::Code;
use crate::{Isa, Label, Operand, OperandKind, Stream, pseudo};
use relax::{Site, SiteKind};

/// How a field is computed from the address of its target plus an addend, and where its bits go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FixupKind {
    /// 32 bits, relative to the field.
    Relative32,
    /// The same in a call, which may go through a stub.
    Call32,
}

/// A field of an encoded instruction that depends on an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixup {
    /// Where the field starts.
    pub offset: u32,
    /// How it is computed.
    pub kind: FixupKind,
    /// The label, symbol, table entry or routine whose address it needs.
    pub target: Operand,
    /// What is added to that address.
    pub addend: i32,
}

/// Encoded instructions, with the fields that are still to be filled in.
#[derive(Clone, Debug, Default)]
pub struct Encoded {
    /// The bytes, with zeros in those fields.
    pub bytes: Vec<u8>,
    /// The fields, in order.
    pub fixups: Vec<Fixup>,
}

/// Something outside a function that its code refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RelocTarget {
    /// A symbol.
    Symbol(Symbol),
    /// The table entry that holds a symbol's address.
    Got(Symbol),
    /// A library routine.
    Routine(Routine),
}

/// A fixup that only a linker or a loader can resolve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reloc {
    /// Where the field starts in the function's code.
    pub offset: u32,
    /// How it is computed.
    pub kind: FixupKind,
    /// Whose address it needs.
    pub target: RelocTarget,
    /// What is added to that address.
    pub addend: i32,
}

/// The compiled form of one function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MachineCode {
    /// The code, then its constants and jump tables. It must start at a multiple of [`ALIGN`](Self::ALIGN).
    pub bytes: Vec<u8>,
    /// What it refers to outside itself, in order.
    pub relocs: Vec<Reloc>,
}

impl MachineCode {
    /// The alignment that every function needs.
    pub const ALIGN: u32 = 16;
}

/// A function's code is smaller than this, so that every distance within it fits 32 bits.
const LIMIT: usize = 1 << 30;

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
    addresses: Table<Label, u32>,
    pending: Vec<u32>,
}

impl Emitter {
    pub fn run<I: Isa>(&mut self, code: &Code, stream: &Stream) -> Result<MachineCode> {
        self.encode::<I>(stream);
        if self.encoded.bytes.len() + 16 * self.sites.len() + 4 * stream.table_targets.len() >= LIMIT {
            return Err(Error::new(ErrorKind::Limit, "its code would take more than 1 GiB"));
        }
        relax::run(&mut self.sites, &self.points, &mut self.pending);
        self.addresses.clear();
        self.addresses.extend(self.points.iter().map(|&point| relax::address(&self.sites, point)));
        let data = 16 * code.constants.len() + 4 * stream.table_targets.len();
        let mut bytes = self.compact::<I>(stream, if data == 0 { 0 } else { data + 16 });
        self.append_data::<I>(code, stream, &mut bytes);
        let relocs = self.resolve_fixups(&mut bytes);
        Ok(MachineCode { bytes, relocs })
    }

    fn encode<I: Isa>(&mut self, stream: &Stream) {
        self.encoded.bytes.clear();
        self.encoded.fixups.clear();
        self.sites.clear();
        self.points.reset(stream.label_count as usize, Point::default());
        for (index, inst) in (0..).zip(&stream.insts) {
            let offset = self.encoded.bytes.len() as u32;
            if let (pseudo::LABEL, OperandKind::Label(label)) = (inst.op, inst.slots[0].kind()) {
                if inst.mode != 0 {
                    self.sites
                        .push(Site::new(offset, SiteKind::Padding { align: 1 << inst.mode, most: inst.aux }));
                }
                self.points[label] = Point { offset, sites: self.sites.len() as u32 };
            } else if let Some(forms) = I::branch_forms(inst) {
                self.sites.push(Site::new(offset, SiteKind::Branch { forms, inst: index }));
            } else {
                I::encode(inst, &mut self.encoded);
            }
        }
    }

    fn compact<I: Isa>(&mut self, stream: &Stream, room: usize) -> Vec<u8> {
        let first = &self.encoded.bytes;
        let end =
            relax::address(&self.sites, Point { offset: first.len() as u32, sites: self.sites.len() as u32 });
        let mut bytes = Vec::with_capacity(end as usize + room);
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
                    let distance = self.addresses[forms.target] as i32 - bytes.len() as i32;
                    I::encode_branch(&stream.insts[inst as usize], size != forms.short, distance, &mut bytes);
                }
                None => {}
            }
        }
        bytes
    }

    fn append_data<I: Isa>(&mut self, code: &Code, stream: &Stream, bytes: &mut Vec<u8>) {
        let align =
            |bytes: &mut Vec<u8>, to: usize| I::pad(bytes.len().next_multiple_of(to) - bytes.len(), bytes);
        for size in [16, 8, 4] {
            for &(label, bits, _) in code.constants.iter().filter(|constant| usize::from(constant.2) == size)
            {
                align(bytes, size);
                self.addresses[label] = bytes.len() as u32;
                bytes.extend_from_slice(&bits.to_le_bytes()[..size]);
            }
        }
        let mut targets = stream.table_targets.iter();
        for table in &code.tables {
            align(bytes, 4);
            let start = bytes.len() as u32;
            self.addresses[table.label] = start;
            for &target in targets.by_ref().take(table.entries.len as usize) {
                bytes.extend_from_slice(&self.addresses[target].wrapping_sub(start).to_le_bytes());
            }
        }
    }

    fn resolve_fixups(&self, bytes: &mut [u8]) -> Vec<Reloc> {
        let mut relocs = Vec::with_capacity(self.encoded.fixups.len());
        for &Fixup { offset, kind, target, addend } in &self.encoded.fixups {
            let target = match target.kind() {
                OperandKind::Symbol(symbol) => RelocTarget::Symbol(symbol),
                OperandKind::Got(symbol) => RelocTarget::Got(symbol),
                OperandKind::Routine(routine) => RelocTarget::Routine(routine),
                OperandKind::Label(label) => {
                    let place = u64::from(offset);
                    let target = u64::from(self.addresses[label]).wrapping_add_signed(addend.into());
                    let fits = kind.apply(&mut bytes[offset as usize..], place, target);
                    debug_assert!(fits, "a function's own labels are within reach");
                    continue;
                }
                other => unreachable!("an encoder made a fixup for {other:?}"),
            };
            relocs.push(Reloc { offset, kind, target, addend });
        }
        relocs
    }
}

impl FixupKind {
    /// Fills in the field that starts `field` and lies at address `place`. Says whether `target` is within reach.
    pub fn apply(self, field: &mut [u8], place: u64, target: u64) -> bool {
        let distance = target.wrapping_sub(place) as i64;
        field[..4].copy_from_slice(&(distance as i32).to_le_bytes());
        i32::try_from(distance).is_ok()
    }
}
