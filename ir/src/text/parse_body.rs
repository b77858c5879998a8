//! Reads the text of a function body into a [`Draft`].

use rustc_hash::FxHashMap;

use super::is_numbered;
use super::lexer::{Cursor, Kind, Token};
use super::parse_module::Classes;
use super::resolve::{Draft, DraftBlock, DraftEdge, Operand, Statement};
use crate::{
    Assignment, Block, Content, Effect, Error, Flags, FloatCond, Fragment, Heat, ImmKind, Immediate, Inst,
    IntCond, Mem, Module, Opcode, Ordering, Otherwise, Result, SigId, SourceLoc, StackSlot, Symbol, TrapCode,
    Type, Value,
};

/// Reads a body, from after its `{` to after its `}`, and defines `symbol` with it.
pub(super) fn define<'a>(
    module: &mut Module,
    classes: &Classes<'a>,
    cursor: &mut Cursor<'a>,
    symbol: Symbol,
    params: &[Token<'a>],
) -> Result<()> {
    let mut draft = Draft::default();
    draft.function.signature = module[symbol].signature.unwrap_or_default();
    let mut reader = Reader { module, classes, cursor, draft, values: FxHashMap::default() };
    reader.body(params)?;
    let mut draft = reader.draft;
    draft.resolve(module, cursor)?;
    module.set_body(symbol, std::mem::take(&mut draft.function)).map_err(|error| {
        // The verifier knows values only by their handles, so the text as written says more.
        let Some(offset) = module.verifier.as_ref().and_then(|verifier| draft.offset_of(verifier.at)) else {
            return error;
        };
        let error = Error::new(error.kind(), error.cause()).in_symbol(&module[symbol].name);
        cursor.locate(offset, error.at_instruction(cursor.line_from(offset)))
    })
}

struct Reader<'a, 'r> {
    module: &'r mut Module,
    classes: &'r Classes<'a>,
    cursor: &'r mut Cursor<'a>,
    draft: Draft<'a>,
    /// Each name's value, and where it was first used if it isn't defined yet.
    values: FxHashMap<&'a str, (Value, Option<usize>)>,
}

