//! Run lines: `; run: %f(1) == 2`, `; run: %f(1) != 2`, `; print: %f(1)`, and a bare `; run` or `; print`.

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::AbiParam;
use cranelift_reader::{Comparison, RunCommand};
use rustc_hash::FxHashMap;
use windlass::ir::Function as Body;
use windlass::{ErrorKind, Linkage, Module, Opcode, Result, Symbol, TrapCode};

use super::{File, Function, syntax_error};
use crate::translate::{lanes_of, type_of, without_panic};

/// How the names start of the functions that Cranelift's test runner gives to its tests.
const TEST_RUNTIME: &str = "__cranelift_";

/// What a run line wants. Each value is the bits of its lanes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expected {
    /// These results.
    Equal(Vec<Vec<u128>>),
    /// Any results but these.
    Unequal(Vec<Vec<u128>>),
    /// Any results, which are to be shown.
    Printed,
}

/// A run line. As in Cranelift, it calls the function that it follows, whatever name it gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// The number of the line, counted from 1.
    pub line: u32,
    /// The function to call.
    pub symbol: Symbol,
    /// The arguments, each as the bits of its lanes.
    pub args: Vec<Vec<u128>>,
    /// What must come of the call.
    pub expected: Expected,
    /// Why the function can't be run, if it can't.
    pub obstacle: Option<String>,
    /// Whether the function, or one that it refers to, does arithmetic on floats, which may give any NaN.
    pub may_make_nans: bool,
}

impl File {
    /// The module, and its run lines. Its functions' names start with `%`, so that none is taken for the C library's.
    ///
    /// A function that Windlass doesn't support, or that is part of Cranelift's test runtime, is no error here. It
    /// traps, and is the [obstacle](Check::obstacle) of each line that may reach it.
    pub fn translate_with_checks(&self) -> Result<(Module, Vec<Check>)> {
        let (mut module, mut missing) = (Module::new(), Vec::new());
        let symbols = self.translate_into(&mut module, "%", |symbol, error| {
            if error.kind() != ErrorKind::Unsupported {
                return Err(error);
            }
            missing.push((symbol, error.to_string()));
            Ok(())
        })?;
        for symbol in module.symbols().filter(|&symbol| !module.is_emitted(symbol)) {
            let (name, is_function) = (&module[symbol].name, module[symbol].signature.is_some());
            if is_function && name.starts_with(TEST_RUNTIME) {
                missing.push((symbol, format!("it calls `{name}`, a function of Cranelift's test runtime")));
            }
        }
        missing.iter().try_for_each(|&(symbol, _)| define_as_trap(&mut module, symbol))?;
        let users = users(&module);
        let obstacles = spread(&users, missing);
        let computing = module.functions().filter(|function| computes_floats(function.1));
        let making_nans = spread(&users, computing.map(|function| (function.0, ())).collect());
        let mut checks = Vec::new();
        for (function, symbol) in self.functions.iter().zip(symbols) {
            for &(line, ref comment) in &function.comments {
                let command = command(function, comment).map_err(|error| error.at_position(line, 1))?;
                let Some((args, expected)) = command else { continue };
                let (obstacle, may_make_nans) =
                    (obstacles.get(&symbol).cloned(), making_nans.contains_key(&symbol));
                checks.push(Check { line, symbol, args, expected, obstacle, may_make_nans });
            }
        }
        Ok((module, checks))
    }
}

fn command(function: &Function, comment: &str) -> Result<Option<(Vec<Vec<u128>>, Expected)>> {
    let signature = &function.body.signature;
    let comment = comment.trim_start_matches([';', ' ', '\t']);
    let command = without_panic(|| cranelift_reader::parse_run_command(comment, signature))?;
    let (call, expected) = match command.map_err(|error| syntax_error(&error))? {
        None => return Ok(None),
        Some(RunCommand::Print(call)) => (call, Expected::Printed),
        Some(RunCommand::Run(call, comparison, results)) => {
            let results = values(&signature.returns, &results)?;
            let is_equal = comparison == Comparison::Equals;
            (call, if is_equal { Expected::Equal(results) } else { Expected::Unequal(results) })
        }
    };
    Ok(Some((values(&signature.params, &call.args)?, expected)))
}

fn values(params: &[AbiParam], values: &[DataValue]) -> Result<Vec<Vec<u128>>> {
    let lanes = |(param, value): (&AbiParam, &DataValue)| {
        let mut bytes = [0; 16];
        value.write_to_slice_le(&mut bytes);
        Ok(lanes_of(type_of(param.value_type)?, &bytes).collect())
    };
    params.iter().zip(values).map(lanes).collect()
}

fn define_as_trap(module: &mut Module, symbol: Symbol) -> Result<()> {
    let mut info = module[symbol].clone();
    (info.linkage, info.retained) = (Linkage::Local, true);
    module.redeclare(info)?;
    let mut b = module.define_function(symbol)?;
    b.trap(TrapCode::ABORT);
    b.finish()
}

fn instructions(body: &Body) -> impl Iterator<Item = windlass::Value> {
    body.blocks().flat_map(|block| body.insts(block)).copied()
}

fn computes_floats(body: &Body) -> bool {
    use Opcode::*;
    instructions(body).any(|inst| {
        let op = body[inst].op;
        matches!(op, Fadd | Fsub | Fmul | Fdiv | Fma | Fmin | Fmax | Sqrt | Fpext | Fptrunc)
            || matches!(op, Floor | Ceil | Ftrunc | Nearest)
    })
}

/// The functions that refer to each symbol.
fn users(module: &Module) -> FxHashMap<Symbol, Vec<Symbol>> {
    let mut users = FxHashMap::<_, Vec<_>>::default();
    for (user, body) in module.functions() {
        let used = instructions(body).flat_map(|inst| body.operands(inst)).filter_map(|&x| body.as_symbol(x));
        used.for_each(|symbol| users.entry(symbol).or_default().push(user));
    }
    users
}

/// Gives what is so of some functions to all that may reach them.
fn spread<T: Clone>(
    users: &FxHashMap<Symbol, Vec<Symbol>>,
    mut pending: Vec<(Symbol, T)>,
) -> FxHashMap<Symbol, T> {
    let mut reached = FxHashMap::default();
    while let Some((symbol, fact)) = pending.pop() {
        if reached.insert(symbol, fact.clone()).is_none() {
            pending.extend(users.get(&symbol).into_iter().flatten().map(|&user| (user, fact.clone())));
        }
    }
    reached
}
