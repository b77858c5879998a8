//! Random programs that are valid and that end.
//!
//! A program is `@f`, the helpers that it calls, and three arrays. Each draws some [`Features`] and
//! leaves out the rest, so that those it has meet often. Nothing that it shows depends on an address,
//! on fresh memory or on the bits of a NaN. Flags are drawn freely, and `Case` then takes off those
//! that don't hold.

mod calls;
mod control;
mod loops;
mod memory;
mod runtime;
mod source;
mod values;
mod vectors;

use windlass::ir::debug::DebugScope;
use windlass::ir::interp::Val;
use windlass::ir::{AliasClass, FunctionBuilder, Mem, Module, Type, Value, Variable};

use self::calls::Callee;
pub use self::control::Reach;
pub use self::values::PERMISSIONS;
use crate::choices::Choices;

const DATA: &str = r#"
class !root
class !first in !root
class !second in !root
data local @shared writable = ["0123456789abcdefghijklmnopqrstuvwxyz\80\ff\7f\00 and the rest of it", zeros 37]
data local @first writable = ["ABCDEFGHIJKLMNOPQRSTUVWXYZ012345\fe\dc\ba\98\76\54\32\10", zeros 56]
data local @second writable = [zeros 96]
data local @table = ["\ff\00\80\01 constant bytes", zeros 77]
data local thread_local @own writable = [zeros 96]
"#;

/// The size of every array.
const ARRAY_BYTES: u32 = 96;

/// The size of the largest type.
const VALUE_BYTES: u32 = 64;

/// The first few variables are always scalar integers.
const INTEGER_VARIABLES: usize = 5;

/// What a program may use, besides integers of the usual widths, memory and control flow.
#[derive(Clone, Copy, Default)]
struct Features {
    /// Arithmetic on `i1`, memory that holds it, and garbage above narrow values.
    narrow: bool,
    odd_integers: bool,
    floats: bool,
    rare_floats: bool,
    /// `f80` and the Windows convention.
    x64_only: bool,
    vectors: bool,
    rare_opcodes: bool,
    atomics: bool,
    /// Dynamic and large frames, variadic functions and thread-local data.
    frames: bool,
    traps: bool,
    /// Unwinding, tail calls, the other conventions, roots and pinned registers.
    runtime: bool,
    debug_info: bool,
    /// Whether its flags needn't hold. It then freezes nothing, as that would have many right results.
    poison: bool,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Ordinary,
    /// Only what Cranelift has too.
    Plain,
    /// Thousands of instructions, in enough functions to be compiled in parallel.
    Large,
    /// With a branch that is about as long as its shortest encoding allows.
    Far(Reach),
    /// Small loops, from [a generator of their own](loops).
    Loops,
}

/// Which of the flags that don't hold are to stay.
#[derive(Clone, Copy)]
pub enum Poison {
    None,
    /// Some of those that leave every run defined.
    Harmless,
    All,
}

pub struct Program {
    pub module: Module,
    pub poison: Poison,
    /// The inputs that it is made for, unless any will do.
    pub inputs: Option<Vec<Vec<Val>>>,
}

pub fn generate(kind: Kind, choices: &mut Choices<'_>) -> Program {
    if let Kind::Loops = kind {
        return loops::generate(choices);
    }
    let features = Features::draw(kind, choices);
    let mut module =
        Module::parse(&[DATA, if features.runtime { runtime::DECLARATIONS } else { "" }].concat()).unwrap();
    let (helpers, blocks) = match kind {
        Kind::Large => (3, 100),
        Kind::Far(_) => (0, 1),
        // Most are small, since a value in a small program is more likely to reach a result.
        _ if features.runtime => (choices.pick(&[1, 1, 2]), choices.pick(&[1, 3, 5])),
        _ if choices.one_in(5) => (choices.pick(&[0, 1, 1, 2]), choices.pick(&[3, 5, 9])),
        _ => (usize::from(choices.one_in(8)), choices.pick(&[0, 1, 1, 2])),
    };
    let mut callees = Vec::new();
    for index in 0..=helpers {
        let (is_helper, mut choices) = (index < helpers, choices.fork());
        let name = if is_helper { format!("helper{index}") } else { "f".to_owned() };
        let types = features.variable_types(&mut choices);
        let callee = Callee::declare(&mut module, &name, &types, is_helper, features, &mut choices);
        let scope = features.debug_info.then(|| source::describe_function(&mut module, callee.symbol));
        let b = module.define_function(callee.symbol).unwrap();
        let (variables, bases, earlier) = Default::default();
        let mut generator = Generator {
            b,
            choices,
            features,
            own: &callee,
            callees: &callees,
            scope,
            variables,
            bases,
            earlier,
        };
        generator.prologue(&types, is_helper);
        if let Kind::Far(reach) = kind {
            generator.far_branch(reach);
        }
        generator.body(if is_helper { blocks / 2 } else { blocks });
        generator.b.finish().unwrap();
        callees.push(callee);
    }
    Program { module, poison: if features.poison { Poison::All } else { Poison::None }, inputs: None }
}

