//! The names that a JIT's modules share, and the rules for using and defining one that is taken.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use windlass_ir::{Error, ErrorKind, Linkage, Module, Param, Result, Signature, Symbol, Visibility};

use super::objects::ObjectId;
use super::thread_local::Variable;

/// Where a symbol is.
#[derive(Clone)]
pub(super) enum Place {
    Address(usize),
    /// An offset in each thread's copy of a variable.
    PerThread(Arc<Variable>, usize),
}

/// What a reference leads to, and which object it keeps alive, unless that is the host's.
#[derive(Clone)]
pub(super) struct Binding {
    pub place: Place,
    pub object: Option<ObjectId>,
}

/// A symbol that is loaded. If it is redefinable, the object and the place are its stub's.
pub(super) struct Defined {
    pub name: Arc<str>,
    pub place: Place,
    pub object: ObjectId,
    pub signature: Option<Signature>,
    pub code_align: u32,
    /// The size of a data object, and else 0.
    pub size: usize,
    pub is_redefinable: bool,
}

pub(super) type Names = FxHashMap<Arc<str>, Arc<Defined>>;

/// What becomes of a definition in a module that is being loaded.
#[derive(Clone, Default)]
pub(super) enum Fate {
    #[default]
    New,
    /// The name goes on meaning an earlier definition.
    Yields(Arc<Defined>),
    /// It is the next body of a redefinable function.
    Replaces(Arc<Defined>),
}

/// Whether other modules and the host know a symbol by its name.
pub(super) fn is_exported(module: &Module, symbol: Symbol) -> bool {
    module[symbol].linkage != Linkage::Local && module[symbol].visibility != Visibility::Hidden
}

/// The optimiser assumes nothing of the body of such a function.
pub(super) fn is_redefinable(module: &Module, symbol: Symbol) -> bool {
    let info = &module[symbol];
    info.preemptible
        && info.signature.is_some()
        && info.visibility == Visibility::Default
        && matches!(info.linkage, Linkage::Global | Linkage::Weak)
}

fn refuse<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::new(ErrorKind::Link, cause))
}

impl Fate {
    pub(super) fn of(module: &Module, symbol: Symbol, names: &Names) -> Result<Self> {
        let info = &module[symbol];
        let Some(earlier) = names.get(&*info.name).filter(|_| is_exported(module, symbol)) else {
            return Ok(Self::New);
        };
        let may_be_inlined = matches!(info.linkage, Linkage::Shared | Linkage::Available);
        match info.linkage {
            _ if earlier.is_redefinable && may_be_inlined && module.body(symbol).is_some() => {
                refuse("it is redefinable, so no module may have a copy to inline")
            }
            _ if !module.is_emitted(symbol) => Ok(Self::New),
            Linkage::Weak | Linkage::Shared => {
                earlier.check_declaration(module, symbol).map(|()| Self::Yields(earlier.clone()))
            }
            _ if !earlier.is_redefinable => {
                refuse("the JIT has it already, and only a `preemptible` function can be redefined")
            }
            _ if !is_redefinable(module, symbol) => {
                refuse("it is redefinable, so its new definition must be a `preemptible` function too")
            }
            _ if info.signature.map(|id| &module[id]) != earlier.signature.as_ref()
                || info.code_align != earlier.code_align =>
            {
                refuse("its new definition must have the signature and the alignment that its callers know")
            }
            _ => Ok(Self::Replaces(earlier.clone())),
        }
    }
}

impl Defined {
    pub(super) fn binding(&self) -> Binding {
        Binding { place: self.place.clone(), object: Some(self.object) }
    }

    /// Checks that another module takes it for what it is.
    pub(super) fn check_declaration(&self, module: &Module, symbol: Symbol) -> Result<()> {
        let cause = match (module[symbol].signature, &self.signature) {
            (Some(_), None) => "is declared as a function, but the JIT has it as data",
            (None, Some(_)) => "is declared as data, but the JIT has it as a function",
            (Some(declared), Some(defined)) if !is_called_alike(&module[declared], defined) => {
                "is declared with other parameters or results than the JIT has it with"
            }
            _ => return Ok(()),
        };
        refuse(format!("`{}` {cause}", self.name))
    }
}

fn is_called_alike(a: &Signature, b: &Signature) -> bool {
    let crossing = |param: &Param| (param.ty, param.passing);
    let agree = |a: &[Param], b: &[Param]| a.iter().map(crossing).eq(b.iter().map(crossing));
    (a.conv, a.named_params, &a.layouts) == (b.conv, b.named_params, &b.layouts)
        && agree(&a.params, &b.params)
        && agree(&a.results, &b.results)
}
