//! A function, some inputs, and what the interpreter says that it does with each.

use std::fmt;

use windlass::ir::interp::{Interpreter, StopKind, Val};
use windlass::ir::{Definition, Flags, Inst, Module, Opcode, Symbol, TrapCode, Type, Value, eval};

use crate::choices::Choices;

/// How many instructions a program may run.
pub const FUEL: u64 = 1_000_000;

/// The code of every `guard`, and of no other trap.
pub const GUARD: TrapCode = TrapCode::user(77).unwrap();

/// A module with an `@f`. If it has `@shared` too, a pointer among the inputs is an offset into that.
pub struct Case {
    pub module: Module,
    pub runs: Vec<Run>,
}

/// A call that returns or traps, starting from the module's data as it is defined.
pub struct Run {
    pub input: Vec<Val>,
    pub buffers: Vec<Buffer>,
    pub seen: Observation,
}

/// An object that is made for one call, and has nothing on either side of it.
#[derive(Clone)]
pub struct Buffer {
    /// That of its elements, which says whether it has NaNs.
    pub ty: Type,
    pub bytes: Vec<u8>,
    /// The parameters that are given offsets into it. They come before all others.
    pub pointers: Vec<usize>,
}

#[derive(Debug)]
pub struct Observation {
    pub outcome: Result<Vec<Val>, StopKind>,
    /// What each of the [`arrays`] holds afterwards.
    pub memory: Vec<Val>,
    /// What each buffer does, unless some of that is poison.
    pub buffers: Vec<Option<Vec<u8>>>,
}

/// The data that a call can change and its caller can see, each with its first contents.
pub fn arrays(module: &Module) -> impl Iterator<Item = (Symbol, Vec<u8>)> {
    module.symbols().filter_map(|symbol| match module.definition(symbol) {
        Definition::Data(data) if data.writable && !module[symbol].thread_local && data.relocs.is_empty() => {
            let mut bytes = data.bytes.clone();
            bytes.resize(data.size as usize, 0);
            Some((symbol, bytes))
        }
        _ => None,
    })
}

pub fn inputs(module: &Module, count: usize, choices: &mut Choices<'_>) -> Vec<Vec<Val>> {
    let signature = &module[module[module.lookup("f").unwrap()].signature.unwrap()];
    let value = |ty, choices: &mut Choices<'_>| match module.lookup("shared") {
        Some(_) if ty == Type::PTR => Val::scalar(ty, choices.pick(&[0, 4, 0, 1, 8])),
        _ => choices.value(ty),
    };
    let input = |mut choices| signature.params.iter().map(|param| value(param.ty, &mut choices)).collect();
    (0..count).map(|_| choices.fork()).map(input).collect()
}

pub fn observe(
    interpreter: &mut Interpreter<'_>,
    module: &Module,
    input: &[Val],
    buffers: &[Buffer],
    fuel: u64,
) -> Observation {
    let arrays: Vec<_> =
        arrays(module).map(|(symbol, bytes)| (interpreter.address(symbol).unwrap(), bytes)).collect();
    arrays.iter().for_each(|(address, bytes)| interpreter.memory().write(address, bytes).unwrap());
    let shared = module.lookup("shared").and_then(|symbol| interpreter.address(symbol));
    let place = |input: &Val| match &shared {
        Some(start) if input.ty() == Type::PTR => start.offset(input.bits().unwrap() as i64),
        _ => input.clone(),
    };
    interpreter.set_fuel(fuel);
    let mut args: Vec<_> = input.iter().map(place).collect();
    let starts: Vec<_> =
        buffers.iter().map(|buffer| interpreter.memory().add(&buffer.bytes, 8).unwrap()).collect();
    for (buffer, start) in buffers.iter().zip(&starts) {
        buffer
            .pointers
            .iter()
            .for_each(|&param| args[param] = start.offset(input[param].bits().unwrap() as i64));
    }
    let outcome = interpreter.call(module.lookup("f").unwrap(), &args).map_err(|stop| stop.kind());
    let load = |(address, bytes): &(Val, Vec<u8>)| {
        interpreter.memory().load(Type::I8.by(bytes.len() as u32).unwrap(), address).unwrap()
    };
    let memory = arrays.iter().map(load).collect();
    let read = |(buffer, start): (&Buffer, _)| {
        interpreter.memory().read(start, buffer.bytes.len() as u64).ok().map(<[u8]>::to_vec)
    };
    Observation { outcome, memory, buffers: buffers.iter().zip(&starts).map(read).collect() }
}

