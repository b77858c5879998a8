//! Kernels for the vectorisers: one loop over arrays, or one run of like statements.
//!
//! A kernel is written as text, with its variables in stack slots. Its parameters have names that say what they are,
//! and exist once they are used. So the same decisions can be taken again for each lane of a [group](statements), and
//! give like code. Every run is defined, and nothing that one shows depends on the order of a reduction or on the bits
//! of a NaN.

mod accesses;
mod inputs;
mod reductions;
mod statements;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use windlass::ir::Type;

use self::accesses::{Array, Reach};
use crate::case::Case;
use crate::choices::Choices;

/// What a line starts with if it is only there to find which bytes a run touches.
const PROBE: &str = ";probe ";

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// `for (i = first; i < n; i += step)`, with this comparison.
    Up { first: u32, step: u32, test: &'static str },
    /// `for (i = n - 1; i >= 0; i--)`
    Down,
    /// There is no loop, and `i` is below 4.
    Straight,
}

#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    NoAlias,
    /// Arrays of one type may overlap by whole elements.
    Elements,
    /// Arrays of integers may also overlap by any number of bytes, and no access is said to be aligned.
    Bytes,
}

/// What holds throughout a kernel.
#[derive(Clone, Copy)]
struct Style {
    shape: Shape,
    /// `n`, unless that is a parameter.
    count: Option<u32>,
    counter: Type,
    /// Those of its arrays and values.
    types: [Type; 3],
    sharing: Sharing,
    /// Whether subscripts are `nsw` and addresses `inbounds`.
    promises: bool,
    is_reversed: bool,
    steps_pointers: bool,
    /// One in so many decisions goes a way that vectorisers find hard.
    odds: usize,
}

/// What the runs give a scalar parameter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Any,
    Count,
    /// About as much as the count, or less.
    Limit,
    Stride,
}

/// A lane of a group of like statements.
#[derive(Clone, Copy)]
struct Lane {
    index: u32,
    count: u32,
}

struct Kernel<'t> {
    choices: Choices<'t>,
    style: Style,
    arrays: BTreeMap<Array, Reach>,
    /// Those that have a pointer which steps through them.
    cursors: BTreeSet<Array>,
    scalars: BTreeMap<String, (Type, Role)>,
    /// The slots whose values it returns.
    results: Vec<(Type, String)>,
    prologue: String,
    body: String,
    names: usize,
    /// Values whose definitions dominate this point.
    known: Vec<(Type, String)>,
    lane: Option<Lane>,
}

pub fn generate(choices: &mut Choices<'_>) -> Case {
    let style = Style::draw(&mut choices.fork());
    let (arrays, cursors, scalars, results, prologue, body, names, known, lane) = Default::default();
    let mut kernel = Kernel {
        choices: choices.fork(),
        style,
        arrays,
        cursors,
        scalars,
        results,
        prologue,
        body,
        names,
        known,
        lane,
    };
    if style.count.is_none() {
        kernel.scalar("n", style.counter, Role::Count);
    }
    for _ in 0..kernel.choices.pick(&[1, 1, 1, 1, 1, 2, 2, 3]) {
        kernel
            .part(|kernel| if style.shape == Shape::Straight { kernel.group() } else { kernel.statement(2) });
    }
    inputs::case(&kernel, choices)
}

impl Style {
    fn draw(choices: &mut Choices<'_>) -> Self {
        let up = |first, step, test| Shape::Up { first, step, test };
        let rare = choices.pick(&[up(1, 1, "slt"), up(3, 1, "sle"), up(0, 2, "slt"), Shape::Down]);
        let usual = up(0, 1, choices.pick(&["slt", "slt", "ult", "ne"]));
        let any = |choices: &mut Choices<'_>| {
            choices.pick(&[
                Type::I32,
                Type::I8,
                Type::I16,
                Type::F32,
                Type::I32,
                Type::I8,
                Type::I16,
                Type::I64,
                Type::F64,
            ])
        };
        let first = any(choices);
        let second = if choices.one_in(2) { any(choices) } else { first };
        Self {
            shape: choices.pick(&[usual, usual, usual, usual, rare, Shape::Straight]),
            count: choices.one_in(6).then_some(inputs::count(choices)),
            counter: choices.pick(&[Type::I64, Type::I32, Type::I64, Type::I32, Type::I32, Type::I16]),
            types: [first, second, if choices.one_in(3) { any(choices) } else { first }],
            sharing: choices.pick(&[Sharing::NoAlias, Sharing::Elements, Sharing::Bytes]),
            promises: !choices.one_in(6),
            is_reversed: choices.one_in(8),
            steps_pointers: choices.one_in(8),
            odds: choices.pick(&[100, 100, 30, 12, 5]),
        }
    }

    fn nsw(self) -> &'static str {
        if self.promises { "nsw" } else { "" }
    }
}

