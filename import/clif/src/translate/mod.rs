//! Translates a Cranelift function, in one walk from its entry block.
//!
//! A block is translated after a block that leads to it, so every definition comes before the uses that it
//! dominates, and unreachable blocks are never read. Nothing is promised that Cranelift doesn't promise, so no
//! translation makes poison. Cranelift's verifier runs only to explain a function that Windlass's has refused.

mod arithmetic;
mod calls;
mod control;
mod dispatch;
mod exceptions;
mod frame;
mod memory;
mod types;
mod values;
mod vectors;

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{self as clif, LibCall, UserExternalName};
use cranelift_codegen::settings::{self, Configurable};
use target_lexicon::Triple;
use windlass::{
    Block, Error, ErrorKind, FunctionBuilder, Linkage, Module, Result, SigId, Signature, SourceLoc, Symbol,
    SymbolInfo, Value,
};

pub use exceptions::THROW;
use frame::Slots;
pub use types::HEAP_OUT_OF_BOUNDS;
pub(crate) use types::{lanes_of, type_of};

/// How a Cranelift function names something outside itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name<'a> {
    /// By numbers, whose meaning is the front end's.
    User(&'a UserExternalName),
    /// By the name that the linker sees.
    Text(&'a str),
    /// As one of Cranelift's library routines.
    LibCall(LibCall),
}

/// A function or a data object that a Cranelift function refers to.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Reference<'a> {
    /// What it is called.
    pub name: Name<'a>,
    /// The signature that it is called with, if it is a function.
    pub signature: Option<SigId>,
    /// Whether it is thread-local data.
    pub thread_local: bool,
}

impl Reference<'_> {
    /// The module's symbol of this name, which is declared as an import if there is none.
    pub fn symbol_named(&self, module: &mut Module, name: &str) -> Result<Symbol> {
        if let Some(symbol) = module.lookup(name) {
            return Ok(symbol);
        }
        let mut info = SymbolInfo::new(name, self.signature, Linkage::Global);
        info.thread_local = self.thread_local;
        module.declare(info)
    }
}

type Resolve<'a> = dyn FnMut(&mut Module, Reference<'_>) -> Result<Symbol> + 'a;

/// An error, and the part of the Cranelift function that it is about.
pub(crate) struct Fault {
    pub error: Error,
    pub place: AnyEntity,
}

/// Translates Cranelift's functions for one target, and keeps its memory from one to the next.
///
/// ```
/// use windlass::{Linkage, Module, Target};
/// use windlass_clif::{Name, Translator};
///
/// let text = "function %f(i32) -> i32 {\n fn0 = %abs(i32) -> i32\n block0(v0: i32):\n v1 = call fn0(v0)\n return v1\n}";
/// let function = &cranelift_reader::parse_functions(text)?[0];
///
/// let (mut module, mut translator) = (Module::new(), Translator::new(Target::host()?.triple()));
/// let signature = translator.signature(&mut module, &function.signature)?;
/// let f = module.declare(windlass::SymbolInfo::new("f", Some(signature), Linkage::Global))?;
/// translator.define(&mut module, f, function, |module, reference| match reference.name {
///     Name::Text(name) => reference.symbol_named(module, name),
///     _ => Err(windlass::Error::invalid("this front end has only names")),
/// })?;
/// assert!(module.to_string().contains("call @abs("));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Translator {
    triple: Triple,
    signature: Signature,
    /// The next five are indexed by Cranelift's handles, and are filled in as those are met.
    values: Vec<Value>,
    blocks: Vec<Option<Block>>,
    slots: Vec<Value>,
    signatures: Vec<Option<SigId>>,
    callees: Vec<Value>,
    /// Blocks that an edge leads to, and that are still to be translated.
    pending: Vec<(clif::Block, Block)>,
    /// The slots that stack maps name.
    roots: Vec<Value>,
}

impl Translator {
    /// A translator for a target, which decides what Cranelift's calling conventions mean.
    pub fn new(triple: &Triple) -> Self {
        let (values, blocks, slots, signatures, callees, pending, roots) = Default::default();
        let (triple, signature) = (triple.clone(), Signature::new([], []));
        Self { triple, signature, values, blocks, slots, signatures, callees, pending, roots }
    }