/// Takes off each flag and assumption that doesn't hold on one of the inputs. Gives those instructions as they were.
pub fn keep_promises(module: &mut Module, inputs: &[Vec<Val>]) -> Vec<(Symbol, Value, Inst)> {
    let mut interpreter = Interpreter::new(module).unwrap();
    interpreter.forgive_promises();
    inputs.iter().for_each(|input| drop(observe(&mut interpreter, module, input, &[], FUEL)));
    let as_it_is = |(symbol, value)| (symbol, value, module.body(symbol).unwrap()[value]);
    let broken: Vec<_> = interpreter.broken_promises().map(as_it_is).collect();
    drop(interpreter);
    for in_one_function in broken.chunk_by(|a, b| a.0 == b.0) {
        let symbol = in_one_function[0].0;
        let mut body = module.body(symbol).unwrap().clone();
        for &(_, value, _) in in_one_function {
            body[value] = body[value].with_flags(Flags::empty());
            if body[value].op == Opcode::Assume {
                body.operands_mut(value)[0] = body.constant(Type::I1, 1);
            }
        }
        module.set_body(symbol, body).unwrap();
    }
    broken
}

/// Keeps all promises but a few whose poison leaves every run defined, such as that of a counter's last step.
pub fn break_harmless_promises(module: &mut Module, inputs: &[Vec<Val>], choices: &mut Choices<'_>) {
    let mut broken = keep_promises(module, inputs);
    for _ in 0..broken.len().min(4) {
        let (symbol, value, inst) = broken.swap_remove(choices.below(broken.len()));
        let kept = module.body(symbol).unwrap().clone();
        let mut body = kept.clone();
        body[value] = inst;
        module.set_body(symbol, body).unwrap();
        let mut interpreter = Interpreter::new(module).unwrap();
        let is_harmless =
            inputs.iter().all(|input| observe(&mut interpreter, module, input, &[], FUEL).is_defined());
        drop(interpreter);
        if !is_harmless {
            module.set_body(symbol, kept).unwrap();
        }
    }
}

impl Observation {
    fn is_defined(&self) -> bool {
        matches!(self.outcome, Ok(_) | Err(StopKind::Trap(_)))
    }
}

impl Case {
    /// Keeps those of the inputs on which `@f` is defined.
    pub fn new(module: Module, inputs: Vec<Vec<Val>>) -> Self {
        Self::with_buffers(module, inputs.into_iter().map(|input| (input, Vec::new())).collect())
    }

    pub fn with_buffers(module: Module, inputs: Vec<(Vec<Val>, Vec<Buffer>)>) -> Self {
        let mut interpreter = Interpreter::new(&module).unwrap();
        let run = |(input, buffers): (Vec<_>, Vec<_>)| Run {
            seen: observe(&mut interpreter, &module, &input, &buffers, FUEL),
            input,
            buffers,
        };
        let runs = inputs.into_iter().map(run).filter(|run| run.seen.is_defined()).collect();
        drop(interpreter);
        Self { module, runs }
    }
}

impl Run {
    /// Says what is wrong with another account of this call, unless it refines the interpreter's.
    pub fn judge(&self, other: &Observation) -> Result<(), String> {
        let verdict = match (&self.seen.outcome, &other.outcome) {
            (Ok(expected), Ok(found)) => refines("result", expected, found),
            (Err(expected), Err(found)) if expected == found => Ok(()),
            (expected, found) => Err(format!("it gave {found:?}, not {expected:?}")),
        };
        // A guard may fail early, so any of the stores before it may be missing.
        let failed_guard = matches!(self.seen.outcome, Err(StopKind::Trap(GUARD)));
        let verdict = verdict.and_then(|()| if failed_guard { Ok(()) } else { self.judge_memory(other) });
        let buffers: String = self.buffers.iter().map(|buffer| format!("\nwith {buffer}")).collect();
        verdict.map_err(|fault| format!("{fault}\non {:?}{buffers}", self.input))
    }

    fn judge_memory(&self, other: &Observation) -> Result<(), String> {
        refines("array", &self.seen.memory, &other.memory)?;
        for (buffer, (expected, found)) in
            self.buffers.iter().zip(self.seen.buffers.iter().zip(&other.buffers))
        {
            let expected = expected.as_ref().expect("no program stores poison in a buffer");
            let found = found.as_ref().ok_or_else(|| format!("there is poison in {buffer}"))?;
            if expected != found {
                let noun = format!("the buffer for {:?}, at element", buffer.pointers);
                refines(&noun, &buffer.elements(expected), &buffer.elements(found))?;
            }
        }
        Ok(())
    }
}

impl Buffer {
    fn elements(&self, bytes: &[u8]) -> Vec<Val> {
        let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
        bytes.chunks(self.ty.bytes() as usize).map(|bytes| Val::scalar(self.ty, bits(bytes))).collect()
    }
}

impl fmt::Display for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of {} for the parameters {:?}", self.bytes.len(), self.ty, self.pointers)
    }
}

fn refines(noun: &str, expected: &[Val], found: &[Val]) -> Result<(), String> {
    for (index, (expected, found)) in expected.iter().zip(found).enumerate() {
        let is_nan = |bits| eval::is_nan(expected.ty(), bits);
        for (lane, lanes) in expected.lanes().zip(found.lanes()).enumerate() {
            match lanes {
                (None, _) => {}
                (Some(a), Some(b)) if a == b || is_nan(a) && is_nan(b) => {}
                (a, b) => return Err(format!("lane {lane} of {noun} {index} is {b:x?}, not {a:x?}")),
            }
        }
    }
    Ok(())
}