impl<'t> Kernel<'t> {
    fn text(&self) -> String {
        let noalias = if self.style.sharing == Sharing::NoAlias { " noalias" } else { "" };
        let pointers = self.arrays.keys().map(|array| format!("%{array}: ptr{noalias}"));
        let params: Vec<_> =
            pointers.chain(self.scalars.iter().map(|(name, (ty, _))| format!("{name}: {ty}"))).collect();
        let types: Vec<_> = self.results.iter().map(|result| result.0.to_string()).collect();
        let arrow = if types.is_empty() { String::new() } else { format!("-> ({})", types.join(", ")) };
        let count = self.style.count.map_or_default(|count| format!("%n = {} {count}\n", self.style.counter));
        let loads: String =
            self.results.iter().map(|(ty, slot)| format!("{slot}_last = load.{ty} {slot}\n")).collect();
        let results: Vec<_> = self.results.iter().map(|(_, slot)| format!("{slot}_last")).collect();
        format!(
            "func local retained @f({}) {arrow} noinline {{\n{count}{}{}done:\n{loads}ret {}\n}}\n",
            params.join(", "),
            self.prologue,
            self.control(),
            results.join(", ")
        )
    }

    /// The body, in its loop if it has one.
    fn control(&self) -> String {
        let (ty, nsw, body) = (self.style.counter, self.style.nsw(), &self.body);
        let (first, step, test) = match self.style.shape {
            Shape::Up { first, step, test } => {
                (format!("{ty} {first}"), step as i32, format!("{test} %i, %n"))
            }
            Shape::Down => (format!("sub {nsw} %n, 1"), -1, "sge %i, 0".to_owned()),
            Shape::Straight => return format!("%i = and %n, 3\n{body}jump done\n"),
        };
        let steps: String = self.cursors.iter().map(|array| array.step()).collect();
        format!(
            "%first = {first}\njump loop(%first)\nloop(%i: {ty}):\n%more = icmp {test}\nbr %more, body, done\n\
             body:\n{body}{steps}%next = add {nsw} %i, {step}\njump loop(%next)\n"
        )
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn line(&mut self, line: String) {
        self.body += &(line + "\n");
    }

    /// Adds an instruction, and gives the name of its value.
    fn emit(&mut self, instruction: String) -> String {
        let name = self.name("%v");
        self.line(format!("{name} = {instruction}"));
        name
    }

    fn scalar(&mut self, name: &str, ty: Type, role: Role) -> String {
        let name = format!("%{name}");
        self.scalars.insert(name.clone(), (ty, role));
        name
    }

    /// The slot of a new variable.
    fn variable(&mut self, ty: Type, first: &str, is_result: bool) -> String {
        let slot = self.name("%variable");
        self.prologue += &format!("{slot} = slot 8, align 8\nstore {first}, {slot}\n");
        self.results.extend(is_result.then(|| (ty, slot.clone())));
        slot
    }

    fn any_type(&mut self) -> Type {
        self.choices.pick(&self.style.types)
    }

    fn int_type(&mut self) -> Type {
        Some(self.any_type()).filter(|ty| ty.is_int()).unwrap_or(Type::I32)
    }

    fn is_hard(&mut self) -> bool {
        self.choices.one_in(self.style.odds)
    }

    /// Makes something that shrinking can drop as a whole.
    fn part<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        let fork = self.choices.fork();
        self.deciding_by(fork, make)
    }

    fn deciding_by<T>(&mut self, choices: Choices<'t>, make: impl FnOnce(&mut Self) -> T) -> T {
        let resume = std::mem::replace(&mut self.choices, choices);
        let made = make(self);
        self.choices = resume;
        made
    }
}
