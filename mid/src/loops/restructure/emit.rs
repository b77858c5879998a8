//! Writes [code](super::scan) out as blocks, between a nest's preheader and its exit.
//!
//! Later passes won't know that the arrays are apart. So a [kernel](super::kernel)'s private cells are kept in registers
//! here: through an iteration, and through the whole loop if they don't move with it.

use std::collections::BTreeMap;

use windlass_ir::{Block, Edge, Flags, Function, Inst, IntCond, Opcode, Origin, StackSlot, Type, Value};

use super::Restructure;
use super::kernel::{Cell, Kernel};
use super::model::{Base, Element, Model, Term};
use super::scan::{Code, Loop};
use crate::integer_sets::{Form, Set, Variable};
use crate::loops::Shape;
use crate::loops::editor::Editor;
use crate::scev::Sign;

/// How much likelier a check is to pass than to fail. The nest as it was stays warm enough to be optimised.
const ODDS: u32 = 8;

struct Emitter<'e, 'a> {
    editor: &'e mut Editor<'a>,
    model: &'e Model,
    /// The block that is being written, which has no instructions until it ends.
    block: Block,
    values: BTreeMap<Variable, Value>,
    lengths: Vec<Vec<Value>>,
    /// The origin of the nest's entry. What it says of the source's variables is all that stays true.
    origin: Origin,
}

pub(super) fn emit(editor: &mut Editor<'_>, shape: &Shape, plan: &Restructure) {
    let model = &plan.model;

    // Others may come from what an earlier loop has shown, and needn't have values once that is restructured.
    let parameters = model.parameters.iter().enumerate().filter(|it| model.uses(Variable::Parameter(it.0)));
    let values =
        parameters.map(|(index, sum)| (Variable::Parameter(index), editor.integer(sum, Type::I64))).collect();
    let mut rows = |lengths: &[_]| lengths.iter().map(|length| editor.integer(length, Type::I64)).collect();
    let lengths = model.arrays.iter().map(|array| rows(&array.lengths)).collect();
    let (passes, block) = (plan.checks.emit(editor, model), editor.function.add_block());
    let origin = editor.function.origin(editor.function.terminator(shape.preheader));
    let edges = [editor.edge(block, &[], ODDS), Edge { weight: 1, ..*editor.function.edge(shape.entry) }];
    editor.branch(shape.preheader, passes, edges);
    let mut emitter = Emitter { editor, model, block, values, lengths, origin };
    emitter.all(&plan.code);
    emitter.jump(shape.exits[0].to, &[]);
}

/// Gives a nest's scratch arrays their slots. No two nests run at once, so it takes those of earlier ones where it can.
pub(super) fn place_scratch(function: &mut Function, model: &mut Model, slots: &mut Vec<(u32, Value)>) {
    let mut unused = slots.clone();
    for array in &mut model.arrays {
        if let Base::Scratch(size) = array.base {
            let known = unused.extract_if(.., |slot| slot.0 == size).next();
            let (_, address) = known.unwrap_or_else(|| {
                let slot = function.slots.add(StackSlot { size, align: 16 });
                *slots.push_mut((size, function.slot_addr(slot)))
            });
            array.base = Base::Value(address);
        }
    }
}

impl Emitter<'_, '_> {
    fn end(&mut self, terminator: Inst, edges: &[Edge]) {
        self.editor.emit(terminator);
        self.editor.place(self.block, 0);
        self.editor.function.set_edges(self.block, edges);
        for value in self.editor.function.insts(self.block).to_vec() {
            if self.editor.function.origin(value) == Origin::default() {
                self.editor.function.set_origin(value, self.origin);
            }
        }
    }

    fn jump(&mut self, target: Block, args: &[Value]) {
        let edge = self.editor.edge(target, args, 0);
        self.end(Inst::new(Opcode::Jump, Type::VOID, &[]), &[edge]);
    }

    /// Goes on in a new block if a condition holds, and else at another.
    fn unless(&mut self, cond: Value, otherwise: Block) {
        let then = self.editor.function.add_block();
        let edges = [self.editor.edge(then, &[], ODDS), self.editor.edge(otherwise, &[], 1)];
        self.end(Inst::new(Opcode::Br, Type::VOID, &[cond]), &edges);
        self.block = then;
    }

    fn all(&mut self, codes: &[Code]) {
        for code in codes {
            match code {
                Code::Loop(this, body) => self.repeat(this, body),
                Code::If { within, unless, then, otherwise } => {
                    let cond = unless.iter().fold(self.holds(within), |cond, set| {
                        let holds = self.holds(set);
                        let fails = self.editor.with_number(Opcode::Xor, holds, 1);
                        self.editor.binary(Opcode::And, cond, fails)
                    });
                    let [other, join] = [(); 2].map(|()| self.editor.function.add_block());
                    self.unless(cond, other);
                    for (codes, next) in [(then, other), (otherwise, join)] {
                        self.all(codes);
                        self.jump(join, &[]);
                        self.block = next;
                    }
                }
                Code::Let(variable, other) => _ = self.values.insert(*variable, self.values[other]),
                Code::Run(kernel) => self.run(kernel, &mut vec![None; kernel.cells.len()], &[]),
            }
        }
    }

