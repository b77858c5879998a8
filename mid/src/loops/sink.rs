//! Moves an instruction into an exit, if nothing but that exit wants its result.
//!
//! Users are visited before their operands, so a whole chain follows. A load goes too if the loop writes nothing that
//! it may read. It then runs once, on the last iteration's address, where it would have run anyway.

use std::fmt;

use rustc_hash::FxHashMap;
use windlass_ir::{Block, Mem, Opcode, Value};

use super::editor::Editor;
use super::{Miss, NOTHING, Shape, Survey, Transform, require};
use crate::scev::Scev;

/// Each instruction that moves, from the last to the first, with its block and the index of its exit.
pub(crate) struct Sink(Vec<(Block, Value, usize)>);

/// For each value, the one exit that uses it, or none if the loop does or several do.
type Users = FxHashMap<Value, Option<usize>>;

fn note(users: &mut Users, values: &[Value], user: Option<usize>) {
    for &value in values {
        users.entry(value).and_modify(|known| *known = known.filter(|_| *known == user)).or_insert(user);
    }
}

impl Transform for Sink {
    const RESHAPES: bool = false;

    fn plan(survey: &mut Survey<'_>, shape: &Shape) -> Result<Self, Miss> {
        let Scev { function, flow, nest, .. } = survey.scev;
        let is_computed = |&arg: &Value| {
            function[arg].op != Opcode::Param && flow.loops.contains(shape.this, nest.home(arg))
        };
        require(shape.exits.iter().any(|exit| exit.arguments(function).iter().any(is_computed)), NOTHING)?;
        let (mut users, mut sunk) = (Users::default(), Vec::new());
        users.reserve(shape.size as usize);
        for &block in shape.blocks(flow).iter().rev() {
            for number in function.edge_span(block).range().map(|number| number as u32) {
                let exit = shape.exits.iter().position(|exit| exit.edge == number);
                note(&mut users, function.list(function.edge(number).args), exit);
            }
            for &value in function.insts(block).iter().rev() {
                let inst = &function[value];
                let exit = users.get(&value).copied().flatten().filter(|_| {
                    let is_load = inst.op == Opcode::Load && inst.imm::<Mem>().is_plain();
                    let is_spared = || survey.effects(shape).spares(survey.aliases, function, value, false);
                    flow.loops.innermost(block) == shape.this && (inst.is_pure() || is_load && is_spared())
                });
                sunk.extend(exit.map(|exit| (block, value, exit)));
                note(&mut users, function.operands(value), exit);
            }
        }
        // The e-graph sinks what is pure and near, and a round isn't worth starting for so little.
        require(
            sunk.iter()
                .any(|sunk| crate::egraph::latency(&function[sunk.1]) > 1 || !function[sunk.1].is_pure()),
            NOTHING,
        )?;
        Ok(Self(sunk))
    }

    fn apply(self, editor: &mut Editor<'_>, shape: &Shape) {
        for group in self.0.chunk_by(|a, b| a.0 == b.0) {
            editor.function.retain_insts(group[0].0, |_, value| group.iter().all(|sunk| sunk.1 != value));
        }
        for (index, exit) in shape.exits.iter().enumerate() {
            let values: Vec<_> =
                self.0.iter().rev().filter(|sunk| sunk.2 == index).map(|sunk| sunk.1).collect();
            for (index, arg) in editor.arguments(exit.edge).into_iter().enumerate() {
                if values.contains(&arg) {
                    editor.replace_at_exit(exit, index, arg);
                }
            }
            values.into_iter().for_each(|value| editor.adopt(value));
            editor.place(exit.to, 0);
        }
    }
}

impl fmt::Display for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "instructions sunk into the loop's exits: {}", self.0.len())
    }
}
