//! Every computing opcode at every kind of type, on boundary values, against the interpreter.
//!
//! Each operation is compiled with its operands as arguments, as loads, and with the last one a
//! constant, because each of those selects different instructions.

use std::fmt::Write;

use libtest_mimic::Trial;
use windlass::ir::interp::{Interpreter, StopKind, Val};
use windlass::ir::text::display_lanes;
use windlass::ir::{Effect, ImmKind, Immediate, Inst, eval};
use windlass::{
    Flags, FloatCond, IntCond, Linkage, Mem, Module, Opcode, Ordering, Reduction, Signature, Symbol, Type,
};

use crate::running;

const INTEGERS: &str = "i1 i5 i8 i16 i24 i32 i47 i64 i100 i128";
const FLOATS: &str = "f16 f32 f64 f80 f128";
const OTHERS: &str =
    "ptr ptrx2 i1x4 i5x4 i8x4 i16x4 i32x4 i64x4 f16x4 f32x4 f64x4 i8x3 i16x16 i8x16 i8x32 i1x32 i32x8 f16x8 f32x8 i16x8
    i64x2 f32x2 f64x2 i128x2 i32x11 f64x11";
/// How many calls each function gets, fewer if each tries several lanes, and how many of those may trap.
const CALLS: usize = 14;
const LEAST_CALLS: usize = 4;
const TRAPS: usize = 1;

fn types() -> Vec<Type> {
    [INTEGERS, FLOATS, OTHERS]
        .iter()
        .flat_map(|names| names.split_whitespace())
        .map(|name| Type::from_name(name).unwrap())
        .collect()
}

pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 ^ self.0 >> 29).wrapping_mul(0xbf58476d1ce4e5b9).rotate_right(32)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.next() as usize % choices.len()]
    }

    fn lane(&mut self, ty: Type) -> u128 {
        let noise = u128::from(self.next()) << 64 | u128::from(self.next());
        if ty.is_float() {
            return self.float(ty, noise);
        }
        let (width, sign) = (u128::from(ty.lane_bits()), ty.sign_bit());
        let power = 1u128 << (noise % width);
        let small = [0, 1, 2, 3, 9, width - 1, width, 0xff, 0xffff, 0xffff_ffff, noise % 64];
        let large = [!0, !1, sign, sign - 1, power, power - 1, power.wrapping_neg(), noise, noise >> 96];
        self.pick(&[&small[..], &large].concat()) & ty.mask()
    }

    fn float(&mut self, ty: Type, noise: u128) -> u128 {
        let power = 2f64.powi(self.pick(&[0, 4, 7, 8, 15, 23, 31, 32, 46, 63, 64, 99, 127, 128]));
        let magnitude = self.pick(&[
            0.0,
            0.0,
            0.5,
            1.5,
            2.5,
            1e-40,
            1234.567,
            power,
            power,
            power - 0.5,
            power + 1.0,
            f64::INFINITY,
            f64::NAN,
        ]);
        let number = self.pick(&[magnitude, -magnitude]);
        let convert = |op, from: Type, to: Type, bits: u128| match eval::scalar(
            &Inst::new(op, to, &[]),
            from,
            &[Some(bits)],
        ) {
            eval::Outcome::Bits(bits) if from != to => bits,
            _ => bits,
        };
        let op = if ty.lane_bits() < 64 { Opcode::Fptrunc } else { Opcode::Fpext };
        let exact = convert(op, Type::F64, ty.lane(), number.to_bits().into());
        // Not every pattern of 80 bits is a number, so noise comes by way of a wider format.
        let noisy = convert(Opcode::Fptrunc, Type::F128, ty.lane(), noise & !(0xfff << 115) | 0x7ff << 115);
        self.pick(&[exact, exact, exact, noisy])
    }

    fn value(&mut self, ty: Type) -> Vec<u128> {
        (0..ty.lanes()).map(|_| self.lane(ty)).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Operands {
    Arguments,
    Loaded,
    LastIsConstant,
    /// The `i1` result decides a branch.
    Branched,
}

struct Case {
    op: Opcode,
    flags: Flags,
    imm: u32,
    operands: Vec<Type>,
    result: Option<Type>,
}

/// Defines the function for a case, if the verifier accepts it, and gives it with its parameters' types.
fn define(
    module: &mut Module,
    case: &Case,
    form: Operands,
    random: &mut Random,
) -> Option<(Symbol, Vec<Type>)> {
    let info = case.op.info();
    let type_at = |index: usize| case.operands.get(index).copied().unwrap_or_default();
    let result = case.result.or(info.result.exact(type_at(0), type_at(1)))?;
    let in_memory = info.imm == ImmKind::Mem;
    let params = case.operands
        [..case.operands.len() - usize::from(form == Operands::LastIsConstant && !in_memory)]
        .to_vec();
    // An atomic operation's address is replaced by the first contents of memory, which it also gives back.
    let params: Vec<_> = params
        .iter()
        .enumerate()
        .map(|(i, &ty)| if in_memory && i + 1 == params.len() { result } else { ty })
        .collect();
    let signature = Signature::new(params.clone(), vec![result; 1 + usize::from(in_memory)]);
    let name = format!("{}.{}", info.name, module.symbols().len());
    let symbol = module.declare_function(&name, &signature, Linkage::Global).unwrap();

    let mut b = module.define_function(symbol).unwrap();
    let mut operands: Vec<_> = (0..params.len()).map(|index| b.param(index)).collect();
    for (index, operand) in operands.iter_mut().enumerate() {
        let is_address = in_memory && index + 1 == params.len();
        if form == Operands::Loaded || is_address {
            let slot = b.stack_slot(params[index].bytes(), 16);
            b.store(*operand, slot, Mem::PLAIN);
            *operand = b.opaque(slot);
        }
    }
    for (index, operand) in operands.iter_mut().enumerate().take(params.len() - usize::from(in_memory)) {
        if form == Operands::Loaded {
            *operand = b.load(params[index], *operand, Mem::PLAIN);
        }
    }
    operands.extend(case.operands[params.len()..].iter().map(|&ty| b.constant(ty, random.lane(ty))));
    let mut results = vec![b.promise(case.flags).instruction(case.op, Some(result), &operands, case.imm)];
    results.extend(operands.last().filter(|_| in_memory).map(|&slot| b.load(result, slot, Mem::PLAIN)));
    if form == Operands::Branched {
        let blocks = [b.block(), b.block()];
        b.br(results[0], blocks[1], &[], blocks[0], &[]);
        b.switch_to(blocks[0]);
        results[0] = b.iconst(Type::I1, 0);
        b.ret(&results);
        b.switch_to(blocks[1]);
        b.barrier();
        results[0] = b.iconst(Type::I1, 1);
    }
    b.ret(&results);
    b.finish().ok().map(|()| (symbol, params))
}

/// Candidates for an opcode. Those that are ill typed are dropped when they are defined.
fn cases(op: Opcode) -> Vec<Case> {
    let (info, types) = (op.info(), types());
    let immediates = match info.imm {
        ImmKind::IntCond => IntCond::ALL.iter().map(|cond| cond.to_word()).collect(),
        ImmKind::FloatCond => FloatCond::ALL.iter().map(|cond| cond.to_word()).collect(),
        ImmKind::Reduction => Reduction::ALL.iter().map(|operation| operation.to_word()).collect(),
        ImmKind::Mem => vec![Mem::PLAIN.aligned(16).atomic(Ordering::SeqCst).to_word()],
        _ => vec![0],
    };
    let mut lists = vec![Vec::new()];
    for (index, &(_, rule)) in info.operands.iter().enumerate() {
        let choices = |list: &Vec<Type>| match rule
            .exact(*list.first().unwrap_or(&Type::VOID), *list.get(1).unwrap_or(&Type::VOID))
        {
            Some(ty) => vec![ty],
            None if index == 0 || matches!(op, Opcode::Select | Opcode::SelectBranchless) => types.clone(),
            None => vec![Type::I8, Type::I64],
        };
        lists = lists
            .iter()
            .flat_map(|list| choices(list).into_iter().map(|ty| [&list[..], &[ty]].concat()))
            .collect();
    }
    let results = if info.result.exact(Type::I8, Type::I8).is_some() {
        vec![None]
    } else {
        types.iter().copied().map(Some).collect()
    };
    let promises = info.flags & (Flags::INRANGE | Flags::NOTRAP | Flags::NNEG | Flags::NNAN);
    let mut cases = Vec::new();
    for flags in Some(Flags::empty()).into_iter().chain(Some(promises).filter(|flags| !flags.is_empty())) {
        for (operands, &result) in
            lists.iter().flat_map(|list| results.iter().map(move |result| (list, result)))
        {
            cases.extend(immediates.iter().map(|&imm| Case {
                op,
                flags,
                imm,
                operands: operands.clone(),
                result,
            }));
        }
    }
    cases
}

fn run_lines(
    module: &Module,
    symbol: Symbol,
    params: &[Type],
    interpreter: &mut Interpreter<'_>,
    random: &mut Random,
) -> String {
    let (mut text, mut traps) = (String::new(), 0);
    let lanes = params.iter().map(|ty| ty.lanes() as usize).max().unwrap_or(1);
    for call in 0..(CALLS / lanes).max(LEAST_CALLS) {
        let mut args: Vec<_> = params.iter().map(|&ty| random.value(ty)).collect();
        if call == 0 && params.len() > 1 && params[0] == params[params.len() - 1] {
            args[params.len() - 1] = args[0].clone();
        }
        let values: Vec<_> = params.iter().zip(&args).map(|(&ty, lanes)| Val::new(ty, lanes)).collect();
        let show = |value: &Val| {
            Some(display_lanes(value.ty(), &value.lanes().collect::<Option<Vec<_>>>()?).to_string())
        };
        let list = |values: &[Val]| Some(values.iter().map(show).collect::<Option<Vec<_>>>()?.join(", "));
        let expected = match interpreter.call(symbol, &values) {
            Ok(results) => list(&results).map(|results| format!("== [{results}]")),
            Err(stop) if matches!(stop.kind(), StopKind::Trap(_)) && traps < TRAPS => {
                traps += 1;
                Some("traps".to_owned())
            }
            Err(_) => None,
        };
        if let Some(expected) = expected {
            writeln!(text, "; run: @{}({}) {expected}", module[symbol].name, list(&values).unwrap()).unwrap();
        }
    }
    text
}

fn test_file(op: Opcode, has_f80: bool) -> String {
    let (mut module, mut random, mut functions) = (Module::new(), Random(op as u64), Vec::new());
    let uses_f80 = |case: &Case| case.operands.iter().chain(&case.result).any(|&ty| ty == Type::F80);
    for case in cases(op).into_iter().filter(|case| has_f80 || !uses_f80(case)) {
        let Some(plain) = define(&mut module, &case, Operands::Arguments, &mut random) else { continue };
        let is_vector = plain.1.iter().any(|ty| ty.is_vector());
        functions.push(plain);
        let constants = if case.operands.len() > 1 && case.imm == 0 && !is_vector { 5 } else { 1 };
        let forms = [Operands::Loaded, Operands::Branched]
            .into_iter()
            .chain([Operands::LastIsConstant; 5].into_iter().take(constants));
        let is_wanted = |_: &Operands| !is_vector || case.imm == 0;
        functions
            .extend(forms.filter(is_wanted).filter_map(|form| define(&mut module, &case, form, &mut random)));
    }
    assert!(!functions.is_empty(), "no case of {op:?} verifies");
    with_run_lines(&module, &functions, &mut random)
}

/// A module's text, with calls of these functions and what the interpreter makes of them.
pub fn with_run_lines(module: &Module, functions: &[(Symbol, Vec<Type>)], random: &mut Random) -> String {
    let mut interpreter = Interpreter::new(module).unwrap();
    let lines =
        functions.iter().map(|(symbol, params)| run_lines(module, *symbol, params, &mut interpreter, random));
    module.to_string() + &lines.collect::<String>()
}

pub fn trials() -> impl Iterator<Item = Trial> {
    let is_computing = |op: &&Opcode| {
        let (info, is_atomic) = (op.info(), (Opcode::AtomicXchg..=Opcode::Cmpxchg).contains(op));
        (matches!(info.effect, Effect::Pure | Effect::Partial) || is_atomic)
            && !info.variadic
            && !info.internal
    };
    let trial = |&op: &Opcode| {
        Trial::test(op.name(), move || {
            let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}.wir", op.name()));
            for target in running::targets() {
                std::fs::write(&path, test_file(op, !target.contains(&"aarch64-linux-gnu")))?;
                running::passes_everywhere(&path, target);
            }
            Ok(())
        })
    };
    Opcode::ALL.iter().filter(is_computing).map(trial)
}
