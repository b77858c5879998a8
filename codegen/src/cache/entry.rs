//! A compiled function as bytes: a checksum of the key and the rest, the code, and the relocations.
//!
//! Numbers are 32 bits, least byte first. The code and each name follow their length. A relocation is
//! its offset, its kind, its addend, which sort of target it has, and the target's name. Keys have
//! Windlass's version in them, so this form can change freely.

use windlass_ir::{Module, Routine};
use windlass_machine::{FixupKind, MachineCode, Reloc, RelocTarget};

use super::CacheKey;

const SYMBOL: u32 = 0;
const GOT: u32 = 1;
const ROUTINE: u32 = 2;

pub(crate) fn write(module: &Module, key: &CacheKey, code: &MachineCode) -> Vec<u8> {
    let mut entry = vec![0; blake3::OUT_LEN];
    let mut add = |numbers: &[u32], bytes: &[u8]| {
        entry.extend(numbers.iter().chain([&(bytes.len() as u32)]).flat_map(|number| number.to_le_bytes()));
        entry.extend_from_slice(bytes);
    };
    add(&[], &code.bytes);
    for reloc in &code.relocs {
        let (sort, name) = match reloc.target {
            RelocTarget::Symbol(symbol) => (SYMBOL, module[symbol].name.as_str()),
            RelocTarget::Got(symbol) => (GOT, module[symbol].name.as_str()),
            RelocTarget::Routine(routine) => (ROUTINE, routine.name()),
        };
        let kind = FixupKind::ALL.iter().take_while(|&&kind| kind != reloc.kind).count();
        add(&[reloc.offset, kind as u32, reloc.addend as u32, sort], name.as_bytes());
    }
    let (checksum, rest) = entry.split_at_mut(blake3::OUT_LEN);
    checksum.copy_from_slice(blake3::keyed_hash(key.as_bytes(), rest).as_bytes());
    entry
}

/// Nothing, unless the entry is whole and was written under this key.
pub(crate) fn read(module: &Module, key: &CacheKey, entry: &[u8]) -> Option<MachineCode> {
    let (checksum, mut rest) = entry.split_first_chunk()?;
    if blake3::keyed_hash(key.as_bytes(), rest) != *checksum {
        return None;
    }
    let mut code = MachineCode::default();
    code.bytes = take_bytes(&mut rest)?.to_vec();
    while !rest.is_empty() {
        let [offset, kind, addend, sort] = [(); 4].map(|()| take_number(&mut rest));
        let name = str::from_utf8(take_bytes(&mut rest)?).ok()?;
        let target = match sort? {
            SYMBOL => RelocTarget::Symbol(module.lookup(name)?),
            GOT => RelocTarget::Got(module.lookup(name)?),
            _ => RelocTarget::Routine(Routine::from_name(name)?),
        };
        let offset = offset.filter(|&offset| offset as usize + 4 <= code.bytes.len())?;
        code.relocs.push(Reloc {
            offset,
            kind: *FixupKind::ALL.get(kind? as usize)?,
            target,
            addend: addend? as i32,
        });
    }
    Some(code)
}

fn take_number(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?))
}

fn take_bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_number(rest)?;
    rest.split_off(..length as usize)
}
