//! The table that a personality routine reads, in the form that those of C, C++ and Rust share.
//!
//! It has a header, the stretches of code with where each lands, the chains of clauses, and the types
//! from the last to the first. Code that is in no stretch would end the program, so the stretches cover it all.

use gimli::constants::{DW_EH_PE_omit, DW_EH_PE_udata4};
use gimli::leb128::write::Leb128;
use windlass_ir::Symbol;
use windlass_machine::{Handlers, MachineCode};

use super::{Field, Referent, THROUGH_ENTRY, Table};

/// A part of the table. An assembler may lay the code out otherwise, so offsets into it are kept apart.
pub(crate) enum Item {
    Bytes(Vec<u8>),
    /// In 32 bits, the distance from the first offset to the second.
    Distance(u32, u32),
    /// In 32 bits, the way to a type.
    Type(Symbol),
}

impl Item {
    fn size(&self) -> usize {
        if let Self::Bytes(bytes) = self { bytes.len() } else { 4 }
    }
}

fn unsigned(number: usize) -> Item {
    Item::Bytes(Leb128::unsigned(number as u64).bytes().to_vec())
}

/// The chains, and where each starts, counted from 1. Cleanup alone needs none.
fn chains(handlers: &Handlers) -> (Vec<u8>, Vec<usize>) {
    let (mut bytes, mut starts) = (Vec::new(), Vec::new());
    for clauses in &handlers.clauses {
        starts.push(if clauses[..] == [0] { 0 } else { bytes.len() + 1 });
        for (index, &clause) in clauses.iter().enumerate().filter(|_| clauses[..] != [0]) {
            bytes.extend(Leb128::signed(clause.into()).bytes());
            bytes.push(u8::from(index + 1 < clauses.len()));
        }
    }
    (bytes, starts)
}

pub(crate) fn items(handlers: &Handlers, code: &MachineCode) -> Vec<Item> {
    let ((chains, starts), mut stretches, mut done) = (chains(handlers), Vec::new(), 0);
    let mut add = |start: u32, end: u32, landing: u32, chain: usize| {
        let stretch = [
            Item::Distance(0, start),
            Item::Distance(start, end),
            Item::Distance(0, landing),
            unsigned(chain),
        ];
        stretches.extend(stretch.into_iter().filter(|_| start != end));
    };
    for site in &handlers.sites {
        let end = site.call.start + site.call.len;
        add(std::mem::replace(&mut done, end), site.call.start, 0, 0);
        add(site.call.start, end, site.landing, starts[site.clauses as usize]);
    }
    add(done, code.bytes.len() as u32, 0, 0);

    let mut body =
        vec![Item::Bytes(vec![DW_EH_PE_udata4.0]), unsigned(stretches.iter().map(Item::size).sum())];
    body.extend(stretches);
    body.push(Item::Bytes(chains));
    body.extend(handlers.types.iter().rev().map(|ty| ty.map_or(Item::Bytes(vec![0; 4]), Item::Type)));
    let header =
        [Item::Bytes(vec![DW_EH_PE_omit.0, THROUGH_ENTRY.0]), unsigned(body.iter().map(Item::size).sum())];
    // After the types is the list of those that may pass where exceptions are forbidden, which is empty.
    header.into_iter().chain(body).chain([unsigned(0)]).collect()
}

/// Appends a function's table, and gives where it starts.
pub(crate) fn append(handlers: &Handlers, code: &MachineCode, table: &mut Table) -> usize {
    let start = table.bytes.len();
    for item in items(handlers, code) {
        match item {
            Item::Bytes(bytes) => table.bytes.extend(bytes),
            Item::Distance(from, to) => table.bytes.extend((to - from).to_le_bytes()),
            Item::Type(symbol) => {
                table.fields.push(Field { offset: table.bytes.len(), bytes: 4, to: Referent::Entry(symbol) });
                table.bytes.extend([0; 4]);
            }
        }
    }
    table.bytes.resize(table.bytes.len().next_multiple_of(4), 0);
    start
}
