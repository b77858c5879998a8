//! Turns a body as it was written into a function, once all its names are known.
//!
//! A result type that isn't written follows from one operand, which may be defined further down, so
//! types are inferred along those chains first. Constants then take their types from where they stand.

use rustc_hash::FxHashMap;

use super::implied_type;
use super::lexer::{Cursor, Token};
use super::literal::Literal;
use crate::verify::Place;
use crate::{Block, Edge, Function, Inst, Module, Opcode, Result, Table, Type, TypeRule, Value};

#[derive(Clone, Copy)]
pub(super) enum Operand<'a> {
    Value(Value),
    Untyped(Literal<'a>),
}

impl Operand<'_> {
    pub(super) fn value(&self) -> Option<Value> {
        if let Self::Value(value) = *self { Some(value) } else { None }
    }
}

pub(super) struct DraftEdge<'a> {
    pub(super) label: Token<'a>,
    pub(super) args: Vec<Operand<'a>>,
    pub(super) weight: u32,
}

pub(super) struct Statement<'a> {
    pub(super) offset: usize,
    pub(super) value: Value,
    /// The instruction without its operands. Its type is `void` if none was written.
    pub(super) inst: Inst,
    pub(super) operands: Vec<Operand<'a>>,
    pub(super) edges: Vec<DraftEdge<'a>>,
}

impl Statement<'_> {
    /// The operand that gives its type to those whose rule is `rule`, which is `First` or `Second`.
    fn leader(&self, rule: TypeRule) -> Option<Value> {
        let position = usize::from(rule == TypeRule::Second);
        let rules = self.inst.op.info().operands.iter().enumerate();
        rules
            .zip(&self.operands)
            .filter(|((index, row), _)| *index == position || row.1 == rule)
            .find_map(|(_, operand)| operand.value())
    }

    /// The type that `rule` stands for here, or `void` if nothing says.
    fn type_for(&self, function: &Function, rule: TypeRule) -> Type {
        let written = if self.inst.op.info().result == rule { self.inst.ty } else { Type::VOID };
        let own = || match self.operands.get(usize::from(rule == TypeRule::Second)) {
            Some(Operand::Untyped(literal)) if written == Type::VOID => literal.own_type(),
            _ => None,
        };
        self.leader(rule).map(|value| function.ty(value)).or_else(own).unwrap_or(written)
    }

    /// The rule that stands for the operand whose type decides the result's.
    fn deciding_rule(&self) -> TypeRule {
        if self.inst.op.info().result == TypeRule::Second { TypeRule::Second } else { TypeRule::First }
    }
}

pub(super) struct DraftBlock {
    pub(super) offset: usize,
    /// The index of its first statement.
    pub(super) first: usize,
}

/// A function that has its values, blocks and parameters, and the statements that are to fill it.
#[derive(Default)]
pub(super) struct Draft<'a> {
    pub(super) function: Function,
    pub(super) statements: Vec<Statement<'a>>,
    pub(super) blocks: Table<Block, DraftBlock>,
    pub(super) labels: FxHashMap<&'a str, Block>,
}

impl<'a> Draft<'a> {
    pub(super) fn resolve(&mut self, module: &Module, cursor: &Cursor<'_>) -> Result<()> {
        self.infer_types(cursor)?;
        let statements = std::mem::take(&mut self.statements);
        for (index, block) in self.blocks.keys().enumerate() {
            let end = self.blocks.get(index + 1).map_or(statements.len(), |next| next.first);
            let own = &statements[self.blocks[block].first..end];
            own.iter().try_for_each(|statement| self.build(module, cursor, block, statement))?;
            self.function.set_insts(block, &own.iter().map(|statement| statement.value).collect::<Vec<_>>());
        }
        self.statements = statements;
        Ok(())
    }

    /// Where in the text a place of the function was written.
    pub(super) fn offset_of(&self, place: Place) -> Option<usize> {
        let block = self.blocks.lookup(place.block)?;
        Some(match place.index as usize {
            0 => block.offset,
            index => self.statements[block.first + index - 1].offset,
        })
    }

