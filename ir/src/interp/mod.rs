//! The reference interpreter, which says what a module means and stops where it means nothing.
//!
//! ```
//! use windlass_ir::interp::{Interpreter, StopKind, Val};
//! use windlass_ir::{Module, TrapCode, Type};
//!
//! let module = Module::parse(
//!     "func @share(%x: i32) -> i32 {
//!         %each = udiv 60, %x
//!         ret %each
//!     }",
//! )?;
//! let share = module.lookup("share").unwrap();
//! let mut interpreter = Interpreter::new(&module)?;
//! assert_eq!(interpreter.call(share, &[Val::scalar(Type::I32, 4)]), Ok(vec![Val::scalar(Type::I32, 15)]));
//! let stop = interpreter.call(share, &[Val::scalar(Type::I32, 0)]).unwrap_err();
//! assert_eq!(stop.kind(), StopKind::Trap(TrapCode::DIVISION_BY_ZERO));
//! # Ok::<(), windlass_ir::Error>(())
//! ```
//!
//! It tracks poison for each lane and each byte of memory, and the object that each pointer came
//! from. It checks bounds, lifetimes, alignment and writability, and the promises that a signature
//! makes about values. It doesn't check promises about aliasing, captures or memory effects.
//!
//! There is one thread. A `va_list` is laid out as on x86-64 System V. Imports are found among the
//! functions given to [`Interpreter::provide`], and then in a model of the common C library:
//! allocation, strings, `ctype`, formatted output to `stdout` and `stderr`, `qsort`, `setjmp`, `exit` and libm.
//! `_Unwind_ForcedUnwind` and `_Unwind_Resume` unwind to the next `catch` with a handler for cleanup.

mod access;
mod calls;
mod execute;
mod libc;
mod memory;
mod plan;
mod stop;
mod symbols;
mod unwinding;
mod value;
mod varargs;
mod vectors;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use self::calls::Frame;
pub use self::memory::Memory;
use self::memory::ObjectId;
use self::plan::Plan;
pub use self::stop::{Stop, StopKind};
use self::value::Lane;
pub use self::value::Val;
use crate::{Block, Module, Result, Symbol, Table, Type, Value};

type HostFunction<'m> = Box<dyn FnMut(&mut Memory, &[Val]) -> Result<Vec<Val>, Stop> + 'm>;
type Tracer<'m> = Box<dyn FnMut(usize, Symbol, Block) + 'm>;

/// Runs the functions of a module. Its data keeps its contents from one call to the next.
pub struct Interpreter<'m> {
    module: &'m Module,
    memory: Memory,
    addresses: Table<Symbol, Lane>,
    functions_by_address: FxHashMap<u64, Symbol>,
    plans: Table<Symbol, Option<Rc<Plan<'m>>>>,
    provided: FxHashMap<Symbol, HostFunction<'m>>,
    library: libc::State<'m>,
    frames: Vec<Frame<'m>>,
    /// The lanes of every frame's values.
    registers: Vec<Lane>,
    /// The objects that the frames own, oldest first.
    stack: Vec<ObjectId>,
    calls_made: u64,
    pinned: [Lane; crate::limits::PINNED_REGISTERS as usize],
    /// What has just been caught, and the edge that its `catch` is to take.
    exception: Lane,
    handler: usize,
    /// How many calls from Rust are under way: the embedder's, and those that the C library makes back.
    nesting: u32,
    fuel: u64,
    max_depth: usize,
    /// The broken promises so far, if they are being forgiven.
    forgiven: Option<BTreeSet<(Symbol, Value)>>,
    tracer: Option<Tracer<'m>>,
}

impl<'m> Interpreter<'m> {
    /// Lays out the module's data. No code runs yet, not even constructors.
    pub fn new(module: &'m Module) -> Result<Self> {
        let mut interpreter = Self {
            module,
            memory: Memory::new(),
            addresses: Table::default(),
            functions_by_address: FxHashMap::default(),
            plans: Table::default(),
            provided: FxHashMap::default(),
            library: libc::State::new(Box::new(io::stdout()), Box::new(io::stderr())),
            frames: Vec::new(),
            registers: Vec::new(),
            stack: Vec::new(),
            calls_made: 0,
            pinned: Default::default(),
            exception: Lane::POISON,
            handler: 0,
            nesting: 0,
            fuel: u64::MAX,
            max_depth: 100_000,
            forgiven: None,
            tracer: None,
        };
        interpreter.plans.reset(module.symbols().len(), None);
        interpreter.place_symbols()?;
        Ok(interpreter)
    }

    /// Lets only this many more instructions run. At first there is no limit.
    pub fn set_fuel(&mut self, instructions: u64) {
        self.fuel = instructions;
    }

    /// How many more instructions may run.
    pub fn fuel(&self) -> u64 {
        self.fuel
    }

    /// Lets calls nest this deeply. At first the limit is 100,000.
    pub fn set_max_depth(&mut self, calls: usize) {
        self.max_depth = calls;
    }