    /// Translates a signature, and interns it in `module`.
    pub fn signature(&mut self, module: &mut Module, signature: &clif::Signature) -> Result<SigId> {
        types::translate_signature(signature, &self.triple, &mut self.signature)?;
        module.intern_signature(&self.signature)
    }

    /// Makes `function` the body of `symbol`, which is declared with its [signature](Self::signature).
    /// `resolve` gives the symbol for each thing that it refers to.
    pub fn define(
        &mut self,
        module: &mut Module,
        symbol: Symbol,
        function: &clif::Function,
        mut resolve: impl FnMut(&mut Module, Reference<'_>) -> Result<Symbol>,
    ) -> Result<()> {
        self.define_placed(module, symbol, function, &mut resolve).map_err(|fault| fault.error)
    }

    pub(crate) fn define_placed(
        &mut self,
        module: &mut Module,
        symbol: Symbol,
        function: &clif::Function,
        resolve: &mut Resolve<'_>,
    ) -> Result<(), Fault> {
        self.translate(module, symbol, function, resolve).map_err(|Fault { mut error, place }| {
            error = match place {
                AnyEntity::Function => error,
                AnyEntity::Inst(inst) => error.at_instruction(describe(function, inst)),
                other => error.at_instruction(other),
            };
            let name = module.symbol(symbol).map_or("", |info| &info.name);
            Fault { error: error.in_symbol(name), place }
        })
    }

    fn translate(
        &mut self,
        module: &mut Module,
        symbol: Symbol,
        function: &clif::Function,
        resolve: &mut Resolve<'_>,
    ) -> Result<(), Fault> {
        let of_whole = |error| Fault { error, place: AnyEntity::Function };
        let signature = self.signature(module, &function.signature).map_err(of_whole)?;
        if module.symbol(symbol).map_err(of_whole)?.signature != Some(signature) {
            return Err(of_whole(Error::invalid("its signature isn't the one that it is declared with")));
        }
        for slots in [Slots::Apart, Slots::Together] {
            self.reset(function);
            let (b, dfg) = (module.define_function(symbol).map_err(of_whole)?, &function.dfg);
            let mut body =
                Body { b, function, dfg, state: self, resolve, constants: Vec::new(), slots, error: None };
            body.walk()?;
            if body.slots == slots {
                body.b
                    .finish()
                    .map_err(|error| explain(function, &error).unwrap_or_else(|| of_whole(error)))?;
                break;
            }
        }
        exceptions::define_throw(module).map_err(of_whole)
    }

    fn reset(&mut self, function: &clif::Function) {
        fn refill<T: Clone>(table: &mut Vec<T>, length: usize, empty: T) {
            table.clear();
            table.resize(length, empty);
        }
        refill(&mut self.values, function.dfg.num_values(), Value::NONE);
        refill(&mut self.blocks, function.dfg.num_blocks(), None);
        refill(
            &mut self.slots,
            function.sized_stack_slots.len() + function.dynamic_stack_slots.len(),
            Value::NONE,
        );
        refill(&mut self.signatures, function.dfg.signatures.len(), None);
        refill(&mut self.callees, function.dfg.ext_funcs.len(), Value::NONE);
        self.pending.clear();
        self.roots.clear();
    }
}

/// Cranelift's printer expects every handle to be the function's own, which is what may be wrong.
fn describe(function: &clif::Function, inst: clif::Inst) -> String {
    let opcode = function.dfg.insts[inst].opcode();
    match function.dfg.inst_results(inst).first() {
        Some(result) => format!("{result} = {opcode}"),
        None => function
            .layout
            .inst_block(inst)
            .map_or(opcode.to_string(), |block| format!("{opcode} in {block}")),
    }
}

/// What Cranelift's verifier says of an ill-formed function, since that is in the front end's own terms.
fn explain(function: &clif::Function, error: &Error) -> Option<Fault> {
    if error.kind() != ErrorKind::Invalid {
        return None;
    }
    let mut flags = settings::builder();
    flags.enable("enable_pinned_reg").and(flags.enable("preserve_frame_pointers")).ok()?;
    let isa = cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()?;
    let verdict = without_panic(|| cranelift_codegen::verify_function(function, &*isa)).ok()?;
    let first = verdict.err()?.0.into_iter().next()?;
    Some(Fault { error: Error::invalid(first.message), place: first.location })
}

/// Cranelift's reader and verifier assert some things of their input.
pub(crate) fn without_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|payload| {
        let said = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        Error::new(ErrorKind::Syntax, format!("Cranelift can't read it: {}", said.unwrap_or("it panicked")))
    })
}

