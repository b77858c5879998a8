//! The builder and the module, called at random: mostly as they should be, and now and then not.

use windlass::ir::{
    AliasClass, Block, Data, DataReloc, DataRelocKind, Effect, Flags, FunctionBuilder, ImmKind, Immediate,
    Layout, Linkage, Mem, Module, Opcode, Ordering, Param, Passing, SigId, Signature, SourceLoc, Symbol,
    SymbolInfo, Type, TypeRule, Value, Variable, Visibility,
};

use crate::abuse::{survives, unless_refused};
use crate::campaign;
use crate::choices::Choices;

const NAMES: [&str; 10] = ["f", "g", "h", "data", "memcpy", "naïve name", "a\"b\n", ".text", "", "nul\0"];

/// Decisions, of which one in `odds` is wild.
struct Caller<'t> {
    choices: Choices<'t>,
    odds: usize,
}

impl Caller<'_> {
    fn errs(&mut self) -> bool {
        self.choices.one_in(self.odds)
    }

    fn wild(&mut self) -> u32 {
        self.choices.bits(Type::I32) as u32
    }

    fn number(&mut self, usual: &[u32]) -> u32 {
        if self.errs() { self.wild() } else { self.choices.pick(usual) }
    }

    /// One of `count` handles, or one from somewhere else.
    fn handle(&mut self, count: usize) -> u32 {
        if self.errs() { self.wild().min(u32::MAX - 1) } else { self.choices.below(count) as u32 }
    }

    fn ty(&mut self) -> Type {
        let int = self.choices.int_type();
        let lane = self.choices.pick(&[
            Type::I32,
            Type::I64,
            Type::PTR,
            Type::I1,
            Type::F64,
            int,
            Type::F16,
            Type::F80,
            Type::F128,
        ]);
        match self.choices.below(16) {
            _ if self.errs() => Type::VOID,
            14 | 15 => lane.by(self.choices.pick(&[2, 1, 3, 4, 8, 33, 255])).unwrap(),
            _ => lane,
        }
    }

    fn layout(&mut self) -> Layout {
        let members: Vec<_> = (0..self.choices.below(5)).map(|_| Layout::from(self.ty())).collect();
        match self.choices.below(6) {
            0 => Layout::structure(members),
            1 => Layout::packed(members),
            2 => Layout::union(members),
            3 => Layout::structure(members).array(self.number(&[0, 1, 2, 9])),
            4 => Layout::structure(members).aligned(self.number(&[1, 16, 64])),
            _ => Layout::new(
                self.number(&[16, 32]),
                self.number(&[1, 8]),
                [(self.number(&[0, 1, 8]), self.ty())],
            ),
        }
    }

    fn signature(&mut self) -> Signature {
        let results: Vec<_> = (0..self.choices.below(3)).map(|_| self.ty()).collect();
        let mut signature = if self.choices.one_in(8) {
            Signature::returning(self.layout())
        } else {
            Signature::new([], results)
        };
        for _ in 0..self.choices.below(6) {
            let by_value = Passing::ByVal { size: self.number(&[0, 3, 24]), align: self.number(&[1, 8, 64]) };
            signature =
                match self.choices.below(10) {
                    7 => signature.with_aggregate(self.layout()),
                    8 => signature
                        .with_param(Param::new(Type::PTR, self.choices.pick(&[Passing::Sret, by_value]))),
                    _ if self.errs() => signature
                        .with_param(Param::new(self.ty(), self.choices.pick(&[Passing::Sext, by_value]))),
                    _ => signature.with_param(self.ty()),
                };
        }
        if self.choices.one_in(6) {
            signature = signature.with_conv(self.choices.pick(windlass::CallConv::ALL));
        }
        if self.choices.one_in(4) { signature.variadic() } else { signature }
    }

    fn declare(&mut self, module: &mut Module) -> Option<Symbol> {
        let signature = match self.choices.below(4) {
            3 => None,
            _ if self.errs() => Some(SigId::from_word(self.wild())),
            _ => Some(unless_refused(module.intern_signature(&self.signature()))?),
        };
        let mut info = SymbolInfo::new(self.choices.pick(&NAMES), signature, self.choices.pick(Linkage::ALL));
        info.visibility = self.choices.pick(Visibility::ALL);
        (info.preemptible, info.thread_local) =
            (self.choices.one_in(4), signature.is_none() && self.choices.one_in(3));
        info.section = self.choices.one_in(8).then(|| self.choices.pick(&NAMES).to_owned());
        info.code_align = self.number(&[0]);
        unless_refused(module.declare(info))
    }

    fn symbol(&mut self, module: &Module) -> Symbol {
        Symbol::from_word(self.handle(module.symbols().len()))
    }

    fn data(&mut self, module: &Module) -> Data {
        let mut data = Data::constant(vec![7; self.choices.below(20)], self.number(&[1, 8, 4096]));
        (data.size, data.writable) = (self.number(&[20, 64]).into(), self.choices.one_in(2));
        for _ in 0..self.choices.below(3) {
            let (offset, kind) = (self.number(&[0, 3, 12]).into(), self.choices.pick(DataRelocKind::ALL));
            let addend = self.choices.bits(Type::I64) as i64;
            data.relocs.push(DataReloc { offset, kind, symbol: self.symbol(module), addend });
        }
        data
    }

    fn add_to(&mut self, module: &mut Module) {
        let symbol = if self.errs() { Some(self.symbol(module)) } else { self.declare(module) };
        let Some(symbol) = symbol else { return };
        let is_function = module.symbol(symbol).is_ok_and(|info| info.signature.is_some());
        unless_refused(match self.choices.below(12) {
            8 => Ok(()),
            9 => module.define_alias(symbol, self.symbol(module), self.number(&[0, 0, 8]).into()),
            10 => module.add_constructor(symbol, self.wild() as u16),
            11 => module.add_alias_class("class", AliasClass::from_u32(self.handle(1))).map(drop),
            _ if is_function != self.errs() => {
                module.define_function(symbol).and_then(|b| Body::build(b, symbol, self))
            }
            _ => module.define_data(symbol, self.data(module)),
        });
    }
}

