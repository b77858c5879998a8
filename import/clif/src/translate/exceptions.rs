//! `try_call`, and a way to throw to it.
//!
//! Cranelift leaves throwing to a runtime that reads its own tables. Here the system's unwinder does that work:
//! [`THROW`] forces an unwind, every `try_call` with a handler stops it as a cleanup, and the code there compares
//! the tag. An exception that is another language's, or that no handler wants, goes on its way.

use cranelift_codegen::ir::{self as clif, ExceptionTableItem};
use target_lexicon::OperatingSystem;
use windlass::{
    Block, Catches, Error, FunctionBuilder, IntCond, Linkage, Mem, Module, Result, Signature, Symbol,
    TrapCode, Type, Value,
};

use super::Body;
use super::calls::{Call, Callee};

/// The name of a function `(tag: i32, exn0: i64, exn1: i64)` that throws to the nearest `try_call` with a handler
/// for the tag. It is defined for a front end that imports it. If nothing catches the exception, it traps.
pub const THROW: &str = "windlass_clif_throw";

/// An exception is the unwinder's header, whose first word says which language threw it, and then these fields.
const LANGUAGE: i64 = i64::from_be_bytes(*b"WINDCLIF");
const FIELDS: [(i64, Type); 3] = [(64, Type::I32), (72, Type::I64), (80, Type::I64)];
const SIZE: i64 = 88;

/// The unwinder tells the function that may stop it that no frame is left by this bit.
const END_OF_STACK: i64 = 16;

/// A function of the C library or of the unwinder, which the front end may have declared in its own way.
fn library_function(module: &mut Module, name: &str, signature: &Signature) -> Result<Symbol> {
    module.lookup(name).map_or_else(|| module.declare_function(name, signature, Linkage::Global), Ok)
}

fn call_library(
    b: &mut FunctionBuilder<'_>,
    name: &str,
    args: &[Value],
    result: Option<Type>,
) -> Result<Value> {
    let signature = Signature::new(args.iter().map(|&arg| b.type_of(arg)), result);
    let symbol = library_function(b.module(), name, &signature)?;
    let (signature, address) = (b.module().intern_signature(&signature)?, b.symbol_addr(symbol));
    Ok(b.call_indirect(signature, address, args).first().copied().unwrap_or(Value::NONE))
}

fn field(b: &mut FunctionBuilder<'_>, exception: Value, offset: i64) -> Value {
    let offset = b.iconst(Type::I64, offset);
    b.ptradd(exception, offset)
}

impl Body<'_, '_> {
    pub(super) fn try_call(
        &mut self,
        inst: clif::Inst,
        function: Option<clif::FuncRef>,
        args: &[clif::Value],
        table: clif::ExceptionTable,
    ) {
        let Some(table) = self.dfg.exception_tables.get(table) else { return self.foreign(table) };
        let callee = function.map_or(Callee::FirstArgument(table.signature()), Callee::Named);
        let Some(Call { signature, address, args }) = self.prepare_call(callee, args) else { return };
        self.note_roots(inst);
        if table.all_branches().len() == 1 {
            let results = self.b.call_indirect(signature, address, &args);
            return self.jump(*table.normal_return(), &results, &[]);
        }
        let results = self.b.try_call_indirect(signature, address, &args);
        let (returned, unwound) = (self.b.block(), self.b.block());
        let personality = match self.personality() {
            Ok(personality) => personality,
            Err(error) => return self.fail(error),
        };
        self.b.catch(personality, (returned, &[]), &[(Catches::Cleanup, unwound, &[])]);
        self.b.switch_to(returned);
        self.jump(*table.normal_return(), &results, &[]);
        self.b.switch_to(unwound);
        let outcome = self.dispatch(table);
        self.or_fail(outcome);
    }

    fn personality(&mut self) -> Result<Symbol> {
        let is_windows = self.state.triple.operating_system == OperatingSystem::Windows;
        let name = if is_windows { "__gcc_personality_seh0" } else { "__gcc_personality_v0" };
        library_function(self.b.module(), name, &Signature::new([], [Type::I32]))
    }