/// One function on its way. As in the builder, methods don't return errors: the first is remembered.
struct Body<'a, 'r> {
    b: FunctionBuilder<'a>,
    function: &'a clif::Function,
    dfg: &'a clif::DataFlowGraph,
    state: &'a mut Translator,
    resolve: &'a mut Resolve<'r>,
    /// The constant pool in order of handles, once something has needed it.
    constants: Vec<(clif::Constant, &'a [u8])>,
    /// How the stack slots must lie. If the walk changes this, it is made again.
    slots: Slots,
    error: Option<Error>,
}

impl Body<'_, '_> {
    fn walk(&mut self) -> Result<(), Fault> {
        let entry = self.b.current_block();
        // Roots are declared in the entry block, and aren't known until every call has been seen.
        let first = if self.function.sized_stack_slots.is_empty() { entry } else { self.b.block() };
        self.b.switch_to(first);
        self.lay_out_slots();
        self.enter();
        self.verdict(AnyEntity::Function)?;
        while let Some((block, translated)) = self.state.pending.pop() {
            self.b.switch_to(translated);
            self.block(block)?;
        }
        if first != entry {
            self.b.switch_to(entry);
            self.b.set_loc(SourceLoc::default());
            self.declare_roots();
            self.b.jump(first, &[]);
        }
        Ok(())
    }

    fn enter(&mut self) {
        let Some(entry) = self.function.layout.entry_block() else {
            return self.invalid("it has no block");
        };
        let params = self.dfg.block_params(entry);
        let types = params.iter().map(|&param| self.dfg.value_type(param));
        if !types.eq(self.function.signature.params.iter().map(|param| param.value_type)) {
            return self.invalid(format!("the parameters of {entry} aren't those of the signature"));
        }
        for (index, param) in params.iter().enumerate() {
            self.state.values[param.index()] = self.b.param(index);
        }
        self.check_stack_limit(params);
        self.state.pending.push((entry, self.b.current_block()));
    }

    fn block(&mut self, block: clif::Block) -> Result<(), Fault> {
        let has_locations = !self.function.srclocs.is_empty();
        for inst in self.function.layout.block_insts(block) {
            if has_locations {
                let loc = self.function.srcloc(inst);
                self.b.set_loc(if loc.is_default() { SourceLoc::default() } else { SourceLoc(loc.bits()) });
            }
            self.instruction(inst);
            self.verdict(inst.into())?;
        }
        Ok(())
    }

    #[inline]
    fn verdict(&mut self, place: AnyEntity) -> Result<(), Fault> {
        self.error.take().map_or(Ok(()), |error| Err(Fault { error, place }))
    }

    /// Remembers an error, and gives something to go on with until the instruction ends.
    #[cold]
    fn fail<T: Placeholder>(&mut self, error: Error) -> T {
        self.error.get_or_insert(error);
        T::PLACEHOLDER
    }

    #[cold]
    fn invalid<T: Placeholder>(&mut self, cause: impl Into<String>) -> T {
        self.fail(Error::invalid(cause))
    }

    #[cold]
    fn unsupported<T: Placeholder>(&mut self, cause: impl Into<String>) -> T {
        self.fail(Error::new(ErrorKind::Unsupported, cause))
    }

    #[cold]
    fn foreign<T: Placeholder>(&mut self, handle: impl std::fmt::Display) -> T {
        self.invalid(format!("{handle} isn't declared in this function"))
    }

    #[inline]
    fn or_fail<T: Placeholder>(&mut self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| self.fail(error))
    }
}

/// What stands for a result that couldn't be made. The builder takes each without a panic.
trait Placeholder {
    const PLACEHOLDER: Self;
}

macro_rules! placeholders {
    ($($ty:ty = $value:expr;)*) => {$(
        impl Placeholder for $ty {
            const PLACEHOLDER: Self = $value;
        }
    )*};
}

placeholders! {
    () = ();
    Value = Value::NONE;
    Block = Block::ENTRY;
    windlass::Type = windlass::Type::VOID;
    windlass::TrapCode = windlass::TrapCode::ABORT;
    clif::MemFlagsData = clif::MemFlagsData::new();
}

impl<T> Placeholder for Option<T> {
    const PLACEHOLDER: Self = None;
}
