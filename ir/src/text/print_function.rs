//! Prints function bodies. The verifier describes faults with this, so it trusts no handle.

use std::fmt::{self, Display, Formatter, from_fn};

use rustc_hash::FxHashMap;

use super::print_module::{Labels, flag_names, separated, symbol_name, write_signature};
use super::{implied_type, literal};
use crate::{
    AliasClass, Assignment, Block, Content, Edge, Effect, EntityRef, Flags, FloatCond, Function, ImmKind,
    Inst, IntCond, Mem, Module, Opcode, Ordering, Otherwise, Routine, SigId, Slot, Table, TrapCode, Type,
    Value,
};

/// A function body that is ready to print; see [`Function::display`].
pub struct FunctionDisplay<'a> {
    module: &'a Module,
    pub(super) function: &'a Function,
    blocks: Labels<'a>,
    /// The labels of the alias classes, if the whole module is being printed.
    classes: Option<&'a Labels<'a>>,
    /// The number that each value is printed with; empty if handles are printed.
    numbers: Table<Value, u32>,
}

impl Function {
    /// Displays the body, well formed or not, with each value named by its handle.
    pub fn display<'a>(&'a self, module: &'a Module) -> FunctionDisplay<'a> {
        let blocks = Labels::new('b', self.blocks().map(|block| self.block_name(block)));
        FunctionDisplay { module, function: self, blocks, classes: None, numbers: Table::default() }
    }
}

impl Display for FunctionDisplay<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("func ")?;
        if self.function.block_count() > 0 {
            self.write_signature(f, self.function.signature, Some(self))?;
        }
        self.write_body(f)?;
        writeln!(f)
    }
}

impl<'a> FunctionDisplay<'a> {
    /// Numbers the values of a verified body in the order in which they are printed.
    pub(super) fn renumbered(module: &'a Module, function: &'a Function, classes: &'a Labels<'a>) -> Self {
        let mut numbers = Table::default();
        numbers.reset(function.value_count(), 0);
        let values =
            function.blocks().flat_map(|block| function.params(block).iter().chain(function.insts(block)));
        for (number, &value) in (0..).zip(values.filter(|&&value| function.ty(value) != Type::VOID)) {
            numbers[value] = number;
        }
        Self { numbers, classes: Some(classes), ..function.display(module) }
    }