struct Body<'a, 't> {
    b: FunctionBuilder<'a>,
    caller: &'a mut Caller<'t>,
    results: Vec<Type>,
    /// What the entry block and the current one have defined.
    values: Vec<Value>,
    blocks: Vec<(Block, Vec<Value>)>,
    variables: Vec<(Variable, Type)>,
}

impl<'a, 't> Body<'a, 't> {
    fn build(mut b: FunctionBuilder<'a>, symbol: Symbol, caller: &'a mut Caller<'t>) -> windlass::Result<()> {
        let id = b.module()[symbol].signature.unwrap();
        let signature = b.module()[id].clone();
        let values =
            (0..signature.params.len() + usize::from(caller.errs())).map(|index| b.param(index)).collect();
        let results = signature.results.iter().map(|result| result.ty).collect();
        let mut body = Self { b, caller, results, values, blocks: Vec::new(), variables: Vec::new() };
        for _ in 0..body.caller.choices.below(5) {
            let (block, count) = (body.b.block(), body.caller.choices.below(3));
            let params = (0..count).map(|_| body.b.block_param(block, body.caller.ty())).collect();
            body.blocks.push((block, params));
        }
        body.fill();
        let everywhere = body.values.len();
        for (block, params) in body.blocks.clone() {
            let block = if body.caller.errs() { body.block().0 } else { block };
            body.b.switch_to(block);
            if !body.caller.errs() {
                body.values.truncate(everywhere);
            }
            body.values.extend(params);
            body.fill();
        }
        body.b.finish()
    }

    fn fill(&mut self) {
        for _ in 0..self.caller.choices.below(7) {
            let fork = self.caller.choices.fork();
            let resume = std::mem::replace(&mut self.caller.choices, fork);
            self.step();
            self.caller.choices = resume;
        }
        if !self.caller.errs() {
            self.end();
        }
    }

    fn value(&mut self, ty: Type) -> Value {
        let suitable: Vec<_> =
            self.values.iter().copied().filter(|&value| self.b.type_of(value) == ty).collect();
        match self.caller.choices.below(8) {
            _ if self.caller.errs() => Value::from_word(self.caller.handle(40)),
            0 => self.b.constant(ty, if ty == Type::VOID { 0 } else { self.caller.choices.bits(ty) }),
            _ if !suitable.is_empty() => self.caller.choices.pick(&suitable),
            1 => self.b.poison(ty),
            2 | 3 if ty == Type::PTR => {
                self.b.stack_slot(self.caller.number(&[0, 1, 16]), self.caller.number(&[1, 8, 64]))
            }
            4 | 5 if ty == Type::PTR => {
                let symbol = self.caller.symbol(self.b.module());
                self.b.symbol_addr(symbol)
            }
            _ => self.b.constant(ty, self.caller.choices.bits(Type::I128)),
        }
    }