impl Features {
    fn draw(kind: Kind, choices: &mut Choices<'_>) -> Self {
        let floats = choices.one_in(2);
        let plain = Self { floats, atomics: choices.one_in(5), ..Self::default() };
        if let Kind::Plain | Kind::Far(_) = kind {
            return plain;
        }
        Self {
            narrow: true,
            odd_integers: choices.one_in(3),
            rare_floats: floats && choices.one_in(4),
            x64_only: choices.one_in(12),
            vectors: choices.one_in(3),
            rare_opcodes: choices.one_in(2),
            frames: choices.one_in(4),
            traps: choices.one_in(4) && !matches!(kind, Kind::Large),
            poison: choices.one_in(6) && !matches!(kind, Kind::Large),
            runtime: choices.one_in(6),
            debug_info: choices.one_in(4),
            ..plain
        }
    }

    fn int_type(self, choices: &mut Choices<'_>) -> Type {
        let usual = [Type::I32, Type::I64, Type::I8, Type::I16, Type::I32, Type::I64];
        if self.odd_integers { choices.int_type() } else { choices.pick(&usual) }
    }

    fn float_type(self, choices: &mut Choices<'_>) -> Type {
        match choices.below(4) {
            1 | 2 if self.x64_only => Type::F80,
            2 | 3 if self.rare_floats => choices.pick(&[Type::F16, Type::F128]),
            index => [Type::F64, Type::F32][index % 2],
        }
    }

    /// Any type but a pointer.
    fn any_type(self, choices: &mut Choices<'_>) -> Type {
        let lane =
            if self.floats && choices.one_in(2) { self.float_type(choices) } else { self.int_type(choices) };
        let lanes = choices.pick(&[2, 4, 1, 2, 3, 4, 8, 16, 8, 11, 32]).min(VALUE_BYTES / lane.bytes());
        if self.vectors && choices.one_in(2) { lane.by(lanes).unwrap() } else { lane }
    }

    fn variable_types(self, choices: &mut Choices<'_>) -> Vec<Type> {
        let (first, second) = (self.int_type(choices), self.int_type(choices));
        let mut types = vec![first, first, second, Type::I32, if self.narrow { Type::I1 } else { Type::I8 }];
        // Now and then there are more variables of one class than any target has registers.
        let (crowd, few) =
            (choices.pick(&[0, 0, 0, 1, 1, 2, 2, 2, 4, 4, 12, 36]), [(); 3].map(|()| self.any_type(choices)));
        let is_modest = |ty: &Type| crowd < 12 || ty.lanes() <= 2;
        types.extend((0..crowd).map(|_| choices.pick(&few)).filter(is_modest));
        types
    }
}

/// Where a variable of the program lives.
#[derive(Clone, Copy)]
enum Storage {
    Variable(Variable),
    Slot(Value),
}

/// A pointer with all but 8 bytes of an array after it.
#[derive(Clone, Copy)]
struct Base {
    address: Storage,
    class: AliasClass,
    is_aligned: bool,
    is_writable: bool,
}