    pub(super) fn write_body(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, " {{")?;
        if let Some(crate::Heat { calls, peak, hot }) = self.function.heat {
            writeln!(f, "    heat calls {calls}, peak {peak}, hot {hot}")?;
        }
        for (index, slot) in self.function.slots.iter().enumerate() {
            writeln!(f, "    %s{index} = slot {}, align {}", slot.size, slot.align)?;
        }
        let mut assignments = FxHashMap::<Value, Vec<&Assignment>>::default();
        for assignment in self.function.history().iter().flat_map(|history| &history.assignments) {
            assignments.entry(assignment.before).or_default().push(assignment);
        }
        for block in self.function.blocks() {
            if block != Block::ENTRY || self.function.block_name(block).is_some() {
                writeln!(f, "{}:", self.block_header(block))?;
            }
            let mut index = 0;
            while index < self.function.insts(block).len() {
                for assignment in assignments.remove(&self.function.insts(block)[index]).unwrap_or_default() {
                    self.write_assignment(f, assignment)?;
                }
                writeln!(f, "    {}", self.instruction(block, index))?;
                index += self.results(block, index).len();
            }
        }
        f.write_str("}")
    }

    fn write_assignment(&self, f: &mut Formatter<'_>, assignment: &Assignment) -> fmt::Result {
        write!(f, "    debug {}", assignment.fragment.variable)?;
        assignment.fragment.bytes.iter().try_for_each(|bytes| write!(f, " {bytes:?}"))?;
        // No constant has the type `void`, so each is written with its own.
        match assignment.content {
            Content::Unknown => f.write_str(" = unknown"),
            Content::Constant(bits) => write!(f, " = {bits}"),
            Content::Value(value) => write!(f, " = {}", self.operand(value, Some(Type::VOID))),
            Content::At(address) => write!(f, " in {}", self.operand(address, Some(Type::VOID))),
        }?;
        if assignment.loc.0 == 0 { writeln!(f) } else { writeln!(f, " at {}", assignment.loc.0) }
    }

    /// The label that a block has in this text.
    pub fn label(&self, block: Block) -> impl Display {
        self.blocks.label(block.0)
    }

    pub(crate) fn block_header(&self, block: Block) -> impl Display {
        from_fn(move |f| {
            self.blocks.definition(block.0).fmt(f)?;
            let params = self.function.params(block);
            if block == Block::ENTRY || params.is_empty() {
                return Ok(());
            }
            let param =
                |&value: &Value| from_fn(move |f| write!(f, "{}: {}", self.name(value), self.ty(value)));
            write!(f, "({})", separated(params.iter().map(param)))
        })
    }

    /// The instruction at `index` in `block`, and the further results that follow it.
    fn results(&self, block: Block, index: usize) -> &[Value] {
        let insts = &self.function.insts(block)[index..];
        let projects = |&(number, &value): &(u32, &Value)| {
            let is_projection = |inst: &Inst| inst.op == Opcode::Result && inst.arg(0) == insts[0];
            self.function.get(value).is_some_and(|inst| is_projection(inst) && inst.imm::<u32>() == number)
        };
        &insts[..1 + (1..).zip(&insts[1..]).take_while(projects).count()]
    }

    pub(crate) fn instruction(&self, block: Block, index: usize) -> impl Display {
        from_fn(move |f| {
            let results = self.results(block, index);
            let Some(inst) = self.function.get(results[0]) else { return self.name(results[0]).fmt(f) };
            if inst.ty != Type::VOID {
                write!(f, "{} = ", separated(results.iter().map(|&value| self.name(value))))?;
            }
            self.write_opcode(f, results[0], inst)?;
            self.write_operands(f, block, results[0], inst)?;
            match self.function.loc(results[0]).0 {
                0 => Ok(()),
                loc => write!(f, " at {loc}"),
            }
        })
    }

    fn write_opcode(&self, f: &mut Formatter<'_>, value: Value, inst: &Inst) -> fmt::Result {
        f.write_str(inst.op.name())?;
        let operands = self.function.checked_operands(value).unwrap_or_default();
        let inferred = inst.op.info().result.exact(self.type_at(operands, 0), self.type_at(operands, 1));
        // Unreachable code can define values by each other, so one that looks ahead states its type.
        let looks_ahead = |&operand: &Value| {
            self.numbers.lookup(operand).is_some_and(|&number| number >= self.numbers[value])
                && !matches!(self.function[operand].op.effect(), Effect::Constant | Effect::Pinned)
        };
        let is_needed = inferred != Some(inst.ty) || operands.iter().any(looks_ahead);
        if is_needed && inst.ty != Type::VOID && !inst.op.is_call() {
            write!(f, ".{}", inst.ty)?;
        }
        if inst.flags() == Flags::FAST { f.write_str(" fast") } else { flag_names(inst.flags()).fmt(f) }?;
        match inst.op.info().imm {
            ImmKind::IntCond => write!(f, " {}", inst.imm::<IntCond>().name()),
            ImmKind::FloatCond => write!(f, " {}", inst.imm::<FloatCond>().name()),
            ImmKind::Reduction => write!(f, " {}", inst.imm::<crate::Reduction>().name()),
            ImmKind::Ordering => write!(f, " {}", inst.imm::<Ordering>().name()),
            ImmKind::Routine => write!(f, " {}", inst.imm::<Routine>().name()),
            _ => Ok(()),
        }
    }

    fn write_operands(&self, f: &mut Formatter<'_>, block: Block, value: Value, inst: &Inst) -> fmt::Result {
        let operands = self.function.checked_operands(value).unwrap_or_default();
        let types = [inst.ty, self.type_at(operands, 0), self.type_at(operands, 1)];
        let operand = |index: usize| {
            self.operand(
                operands[index],
                implied_type(self.module, self.function, (inst.op, inst.imm()), index, types),
            )
        };
        let edges = if inst.op.effect() == Effect::Ends { self.function.edges(block) } else { &[] };
        if inst.op.is_call() && !operands.is_empty() {
            write!(f, " {}({})", operand(0), separated((1..operands.len()).map(operand)))?;
            return self.write_call_signature(f, operands[0], inst.imm());
        } else if matches!(inst.op, Opcode::Switch | Opcode::Catch)
            && (1..=edges.len()).contains(&operands.len())
        {
            let case = |index| {
                from_fn(move |f| match index < operands.len() {
                    true => write!(f, "{}: {}", operand(index), self.edge(&edges[index])),
                    false => write!(f, "{}: {}", inst.imm::<Otherwise>().name(), self.edge(&edges[index])),
                })
            };
            return write!(
                f,
                " {}, {}, [{}]",
                operand(0),
                self.edge(&edges[0]),
                separated((1..edges.len()).map(case))
            );
        }
        let mut separator = " ";
        let mut item = |item: &dyn Display| write!(f, "{}{item}", std::mem::replace(&mut separator, ", "));
        (0..operands.len()).try_for_each(|index| item(&operand(index)))?;
        edges.iter().try_for_each(|edge| item(&self.edge(edge)))?;
        match inst.op.info().imm {
            ImmKind::Mem => self.write_mem(f, inst.imm()),
            ImmKind::SigId => f.write_str(" as ").and_then(|()| self.write_signature(f, inst.imm(), None)),
            ImmKind::TrapCode => item(&inst.imm::<TrapCode>()),
            ImmKind::Number if inst.op == Opcode::Alloca => write!(f, ", align {}", inst.imm::<u32>()),
            ImmKind::Number => item(&inst.imm::<u32>()),
            _ => Ok(()),
        }
    }

    fn write_call_signature(&self, f: &mut Formatter<'_>, callee: Value, id: SigId) -> fmt::Result {
        let symbol = self.function.get(callee).and_then(|_| self.function.as_symbol(callee));
        if symbol.and_then(|symbol| self.module.symbol(symbol).ok()?.signature) == Some(id) {
            return Ok(());
        }
        f.write_str(" as ")?;
        self.write_signature(f, id, None)
    }

    fn write_signature(&self, f: &mut Formatter<'_>, id: SigId, body: Option<&Self>) -> fmt::Result {
        if id.index() >= self.module.signature_count() {
            return write!(f, "?{id}");
        }
        write_signature(f, &self.module[id], body)
    }

    fn write_mem(&self, f: &mut Formatter<'_>, mem: Mem) -> fmt::Result {
        if mem.align() > 1 {
            write!(f, ", align {}", mem.align())?;
        }
        if mem.is_volatile() {
            f.write_str(", volatile")?;
        }
        if mem.ordering() != Ordering::Plain {
            write!(f, ", {}", mem.ordering().name())?;
        }
        if let Some(code) = mem.trap() {
            write!(f, ", trap {code}")?;
        }
        match (mem.class(), self.classes) {
            (AliasClass::ANY, _) => Ok(()),
            (class, Some(classes)) => write!(f, ", !{}", classes.label(class.0)),
            (class, None) => write!(f, ", !c{}", class.0),
        }
    }

    fn edge(&self, edge: &Edge) -> impl Display {
        from_fn(move |f| {
            self.blocks.label(edge.target.0).fmt(f)?;
            let known = edge.target.index() < self.function.block_count();
            let params = if known { self.function.params(edge.target) } else { &[] };
            let args = self.function.checked_list(edge.args).unwrap_or_default();
            if !args.is_empty() {
                let arg = |index| self.operand(args[index], Some(self.type_at(params, index)));
                write!(f, "({})", separated((0..args.len()).map(arg)))?;
            }
            if edge.weight != 0 { write!(f, " weight {}", edge.weight) } else { Ok(()) }
        })
    }

    /// A constant is written with its type, unless that is `implied` or plain from its spelling.
    fn operand(&self, value: Value, implied: Option<Type>) -> impl Display {
        from_fn(move |f| {
            let Some(inst) = self.function.get(value).filter(|inst| inst.is_constant()) else {
                return self.name(value).fmt(f);
            };
            let bits = self.function.const_bits(value);
            let is_evident = matches!((inst.ty, bits), (Type::I1, Some(_)) | (Type::PTR, Some(0)));
            match inst.op {
                Opcode::SymbolAddr => return symbol_name(self.module, inst.imm()).fmt(f),
                Opcode::SlotAddr => return write!(f, "%s{}", inst.imm::<Slot>().0),
                _ if implied == Some(inst.ty) || is_evident && implied.is_none() => {}
                _ => write!(f, "{} ", inst.ty)?,
            }
            match bits {
                Some(bits) => literal::display(inst.ty, bits).fmt(f),
                None => f.write_str("poison"),
            }
        })
    }

    pub(super) fn name(&self, value: Value) -> impl Display {
        from_fn(move |f| match self.numbers.lookup(value) {
            Some(number) => write!(f, "%{number}"),
            None if value == Value::NONE => f.write_str("%none"),
            None => write!(f, "%{value}"),
        })
    }

    fn ty(&self, value: Value) -> Type {
        self.function.get(value).map_or(Type::VOID, |inst| inst.ty)
    }

    fn type_at(&self, values: &[Value], index: usize) -> Type {
        values.get(index).map_or(Type::VOID, |&value| self.ty(value))
    }
}
