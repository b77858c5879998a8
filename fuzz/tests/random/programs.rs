//! Random functions with any control flow, variables, stack slots, calls and pointers that alias.
//!
//! Every backward edge spends from a counter, so they all end. Statements often replay an earlier
//! stretch of the tape, which gives the repeated loads and conditions that the passes look for.

use windlass::ir::{
    AliasClass, Block, Flags, FunctionBuilder, IntCond, Linkage, Mem, Module, Opcode, Signature, TrapCode,
    Type, Value, Variable,
};

use crate::choices::Choices;

const SUPPORT: &str = r#"
class !root
class !first in !root
class !second in !root
data local @shared writable = ["0123456789abcdefghijklmnopqrstuv"]
data local @first writable = ["ABCDEFGHIJKLMNOPQRSTUVWXYZ012345"]
data local @second writable = [zeros 32]
data local @table = ["\ff\00\80\01 constant bytes", zeros 13]
func local @bump(%p: ptr) -> i8 {
    %old = load.i8 %p
    %new = add %old, 3
    store %new, %p
    store %old, @shared
    ret %old
}
func local @peek(%p: ptr) -> i8 willreturn nounwind memory(read_args) {
    %byte = load.i8 %p
    ret %byte
}
func local @dump() -> (i8x32, i8x32, i8x32) {
    %a = load.i8x32 @shared
    %b = load.i8x32 @first
    %c = load.i8x32 @second
    ret %a, %b, %c
}"#;

const ARITHMETIC: &[Opcode] = {
    use Opcode::*;
    &[
        Add, Add, Add, Sub, Sub, Mul, And, And, Or, Xor, Shl, Lshr, Ashr, Rotl, Smin, Umax, Umin, Abs, Clz,
        Popcnt, Umulh, Udiv, Sdiv, Urem, Srem, SaddSat, Fshr,
    ]
};

const FLOAT_ARITHMETIC: &[Opcode] = {
    use Opcode::*;
    &[Fadd, Fsub, Fmul, Fdiv, Fneg, Fabs, Sqrt, Floor, Fmin, Fmaxnum, Fma]
};

/// The first few variables are always integers.
const INTEGER_VARIABLES: usize = 5;

/// Where a variable of the program lives.
#[derive(Clone, Copy)]
enum Storage {
    Variable(Variable),
    Slot(Value),
}

struct Generator<'a, 't> {
    b: FunctionBuilder<'a>,
    choices: &'a mut Choices<'t>,
    variables: Vec<(Type, Storage)>,
    /// Objects of at least 24 bytes, each with its alias class.
    bases: Vec<(Value, AliasClass)>,
    /// Where on the tape earlier conditions, addresses and expressions began.
    starts: [Vec<usize>; 3],
}

pub fn generate(choices: &mut Choices<'_>) -> Module {
    let mut module = Module::parse(SUPPORT).unwrap();
    let (first, second) = (choices.int_type(), choices.int_type());
    let mut types = vec![first, first, second, Type::I32, Type::I1];
    // Now and then there are more variables than any target has registers.
    let crowd = choices.pick(&[0, 0, 4, 30]);
    types.extend((0..crowd).map(|_| choices.pick(&[Type::I64, Type::I32, Type::I64, Type::F64, Type::F32])));
    let signature = Signature::new(types.iter().copied().chain([Type::PTR; 2]), types.iter().copied());
    let symbol = module.declare_function("f", &signature, Linkage::Local).unwrap();
    let b = module.define_function(symbol).unwrap();
    let mut generator =
        Generator { b, choices, variables: Vec::new(), bases: Vec::new(), starts: Default::default() };
    generator.prologue(&types);
    generator.body();
    generator.b.finish().unwrap();
    module
}

