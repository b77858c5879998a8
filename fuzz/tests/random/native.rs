//! Decides whether machine code does what the interpreter does, for many cases at once.
//!
//! Each case becomes an object with a function that takes `@f`'s arguments from one buffer and leaves
//! its results in another, and a record in the section `cases`, by which `driver.c` finds it.

use std::sync::OnceLock;

use windlass::ir::interp::{StopKind, Val};
use windlass::{
    Data, DataReloc, DataRelocKind, ErrorKind, Linkage, Mem, Module, OptLevel, Options, Signature,
    SymbolInfo, Target, Type,
};
use windlass_fuzz::Folder;

use crate::campaign::{Fault, caught};
use crate::case::{Case, Observation, arrays};

/// The size of `struct test` in the driver.
const RECORD_BYTES: usize = 56;

/// An ISA, and the commands that link and run code for it.
pub struct Machine {
    pub triple: &'static str,
    cpus: &'static [&'static str],
    /// One for each of its vector units.
    pub vector_cpus: &'static [&'static str],
    compiler: &'static str,
    emulator: &'static str,
    driver: OnceLock<Vec<u8>>,
}

pub static HOST: Machine = Machine {
    triple: "x86_64-linux-gnu",
    cpus: &["baseline", "native"],
    vector_cpus: &["x86-64-v2", "x86-64-v3"],
    compiler: "cc",
    emulator: "",
    driver: OnceLock::new(),
};

static EMULATED: Machine = Machine {
    triple: "aarch64-linux-gnu",
    cpus: &["baseline", "armv8.1-a"],
    vector_cpus: &["baseline"],
    // qemu doesn't have this erratum, and gold can crash while working round it.
    compiler: "aarch64-linux-gnu-gcc -static -mno-fix-cortex-a53-843419",
    emulator: "qemu-aarch64",
    driver: OnceLock::new(),
};

pub fn machines() -> impl Iterator<Item = &'static Machine> {
    [&HOST].into_iter().chain(cfg!(feature = "tool-tests").then_some(&EMULATED))
}

fn signature(module: &Module) -> &Signature {
    &module[module[module.lookup("f").unwrap()].signature.unwrap()]
}

/// Adds what the driver calls, and its record.
pub fn add_entry(module: &mut Module) {
    let (f, shared, signature) =
        (module.lookup("f").unwrap(), module.lookup("shared"), signature(module).clone());
    let entry =
        module.declare_function("entry", &Signature::new([Type::PTR; 2], []), Linkage::Local).unwrap();
    let mut b = module.define_function(entry).unwrap();
    let (mut from, mut to, mut args) = (b.param(0), b.param(1), Vec::new());
    for ty in signature.params.iter().map(|param| param.ty) {
        args.push(match shared.filter(|_| ty == Type::PTR) {
            Some(shared) => {
                let (start, offset) = (b.symbol_addr(shared), b.load(Type::I64, from, Mem::PLAIN));
                b.ptradd(start, offset)
            }
            None => b.load(ty, from, Mem::PLAIN),
        });
        let size = b.iconst(Type::I64, ty.bytes().into());
        from = b.ptradd(from, size);
    }
    for result in b.call(f, &args) {
        b.store(result, to, Mem::PLAIN);
        let size = b.iconst(Type::I64, b.type_of(result).bytes().into());
        to = b.ptradd(to, size);
    }
    b.ret(&[]);
    b.finish().unwrap();

    let pointer = |offset, symbol| DataReloc { offset, kind: DataRelocKind::Absolute, symbol, addend: 0 };
    let mut record = Data::variable([0; RECORD_BYTES], 8);
    record.relocs.push(pointer(0, entry));
    for (offset, (symbol, bytes)) in (8..).step_by(16).zip(arrays(module)) {
        record.relocs.push(pointer(offset, symbol));
        record.bytes[offset as usize + 8] = bytes.len() as u8;
    }
    let mut info = SymbolInfo::new("record", None, Linkage::Local);
    info.section = Some("cases".to_owned());
    let symbol = module.declare(info).unwrap();
    module.define_data(symbol, record).unwrap();
}

