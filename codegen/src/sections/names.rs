//! The names that symbols have in an object.
//!
//! A module may use a library routine's name for something local. The routine that its code calls
//! is still the library's, and assemblers have one name space, so the local symbol gives way.

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_ir::{Linkage, Module, Symbol};
use windlass_machine::RelocTarget;
use windlass_machine::syntax::ObjectFormat;

use crate::Compiled;

pub(crate) struct OutputNames<'a> {
    module: &'a Module,
    renamed: FxHashMap<Symbol, String>,
}

impl<'a> OutputNames<'a> {
    pub fn new(compiled: &Compiled<'a>) -> Self {
        let module = compiled.module;
        let relocs = compiled.functions.iter().flat_map(|(_, code)| &code.relocs);
        let routines = relocs.filter_map(|reloc| match reloc.target {
            RelocTarget::Routine(routine) => Some(routine.name()),
            RelocTarget::Symbol(_) | RelocTarget::Got(_) => None,
        });
        // Apple's descriptors of thread-local data start with this routine's address.
        let bootstrap = (compiled.target.format == ObjectFormat::MachO).then_some("_tlv_bootstrap");
        let imports: FxHashSet<_> = routines.chain(bootstrap).collect();
        let rename = |name: &str| {
            let local = module.lookup(name).filter(|&symbol| module[symbol].linkage == Linkage::Local)?;
            let mut candidates = (0u64..).map(|number| format!("{name}.local{number}"));
            Some((local, candidates.find(|candidate| module.lookup(candidate).is_none())?))
        };
        Self { module, renamed: imports.into_iter().filter_map(rename).collect() }
    }

    pub fn of(&self, symbol: Symbol) -> &str {
        self.renamed.get(&symbol).unwrap_or(&self.module[symbol].name)
    }
}