impl Generator<'_, '_> {
    fn prologue(&mut self, types: &[Type]) {
        let record = self.b.stack_slot(16 * types.len() as u32, 16);
        for (index, &ty) in types.iter().enumerate() {
            let storage = match self.choices.below(4) {
                _ if ty.is_float() => Storage::Variable(self.b.variable(ty)),
                0 | 1 => Storage::Variable(self.b.variable(ty)),
                2 => Storage::Slot(self.b.stack_slot(16, 16)),
                _ => {
                    let offset = self.b.iconst(Type::I64, index as i64 * self.choices.pick(&[16, 16, 16, 1]));
                    Storage::Slot(self.b.ptradd(record, offset))
                }
            };
            self.variables.push((ty, storage));
            let initial = self.b.param(index);
            self.set(index, initial);
        }
        let (array, byte, size) =
            (self.b.stack_slot(32, 8), self.b.iconst(Type::I8, 7), self.b.iconst(Type::I64, 32));
        self.b.memset(array, byte, size, Mem::PLAIN);
        self.bases = [self.b.param(types.len()), self.b.param(types.len() + 1), array]
            .map(|base| (base, AliasClass::ANY))
            .into();
        for (name, class) in [("shared", 1), ("first", 2), ("second", 3), ("table", 0)] {
            let symbol = self.b.module().lookup(name).unwrap();
            let address = self.b.symbol_addr(symbol);
            let address = if self.choices.one_in(2) { self.b.opaque(address) } else { address };
            self.bases.push((address, AliasClass::from_u32(class)));
        }
    }

    fn body(&mut self) {
        let blocks: Vec<_> = (0..2 + self.choices.below(9)).map(|_| self.b.block()).collect();
        let rounds = self.b.variable(Type::I8);
        self.b.jump(blocks[0], &[]);
        for (index, &block) in blocks.iter().enumerate() {
            self.b.switch_to(block);
            (0..self.choices.below(4 + self.variables.len() / 8)).for_each(|_| self.statement(2));
            match &blocks[index + 1..] {
                [] => {
                    let results: Vec<_> = (0..self.variables.len()).map(|index| self.get(index)).collect();
                    self.b.ret(&results);
                }
                later if self.choices.one_in(4) => self.loop_back(rounds, &blocks[..=index], later[0]),
                later => self.go_on(later),
            }
        }
    }

    fn loop_back(&mut self, rounds: Variable, earlier: &[Block], next: Block) {
        let (so_far, one, limit) =
            (self.b.get(rounds), self.b.iconst(Type::I8, 1), self.b.iconst(Type::I8, 4));
        let more = self.b.add(so_far, one);
        self.b.set(rounds, more);
        let again = self.b.icmp(more, limit, IntCond::Ult);
        self.b.br(again, self.choices.pick(earlier), &[], next, &[]);
    }

    fn go_on(&mut self, later: &[Block]) {
        let other = self.choices.pick(later);
        match self.choices.below(6) {
            0 => self.b.jump(later[0], &[]),
            1 => {
                let value = self.expression(Type::I32, 1);
                let cases: Vec<_> =
                    (0..self.choices.below(4)).map(|case| (case as i128, self.choices.pick(later))).collect();
                self.b.switch(value, later[0], &cases);
            }
            _ => {
                let cond = self.condition(1);
                self.b.br(cond, later[0], &[], other, &[]);
            }
        }
    }

    fn statement(&mut self, depth: u32) {
        match self.choices.below(if depth == 0 { 10 } else { 14 }) {
            0..=3 => self.assignment(),
            4 => self.update_in_place(),
            5..=7 => {
                let ty = self.choices.pick(&[Type::I32, Type::I8, Type::I64, self.variables[0].0]);
                let (value, (address, mem)) = (self.expression(ty, 1), self.address(true));
                if ty.bytes() <= 8 {
                    self.b.store(value, address, mem);
                }
            }
            8 => {
                let ((to, _), (from, _), size) =
                    (self.address(true), self.address(false), self.b.iconst(Type::I64, 3));
                self.b.memmove(to, from, size, Mem::PLAIN);
            }
            9 if self.choices.one_in(3) => {
                let cond = self.condition(1);
                if self.choices.one_in(3) {
                    self.b.assume(cond)
                } else {
                    self.b.trap_if(cond, TrapCode::ABORT)
                };
            }
            9 => _ = self.call("bump"),
            10 => self.counted_loop(depth - 1),
            11 => self.flag_then_test(depth - 1),
            _ => self.conditional(depth - 1),
        }
    }