/// The object for a level, unless one of those that are `known` is the same or the target lacks something.
fn new_object(
    case: &Case,
    target: &Target,
    mut options: Options,
    known: &[Vec<u8>],
) -> Result<Option<Vec<u8>>, String> {
    let object = |options: &Options| windlass::compile(&case.module, target, options)?.to_object();
    options.threads = 3;
    let first = match object(&options) {
        Ok(first) if !known.contains(&first) => first,
        Err(error) if !is_for_another_isa(&error, target) => return Err(error.to_string()),
        _ => return Ok(None),
    };
    (options.threads, options.self_check) = (1, true);
    match object(&options).map_err(|error| error.to_string())? == first {
        true => Ok(Some(first)),
        false => Err("a second compile gave other bytes".to_owned()),
    }
}

fn is_for_another_isa(error: &windlass::Error, target: &Target) -> bool {
    let names_x64_feature = ["f80", "convention"].iter().any(|word| error.cause().contains(word));
    error.kind() == ErrorKind::Unsupported
        && names_x64_feature
        && target.triple().to_string().starts_with("aarch64")
}

/// Runs the cases at every level. `turn` picks the CPU and the frame settings. Gives how many were compiled.
pub fn check(cases: &[Case], machine: &Machine, turn: usize) -> Result<usize, Fault> {
    let levels = [OptLevel::O0, OptLevel::O1, OptLevel::O2, OptLevel::O3];
    check_on(cases, machine, machine.cpus[turn % machine.cpus.len()], &levels, turn)
}

/// The same for one CPU and some of the levels.
pub fn check_on(
    cases: &[Case],
    machine: &Machine,
    cpu: &str,
    levels: &[OptLevel],
    turn: usize,
) -> Result<usize, Fault> {
    let (target, mut objects, mut compiled) = (Target::new(machine.triple, cpu).unwrap(), Vec::new(), 0);
    for (index, case) in cases.iter().enumerate() {
        let mut known = Vec::new();
        for &level in levels {
            let mut options = Options::from(level);
            (options.frame_pointer, options.no_red_zone) = (turn % 3 == 2, turn % 5 == 3);
            let may_pin = case.module.lookup("exception").is_some();
            (options.debug_info, options.pinned_registers) =
                (true, if may_pin { 1 + turn as u8 % 4 } else { 0 });
            let name = format!("{} {cpu} {level:?}, turn {turn}", machine.triple);
            let object = caught(|| new_object(case, &target, options, &known));
            if let Some(object) =
                object.map_err(|cause| Fault { index, cause: format!("{name}: {cause}") })?
            {
                known.push(object.clone());
                objects.push(Linked { index, name, objects: vec![object] });
            }
        }
        compiled += usize::from(!known.is_empty());
    }
    machine.run(cases, &objects).map(|()| compiled)
}

/// One way of compiling a case.
pub struct Linked {
    pub index: usize,
    pub name: String,
    pub objects: Vec<Vec<u8>>,
}

impl Machine {
    pub fn run(&self, cases: &[Case], all: &[Linked]) -> Result<(), Fault> {
        if all.is_empty() {
            return Ok(());
        }
        let (folder, mut arguments, mut files) = (Folder::default(), Vec::new(), String::new());
        for (number, object) in all.iter().flat_map(|linked| &linked.objects).enumerate() {
            folder.write(&format!("{number}.o"), object);
            files += &format!(" {number}.o");
        }
        all.iter().for_each(|linked| write_arguments(&cases[linked.index], &mut arguments));
        folder.write("arguments", arguments);
        folder.write("driver.o", self.driver.get_or_init(|| self.compile_driver(&folder)));
        // Without the header, nothing that gold links statically can unwind.
        folder.run(&format!(
            "{} -fuse-ld=gold -Wl,--eh-frame-hdr driver.o{files} -lm -o driver",
            self.compiler
        ));
        let ending = folder.try_run(&format!("{} ./driver", self.emulator));
        let results = folder.read("results");
        let mut rest = &results[..];
        all.iter().try_for_each(|Linked { index, name, .. }| {
            let verdict = read_results(&cases[*index], &mut rest);
            let verdict = verdict.unwrap_or_else(|| Err(format!("it didn't return: {ending:?}")));
            verdict.map_err(|cause| Fault { index: *index, cause: format!("{name}: {cause}") })
        })
    }