    fn infer_types(&mut self, cursor: &Cursor<'_>) -> Result<()> {
        let mut waiting: Table<Value, Option<&Statement<'_>>> = Table::default();
        waiting.reset(self.function.value_count(), None);
        for statement in &self.statements {
            let Inst { op, ty, .. } = statement.inst;
            if ty == Type::VOID && !op.is_call() && op.info().result != TypeRule::Void {
                waiting[statement.value] = Some(statement);
            }
        }
        let mut chain = Vec::new();
        for start in &self.statements {
            let mut next = Some(start.value);
            while let Some(statement) = next.and_then(|value| waiting[value].take()) {
                chain.push(statement);
                next = statement.leader(statement.deciding_rule());
            }
            while let Some(statement) = chain.pop() {
                let op = statement.inst.op;
                let decider = statement.type_for(&self.function, statement.deciding_rule());
                let Some(ty) = op.info().result.exact(decider, decider).filter(|&ty| ty != Type::VOID) else {
                    let cause = format!("the result needs a type, as in `{}.i32`", op.name());
                    return Err(cursor.error(statement.offset, cause));
                };
                self.function[statement.value].ty = ty;
            }
        }
        Ok(())
    }

    fn build(
        &mut self,
        module: &Module,
        cursor: &Cursor<'_>,
        block: Block,
        statement: &Statement<'a>,
    ) -> Result<()> {
        let (inst, ty) = (statement.inst, self.function.ty(statement.value));
        let [first, second] =
            [TypeRule::First, TypeRule::Second].map(|rule| statement.type_for(&self.function, rule));
        let mut operands = Vec::with_capacity(statement.operands.len());
        for (index, &operand) in statement.operands.iter().enumerate() {
            let implied =
                implied_type(module, &self.function, (inst.op, inst.imm()), index, [ty, first, second]);
            let shared = [first, second].get(index).copied().filter(|&ty| ty != Type::VOID);
            operands.push(self.value_of(cursor, operand, implied.or(shared))?);
        }
        let mut built = self.function.make(inst.op, ty, &operands).with_flags(inst.flags());
        if inst.op.info().imm != crate::ImmKind::None {
            built = built.with_imm(inst.imm::<u32>());
        }
        self.function[statement.value] = built;
        if !statement.edges.is_empty() {
            let edges =
                statement.edges.iter().map(|edge| self.edge(cursor, edge)).collect::<Result<Vec<_>>>()?;
            self.function.set_edges(block, &edges);
        }
        Ok(())
    }

    fn edge(
        &mut self,
        cursor: &Cursor<'_>,
        DraftEdge { label, args, weight }: &DraftEdge<'a>,
    ) -> Result<Edge> {
        let Some(&target) = self.labels.get(label.text) else {
            return Err(cursor.error(label.offset, format!("no block has the label `{}`", label.text)));
        };
        let mut values = Vec::with_capacity(args.len());
        for (index, &arg) in args.iter().enumerate() {
            let Some(&param) = self.function.params(target).get(index) else {
                return Err(cursor.error(
                    label.offset,
                    format!("`{}` takes {index} arguments, not {}", label.text, args.len()),
                ));
            };
            values.push(self.value_of(cursor, arg, Some(self.function.ty(param)))?);
        }
        Ok(Edge { target, args: self.function.add_list(&values), weight: *weight })
    }

    /// The value of an operand, which has the type `implied` if it is a constant without one.
    pub(super) fn value_of(
        &mut self,
        cursor: &Cursor<'_>,
        operand: Operand<'_>,
        implied: Option<Type>,
    ) -> Result<Value> {
        let literal = match operand {
            Operand::Value(value) => return Ok(value),
            Operand::Untyped(literal) => literal,
        };
        let Some(ty) = implied.or(literal.own_type()) else {
            return Err(cursor
                .error(literal.offset, format!("this constant needs a type, as in `i32 {}`", literal.text)));
        };
        Ok(match literal.text {
            "poison" => self.function.intern(Inst::new(Opcode::Poison, ty, &[])),
            _ => self.function.constant(ty, cursor.bits_of(literal, ty)?),
        })
    }
}
