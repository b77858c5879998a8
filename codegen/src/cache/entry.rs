//! A compiled function as bytes: a checksum of the key and the rest, and then each field in turn.
//!
//! Numbers have their least byte first, a list follows its length, and a symbol is its name. Keys have
//! Windlass's version in them, so this form can change freely.

use windlass_ir::debug::DebugVariable;
use windlass_ir::{
    Fragment, Immediate, InlinedCall, Module, Origin, Routine, SourceLoc, Span, Symbol, Tracked, TrapCode,
};
use windlass_machine::{
    CatchSite, FixupKind, FrameStep, Handlers, MachineCode, Notes, PReg, Reloc, RelocTarget, Unwind,
    VariableRange, Whereabouts,
};

use super::CacheKey;

pub(crate) fn write(module: &Module, key: &CacheKey, code: &MachineCode) -> Vec<u8> {
    let mut entry = vec![0; blake3::OUT_LEN];
    code.store(module, &mut entry);
    let (checksum, rest) = entry.split_at_mut(blake3::OUT_LEN);
    checksum.copy_from_slice(blake3::keyed_hash(key.as_bytes(), rest).as_bytes());
    entry
}

/// Nothing, unless the entry is whole and was written under this key.
pub(crate) fn read(module: &Module, key: &CacheKey, entry: &[u8]) -> Option<MachineCode> {
    let (checksum, mut rest) = entry.split_first_chunk()?;
    let code = (blake3::keyed_hash(key.as_bytes(), rest) == *checksum)
        .then(|| MachineCode::load(module, &mut rest))??;
    code.relocs.iter().all(|reloc| reloc.offset as usize + 4 <= code.bytes.len()).then_some(code)
}

trait Stored: Sized {
    fn store(&self, module: &Module, out: &mut Vec<u8>);
    fn load(module: &Module, rest: &mut &[u8]) -> Option<Self>;
}

macro_rules! numbers {
    ($($ty:ty)*) => {$(
        impl Stored for $ty {
            fn store(&self, _: &Module, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }

            fn load(_: &Module, rest: &mut &[u8]) -> Option<Self> {
                Some(Self::from_le_bytes(rest.split_off(..size_of::<Self>())?.try_into().ok()?))
            }
        }
    )*};
}
numbers!(u8 u32 i32 u64);

impl<T: Stored> Stored for Vec<T> {
    fn store(&self, module: &Module, out: &mut Vec<u8>) {
        (self.len() as u32).store(module, out);
        self.iter().for_each(|item| item.store(module, out));
    }

    fn load(module: &Module, rest: &mut &[u8]) -> Option<Self> {
        (0..u32::load(module, rest)?).map(|_| T::load(module, rest)).collect()
    }
}

impl<T: Stored> Stored for Option<T> {
    fn store(&self, module: &Module, out: &mut Vec<u8>) {
        self.is_some().store(module, out);
        self.iter().for_each(|item| item.store(module, out));
    }

    fn load(module: &Module, rest: &mut &[u8]) -> Option<Self> {
        if bool::load(module, rest)? { T::load(module, rest).map(Some) } else { Some(None) }
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn store(&self, module: &Module, out: &mut Vec<u8>) {
        self.0.store(module, out);
        self.1.store(module, out);
    }

    fn load(module: &Module, rest: &mut &[u8]) -> Option<Self> {
        Some((A::load(module, rest)?, B::load(module, rest)?))
    }
}

/// A row reads `Type: |it| its stand-in, |stand_in| it again;`, where both may use the module.
macro_rules! stand_ins {
    ($module:ident; $($ty:ty: |$it:pat_param| $stand_in:expr, |$loaded:pat_param| $again:expr;)*) => {$(
        impl Stored for $ty {
            fn store(&self, $module: &Module, out: &mut Vec<u8>) {
                let $it = self;
                $stand_in.store($module, out);
            }

            fn load($module: &Module, rest: &mut &[u8]) -> Option<Self> {
                let $loaded = Stored::load($module, rest)?;
                $again
            }
        }
    )*};
}
stand_ins! { module;
    bool: |&flag| u8::from(flag), |byte| Some(u8::ne(&byte, &0));
    Symbol: |&symbol| module[symbol].name.as_bytes().to_vec(), |name| module.lookup(&String::from_utf8(name).ok()?);
    Routine: |routine| routine.to_word(), |word| Some(Self::from_word(word));
    TrapCode: |code| code.to_word(), |word| Some(Self::from_word(word));
    SourceLoc: |loc| loc.0, |number| Some(Self(number));
    DebugVariable: |variable| variable.as_u32(), |number| Some(Self::from_u32(number));
    PReg: |reg| (reg.index() as u8), |index| Some(if index < 32 { Self::int(index) } else { Self::float(index) });
    FixupKind: |kind| (Self::ALL.iter().take_while(|other| *other != kind).count() as u8), |index| Self::ALL.get(<usize as From<u8>>::from(index)).copied();
    Box<Notes>: |notes| (**notes), |notes| Some(Self::new(notes));
}

/// Each is made from its default, since some can't be named whole from here.
macro_rules! structs {
    ($($ty:ty $(= $blank:expr)?; $($field:ident)*;)*) => {$(
        impl Stored for $ty {
            fn store(&self, module: &Module, out: &mut Vec<u8>) {
                $(self.$field.store(module, out);)*
            }

            fn load(module: &Module, rest: &mut &[u8]) -> Option<Self> {
                $(let $field = Stored::load(module, rest)?;)*
                structs!(@make $($blank)?; $($field)*)
            }
        }
    )*};
    (@make; $($field:ident)*) => { Some(Self { $($field),* }) };
    (@make $blank:expr; $($field:ident)*) => {{
        let mut made = $blank;
        $(made.$field = $field;)*
        Some(made)
    }};
}
structs! {
    MachineCode = MachineCode::default(); bytes relocs unwind notes;
    Notes = Notes::default(); origins inlinings traps stack_maps handlers variables;
    Reloc; offset kind target addend;
    Unwind; steps prologue;
    Span; start len;
    Origin; loc inlining binding;
    InlinedCall; callee at;
    Handlers; personality types clauses sites;
    CatchSite; call landing clauses;
    VariableRange; variable code place is_address;
    Tracked; fragment at;
    Fragment; variable bytes;
}

macro_rules! enums {
    ($($ty:ty { $($tag:literal $variant:ident($($field:ident)*))* })*) => {$(
        impl Stored for $ty {
            fn store(&self, module: &Module, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant($($field),*) => {
                        out.push($tag);
                        $($field.store(module, out);)*
                    })*
                }
            }

            fn load(module: &Module, rest: &mut &[u8]) -> Option<Self> {
                match u8::load(module, rest)? {
                    $($tag => {
                        $(let $field = Stored::load(module, rest)?;)*
                        Some(Self::$variant($($field),*))
                    })*
                    _ => None,
                }
            }
        }
    )*};
}
enums! {
    RelocTarget { 0 Symbol(symbol) 1 Got(symbol) 2 Routine(routine) }
    FrameStep { 0 Top(base height) 1 Saved(reg place) 2 Restored(reg) }
    Whereabouts { 0 Register(reg) 1 Frame(offset) 2 FrameAddress(offset) 3 Constant(bits) }
}