    fn compile_driver(&self, folder: &Folder) -> Vec<u8> {
        folder.write("driver.c", include_str!("driver.c"));
        folder.run(&format!("{} -O1 -c driver.c", self.compiler));
        folder.read("driver.o")
    }
}

fn write_arguments(case: &Case, bytes: &mut Vec<u8>) {
    let signature = signature(&case.module);
    let [given, taken] =
        [&signature.params, &signature.results].map(|list| list.iter().map(|param| param.ty.bytes()).sum());
    bytes.extend([case.runs.len() as u32, given, taken].iter().flat_map(|size| size.to_le_bytes()));
    for run in &case.runs {
        run.input.iter().for_each(|value| write_value(value, bytes));
        bytes.push(run.buffers.len() as u8);
        for buffer in &run.buffers {
            let pointers = buffer.pointers.iter().map(|param| 1 << param).sum();
            bytes.extend([buffer.bytes.len() as u32, pointers].iter().flat_map(|word| word.to_le_bytes()));
            bytes.extend(&buffer.bytes);
        }
    }
}

fn write_value(value: &Val, bytes: &mut Vec<u8>) {
    let (start, width) = (8 * bytes.len(), value.ty().lane_bits() as usize);
    bytes.resize(bytes.len() + value.ty().bytes() as usize, 0);
    let bits = value.lanes().flat_map(|lane| (0..width).map(move |bit| (lane.unwrap() >> bit) as u8 & 1));
    (start..).zip(bits).for_each(|(place, bit)| bytes[place / 8] |= bit << (place % 8));
}

/// The verdict on a case, unless the results stop short.
fn read_results(case: &Case, rest: &mut &[u8]) -> Option<Result<(), String>> {
    for run in &case.runs {
        let trapped = *rest.split_off_first()? != 0;
        let results = signature(&case.module).results.iter().map(|result| read_value(result.ty, rest));
        let results = results.collect::<Option<_>>()?;
        let memory =
            run.seen.memory.iter().map(|array| read_value(array.ty(), rest)).collect::<Option<_>>()?;
        let buffers =
            run.buffers.iter().map(|buffer| Some(Some(rest.split_off(..buffer.bytes.len())?.to_vec())));
        let buffers = buffers.collect::<Option<_>>()?;
        // The machine doesn't say which trap it was.
        let trap =
            run.seen.outcome.as_ref().err().copied().unwrap_or(StopKind::Trap(windlass::TrapCode::ABORT));
        let outcome = if trapped { Err(trap) } else { Ok(results) };
        if let Err(fault) = run.judge(&Observation { outcome, memory, buffers }) {
            return Some(Err(fault));
        }
    }
    Some(Ok(()))
}

fn read_value(ty: Type, rest: &mut &[u8]) -> Option<Val> {
    let (bytes, width) = (rest.split_off(..ty.bytes() as usize)?, ty.lane_bits() as usize);
    let lane = |lane: usize| match width % 8 {
        0 => {
            bytes[lane * width / 8..][..width / 8].iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte))
        }
        _ => (lane * width..(lane + 1) * width)
            .rfold(0, |bits, place| bits << 1 | u128::from(bytes[place / 8] >> (place % 8) & 1)),
    };
    Some(Val::new(ty, &(0..ty.lanes() as usize).map(lane).collect::<Vec<_>>()))
}
