//! The program that runs a file's lines natively, added to the file's own module.
//!
//! Its entry is a C `main` whose arguments are the first line to run and a file for the results.
//! Every lane of an argument or a result takes one cell. After each line it writes the results and
//! one cell more, so that a line without results is seen to have returned.

use std::collections::HashMap;

use windlass::{
    Data, DataReloc, DataRelocKind, FunctionBuilder, IntCond, Linkage, Mem, Module, Param, Result, Signature,
    Symbol, Type, Value,
};

use super::Call;

/// The name of the entry. A linker that is told to wrap `main` starts here, whether or not the file has a `main`.
pub const ENTRY: &str = "__wrap_main";
pub const CELL: usize = 16;
/// How long one line may run.
const SECONDS: i64 = 60;
/// A row of the table of lines: the caller, the arguments, and the size of the output.
const ROW: usize = 24;

pub fn signature(module: &Module, function: Symbol) -> &Signature {
    &module[module[function].signature.expect("a run line names a function")]
}

/// The bytes that a line writes.
pub fn output_size(module: &Module, line: &Call<'_>) -> usize {
    CELL * (1 + signature(module, line.symbol)
        .results
        .iter()
        .map(|result| result.ty.lanes() as usize)
        .sum::<usize>())
}

pub fn add(module: &mut Module, lines: &[Call<'_>], entry: &str) -> Result<Symbol> {
    let (args, table) = (
        module.declare_data("test.args", Linkage::Local)?,
        module.declare_data("test.lines", Linkage::Local)?,
    );
    let (mut cells, mut rows) = (Vec::new(), Data::constant(vec![0; ROW * lines.len()], 8));
    let mut callers = HashMap::new();
    for (row, line) in (0..).step_by(ROW).zip(lines) {
        let caller = match callers.get(&line.symbol) {
            Some(&caller) => caller,
            None => add_caller(module, line)?,
        };
        callers.insert(line.symbol, caller);
        let address = |offset: usize, symbol, addend: usize| DataReloc {
            offset: offset as u64,
            kind: DataRelocKind::Absolute,
            symbol,
            addend: addend as i64,
        };
        rows.relocs.extend([address(row, caller, 0), address(row + 8, args, cells.len())]);
        rows.bytes[row + 16..row + ROW].copy_from_slice(&(output_size(module, line) as u64).to_le_bytes());
        cells.extend(line.args.iter().flatten().flat_map(|lane| lane.to_le_bytes()));
    }
    module.define_data(args, Data::constant(cells, CELL as u32))?;
    module.define_data(table, rows)?;
    let widest = lines.iter().map(|line| output_size(module, line)).max().unwrap_or(0);
    add_entry(module, entry, table, lines.len(), widest as u32)
}

pub fn entry_signature() -> Signature {
    Signature::new([Type::I32, Type::PTR], [Type::I32])
}

fn caller_signature() -> Signature {
    Signature::new([Type::PTR, Type::PTR], [])
}

pub fn at(b: &mut FunctionBuilder<'_>, base: Value, offset: usize) -> Value {
    let offset = b.iconst(Type::I64, offset as i64);
    b.ptradd(base, offset)
}

/// A function that reads the arguments of the line's function from cells, and writes its results to cells.
fn add_caller(module: &mut Module, line: &Call<'_>) -> Result<Symbol> {
    let params = signature(module, line.symbol).params.clone();
    let caller = module.declare_function(
        &format!("test.call.{}", line.symbol),
        &caller_signature(),
        Linkage::Local,
    )?;
    let mut b = module.define_function(caller)?;
    let (input, output) = (b.param(0), b.param(1));
    let mut offsets = (0..).step_by(CELL);
    let mut load = |b: &mut FunctionBuilder<'_>, ty| {
        let address = at(b, input, offsets.next().unwrap_or(0));
        b.load(ty, address, Mem::PLAIN)
    };
    let argument = |param: &Param| {
        let lanes: Vec<_> = (0..param.ty.lanes()).map(|_| load(&mut b, param.ty.lane())).collect();
        if param.ty.is_vector() { b.vector(&lanes) } else { lanes[0] }
    };
    let args: Vec<_> = params.iter().map(argument).collect();
    let mut offsets = (0..).step_by(CELL);
    for result in b.call(line.symbol, &args) {
        let ty = b.type_of(result);
        for (index, offset) in (0..ty.lanes()).zip(&mut offsets) {
            let index = b.iconst(Type::I32, index.into());
            let lane = if ty.is_vector() { b.extract_lane(result, index) } else { result };
            let address = at(&mut b, output, offset);
            b.store(lane, address, Mem::PLAIN);
        }
    }
    b.ret(&[]);
    b.finish().map(|()| caller)
}

/// Calls a function of the C library, which the file may have declared in its own way.
pub fn call_c(b: &mut FunctionBuilder<'_>, name: &str, args: &[Value], result: Type) -> Result<Value> {
    let signature = Signature::new(args.iter().map(|&arg| b.type_of(arg)), [result]);
    let module = b.module();
    let symbol =
        module.lookup(name).map_or_else(|| module.declare_function(name, &signature, Linkage::Global), Ok)?;
    let (signature, callee) = (module.intern_signature(&signature)?, b.symbol_addr(symbol));
    Ok(b.call_indirect(signature, callee, args)[0])
}

fn add_entry(module: &mut Module, name: &str, table: Symbol, lines: usize, widest: u32) -> Result<Symbol> {
    let entry = module.declare_function(name, &entry_signature(), Linkage::Global)?;
    let caller_signature = module.intern_signature(&caller_signature())?;
    let mut b = module.define_function(entry)?;
    let field = |b: &mut FunctionBuilder<'_>, ty, base, offset| {
        let address = at(b, base, offset);
        b.load(ty, address, Mem::PLAIN)
    };
    let (argv, output) = (b.param(1), b.stack_slot(widest, CELL as u32));
    let (first, path) = (field(&mut b, Type::PTR, argv, 8), field(&mut b, Type::PTR, argv, 16));
    let first = call_c(&mut b, "atol", &[first], Type::I64)?;
    let (mode, seconds) = (b.iconst(Type::I32, 0o600), b.iconst(Type::I32, SECONDS));
    let file = call_c(&mut b, "creat", &[path, mode], Type::I32)?;
    let (body, done) = (b.block(), b.block());
    let index = b.block_param(body, Type::I64);
    b.jump(body, &[first]);

    b.switch_to(body);
    call_c(&mut b, "alarm", &[seconds], Type::I32)?;
    let (table, row_size) = (b.symbol_addr(table), b.iconst(Type::I64, ROW as i64));
    let offset = b.mul(index, row_size);
    let row = b.ptradd(table, offset);
    let [caller, args, size] =
        [(Type::PTR, 0), (Type::PTR, 8), (Type::I64, 16)].map(|(ty, offset)| field(&mut b, ty, row, offset));
    b.call_indirect(caller_signature, caller, &[args, output]);
    call_c(&mut b, "write", &[file, output, size], Type::I64)?;
    let (one, count) = (b.iconst(Type::I64, 1), b.iconst(Type::I64, lines as i64));
    let next = b.add(index, one);
    let more = b.icmp(next, count, IntCond::Ult);
    b.br(more, body, &[next], done, &[]);

    b.switch_to(done);
    let success = b.iconst(Type::I32, 0);
    b.ret(&[success]);
    b.finish().map(|()| entry)
}