    /// From now on, an instruction whose flags don't hold runs as if it had none, and a false `assume`
    /// is passed over. [`broken_promises`](Self::broken_promises) then lists them.
    pub fn forgive_promises(&mut self) {
        self.forgiven.get_or_insert_default();
    }

    /// Each instruction that has been [forgiven](Self::forgive_promises), with its function.
    pub fn broken_promises(&self) -> impl Iterator<Item = (Symbol, Value)> {
        self.forgiven.iter().flatten().copied()
    }

    /// Calls `tracer` as each block is entered, with the number of calls that are under way, and the function.
    pub fn trace(&mut self, tracer: impl FnMut(usize, Symbol, Block) + 'm) {
        self.tracer = Some(Box::new(tracer));
    }

    /// Sends what the program writes to `stdout` and `stderr` here, and not to this process's own.
    pub fn set_output(&mut self, stdout: impl Write + 'm, stderr: impl Write + 'm) {
        self.library.streams = [Box::new(stdout), Box::new(stderr)];
    }

    /// Gives an imported function its meaning, in place of any that the C library's model has. Nothing
    /// happens if the module has no such import, and a weak one that the model lacks stays null.
    pub fn provide(
        &mut self,
        name: &str,
        function: impl FnMut(&mut Memory, &[Val]) -> Result<Vec<Val>, Stop> + 'm,
    ) {
        if let Some(symbol) = self.module.lookup(name) {
            self.provided.insert(symbol, Box::new(function));
        }
    }

    /// The program's memory, for making arguments and reading results.
    pub fn memory(&mut self) -> &mut Memory {
        &mut self.memory
    }

    /// The address of a symbol, if it is one of this module's.
    pub fn address(&self, symbol: Symbol) -> Option<Val> {
        self.addresses.lookup(symbol).map(|&lane| Val::of(Type::PTR, lane))
    }

    /// Calls a function. After a stop its frames are gone, and the interpreter can be used again.
    pub fn call(&mut self, function: Symbol, args: &[Val]) -> Result<Vec<Val>, Stop> {
        let signature = self.module.symbol(function).ok().and_then(|info| info.signature);
        let signature = signature
            .ok_or_else(|| Stop::unsupported(format!("{function} isn't a function of this module")))?;
        let results = self.run(self.addresses[function], &self.module[signature], args.to_vec());
        let flushed = self.library.flush();
        let results = results.map_err(|stop| stop.in_function(&self.module[function].name))?;
        flushed.map(|()| results)
    }

    /// Runs the module as a C program whose `argv` is `args`: its constructors, `main`, the functions
    /// given to `atexit`, and its destructors. Gives the exit status.
    pub fn run_main(&mut self, args: &[impl AsRef<[u8]>]) -> Result<i32, Stop> {
        let status = self.start(args);
        let status = self.survive_exit(status)?;
        let mut destructors = self.module.destructors().to_vec();
        destructors.sort_by_key(|entry| entry.0);
        let mut finish = || {
            while self.library.runs_exit_handlers {
                match (self.library.exit_handlers.pop(), &destructors[..]) {
                    (Some(handler), _) => self.run_exit_handler(handler)?,
                    (None, &[.., (_, destructor)]) => {
                        destructors.pop();
                        self.call(destructor, &[])?;
                    }
                    (None, []) => break,
                }
            }
            Ok(status)
        };
        let status = finish();
        self.survive_exit(status)
    }

    fn survive_exit(&mut self, outcome: Result<i32, Stop>) -> Result<i32, Stop> {
        let status = outcome
            .or_else(|stop| if let StopKind::Exit(status) = stop.kind() { Ok(status) } else { Err(stop) })?;
        self.library.flush().map(|()| status)
    }

    fn start(&mut self, args: &[impl AsRef<[u8]>]) -> Result<i32, Stop> {
        let main = self.module.lookup("main").and_then(|main| Some((main, self.module[main].signature?)));
        let (main, signature) = main.ok_or_else(|| Stop::unsupported("the module has no function `main`"))?;
        let mut constructors = self.module.constructors().to_vec();
        constructors.sort_by_key(|entry| entry.0);
        for (_, constructor) in constructors {
            self.call(constructor, &[])?;
        }
        let argv = self.string_array(args)?;
        let environment = self.string_array(&args[..0])?;
        let all = [Val::scalar(Type::I32, args.len() as u128), argv, environment];
        let results = self.call(main, &all[..self.module[signature].params.len().min(all.len())])?;
        let status = results.first().map_or(Some(0), Val::bits);
        Ok(status.ok_or_else(|| Stop::undefined("it returns poison").in_function("main"))? as i32)
    }

    /// An array of pointers to C strings, ending with a null one.
    fn string_array(&mut self, strings: &[impl AsRef<[u8]>]) -> Result<Val, Stop> {
        let array = self.memory.add(&vec![0; (strings.len() + 1) * 8], 8)?;
        for (offset, string) in (0..).step_by(8).zip(strings) {
            let string = self.memory.add(&[string.as_ref(), b"\0"].concat(), 1)?;
            self.memory.store(&array.offset(offset), &string)?;
        }
        Ok(array)
    }
}
