//! Small loops with awkward edges, for the loop optimiser.
//!
//! The generator chooses the inputs along with the program, and [knows](known) what each counter and
//! subscript can be in each run. So a loop ends, and an access stays in its array, because of the
//! numbers alone: there is no mask or second counter to hide the loop's shape from the optimiser.

mod accesses;
mod checks;
mod counters;
mod known;
mod neighbours;
mod reloads;
mod shapes;
mod statements;

use windlass::ir::debug::DebugScope;
use windlass::ir::interp::Val;
use windlass::ir::{
    Block, FunctionAttrs, FunctionBuilder, Linkage, Module, Opcode, ParamAttrs, Signature, Type, Value,
    Variable,
};

use self::accesses::{Array, Sharing};
use self::checks::Check;
use self::known::{Known, PerRun};
use self::shapes::Loop;
use super::{Poison, Program, Storage, source};
use crate::INPUTS;
use crate::choices::Choices;

/// Bodies for `@helper`, which is given the address of a byte and a number.
const HELPERS: [&str; 5] = [
    "{\n %y = mul %x, %x\n ret %y\n}",
    "{\n %held = load.i8 %p\n %y = sext.i32 %held\n ret %y\n}",
    "{\n %byte = trunc.i8 %x\n store %byte, %p\n ret %x\n}",
    "{\n %old = load.i32 @first\n %new = add %old, 1\n store %new, @first\n ret %old\n}",
    "{\n %bad = icmp eq %x, 5\n trap_if %bad, 2\n ret %x\n}",
];

/// What a failed check calls. It shows the index that it was given.
const FAIL: &str =
    "func local @fail(%index: i64) noreturn noinline {\n store %index, @second\n trap abort\n}\n";

/// What holds throughout a program.
#[derive(Clone, Copy)]
struct Style {
    sharing: Sharing,
    helper: Option<&'static str>,
    /// How it writes most bounds checks, if it has any.
    check: Option<Check>,
    /// Whether it checks most subscripts, as a safe language would.
    is_safe: bool,
    /// One in so many of the flags that could be set are.
    flag_odds: usize,
    must_progress: bool,
    debug_info: bool,
}

/// What a draft of `@f` has turned out to take and to give.
#[derive(Default)]
struct Interface {
    inputs: Vec<(Type, PerRun<i128>)>,
    results: Vec<(Type, Variable)>,
}

pub(super) fn generate(choices: &mut Choices<'_>) -> Program {
    let style = Style::draw(choices);
    let (poison, choices) = (if choices.one_in(4) { Poison::Harmless } else { Poison::None }, choices.fork());
    // Parameters are made up as they are needed, so the same decisions are taken twice: first to learn the signature.
    let draft = write(&mut Module::parse(&style.declarations()).unwrap(), style, choices, None);
    let mut module = Module::parse(&style.declarations()).unwrap();
    write(&mut module, style, choices, Some(&draft));
    let input = |run: usize| {
        draft.inputs.iter().map(|&(ty, all)| Val::scalar(ty, all[run] as u128 & ty.mask())).collect()
    };
    Program { module, poison, inputs: Some((0..INPUTS).map(input).collect()) }
}

/// Defines `@f`, or without a `draft` only goes through the motions.
fn write(module: &mut Module, style: Style, choices: Choices<'_>, draft: Option<&Interface>) -> Interface {
    let signature = draft.map_or(Signature::new([], []), |draft| style.signature(draft));
    let symbol = module.declare_function("f", &signature, Linkage::Local).unwrap();
    let scope = style.debug_info.then(|| source::describe_function(module, symbol));
    let mut b = module.define_function(symbol).unwrap();
    let (end, is_draft) = (b.block(), draft.is_none());
    let (interface, arrays, known, variables, loops) = Default::default();
    let mut generator =
        Generator { b, choices, style, scope, is_draft, interface, arrays, known, variables, loops, end };
    generator.function();
    if !is_draft {
        generator.b.finish().unwrap();
    }
    generator.interface
}

impl Style {
    fn draw(choices: &mut Choices<'_>) -> Self {
        let check = choices.one_in(2).then_some(choices.pick(&Check::ALL));
        Self {
            sharing: Sharing::draw(choices),
            helper: choices.one_in(5).then_some(choices.pick(&HELPERS)),
            check,
            is_safe: choices.one_in(2) && check.is_some(),
            flag_odds: choices.pick(&[usize::MAX, 2, 2, 2, 4]),
            must_progress: choices.one_in(2),
            debug_info: choices.one_in(6),
        }
    }