    fn update_in_place(&mut self) {
        let ty = self.choices.pick(&[Type::I32, Type::I8, Type::I16, Type::I64]);
        let (operand, (address, mem)) = (self.expression(ty, 0), self.address(true));
        let old = self.b.load(ty, address, mem);
        let new = self.b.instruction(self.choices.pick(&ARITHMETIC[..10]), None, &[old, operand], 0);
        self.b.store(new, address, mem);
    }

    /// A branch on a variable that one way in has just tested, and the other has given a constant.
    fn flag_then_test(&mut self, depth: u32) {
        let index = self.choices.below(INTEGER_VARIABLES);
        let (arm, after, ty) = (self.b.block(), self.b.block(), self.variables[index].0);
        let (before, other) = (self.get(index), self.constant(ty));
        let conds = [IntCond::Eq, IntCond::Ne, self.choices.pick(IntCond::ALL)];
        let cond = self.b.icmp(before, other, self.choices.pick(&conds));
        self.b.br(cond, arm, &[], after, &[]);
        self.b.switch_to(arm);
        self.statement(depth);
        let flag = self.constant(ty);
        self.set(index, flag);
        self.b.jump(after, &[]);
        self.b.switch_to(after);
        let flag = self.get(index);
        let test = self.b.icmp(flag, other, self.choices.pick(&conds));
        self.branch_on(test, depth);
    }

    fn conditional(&mut self, depth: u32) {
        let cond = self.condition(1);
        self.branch_on(cond, depth);
    }

    fn branch_on(&mut self, cond: Value, depth: u32) {
        let (arms, after) = ([self.b.block(), self.b.block()], self.b.block());
        self.b.br(cond, arms[0], &[], arms[1], &[]);
        for arm in arms {
            self.b.switch_to(arm);
            (0..self.choices.pick(&[1, 1, 0, 2])).for_each(|_| self.statement(depth));
            self.b.jump(after, &[]);
        }
        self.b.switch_to(after);
    }

    fn counted_loop(&mut self, depth: u32) {
        let (header, after, rounds, zero) =
            (self.b.block(), self.b.block(), self.b.variable(Type::I8), self.b.iconst(Type::I8, 0));
        self.b.set(rounds, zero);
        self.b.jump(header, &[]);
        self.b.switch_to(header);
        (0..=self.choices.below(3)).for_each(|_| self.statement(depth));
        self.loop_back(rounds, &[header], after);
        self.b.switch_to(after);
    }