    fn all(&mut self, types: impl IntoIterator<Item = Type>) -> Vec<Value> {
        let mut values: Vec<_> = types.into_iter().map(|ty| self.value(ty)).collect();
        if self.caller.errs() && values.pop().is_none() {
            values.push(self.value(Type::I32));
        }
        values
    }

    /// A block, and arguments for it.
    fn block(&mut self) -> (Block, Vec<Value>) {
        if self.blocks.is_empty() || self.caller.errs() {
            return (Block::from_u32(self.caller.handle(8)), Vec::new());
        }
        let (block, params) = &self.blocks[self.caller.choices.below(self.blocks.len())];
        let (block, types): (_, Vec<_>) =
            (*block, params.iter().map(|&param| self.b.type_of(param)).collect());
        (block, self.all(types))
    }

    fn type_for(&mut self, rule: TypeRule, first: Type, second: Type) -> Type {
        let suits = |ty: &Type| match rule {
            TypeRule::Int | TypeRule::IntOrPtr => ty.is_int(),
            TypeRule::Index => ty.is_int() && !ty.is_vector(),
            TypeRule::Float => ty.is_float(),
            TypeRule::Ptr => ty.is_ptr(),
            TypeRule::Vector => ty.is_vector(),
            _ => true,
        };
        rule.exact(first, second)
            .or_else(|| (0..30).map(|_| self.caller.ty()).find(suits))
            .unwrap_or(Type::I32)
    }

    fn instruction(&mut self) -> Value {
        let is_usual = |op: &Opcode| {
            !op.info().internal
                && !op.info().variadic
                && !matches!(op.effect(), Effect::Constant | Effect::Pinned | Effect::Ends)
        };
        let errs = self.caller.errs();
        let op = std::iter::repeat_with(|| self.caller.choices.pick(Opcode::ALL))
            .take(9)
            .find(|op| errs || is_usual(op));
        let (op, mut types) = (op.unwrap_or(Opcode::Add), [Type::VOID; 3]);
        for (index, &(_, rule)) in op.info().operands.iter().enumerate() {
            types[index] = if op == Opcode::Select && index == 0 {
                Type::I1
            } else {
                self.type_for(rule, types[0], types[1])
            };
        }
        let operands = self.all(types.into_iter().take(op.info().operands.len()));
        let result = if self.caller.errs() {
            self.caller.ty()
        } else {
            self.type_for(op.info().result, types[0], types[1])
        };
        let imm = match op.info().imm {
            ImmKind::Mem if op.name().contains("atomic") || op == Opcode::Cmpxchg => {
                self.caller.number(&[Mem::PLAIN.atomic(Ordering::SeqCst).to_word()])
            }
            ImmKind::Mem => self.caller.number(&[0, Mem::PLAIN.volatile().to_word()]),
            _ if self.caller.choices.one_in(4) => self.caller.wild(),
            _ => self.caller.number(&[1, 2, 4]),
        };
        let flags = Flags::from_bits_retain(self.caller.wild() as u16);
        let flags = if self.caller.errs() { flags } else { flags & op.allowed_flags() };
        self.b.promise(flags).instruction(op, Some(result), &operands, imm)
    }

    fn step(&mut self) {
        let ty = self.caller.ty();
        let value = match self.caller.choices.below(16) {
            0 => return,
            1 => return self.b.set_loc(SourceLoc(self.caller.wild())),
            2 => {
                let (block, name) = (self.b.current_block(), self.caller.choices.pick(&NAMES));
                return self.b.name_block(block, name);
            }
            3 | 4 => return self.variable(ty),
            5 | 6 => return self.call(),
            7 => {
                let count = self.caller.number(&[1, 2, 3]).min(300);
                let lanes = self.all(vec![ty.lane(); count as usize]);
                let vector = self.b.vector(&lanes);
                self.b.shuffle(vector, vector, &[self.caller.number(&[0, 1]), 0])
            }
            8 => self.structured(ty),
            _ => self.instruction(),
        };
        self.values.push(value);
    }