/// What is often made again as it was before, since passes look for repeated loads and conditions.
#[derive(Clone, Copy)]
enum Repeated {
    Comparison,
    Address,
    Operation,
}

struct Generator<'a, 't> {
    b: FunctionBuilder<'a>,
    choices: Choices<'t>,
    features: Features,
    own: &'a Callee,
    callees: &'a [Callee],
    scope: Option<DebugScope>,
    variables: Vec<(Type, Storage)>,
    /// The first two are variables, and the third is a stack slot.
    bases: Vec<Base>,
    earlier: [Vec<Choices<'t>>; 3],
}

impl<'t> Generator<'_, 't> {
    fn prologue(&mut self, types: &[Type], is_helper: bool) {
        self.make_bases(is_helper);
        let record = self.b.stack_slot(VALUE_BYTES * types.len() as u32, 16);
        let initial = self.receive(types);
        for (index, &ty) in types.iter().enumerate() {
            let storage = match self.choices.below(if index < 12 { 4 } else { 2 }) {
                0 | 1 => Storage::Variable(self.b.variable(ty)),
                2 => Storage::Slot(self.b.stack_slot(ty.bytes(), self.choices.pick(&[16, 1, 8]))),
                _ => {
                    let overlaps = index < INTEGER_VARIABLES && self.choices.one_in(4);
                    let offset = index as i64 * if overlaps { 1 } else { VALUE_BYTES.into() };
                    Storage::Slot(self.offset(record, offset))
                }
            };
            source::describe_variable(&mut self.b, self.scope, index, ty, storage);
            self.variables.push((ty, storage));
            self.set(index, initial[index]);
        }
    }

    fn set(&mut self, index: usize, value: Value) {
        match self.variables[index] {
            (_, Storage::Variable(variable)) => self.b.set(variable, value),
            (Type::I32, Storage::Slot(slot)) if self.choices.one_in(3) => {
                let float = self.b.bitcast(Type::F32, value);
                self.b.store(float, slot, Mem::PLAIN);
            }
            (_, Storage::Slot(slot)) => _ = self.b.store(value, slot, Mem::PLAIN),
        }
    }

    fn get(&mut self, index: usize) -> Value {
        match self.variables[index] {
            (_, Storage::Variable(variable)) => self.b.get(variable),
            (ty, Storage::Slot(slot)) => self.b.load(ty, slot, Mem::PLAIN),
        }
    }

    /// Adds a value to a variable, so that neither is lost.
    fn mix(&mut self, value: Value) {
        let ty = self.b.type_of(value);
        let alike: Vec<_> =
            (0..self.variables.len()).filter(|&index| self.variables[index].0 == ty).collect();
        let index = if alike.is_empty() { self.choices.below(4) } else { self.choices.pick(&alike) };
        let (old, value) = (self.get(index), self.convert(value, self.variables[index].0));
        let sum =
            if self.b.type_of(old).is_float() { self.b.fadd(old, value) } else { self.b.add(old, value) };
        self.set(index, sum);
    }

    fn any_type(&mut self) -> Type {
        if self.choices.one_in(3) {
            return self.features.any_type(&mut self.choices);
        }
        self.choices.pick(&self.variables).0
    }

    fn with<T>(&mut self, choices: Choices<'t>, make: impl FnOnce(&mut Self) -> T) -> T {
        let resume = std::mem::replace(&mut self.choices, choices);
        let made = make(self);
        self.choices = resume;
        made
    }

    /// Makes something that shrinking can drop as a whole.
    fn part<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        let fork = self.choices.fork();
        source::next_line(&mut self.b, self.scope);
        self.with(fork, make)
    }

    /// Makes something anew, or by the decisions that made an earlier one of its kind.
    fn repeatable<T>(&mut self, kind: Repeated, make: impl FnOnce(&mut Self) -> T) -> T {
        let (fresh, earlier) = (self.choices.fork(), &mut self.earlier[kind as usize]);
        earlier.push(fresh);
        let age = if self.choices.one_in(2) { self.choices.below(earlier.len().min(8)) } else { 0 };
        let choices = earlier[earlier.len() - 1 - age];
        self.with(choices, make)
    }
}
