//! Gives Cranelift the functions of a Windlass module, as a good front end would.
//!
//! Constant offsets are folded into accesses, small copies are inline, switches go through
//! `cranelift_frontend::Switch`, symbols are colocated, cold blocks are marked, and dead code,
//! hints and casts that change no bits are dropped. None of that work is timed.

mod arithmetic;
mod calls;
mod function;
mod isa;
mod memory;
mod object;
mod shape;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use windlass::{Module, Symbol};

use self::function::Translator;
pub use self::isa::{Machine, Setting, X64};
use self::object::Object;

/// Why a function can't be given to Cranelift.
struct Unsupported(String);

type Bridged<T> = Result<T, Unsupported>;

fn unsupported<T>(reason: impl std::fmt::Display) -> Bridged<T> {
    Err(Unsupported(reason.to_string()))
}

/// What Cranelift makes of a module's functions.
#[derive(Default)]
pub struct Output {
    /// The time that `Context::compile` took.
    pub time: Duration,
    /// The size of the code.
    pub code_bytes: usize,
    /// An object file with the code, which imports the module's data.
    pub object: Vec<u8>,
}

/// A module on its way to Cranelift.
pub struct Bridge {
    /// The module, which mustn't have local symbols.
    pub module: Module,
    /// What it is compiled for.
    pub machine: Machine,
    /// The functions that Cranelift can't compile, with the reasons.
    pub left_out: BTreeMap<Symbol, String>,
    context: Context,
    builder: FunctionBuilderContext,
}

impl Bridge {
    /// Finds which functions can be translated, and has Cranelift's verifier check those once.
    pub fn new(module: Module, machine: Machine) -> Result<Self> {
        let (context, builder) = (Context::new(), FunctionBuilderContext::new());
        let mut bridge = Self { module, machine, left_out: BTreeMap::new(), context, builder };
        let mut object = Object::new(Setting::Speed, machine)?;
        for symbol in bridge.functions() {
            match bridge.translate(symbol, &mut object) {
                Ok(()) => bridge.context.verify(&*object.isa).map_err(|error| bridge.fault(symbol, error))?,
                Err(Unsupported(reason)) => {
                    bridge.builder = FunctionBuilderContext::new();
                    bridge.left_out.insert(symbol, reason);
                }
            }
        }
        Ok(bridge)
    }

    fn functions(&self) -> Vec<Symbol> {
        let wanted = |symbol: &Symbol| self.module.is_emitted(*symbol) && !self.left_out.contains_key(symbol);
        self.module.functions().map(|function| function.0).filter(wanted).collect()
    }

    fn fault(&self, symbol: Symbol, cause: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("Cranelift refuses `{}`: {cause}", self.module[symbol].name)
    }

    fn translate(&mut self, symbol: Symbol, object: &mut Object) -> Bridged<()> {
        let Some(body) = self.module.body(symbol) else { return unsupported("imported") };
        self.context.clear();
        let builder = FunctionBuilder::new(&mut self.context.func, &mut self.builder);
        Translator::new(&self.module, body, builder, object).translate()
    }

    /// Gives back the memory that Cranelift keeps from one function to the next.
    pub fn free_contexts(&mut self) {
        (self.context, self.builder) = (Context::new(), FunctionBuilderContext::new());
    }

    /// All the functions as Cranelift's IR, with no spare capacity.
    pub fn translate_all(&mut self) -> Result<Vec<cranelift_codegen::ir::Function>> {
        let (mut object, mut functions) = (Object::new(Setting::Speed, self.machine)?, Vec::new());
        for symbol in self.functions() {
            self.translate(symbol, &mut object).map_err(|reason| self.fault(symbol, reason.0))?;
            functions.push(self.context.func.clone());
        }
        Ok(functions)
    }

    /// Compiles the functions into an object file.
    pub fn compile(&mut self, setting: Setting) -> Result<Output> {
        let (mut object, mut output) = (Object::new(setting, self.machine)?, Output::default());
        for symbol in self.functions() {
            self.translate(symbol, &mut object).map_err(|reason| self.fault(symbol, reason.0))?;
            let started = Instant::now();
            let failure = self.context.compile(&*object.isa, &mut ControlPlane::default()).err();
            output.time += started.elapsed();
            if let Some(cause) = failure.map(|error| error.inner) {
                return Err(self.fault(symbol, cause));
            }
            output.code_bytes += object.define(&self.module[symbol].name, &self.context)?;
        }
        Ok(Output { object: object.finish()?, ..output })
    }
}