    fn dispatch(&mut self, table: &clif::ExceptionTableData) -> Result<()> {
        let (exception, passing) = (self.b.exception(), self.b.block());
        let language = self.b.load(Type::I64, exception, Mem::PLAIN);
        self.unless_equal(language, LANGUAGE, passing);
        let [tag, payloads @ ..] = FIELDS.map(|(offset, ty)| {
            let address = field(&mut self.b, exception, offset);
            self.b.load(ty, address, Mem::PLAIN)
        });
        for item in table.items() {
            let next = self.b.block();
            let handler = match item {
                ExceptionTableItem::Context(_) => continue,
                ExceptionTableItem::Default(handler) => handler,
                ExceptionTableItem::Tag(wanted, handler) => {
                    self.unless_equal(tag, wanted.as_u32().into(), next);
                    handler
                }
            };
            call_library(&mut self.b, "free", &[exception], None)?;
            self.jump(handler, &[], &payloads);
            self.b.switch_to(next);
        }
        self.b.jump(passing, &[]);
        self.b.switch_to(passing);
        call_library(&mut self.b, "_Unwind_Resume", &[exception], None)?;
        self.b.trap(TrapCode::ABORT);
        Ok(())
    }

    /// Leaves for `otherwise`, or goes on in a new block.
    fn unless_equal(&mut self, x: Value, number: i64, otherwise: Block) {
        let (number, next) = (self.like(x, number as u128), self.b.block());
        let is_equal = self.b.icmp(x, number, IntCond::Eq);
        self.b.br(is_equal, next, &[], otherwise, &[]);
        self.b.switch_to(next);
    }
}

/// Gives the module its own copy of [`THROW`], if it imports that.
pub(super) fn define_throw(module: &mut Module) -> Result<()> {
    let Some(throw) = module.lookup(THROW).filter(|&throw| !module.is_emitted(throw)) else { return Ok(()) };
    let mut info = module[throw].clone();
    let params = info.signature.map(|id| module[id].params.iter().map(|param| param.ty));
    if !params.is_some_and(|params| params.eq(FIELDS.map(|field| field.1))) {
        return Err(Error::invalid(format!("`{THROW}` takes an i32 and two i64s")));
    }
    info.linkage = Linkage::Local;
    module.redeclare(info)?;
    let stop = define_stop(module)?;
    let mut b = module.define_function(throw)?;
    let (one, size, language) =
        (b.iconst(Type::I64, 1), b.iconst(Type::I64, SIZE), b.iconst(Type::I64, LANGUAGE));
    let exception = call_library(&mut b, "calloc", &[one, size], Some(Type::PTR))?;
    b.store(language, exception, Mem::PLAIN.trapping(TrapCode::ABORT));
    for (index, (offset, _)) in FIELDS.into_iter().enumerate() {
        let (value, address) = (b.param(index), field(&mut b, exception, offset));
        b.store(value, address, Mem::PLAIN);
    }
    let args = [exception, b.symbol_addr(stop), b.iconst(Type::PTR, 0)];
    call_library(&mut b, "_Unwind_ForcedUnwind", &args, Some(Type::I32))?;
    b.trap(TrapCode::ABORT);
    b.finish()
}

/// The unwinder asks this at each frame whether to go on.
fn define_stop(module: &mut Module) -> Result<Symbol> {
    let signature = Signature::new([Type::I32, Type::I32], [Type::I32]);
    let stop = module.declare_function(&format!("{THROW}.stop"), &signature, Linkage::Local)?;
    let mut b = module.define_function(stop)?;
    let (actions, end, zero) = (b.param(1), b.iconst(Type::I32, END_OF_STACK), b.iconst(Type::I32, 0));
    let end = b.and(actions, end);
    let is_uncaught = b.icmp(end, zero, IntCond::Ne);
    b.trap_if(is_uncaught, TrapCode::ABORT);
    b.ret(&[zero]);
    b.finish().map(|()| stop)
}