/// Blocks and names.
impl<'a> Reader<'a, '_> {
    fn body(&mut self, names: &[Token<'a>]) -> Result<()> {
        self.entry(names)?;
        self.cursor.end_line()?;
        while !self.cursor.eat("}") {
            let next = self.cursor.lookahead();
            if self.cursor.token.kind == Kind::Word
                && (matches!(next.text, ":" | "(") || next.kind == Kind::String)
            {
                self.label()?;
            } else if self.cursor.eat("debug") {
                self.assignment()?;
            } else if self.cursor.eat("heat") {
                self.heat()?;
            } else {
                self.line()?;
            }
            self.cursor.end_line()?;
        }
        match self.values.iter().filter_map(|(name, (_, used))| Some(((*used)?, name))).min() {
            Some((offset, name)) => Err(self.cursor.error(offset, format!("`{name}` isn't defined"))),
            None => Ok(()),
        }
    }

    fn entry(&mut self, names: &[Token<'a>]) -> Result<()> {
        let offset = self.cursor.token.offset;
        let params = &self.module[self.draft.function.signature].params;
        let types: Vec<Type> = params.iter().map(|param| param.ty).collect();
        if names.len() != types.len() {
            return Err(self.cursor.error(offset, "each parameter of a body needs a name, as in `%x: i32`"));
        }
        let params =
            names.iter().zip(types).map(|(&name, ty)| self.define(name, ty)).collect::<Result<Vec<_>>>()?;
        self.start_block(offset, &params);
        Ok(())
    }

    fn heat(&mut self) -> Result<()> {
        let mut field = |words: &[&str]| {
            words.iter().try_for_each(|word| self.cursor.expect(word))?;
            self.cursor.number()
        };
        let (calls, peak, hot) = (field(&["calls"])?, field(&[",", "peak"])?, field(&[",", "hot"])?);
        self.draft.function.heat = Some(Heat { calls, peak, hot });
        Ok(())
    }

    fn start_block(&mut self, offset: usize, params: &[Value]) -> Block {
        let block = self.draft.function.add_block();
        self.draft.function.set_params(block, params);
        self.draft.blocks.push(DraftBlock { offset, first: self.draft.statements.len() });
        block
    }

    fn label(&mut self) -> Result<()> {
        let label = self.cursor.advance();
        let name = match self.cursor.token.kind {
            Kind::String => Some(self.cursor.string()?),
            _ => (!is_numbered(label.text, 'b')).then(|| label.text.to_owned()),
        };
        let mut params = Vec::new();
        let listed = self.cursor.eat("(");
        while listed && self.cursor.list_continues(params.is_empty(), ")")? {
            let name = self.cursor.expect_kind(Kind::Local, "a parameter such as `%x: i32`")?;
            self.cursor.expect(":")?;
            let ty = self.cursor.ty()?;
            params.push(self.define(name, ty)?);
        }
        self.cursor.expect(":")?;
        let is_entry = self.draft.statements.is_empty() && self.draft.labels.is_empty();
        if is_entry && !params.is_empty() {
            return Err(self
                .cursor
                .error(label.offset, "the entry block's parameters are those of the function"));
        }
        let block = if is_entry { Block::ENTRY } else { self.start_block(label.offset, &params) };
        if let Some(name) = name {
            self.draft.function.set_block_name(block, &name);
        }
        match self.draft.labels.insert(label.text, block) {
            Some(_) => Err(self.defined_twice(label)),
            None => Ok(()),
        }
    }

    fn defined_twice(&self, name: Token<'_>) -> Error {
        self.cursor.error(name.offset, format!("`{}` is defined twice", name.text))
    }

    /// The value of a name, which stands as a parameter until its instruction is resolved.
    fn mention(&mut self, name: Token<'a>) -> &mut (Value, Option<usize>) {
        let stand_in =
            || (self.draft.function.add(Inst::new(Opcode::Param, Type::VOID, &[])), Some(name.offset));
        self.values.entry(name.text).or_insert_with(stand_in)
    }

    fn define(&mut self, name: Token<'a>, ty: Type) -> Result<Value> {
        let (value, undefined) = self.mention(name);
        let value = *value;
        if undefined.take().is_none() {
            return Err(self.defined_twice(name));
        }
        self.draft.function[value].ty = ty;
        Ok(value)
    }

    /// Names a stack slot or a constant.
    fn name_constant(&mut self, name: Token<'a>) -> Result<()> {
        let value = if self.cursor.eat("slot") {
            let size: u32 = self.cursor.number()?;
            let natural = size.clamp(1, 16).next_power_of_two();
            let align = if self.cursor.eat(",") { self.alignment()? } else { natural };
            let slot = self.draft.function.slots.add(StackSlot { size, align });
            self.draft.function.slot_addr(slot)
        } else {
            let operand = self.operand()?;
            self.draft.value_of(self.cursor, operand, None)?
        };
        match self.values.insert(name.text, (value, None)) {
            None => Ok(()),
            Some((_, None)) => Err(self.defined_twice(name)),
            Some((_, Some(used))) => {
                Err(self.cursor.error(used, "a slot or a constant is named before it is used"))
            }
        }
    }
}

/// Instructions.
impl<'a> Reader<'a, '_> {
    fn line(&mut self) -> Result<()> {
        let offset = self.cursor.token.offset;
        let mut names = Vec::new();
        while self.cursor.token.kind == Kind::Local {
            names.push(self.cursor.advance());
            if !self.cursor.list_continues(false, "=")? {
                break;
            }
        }
        if let [name] = names[..]
            && (self.cursor.is("slot") || Type::from_name(self.cursor.token.text).is_some())
        {
            return self.name_constant(name);
        }
        let (mut statement, results) = self.instruction(offset)?;
        if !names.is_empty() && names.len() != results.len() {
            let cause =
                format!("`{}` has {} results, not {}", statement.inst.op.name(), results.len(), names.len());
            return Err(self.cursor.error(offset, cause));
        }
        let loc = self.loc()?;
        let first = self.result(names.first(), statement.inst.ty, loc)?;
        statement.value = first;
        self.pin_assignments(first);
        self.draft.statements.push(statement);
        for (index, &ty) in results.iter().enumerate().skip(1) {
            let inst = Inst::new(Opcode::Result, ty, &[]).with_imm(index as u32);
            let (value, operands) = (self.result(names.get(index), ty, loc)?, vec![Operand::Value(first)]);
            self.draft.statements.push(Statement { offset, value, inst, operands, edges: Vec::new() });
        }
        Ok(())
    }

    /// Reads what follows `debug`, as in `var0 (4, 4) = %x at 2`.
    fn assignment(&mut self) -> Result<()> {
        let variable = self.cursor.handle()?;
        let bytes = self.cursor.is("(").then(|| self.cursor.pair(Cursor::number)).transpose()?;
        let is_in_memory = self.cursor.eat("in");
        if !is_in_memory {
            self.cursor.expect("=")?;
        }
        let kind = self.cursor.token.kind;
        let content = match kind {
            Kind::Word if !is_in_memory && self.cursor.eat("unknown") => Content::Unknown,
            Kind::Word if !is_in_memory && Type::from_name(self.cursor.token.text).is_none() => {
                Content::Constant(self.cursor.number()?)
            }
            _ => {
                let operand = self.operand()?;
                let value = self.draft.value_of(self.cursor, operand, None)?;
                if is_in_memory { Content::At(value) } else { Content::Value(value) }
            }
        };
        let assignment = Assignment {
            before: Value::NONE,
            fragment: Fragment { variable, bytes },
            content,
            loc: self.loc()?,
        };
        self.draft.function.history_mut().assignments.push(assignment);
        Ok(())
    }

    fn loc(&mut self) -> Result<SourceLoc> {
        Ok(SourceLoc(if self.cursor.eat("at") { self.cursor.number()? } else { 0 }))
    }

    /// Pins the assignments that have just been read to the instruction after them.
    fn pin_assignments(&mut self, before: Value) {
        if self.draft.function.history().is_some() {
            let latest = self.draft.function.history_mut().assignments.iter_mut().rev();
            latest
                .take_while(|assignment| assignment.before == Value::NONE)
                .for_each(|assignment| assignment.before = before);
        }
    }

    fn result(&mut self, name: Option<&Token<'a>>, ty: Type, loc: SourceLoc) -> Result<Value> {
        let value = match name {
            Some(&name) => self.define(name, ty)?,
            None => self.draft.function.add(Inst::new(Opcode::Param, ty, &[])),
        };
        self.draft.function.set_loc(value, loc);
        Ok(value)
    }

    /// Reads an instruction, and gives the types of its results, `void` for one still to be inferred.
    fn instruction(&mut self, offset: usize) -> Result<(Statement<'a>, Vec<Type>)> {
        let inst = self.opcode()?;
        let mut statement =
            Statement { offset, value: Value::NONE, inst, operands: Vec::new(), edges: Vec::new() };
        if inst.op.is_call() {
            let id = self.call(&mut statement.operands)?;
            let results = self.module[id].results.iter().filter(|_| inst.op != Opcode::TailCall);
            let results: Vec<Type> = results.map(|result| result.ty).collect();
            statement.inst =
                Inst::new(inst.op, results.first().copied().unwrap_or_default(), &[]).with_imm(id);
            return Ok((statement, results));
        }
        self.operands(&mut statement)?;
        self.edges(&mut statement)?;
        match inst.op.info().imm {
            ImmKind::Mem => statement.inst = inst.with_imm(self.mem()?),
            ImmKind::Number if inst.op != Opcode::Alloca => {
                self.comma(!statement.operands.is_empty())?;
                statement.inst = inst.with_imm(self.cursor.number::<u32>()?);
            }
            ImmKind::Number => {
                statement.inst = inst.with_imm(self.cursor.expect(",").and_then(|()| self.alignment())?)
            }
            ImmKind::SigId => {
                let signature =
                    self.cursor.expect("as").and_then(|()| self.cursor.signature(&mut Vec::new()))?;
                let id = self.module.intern_signature(&signature);
                statement.inst = inst.with_imm(id.map_err(|error| self.cursor.locate(offset, error))?);
            }
            ImmKind::TrapCode => {
                self.comma(!statement.operands.is_empty())?;
                statement.inst = inst.with_imm(self.trap_code()?);
            }
            _ => {}
        }
        let has_result = inst.op.info().result != crate::TypeRule::Void;
        Ok((statement, Vec::from_iter(has_result.then_some(inst.ty))))
    }

    /// Reads what comes before the operands: the opcode, the type, the flags and any condition.
    fn opcode(&mut self) -> Result<Inst> {
        let offset = self.cursor.token.offset;
        let (op, ty) = self.cursor.expect_with("an instruction, a label or `}`", |word| {
            let (name, ty) =
                word.split_once('.').map_or((word, Some(Type::VOID)), |(op, ty)| (op, Type::from_name(ty)));
            let is_written = |op: &Opcode| {
                !matches!(op.effect(), Effect::Constant | Effect::Pinned) && !op.info().internal
            };
            Opcode::from_name(name).filter(is_written).zip(ty)
        })?;
        let flags: Flags = self.cursor.flags();
        if !op.allowed_flags().contains(flags) {
            let refused = super::print_module::flag_names(flags - op.allowed_flags()).to_string();
            return Err(self
                .cursor
                .error(offset, format!("`{}` can't promise `{}`", op.name(), refused.trim_start())));
        }
        let word = match op.info().imm {
            ImmKind::IntCond => {
                self.cursor.expect_with("a condition such as `slt`", IntCond::from_name)?.to_word()
            }
            ImmKind::FloatCond => {
                self.cursor.expect_with("a condition such as `olt`", FloatCond::from_name)?.to_word()
            }
            ImmKind::Reduction => {
                self.cursor.expect_with("an operation such as `add`", crate::Reduction::from_name)?.to_word()
            }
            ImmKind::Ordering => {
                self.cursor.expect_with("an ordering such as `seq_cst`", Ordering::from_name)?.to_word()
            }
            _ => 0,
        };
        Ok(Inst::new(op, ty, &[]).with_flags(flags).with_imm(word))
    }

    fn comma(&mut self, needed: bool) -> Result<()> {
        if needed { self.cursor.expect(",") } else { Ok(()) }
    }

    fn operands(&mut self, Statement { inst, operands, .. }: &mut Statement<'a>) -> Result<()> {
        let info = inst.op.info();
        let is_open = info.variadic && !matches!(inst.op, Opcode::Switch | Opcode::Catch);
        while operands.len() < info.operands.len()
            || is_open && !self.cursor.at_line_end() && !self.cursor.is("at")
        {
            self.comma(!operands.is_empty())?;
            operands.push(self.operand()?);
        }
        Ok(())
    }

    fn operand(&mut self) -> Result<Operand<'a>> {
        let value = match self.cursor.token.kind {
            Kind::Local => {
                let name = self.cursor.advance();
                self.mention(name).0
            }
            Kind::Global => self.draft.function.symbol_addr(self.cursor.symbol(self.module)?),
            _ => {
                let ty = self.cursor.eat_with(Type::from_name);
                let literal = Operand::Untyped(self.cursor.literal()?);
                return if ty.is_some() {
                    self.draft.value_of(self.cursor, literal, ty).map(Operand::Value)
                } else {
                    Ok(literal)
                };
            }
        };
        Ok(Operand::Value(value))
    }

    /// Reads arguments, up to and including their `)`.
    fn arguments(&mut self, into: &mut Vec<Operand<'a>>) -> Result<()> {
        let before = into.len();
        while self.cursor.list_continues(into.len() == before, ")")? {
            into.push(self.operand()?);
        }
        Ok(())
    }

    fn call(&mut self, operands: &mut Vec<Operand<'a>>) -> Result<SigId> {
        operands.push(self.operand()?);
        self.cursor.expect("(")?;
        self.arguments(operands)?;
        let offset = self.cursor.token.offset;
        if self.cursor.eat("as") {
            let signature = self.cursor.signature(&mut Vec::new())?;
            return self
                .module
                .intern_signature(&signature)
                .map_err(|error| self.cursor.locate(offset, error));
        }
        let symbol = operands[0].value().and_then(|callee| self.draft.function.as_symbol(callee));
        let declared = symbol.and_then(|symbol| self.module[symbol].signature);
        declared.ok_or_else(|| {
            self.cursor.expected("`as` and a signature, since the callee isn't a declared function")
        })
    }

    fn edges(&mut self, Statement { inst, operands, edges, .. }: &mut Statement<'a>) -> Result<()> {
        let count = match inst.op {
            Opcode::Jump | Opcode::Switch | Opcode::Catch => 1,
            Opcode::Br => 2,
            _ => 0,
        };
        for _ in 0..count {
            self.comma(!operands.is_empty())?;
            edges.push(self.edge()?);
        }
        if matches!(inst.op, Opcode::Switch | Opcode::Catch) {
            self.cursor.expect(",")?;
            self.cursor.expect("[")?;
            while self.cursor.list_continues(edges.len() == 1, "]")? {
                let is_last = |word| {
                    Otherwise::from_name(word)
                        .filter(|&last| last != Otherwise::Pass && inst.op == Opcode::Catch)
                };
                if inst.imm::<Otherwise>() != Otherwise::Pass {
                    return Err(self.cursor.expected("`]`, as the handler before must be the last"));
                } else if let Some(otherwise) = self.cursor.eat_with(is_last) {
                    *inst = inst.with_imm(otherwise);
                } else {
                    operands.push(self.operand()?);
                }
                self.cursor.expect(":")?;
                edges.push(self.edge()?);
            }
        }
        Ok(())
    }

    fn edge(&mut self) -> Result<DraftEdge<'a>> {
        let label = self.cursor.expect_kind(Kind::Word, "a label")?;
        let mut args = Vec::new();
        if self.cursor.eat("(") {
            self.arguments(&mut args)?;
        }
        let weight = if self.cursor.eat("weight") { self.cursor.number()? } else { 0 };
        Ok(DraftEdge { label, args, weight })
    }

    fn mem(&mut self) -> Result<Mem> {
        let mut mem = Mem::PLAIN;
        while self.cursor.eat(",") {
            mem = if self.cursor.is("align") {
                mem.aligned(self.alignment()?.into())
            } else if self.cursor.eat("volatile") {
                mem.volatile()
            } else if self.cursor.eat("trap") {
                mem.trapping(self.trap_code()?)
            } else if self.cursor.token.kind == Kind::Class {
                mem.in_class(self.cursor.class(self.classes)?)
            } else {
                mem.atomic(self.cursor.expect_with(
                    "`align`, `volatile`, `trap`, a class or an ordering",
                    Ordering::from_name,
                )?)
            };
        }
        Ok(mem)
    }

    fn alignment(&mut self) -> Result<u32> {
        self.cursor.expect("align")?;
        self.cursor.expect_with("a power of two", |word| {
            word.parse().ok().filter(|bytes: &u32| bytes.is_power_of_two())
        })
    }

    fn trap_code(&mut self) -> Result<TrapCode> {
        self.cursor.expect_with("a trap code such as `abort`, or a number below 240", |word| {
            TrapCode::from_name(word).or_else(|| TrapCode::user(word.parse().ok()?))
        })
    }
}