    fn repeat(&mut self, this: &Loop, body: &[Code]) {
        let (first, last) = (self.bound(this, 0), self.bound(this, 1));
        let end = self.arithmetic(Opcode::Add, last, 1, Flags::NSW);
        let (runs, [header, exit, after]) = (
            self.editor.compare(IntCond::Slt, first, end),
            [(); 3].map(|()| self.editor.function.add_block()),
        );
        self.unless(runs, after);
        let kernel = if let [Code::Run(kernel)] = body { Some(kernel) } else { None };
        let cells = kernel.map_or_default(|kernel| &kernel.cells[..]);
        let is_held =
            |&index: &usize| cells[index].is_private && !cells[index].element.moves_with(this.variable);
        let (held, mut contents): (Vec<_>, _) =
            ((0..cells.len()).filter(is_held).collect(), vec![None; cells.len()]);
        let (mut args, counter) = (vec![first], self.editor.add_param(header, Type::I64));
        for &index in held.iter().filter(|&&index| cells[index].is_loaded) {
            let (cell, loaded) = (&cells[index], self.load(&cells[index]));
            args.extend(cell.is_stored.then_some(loaded));
            contents[index] =
                Some(if cell.is_stored { self.editor.add_param(header, cell.element.ty) } else { loaded });
        }
        self.jump(header, &args);
        self.block = header;
        self.values.insert(this.variable, counter);
        match kernel {
            Some(kernel) => self.run(kernel, &mut contents, &held),
            None => self.all(body),
        }
        let stored = || {
            held.iter()
                .filter_map(|&index| Some((&cells[index], contents[index]?)))
                .filter(|it| it.0.is_stored)
        };
        let next = self.arithmetic(Opcode::Add, counter, this.step, Flags::NSW);
        let args: Vec<_> =
            [next].into_iter().chain(stored().filter(|it| it.0.is_loaded).map(|it| it.1)).collect();
        let (goes_on, latch) = (self.editor.compare(IntCond::Slt, next, end), self.block);
        let edges = [self.editor.edge(header, &args, 0), self.editor.edge(exit, &[], 0)];
        self.end(Inst::new(Opcode::Br, Type::VOID, &[goes_on]), &edges);
        if this.is_brief {
            self.editor.mark_brief(latch, header);
        }
        self.block = exit;
        stored().for_each(|(cell, value)| self.store(cell, value));
        self.jump(after, &[]);
        self.block = after;
    }

    /// One iteration. `contents` has what is in registers, and the cells that are `held` are for the caller to store.
    fn run(&mut self, kernel: &Kernel, contents: &mut [Option<Value>], held: &[usize]) {
        let statement = &self.model.statements[kernel.statement];
        for copy in &kernel.copies {
            let counters: Vec<_> =
                copy.counters.iter().map(|form| self.integer(form, Flags::empty())).collect();
            self.values.extend(
                counters.into_iter().enumerate().map(|(level, value)| (Variable::First(level), value)),
            );
            let mut terms = vec![None; statement.terms.len()];
            for (access, &index) in statement.accesses.iter().zip(&copy.cells) {
                let cell = &kernel.cells[index];
                let value = match (access.writes, contents[index]) {
                    (true, _) => self.term(&statement.terms, access.term, &mut terms),
                    (false, content) => content.unwrap_or_else(|| self.load(cell)),
                };
                terms[access.term] = Some(value);
                if cell.is_private {
                    contents[index] = Some(value);
                } else if access.writes {
                    self.store(cell, value);
                }
            }
        }
        for (index, cell) in
            kernel.cells.iter().enumerate().filter(|it| it.1.is_stored && !held.contains(&it.0))
        {
            contents[index].into_iter().for_each(|value| self.store(cell, value));
        }
    }

    fn term(&mut self, terms: &[Term], index: usize, known: &mut [Option<Value>]) -> Value {
        let value = known[index].unwrap_or_else(|| match &terms[index] {
            Term::Outer(value) => *value,
            Term::Affine(form, ty) => {
                let wide = self.integer(form, Flags::empty());
                self.editor.resize(wide, *ty, Sign::Signed)
            }
            Term::Loaded => unreachable!("a load comes before the stores that need it"),
            Term::Computed(inst, operands, origin) => {
                let mut inst = *inst;
                for (arg, &operand) in inst.args_mut().iter_mut().zip(operands) {
                    *arg = self.term(terms, operand, known);
                }
                self.emit_from(inst, *origin)
            }
        });
        *known[index].insert(value)
    }