    fn assignment(&mut self) {
        let (index, depth) = (self.choices.below(self.variables.len()), self.choices.below(3));
        let value = self.expression(self.variables[index].0, depth as u32);
        self.set(index, value);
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

    /// Makes something anew, or from where an earlier one of its kind began.
    fn repeatable<T>(&mut self, kind: usize, make: impl FnOnce(&mut Self) -> T) -> T {
        if self.starts[kind].is_empty() || self.choices.one_in(2) {
            self.starts[kind].push(self.choices.position);
            return make(self);
        }
        let start = self.choices.pick(&self.starts[kind]);
        let resume = std::mem::replace(&mut self.choices.position, start);
        let made = make(self);
        self.choices.position = resume;
        made
    }

    fn condition(&mut self, depth: u32) -> Value {
        let (left, right) = self.repeatable(0, |this| {
            let (ty, _) = this.choices.pick(&this.variables[..INTEGER_VARIABLES]);
            let left_depth = this.choices.below(depth as usize + 1) as u32;
            (this.expression(ty, left_depth), this.expression(ty, 0))
        });
        let right = if self.choices.one_in(3) { self.constant(self.b.type_of(left)) } else { right };
        let flags = self.choices.flags(Opcode::Icmp, 20);
        let compare = self.b.promise(flags).icmp(left, right, self.choices.pick(IntCond::ALL));
        if depth == 0 || !self.choices.one_in(5) {
            return compare;
        }
        let other = self.condition(0);
        self.b.instruction(
            self.choices.pick(&[Opcode::And, Opcode::Or, Opcode::Xor]),
            None,
            &[compare, other],
            0,
        )
    }

    fn address(&mut self, writable: bool) -> (Value, Mem) {
        let (mut address, class) = self.repeatable(1, |this| {
            let (base, class) = this.choices.pick(&this.bases[..this.bases.len() - usize::from(writable)]);
            if !this.choices.one_in(4) {
                return (base, class);
            }
            let (ty, shift) = (this.choices.pick(&[Type::I64, Type::I32]), this.choices.below(3) as i64);
            let (index, mask) = (this.expression(ty, 0), this.b.iconst(ty, 7 >> shift));
            let (index, shift) = (this.b.and(index, mask), this.b.iconst(Type::I64, shift));
            let index = this.resize(index, Type::I64);
            let offset = this.b.shl(index, shift);
            (this.b.ptradd(base, offset), class)
        });
        for _ in 0..self.choices.pick(&[0, 0, 1, 2]) {
            let offset = self.b.iconst(Type::I64, self.choices.pick(&[4, 1, 4]));
            address = self.b.promise(self.choices.flags(Opcode::Ptradd, 2)).ptradd(address, offset);
        }
        (address, if self.choices.one_in(20) { Mem::PLAIN.volatile() } else { Mem::PLAIN.in_class(class) })
    }

    fn call(&mut self, name: &str) -> Value {
        let (callee, (address, _)) = (self.b.module().lookup(name).unwrap(), self.address(true));
        self.b.call(callee, &[address])[0]
    }

    fn constant(&mut self, ty: Type) -> Value {
        self.b.constant(ty, self.choices.bits(ty))
    }

    fn resize(&mut self, value: Value, ty: Type) -> Value {
        let from = self.b.type_of(value);
        let op = match from.bits().cmp(&ty.bits()) {
            _ if from.is_float() && ty.is_int() => self.choices.pick(&[Opcode::FptosiSat, Opcode::FptouiSat]),
            _ if from.is_int() && ty.is_float() => self.choices.pick(&[Opcode::Sitofp, Opcode::Uitofp]),
            std::cmp::Ordering::Greater if ty.is_float() => Opcode::Fptrunc,
            std::cmp::Ordering::Less if ty.is_float() => Opcode::Fpext,
            std::cmp::Ordering::Equal => return value,
            std::cmp::Ordering::Greater => Opcode::Trunc,
            std::cmp::Ordering::Less => self.choices.pick(&[Opcode::Zext, Opcode::Sext]),
        };
        self.b.promise(self.choices.flags(op, 30) - Flags::FAST).instruction(op, Some(ty), &[value], 0)
    }

    fn expression(&mut self, ty: Type, depth: u32) -> Value {
        let value = match self.choices.below(if depth == 0 { 4 } else { 14 }) {
            0 => self.constant(ty),
            1..=3 => {
                let index = self.choices.below(self.variables.len());
                self.get(index)
            }
            4..=6 => {
                let (address, mem) = self.address(false);
                self.b.load(self.choices.pick(&[Type::I32, Type::I32, Type::I8, Type::I64]), address, mem)
            }
            7 if self.choices.one_in(3) => self.call("peek"),
            7 => self.condition(depth - 1),
            8 => {
                let (cond, a, b) =
                    (self.condition(0), self.expression(ty, depth - 1), self.expression(ty, 0));
                self.b.select(cond, a, b)
            }
            _ => {
                let (op, operands) = self.repeatable(2, |this| {
                    let op = this.choices.pick(if ty.is_float() { FLOAT_ARITHMETIC } else { ARITHMETIC });
                    (
                        op,
                        op.info().operands.iter().map(|_| this.expression(ty, depth - 1)).collect::<Vec<_>>(),
                    )
                });
                self.b.promise(self.choices.flags(op, 10) - Flags::FAST).instruction(op, None, &operands, 0)
            }
        };
        self.resize(value, ty)
    }
}
