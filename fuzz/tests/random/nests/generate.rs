//! Affine loop nests, for the passes that restructure them.
//!
//! A nest is written as a C front end would, with its variables in stack slots. Its counters stay from 0 to
//! [`MAX_SIZE`], so every subscript is within its buffer, though not always within its row.

use windlass::ir::interp::Val;
use windlass::ir::{Module, Type};

use crate::case::{Buffer, Case};
use crate::choices::Choices;
use crate::native;

const MAX_SIZE: usize = 14;
/// The length of a row that holds any subscript.
const ROW: usize = 2 * MAX_SIZE + 5;
const ARRAYS: [&str; 3] = ["%a", "%b", "%c"];

struct Nest<'t> {
    choices: Choices<'t>,
    element: Type,
    counter: Type,
    /// The length of a row, and the two sizes: each a parameter or a number.
    row: String,
    sizes: [String; 2],
    /// The counters of the loops around this point, and the elements that have been used within them.
    counters: Vec<String>,
    known: Vec<String>,
    slots: String,
    body: String,
    names: usize,
}

impl Nest<'_> {
    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn emit(&mut self, instruction: String) -> String {
        let name = self.name("%v");
        self.body += &format!("{name} = {instruction}\n");
        name
    }

    fn number(&mut self, number: usize) -> String {
        self.emit(format!("{} {number}", self.counter))
    }

    fn size(&mut self) -> String {
        self.sizes[self.choices.below(2)].clone()
    }

    /// A counter if there is one, and more often an inner one.
    fn any_counter(&mut self) -> String {
        match self.counters.len() {
            0 => self.number(0),
            count => self.counters[count - 1 - self.choices.below(count)].clone(),
        }
    }

    fn subscript(&mut self) -> String {
        let (first, second) = (self.any_counter(), self.any_counter());
        let varying = match self.choices.below(16) {
            13 => self.emit(format!("add nsw {first}, {second}")),
            14 => self.emit(format!("sub nsw {} {MAX_SIZE}, {first}", self.counter)),
            15 => self.number(1),
            _ => first,
        };
        self.shifted(&varying)
    }

    fn shifted(&mut self, value: &str) -> String {
        let shift = self.choices.pick(&[2, 2, 2, 2, 2, 1, 3, 0]);
        self.emit(format!("add nsw {value}, {shift}"))
    }

    fn address(&mut self, array: usize) -> String {
        let (row, column) = (self.subscript(), self.subscript());
        self.address_at(array, &row, &column)
    }

    fn address_at(&mut self, array: usize, row: &str, column: &str) -> String {
        let start = self.emit(format!("mul nsw {row}, {}", self.row));
        let index = self.emit(format!("add nsw {start}, {column}"));
        let wide = if self.counter == Type::I64 { index } else { self.emit(format!("sext.i64 {index}")) };
        let offset = self.emit(format!("mul nsw {wide}, {}", self.element.bytes()));
        self.emit(format!("ptradd inbounds {}, {offset}", ARRAYS[array]))
    }

    fn combine(&mut self, a: &str, b: &str) -> String {
        let ops = if self.element.is_float() { ["fadd", "fsub", "fmul"] } else { ["add", "sub", "xor"] };
        let op = self.choices.pick(&ops);
        let mixed = self.emit(format!("{op} {a}, {b}"));
        self.emit(if self.element.is_float() {
            format!("fmul {mixed}, 0.75")
        } else {
            format!("mul {mixed}, 5")
        })
    }

    fn operand(&mut self) -> String {
        match self.choices.below(12) {
            10 if !self.known.is_empty() => self.known[self.choices.below(self.known.len())].clone(),
            11 if self.element.is_float() || self.element == self.counter => {
                let counter = self.any_counter();
                if self.element.is_float() {
                    self.emit(format!("sitofp.{} {counter}", self.element))
                } else {
                    counter
                }
            }
            _ => {
                let array = self.choices.pick(&[2, 2, 1, 1, 0]);
                let address = self.address(array);
                let loaded = self.emit(format!("load.{} {address}", self.element));
                self.known.push_mut(loaded).clone()
            }
        }
    }

    /// Combines what is at an address with more, or else replaces it.
    fn update(&mut self, address: &str, keeps: bool) {
        let mut value =
            if keeps { self.emit(format!("load.{} {address}", self.element)) } else { self.operand() };
        // Without a factor after each step, an integer's updates make a reduction, or nearly one.
        let is_plain = keeps && !self.element.is_float() && self.choices.one_in(2);
        for _ in 0..self.choices.pick(&[1, 1, 2]) {
            let (other, op) = (self.operand(), self.choices.pick(&["add", "add", "sub", "xor", "smax"]));
            value = if is_plain {
                self.emit(format!("{op} {value}, {other}"))
            } else {
                self.combine(&value, &other)
            };
        }
        self.body += &format!("store {value}, {address}\n");
        self.known.push(value);
    }

    fn assignment(&mut self) {
        let (array, keeps) = (self.choices.pick(&[0, 0, 1]), self.choices.one_in(2));
        let address = self.address(array);
        self.update(&address, keeps);
    }

    fn slot(&mut self) -> String {
        let name = self.name("%s");
        self.slots += &format!("{name} = slot 8, align 8\n");
        name
    }

    /// An update from an element of the same row, which the innermost loop may come to.
    fn pivot(&mut self) {
        let (row, inner) = (self.subscript(), self.counters.last().unwrap().clone());
        let [address, other] = [inner, self.counters[0].clone()].map(|counter| {
            let column = self.shifted(&counter);
            self.address_at(0, &row, &column)
        });
        let [own, other] = [&address, &other].map(|it| self.emit(format!("load.{} {it}", self.element)));
        let value = self.combine(&own, &other);
        self.body += &format!("store {value}, {address}\n");
    }

    /// A total of a loop, in a variable or in an element that other iterations may use too. It is then stored, added
    /// to an element, or used in another loop.
    fn total(&mut self) {
        let slot = if self.choices.one_in(4) {
            let inner = self.counters.pop().unwrap();
            let address = self.address(1);
            self.counters.push(inner);
            address
        } else {
            self.slot()
        };
        let first = self.operand();
        self.body += &format!("store {first}, {slot}\n");
        self.repeat(&|nest| nest.update(&slot, true));
        let mut total = self.emit(format!("load.{} {slot}", self.element));
        if self.choices.one_in(2) {
            let other = self.operand();
            total = self.combine(&total, &other);
        }
        if self.choices.one_in(5) {
            return self.repeat(&|nest| {
                let (other, address) = (nest.operand(), nest.address(0));
                let value = nest.combine(&other, &total);
                nest.body += &format!("store {value}, {address}\n");
            });
        }
        let address = self.address(0);
        if self.choices.one_in(3) {
            let old = self.emit(format!("load.{} {address}", self.element));
            total = self.combine(&old, &total);
        }
        self.body += &format!("store {total}, {address}\n");
    }

    fn repeat(&mut self, body: &dyn Fn(&mut Self)) {
        let (low, size) = (self.choices.pick(&[0, 0, 1]), self.size());
        let (mut first, mut end) = (self.number(low), size);
        match self.choices.below(8) {
            6 => first = self.any_counter(),
            7 if !self.counters.is_empty() => end = self.any_counter(),
            _ => {}
        }
        let (label, counter, known) = (self.name("loop"), self.name("%i"), self.known.len());
        let (start, test, step) = match self.choices.below(12) {
            10 => (self.emit(format!("sub nsw {end}, 1")), format!("sge {counter}, {first}"), -1),
            11 => (first, format!("slt {counter}, {end}"), 2),
            _ => (first, format!("slt {counter}, {end}"), 1),
        };
        self.body += &format!("jump {label}({start})\n{label}({counter}: {}):\n", self.counter);
        let more = self.emit(format!("icmp {test}"));
        self.body += &format!("br {more}, {label}_body, {label}_done\n{label}_body:\n");
        self.counters.push(counter.clone());
        body(self);
        self.counters.pop();
        self.known.truncate(known);
        let next = self.emit(format!("add nsw {counter}, {step}"));
        self.body += &format!("jump {label}({next})\n{label}_done:\n");
    }

    fn conditional(&mut self) {
        let (a, b, cond) =
            (self.any_counter(), self.any_counter(), self.choices.pick(&["slt", "sge", "eq", "ne"]));
        let b = if a == b { self.number(2) } else { b };
        let (holds, label, known) =
            (self.emit(format!("icmp {cond} {a}, {b}")), self.name("then"), self.known.len());
        self.body += &format!("br {holds}, {label}, {label}_done\n{label}:\n");
        self.assignment();
        self.known.truncate(known);
        self.body += &format!("jump {label}_done\n{label}_done:\n");
    }

    /// Some statements, with loops of up to so many levels.
    fn block(&mut self, levels: usize) {
        let count = self.choices.pick(&[1, 1, 2]);
        let deepest = self.choices.below(count);
        for index in 0..count {
            match self.choices.below(8) {
                6 | 7 if levels == 1 && !self.counters.is_empty() => self.total(),
                kind if levels > 0 && (index == deepest || kind < 4 || self.counters.is_empty()) => {
                    self.repeat(&|nest| nest.block(levels - 1));
                }
                5 => self.conditional(),
                4 if self.counters.len() > 1 && self.choices.one_in(2) => self.pivot(),
                _ => self.assignment(),
            }
        }
    }
}

