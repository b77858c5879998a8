//! Spreads functions over threads, each with a context that it keeps.

use std::cell::Cell;
use std::cmp::Reverse;

use rayon::prelude::*;
use windlass_ir::{Error, ErrorKind, Function, Module, Result, Symbol};

use crate::{CompiledFunction, Compiler, Context, Options};

/// A module with fewer instructions than this is compiled on the calling thread, as handing it over would cost more.
const PARALLEL_INSTRUCTIONS: usize = 4000;

/// Lends this thread's context. If that is lent already, or the thread is ending, a new one will do.
pub(crate) fn with_context<T>(work: impl FnOnce(&mut Context) -> T) -> T {
    thread_local! {
        static CONTEXT: Cell<Option<Box<Context>>> = const { Cell::new(None) };
    }
    let mut context = CONTEXT.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut context);
    let _ = CONTEXT.try_with(|kept| kept.set(Some(context)));
    result
}

pub(crate) enum Threads {
    Caller,
    CurrentPool,
    Own(rayon::ThreadPool),
}

/// A little more than its instructions, and quicker to find.
fn size(module: &Module, function: Symbol) -> usize {
    module.body(function).map_or(0, Function::value_count)
}

impl Threads {
    pub(crate) fn new(
        module: &Module,
        options: &Options,
        functions: impl Iterator<Item = Symbol>,
    ) -> Result<Self> {
        let add = |(count, total), function| (count + 1, total + size(module, function));
        let (count, total) = if options.threads == 1 { (1, 0) } else { functions.fold((0, 0), add) };
        match options.threads {
            _ if count == 1 || total < PARALLEL_INSTRUCTIONS => Ok(Self::Caller),
            0 => Ok(Self::CurrentPool),
            threads => rayon::ThreadPoolBuilder::new()
                .num_threads(threads.min(count))
                .build()
                .map(Self::Own)
                .map_err(|cause| Error::new(ErrorKind::System, format!("threads can't be started: {cause}"))),
        }
    }

    /// If several fail, the error is that of the first, whatever the threads did.
    pub(crate) fn compile(
        &self,
        compiler: &Compiler<'_>,
        functions: Vec<Symbol>,
    ) -> Result<Vec<CompiledFunction>> {
        match self {
            Self::Caller => with_context(|context| {
                functions.iter().map(|&symbol| compiler.compile(symbol, context)).collect()
            }),
            Self::CurrentPool => in_parallel(compiler, functions),
            Self::Own(pool) => pool.install(|| in_parallel(compiler, functions)),
        }
    }
}

fn in_parallel(compiler: &Compiler<'_>, functions: Vec<Symbol>) -> Result<Vec<CompiledFunction>> {
    // The largest go first, so that no thread is left with one at the end.
    let mut numbered: Vec<_> = functions.into_iter().enumerate().collect();
    numbered.sort_by_cached_key(|&(_, symbol)| Reverse(size(compiler.module, symbol)));
    let each = |&(number, symbol): &(usize, Symbol)| {
        (number, with_context(|context| compiler.compile(symbol, context)))
    };
    let mut results: Vec<_> = numbered.par_iter().with_max_len(1).map(each).collect();
    results.sort_by_cached_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}