    fn declarations(self) -> String {
        let mut text = accesses::data();
        if let Some(body) = self.helper {
            text += &format!("func local @helper(%p: ptr, %x: i32) -> i32 {body}\n");
            text += &format!("func local @outlined(%p: ptr, %x: i32) -> i32 noinline {body}\n");
        }
        if self.check == Some(Check::Call) {
            text += FAIL;
        }
        text
    }

    fn signature(self, Interface { inputs, results }: &Interface) -> Signature {
        let mut signature =
            Signature::new(inputs.iter().map(|input| input.0), results.iter().map(|result| result.0));
        signature.attrs.set(FunctionAttrs::MUSTPROGRESS, self.must_progress);
        for param in signature.params.iter_mut().filter(|param| param.ty == Type::PTR) {
            param.facts.attrs.set(ParamAttrs::NOALIAS, self.sharing == Sharing::NoAlias);
        }
        signature
    }
}

struct Generator<'a, 't> {
    b: FunctionBuilder<'a>,
    choices: Choices<'t>,
    style: Style,
    scope: Option<DebugScope>,
    is_draft: bool,
    interface: Interface,
    arrays: Vec<Array>,
    /// Integers whose definitions dominate this point, the latest last.
    known: Vec<Known>,
    /// Those that any statement may change.
    variables: Vec<(Type, Variable)>,
    /// The loops round this point, the innermost last.
    loops: Vec<Loop>,
    /// The block that returns.
    end: Block,
}

impl Generator<'_, '_> {
    fn function(&mut self) {
        self.part(Self::make_arrays);
        for _ in 0..2 {
            let ty = self.int_type();
            let (variable, first) = (self.variable(ty, 1), self.invariant(ty));
            self.b.set(variable, first);
            self.variables.push((ty, variable));
        }
        self.part(Self::counted_loop);
        for _ in 0..self.choices.pick(&[0, 0, 0, 1, 1, 2]) {
            self.part(Self::counted_loop);
        }
        if self.choices.one_in(10) {
            self.part(Self::reloading_loop);
        }
        self.b.jump(self.end, &[]);
        self.b.switch_to(self.end);
        self.part(Self::show_local_array);
        let results: Vec<_> = self.interface.results.iter().map(|result| self.b.get(result.1)).collect();
        self.b.ret(&results);
    }

    /// A new parameter. For a pointer, the numbers are offsets into `@shared`.
    fn parameter(&mut self, ty: Type, numbers: PerRun<i128>) -> Value {
        let index = self.interface.inputs.len();
        self.interface.inputs.push((ty, numbers));
        if self.is_draft { self.b.poison(ty) } else { self.b.param(index) }
    }

    /// A new variable, which `@f` returns with these odds.
    fn variable(&mut self, ty: Type, odds: usize) -> Variable {
        let variable = self.b.variable(ty);
        source::describe_variable(
            &mut self.b,
            self.scope,
            variable.as_u32() as usize,
            ty,
            Storage::Variable(variable),
        );
        if self.choices.one_in(odds) && ty != Type::PTR {
            self.interface.results.push((ty, variable));
        }
        variable
    }

    fn int_type(&mut self) -> Type {
        let odd = self.choices.pick(&[7, 4, 5, 6, 12, 24, 33, 63, 128]);
        Type::int(self.choices.pick(&[32, 64, 8, 16, 32, 64, 8, odd])).unwrap()
    }

    /// An instruction with any flags.
    fn promising(&mut self, op: Opcode, ty: Option<Type>, operands: &[Value]) -> Value {
        let flags = self.choices.flags(op, self.style.flag_odds) - super::PERMISSIONS;
        self.b.promise(flags).instruction(op, ty, operands, 0)
    }

    fn binary(&mut self, op: Opcode, a: Value, b: Value) -> Value {
        self.promising(op, None, &[a, b])
    }

    /// Makes something that shrinking can drop as a whole.
    fn part<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        let fork = self.choices.fork();
        source::next_line(&mut self.b, self.scope);
        let resume = std::mem::replace(&mut self.choices, fork);
        let made = make(self);
        self.choices = resume;
        made
    }

    /// Makes code that doesn't dominate what follows it.
    fn scoped(&mut self, make: impl FnOnce(&mut Self)) {
        let outer = self.known.len();
        self.part(make);
        self.known.truncate(outer);
    }
}