pub fn generate(choices: &mut Choices<'_>) -> Case {
    let (element, counter) =
        (choices.pick(&[Type::I32, Type::F32, Type::F64, Type::I16]), choices.pick(&[Type::I32, Type::I64]));
    let (levels, may_alias) = (choices.pick(&[2, 2, 3]), choices.one_in(3));
    let (row, sizes) = ("%row".to_owned(), ["%first", "%second"].map(str::to_owned));
    let (counters, known, slots, body, names) = Default::default();
    let mut nest =
        Nest { choices: choices.fork(), element, counter, row, sizes, counters, known, slots, body, names };
    for (name, param, number) in
        [("%row", "%w", ROW), ("%first", "%n", MAX_SIZE), ("%second", "%m", 1 + choices.below(MAX_SIZE))]
    {
        let is_fixed = choices.one_in(if param == "%w" { 2 } else { 5 });
        nest.body += &if is_fixed {
            format!("{name} = {counter} {number}\n")
        } else {
            format!("{name} = add {param}, 0\n")
        };
    }
    nest.block(levels);
    let arrays =
        ARRAYS.map(|array| format!("{array}: ptr{}", if may_alias { "" } else { " noalias" })).join(", ");
    let text = format!(
        "func local retained @f({arrays}, %n: {counter}, %m: {counter}, %w: {counter}) noinline {{\n{}{}ret\n}}\n",
        nest.slots, nest.body
    );
    let mut module = Module::parse(&text).unwrap_or_else(|error| panic!("{error} in\n{text}"));
    native::add_entry(&mut module);
    // The first run is long enough for `restructure`'s own code to be taken.
    let runs = (0..5).map(|run| {
        let sizes = [(); 2].map(|()| if run == 0 { MAX_SIZE - choices.below(2) } else { choices.below(9) });
        let row = if run > 0 && choices.one_in(4) { choices.below(12) } else { ROW };
        let (mut input, buffers) = memory(element, may_alias && run > 0 && choices.one_in(2), choices);
        input.extend([sizes[0], sizes[1], row].map(|number| Val::scalar(counter, number as u128)));
        (input, buffers)
    });
    let case = Case::with_buffers(module, runs.collect());
    assert!(case.runs.len() >= 4, "only the first run may be too long, in\n{text}");
    case
}

/// The three pointers, and what they point into.
fn memory(ty: Type, is_shared: bool, choices: &mut Choices<'_>) -> (Vec<Val>, Vec<Buffer>) {
    let (size, mut state) = (ty.bytes() as usize, choices.below(1 << 20) as u64);
    let mut element = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        let small = (state >> 56) as f32 / 64.0 - 2.0;
        let bits = match ty {
            Type::F32 => small.to_bits().into(),
            Type::F64 => f64::from(small).to_bits(),
            _ => state >> 32,
        };
        bits.to_le_bytes().into_iter().take(size)
    };
    let mut buffer =
        |pointers, rows| Buffer { ty, bytes: (0..rows * ROW).flat_map(|_| element()).collect(), pointers };
    let offsets =
        [(); 3].map(|()| if is_shared { size * choices.pick(&[0, 1, ROW, 3 * ROW + 1, 8 * ROW]) } else { 0 });
    let buffers = if is_shared {
        vec![buffer(vec![0, 1, 2], ROW + 8)]
    } else {
        (0..3).map(|it| buffer(vec![it], ROW)).collect()
    };
    (offsets.map(|offset| Val::scalar(Type::PTR, offset as u128)).into(), buffers)
}