    fn variable(&mut self, ty: Type) {
        if self.variables.is_empty() || self.caller.choices.one_in(3) {
            self.variables.push((self.b.variable(ty), ty));
        }
        let (variable, ty) = self.caller.choices.pick(&self.variables);
        let variable = if self.caller.errs() { Variable::from_u32(self.caller.handle(9)) } else { variable };
        if self.caller.choices.one_in(2) {
            let value = self.value(ty);
            self.b.set(variable, value);
        } else {
            self.values.push(self.b.get(variable));
        }
    }

    fn call(&mut self) {
        let symbol = self.caller.symbol(self.b.module());
        let id = self.b.module().symbol(symbol).ok().and_then(|info| info.signature);
        let id = id.filter(|_| !self.caller.errs()).unwrap_or(SigId::from_word(self.caller.handle(1)));
        let params =
            self.b.module().signature(id).map(|signature| signature.params.clone()).unwrap_or_default();
        let (args, callee) = (self.all(params.iter().map(|param| param.ty)), self.value(Type::PTR));
        let is_direct = self.caller.choices.one_in(2);
        self.values.extend(if is_direct {
            self.b.call(symbol, &args)
        } else {
            self.b.call_indirect(id, callee, &args)
        });
    }

    fn structured(&mut self, ty: Type) -> Value {
        let (cond, a, b, leaves) =
            (self.value(Type::I1), self.value(ty), self.value(ty), self.caller.choices.one_in(3));
        match self.caller.choices.below(3) {
            0 => self.b.while_loop(
                |_| cond,
                |b, targets| {
                    if leaves {
                        b.jump(targets.exit, &[])
                    }
                },
            ),
            1 if ty.is_int() || self.caller.errs() => self.b.for_range(a, b, |b, index, _| _ = b.not(index)),
            _ => return self.b.if_else(cond, |b| [if leaves { b.unreachable() } else { a }], |_| [b])[0],
        }
        a
    }

    fn end(&mut self) {
        let kind = if self.blocks.is_empty() { 0 } else { self.caller.choices.below(5) };
        if kind < 2 {
            let results = self.all(self.results.clone());
            return self.b.ret(&results);
        }
        let ((first, first_args), (second, second_args)) = (self.block(), self.block());
        let ty = if kind == 3 { Type::I1 } else { self.caller.choices.int_type() };
        let (value, cases) = (self.value(ty), [(); 2].map(|()| self.caller.choices.bits(Type::I128) as i128));
        match kind {
            2 => return self.b.jump(first, &first_args),
            3 => self.b.br(value, first, &first_args, second, &second_args),
            _ => {
                let cases = cases.map(|case| (case, second, &second_args[..]));
                self.b.switch_with_args(
                    value,
                    first,
                    &first_args,
                    &cases[..1 + usize::from(self.caller.errs())],
                );
            }
        }
        let weights = [(); 3].map(|()| self.caller.wild());
        self.b.set_weights(&weights[..2 + usize::from(self.caller.errs())]);
    }
}

fn module(choices: &mut Choices<'_>) -> Module {
    let (mut module, odds) = (Module::new(), choices.pick(&[1000, 200, 50, 10]));
    (0..6).for_each(|_| Caller { choices: choices.fork(), odds }.add_to(&mut module));
    module
}

#[test]
fn misuse_gives_only_errors() {
    campaign::each(4000, |choices| {
        let module = module(&mut choices.fork());
        let has_body = module.functions().next().is_some();
        survives(choices, move || Ok(module)) && has_body
    });
}

#[test]
fn a_type_that_the_target_lacks_is_refused_even_as_a_constant() {
    let module = Module::parse("func @f() -> f80 {\n ret 0\n}").unwrap();
    let target = windlass::Target::new("aarch64-linux-gnu", "baseline").unwrap();
    let error = windlass::compile(&module, &target, &windlass::Options::default()).err().unwrap();
    assert_eq!(error.to_string(), "in `f`: the target has no type f80");
}

#[test]
fn another_modules_symbol_is_refused_even_if_its_address_is_unused() {
    let mut module = Module::new();
    let symbol = module.declare_function("f", &Signature::new([], []), Linkage::Global).unwrap();
    let mut b = module.define_function(symbol).unwrap();
    b.symbol_addr(Symbol::from_word(7));
    b.ret(&[]);
    assert_eq!(b.finish().unwrap_err().cause(), "it takes the address of a symbol of another module");
}
