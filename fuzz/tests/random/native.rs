//! Decides whether machine code does what the interpreter does, for many functions at once.
//!
//! Each case becomes an object with one exported function, which calls `@f` on each input and writes
//! every lane of what it sees to a cell. A C driver links a batch of them, and prints the cells.

use std::fmt::Write;

use windlass::ir::eval::is_nan;
use windlass::ir::interp::{Interpreter, Val};
use windlass::{FunctionBuilder, Linkage, Mem, Module, OptLevel, Options, Signature, Target, Type, Value};
use windlass_fuzz::Folder;

use crate::oracle::{placed, shared_offset};

const CELL: usize = 16;

/// A target, and the commands that link and run code for it.
#[derive(Clone, Copy)]
pub struct Machine {
    pub triple: &'static str,
    pub cpu: &'static str,
    linker: &'static str,
    emulator: &'static str,
}

pub fn machines() -> impl Iterator<Item = Machine> {
    let host = |cpu| Machine { triple: "x86_64-linux-gnu", cpu, linker: "cc", emulator: "" };
    let emulated = Machine {
        triple: "aarch64-linux-gnu",
        cpu: "baseline",
        linker: "aarch64-linux-gnu-gcc -static",
        emulator: "qemu-aarch64",
    };
    [host("baseline"), host("native")].into_iter().chain(cfg!(feature = "tool-tests").then_some(emulated))
}

/// A module with an `@f`, the inputs on which that returns, and all that the interpreter saw.
pub struct Case {
    pub module: Module,
    pub inputs: Vec<Vec<Val>>,
    expected: Vec<Val>,
}

impl Case {
    /// Keeps those of `candidates` on which `@f` returns, when it is called on one after another.
    pub fn new(module: Module, candidates: impl IntoIterator<Item = Vec<Val>>) -> Self {
        let (mut inputs, mut expected) = (Vec::new(), Vec::new());
        for candidate in candidates {
            inputs.push(candidate);
            match interpret(&module, &inputs) {
                Some(seen) => expected = seen,
                None => drop(inputs.pop()),
            }
        }
        Self { module, inputs, expected }
    }

    fn expected_lanes(&self) -> impl Iterator<Item = (Type, Option<u128>)> {
        self.expected.iter().flat_map(|value| value.lanes().map(|lane| (value.ty().lane(), lane)))
    }

    /// A copy of the module, with the function that the driver calls.
    fn with_entry(&self, name: &str) -> Module {
        let mut module = Module::parse(&self.module.to_string()).unwrap();
        assert_eq!(module.to_string(), self.module.to_string());
        let [f, dump, shared] = ["f", "dump", "shared"].map(|name| module.lookup(name));
        let entry = module.declare_function(name, &Signature::new([Type::PTR], []), Linkage::Global).unwrap();
        let mut b = module.define_function(entry).unwrap();
        let mut cell = b.param(0);
        for input in &self.inputs {
            let argument = |value: &Val| match shared.filter(|_| value.ty() == Type::PTR) {
                Some(shared) => {
                    let (start, offset) = (b.symbol_addr(shared), b.iconst(Type::I64, shared_offset(value)));
                    b.ptradd(start, offset)
                }
                None => constant(&mut b, value),
            };
            let args: Vec<_> = input.iter().map(argument).collect();
            b.call(f.unwrap(), &args).into_iter().for_each(|result| cell = store_lanes(&mut b, result, cell));
        }
        for result in dump.map(|dump| b.call(dump, &[])).unwrap_or_default() {
            cell = store_lanes(&mut b, result, cell);
        }
        b.ret(&[]);
        b.finish().unwrap();
        module
    }
}

fn interpret(module: &Module, inputs: &[Vec<Val>]) -> Option<Vec<Val>> {
    let mut interpreter = Interpreter::new(module).unwrap();
    let mut seen = Vec::new();
    for input in inputs {
        let args = placed(module, &interpreter, input);
        seen.extend(interpreter.call(module.lookup("f")?, &args).ok()?);
    }
    seen.extend(module.lookup("dump").into_iter().flat_map(|dump| interpreter.call(dump, &[]).unwrap()));
    Some(seen)
}

fn constant(b: &mut FunctionBuilder<'_>, value: &Val) -> Value {
    let lanes: Vec<_> = value.lanes().map(|bits| b.constant(value.ty().lane(), bits.unwrap())).collect();
    let whole = if value.ty().is_vector() { b.vector(&lanes) } else { lanes[0] };
    b.opaque(whole)
}

/// Gives the cell after those that it fills.
fn store_lanes(b: &mut FunctionBuilder<'_>, value: Value, mut cell: Value) -> Value {
    let ty = b.type_of(value);
    for index in 0..ty.lanes() {
        let (index, step) = (b.iconst(Type::I32, index.into()), b.iconst(Type::I64, CELL as i64));
        let lane = if ty.is_vector() { b.extract_lane(value, index) } else { value };
        b.store(lane, cell, Mem::PLAIN);
        cell = b.ptradd(cell, step);
    }
    cell
}

/// The index of the first case that goes wrong, and how.
pub fn first_failure(cases: &[Case], machine: &Machine, level: OptLevel) -> Option<(usize, String)> {
    let (folder, target) = (Folder::default(), Target::new(machine.triple, machine.cpu).unwrap());
    let mut options = Options::from(level);
    options.self_check = true;
    let (mut calls, mut linked) = (String::new(), Vec::new());
    for (index, case) in cases.iter().enumerate() {
        let module = case.with_entry(&format!("case{index}"));
        match windlass::compile(&module, &target, &options).and_then(|compiled| compiled.to_object()) {
            Ok(object) => folder.write(&format!("{index}.o"), object),
            Err(error) if error.cause().ends_with("f80") && !machine.emulator.is_empty() => continue,
            Err(error) => return Some((index, error.to_string())),
        }
        write!(
            calls,
            "void case{index}(void *); run(case{index}, {});",
            CELL * case.expected_lanes().count()
        )
        .unwrap();
        linked.push(index);
    }
    folder.write("driver.c", format!("{DRIVER} int main(void) {{ out = creat(\"cells\", 0600); {calls} }}"));
    let objects: String = linked.iter().map(|index| format!(" {index}.o")).collect();
    folder.run(&format!("{} driver.c{objects} -lm -o driver", machine.linker));
    let ending = folder.try_run(&format!("{} ./driver", machine.emulator));

    let written = folder.read("cells");
    let mut cells = written.as_chunks::<CELL>().0.iter().map(|&cell| u128::from_le_bytes(cell));
    linked.into_iter().find_map(|index| {
        let fault = |(number, (ty, expected)): (usize, (Type, Option<u128>))| match (
            cells.next().map(|cell| cell & ty.mask()),
            expected,
        ) {
            (None, _) => Some(format!("it didn't return: {ending:?}")),
            (Some(found), Some(expected))
                if found != expected && !(is_nan(ty, found) && is_nan(ty, expected)) =>
            {
                Some(format!("lane {number} is {found:#x}, not {expected:#x}"))
            }
            _ => None,
        };
        cases[index].expected_lanes().enumerate().find_map(fault).map(|fault| (index, fault))
    })
}

const DRIVER: &str = "
#include <fcntl.h>
#include <unistd.h>
static int out;
static void run(void (*entry)(void *), long size) {
    static char cells[1 << 16];
    alarm(20);
    entry(cells);
    if (write(out, cells, size) != size) _exit(1);
}
";
