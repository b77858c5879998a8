//! The machine-code layer: records, fixups and relocations, for a loader or a linker of your own.
//!
//! A function's [`MachineCode`] is its bytes and its [`Reloc`]s. A fixup whose target is in the
//! function is resolved in those bytes already. With [`Options::listing`](crate::Options::listing),
//! the [`McInst`] records that they came from are kept too.
//!
//! ```
//! use windlass::mc::{FixupKind, RelocTarget};
//! use windlass::{Module, Options, Target};
//!
//! let module = Module::parse("func @g()\nfunc @f() {\n call @g()\n ret\n}")?;
//! let (f, g) = (module.lookup("f").unwrap(), module.lookup("g").unwrap());
//! let mut options = Options::default();
//! options.listing = true;
//! let compiled = windlass::compile(&module, &Target::new("aarch64-linux-gnu", "baseline")?, &options)?;
//!
//! let call = compiled.instructions(f).nth(1).unwrap();
//! assert_eq!(call.assembly(), "bl \"g\"");
//! assert_eq!(call.encode().fixups[0].kind, FixupKind::Call26);
//!
//! // Load the function at 0x1000, with `g` at 0x2004.
//! let code = compiled.code(f).unwrap();
//! let (mut bytes, reloc) = (code.bytes.clone(), code.relocs[0]);
//! assert_eq!((reloc.offset, reloc.target), (4, RelocTarget::Symbol(g)));
//! assert!(reloc.kind.apply(&mut bytes[4..], 0x1004, 0x2004));
//! assert_eq!(bytes[4..8], 0x9400_0400_u32.to_le_bytes());
//! # Ok::<(), windlass::Error>(())
//! ```

use std::rc::Rc;

use windlass_ir::Symbol;
use windlass_machine::Isa;
pub use windlass_machine::{
    CatchSite, Encoded, Fixup, FixupKind, FrameStep, Handlers, Label, Line, MachineCode, McInst, Notes,
    Operand, OperandKind, PReg, RegClass, Reloc, RelocTarget, ThreadLocalPart, Unwind, VariableRange,
    Whereabouts,
};

use crate::Compiled;
use crate::assembly::Names;
use crate::target::with_isa;

/// One instruction of a compiled function.
pub struct Instruction<'a> {
    compiled: &'a Compiled<'a>,
    names: Rc<Names<'a>>,
    function: Symbol,
    record: McInst,
    long: bool,
}

impl Instruction<'_> {
    /// Its opcode and operands.
    pub fn record(&self) -> McInst {
        self.record
    }

    /// Its text. One that takes several machine instructions has a line for each.
    pub fn assembly(&self) -> String {
        let mut text = String::new();
        let names = |operand| self.names.operand(self.function, operand);
        with_isa!(self.compiled.target, isa => isa.print(&self.record, self.long, &names, &mut text));
        text.trim().replace("\n\t", "\n")
    }

    /// Its bytes and fixups. A branch to a label is encoded in the form that it was given, as if the label were at its start.
    pub fn encode(&self) -> Encoded {
        with_isa!(self.compiled.target, isa => encode(isa, &self.record, self.long))
    }
}

fn encode<I: Isa>(_: &I, record: &McInst, long: bool) -> Encoded {
    let mut encoded = Encoded::default();
    match I::branch_forms(record) {
        Some(_) => I::encode_branch(record, long, 0, &mut encoded.bytes),
        None => I::encode(record, &mut encoded),
    }
    encoded
}

impl Compiled<'_> {
    /// The code of a function, if it was compiled.
    pub fn code(&self, function: Symbol) -> Option<&MachineCode> {
        let place = |function| crate::compiler::place(self.module, function);
        let index = self.functions.binary_search_by_key(&place(function), |entry| place(entry.0)).ok()?;
        Some(&self.functions[index].1)
    }

    /// The instructions of a function that was compiled with a listing.
    pub fn instructions(&self, function: Symbol) -> impl Iterator<Item = Instruction<'_>> {
        let names = Rc::new(Names::new(self));
        self.code(function).into_iter().flat_map(|code| &code.listing).filter_map(move |line| match *line {
            Line::Inst(record, long) => {
                Some(Instruction { compiled: self, names: names.clone(), function, record, long })
            }
            _ => None,
        })
    }
}