    fn emit_from(&mut self, inst: Inst, origin: Origin) -> Value {
        let value = self.editor.emit(inst);
        self.editor.function.set_origin(value, Origin { binding: self.origin.binding, ..origin });
        value
    }

    fn load(&mut self, cell: &Cell) -> Value {
        let address = self.address(&cell.element);
        self.emit_from(Inst::new(Opcode::Load, cell.element.ty, &[address]).with_imm(cell.mem), cell.origin)
    }

    fn store(&mut self, cell: &Cell, value: Value) {
        let address = self.address(&cell.element);
        self.emit_from(
            Inst::new(Opcode::Store, Type::VOID, &[value, address]).with_imm(cell.mem),
            cell.origin,
        );
    }

    /// Each subscript's constant is added apart, so that neighbours share the rest.
    fn address(&mut self, element: &Element) -> Value {
        let Base::Value(mut address) = self.model.arrays[element.array].base else {
            unreachable!("scratch has been placed")
        };
        let mut constant = self.editor.constant(Type::I64, 0);
        for (index, subscript) in element.subscripts.iter().enumerate() {
            let varying = self.integer(&(subscript.clone() - subscript.constant), Flags::empty());
            let [varying, fixed] =
                [varying, self.editor.constant(Type::I64, subscript.constant)].map(|value| {
                    let lengths = self.lengths[element.array][index..].iter();
                    lengths.fold(value, |value, &length| self.editor.binary(Opcode::Mul, value, length))
                });
            address = self.editor.binary(Opcode::Ptradd, address, varying);
            constant = self.editor.binary(Opcode::Add, constant, fixed);
        }
        self.editor.binary(Opcode::Ptradd, address, constant)
    }

    fn arithmetic(&mut self, op: Opcode, value: Value, number: i128, flags: Flags) -> Value {
        let number = self.editor.constant(Type::I64, number);
        self.editor.emit(Inst::new(op, Type::I64, &[value, number]).with_flags(flags))
    }

    fn integer(&mut self, form: &Form, flags: Flags) -> Value {
        let mut total = None;
        for &(variable, coefficient) in form.terms() {
            let value = self.values[&variable];
            let part = if coefficient == 1 {
                value
            } else {
                self.arithmetic(Opcode::Mul, value, coefficient, flags)
            };
            let add =
                |total| self.editor.emit(Inst::new(Opcode::Add, Type::I64, &[total, part]).with_flags(flags));
            total = Some(total.map_or(part, add));
        }
        match total {
            Some(total) if form.constant == 0 => total,
            Some(total) => self.arithmetic(Opcode::Add, total, form.constant, flags),
            None => self.editor.constant(Type::I64, form.constant),
        }
    }

    fn holds(&mut self, set: &Set) -> Value {
        let (zero, always) = (self.editor.constant(Type::I64, 0), self.editor.constant(Type::I1, 1));
        set.constraints().iter().fold(always, |all, form| {
            let value = self.integer(form, Flags::NSW);
            let holds = self.editor.compare(IntCond::Sge, value, zero);
            self.editor.binary(Opcode::And, all, holds)
        })
    }

    /// A loop's first value, for side 0, or the greatest that it may have.
    fn bound(&mut self, this: &Loop, side: usize) -> Value {
        let [tighter, looser] =
            if side == 0 { [Opcode::Smax, Opcode::Smin] } else { [Opcode::Smin, Opcode::Smax] };
        let mut tightest = |way: &Vec<Form>| {
            let limits: Vec<_> = way.iter().map(|form| self.limit(form, this.variable)).collect();
            limits.into_iter().reduce(|a, b| self.editor.binary(tighter, a, b))
        };
        let ways: Vec<_> = this.bounds[side].iter().filter_map(&mut tightest).collect();
        ways.into_iter().reduce(|a, b| self.editor.binary(looser, a, b)).expect("a loop has bounds")
    }

    /// The last value of a variable before a form turns negative.
    fn limit(&mut self, form: &Form, variable: Variable) -> Value {
        let coefficient = form.coefficient(variable);
        let rest = form.clone().plus(-coefficient, &variable.into()).expect("it only drops a term");
        let dividend =
            self.integer(&if coefficient > 0 { -&rest + (coefficient - 1) } else { rest }, Flags::NSW);
        match coefficient.unsigned_abs() {
            1 => dividend,
            divisor if divisor.is_power_of_two() => {
                self.editor.with_number(Opcode::Ashr, dividend, divisor.ilog2().into())
            }
            // The complement of a negative number isn't negative, and its quotient's complement is rounded down.
            _ => {
                let sign = self.editor.with_number(Opcode::Ashr, dividend, 63);
                let magnitude = self.editor.binary(Opcode::Xor, dividend, sign);
                let quotient = self.arithmetic(Opcode::Udiv, magnitude, coefficient.abs(), Flags::NOTRAP);
                self.editor.binary(Opcode::Xor, quotient, sign)
            }
        }
    }
}
