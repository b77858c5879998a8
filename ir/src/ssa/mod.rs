//! SSA construction, for the builder's variables and for promoting stack slots.
//!
//! Accesses are only logged as they come. Each variable that is read outside the block that set it
//! is then resolved by itself, in time that depends on its accesses and not on the function's size:
//!
//! 1. The iterated dominance frontier of its assignments gives the blocks where values may meet.
//! 2. One sweep over those blocks and the accesses, in dominator-tree preorder, finds what each read
//!    sees, and leaves a timeline of the variable's value along that order.
//! 3. A meeting point becomes a block parameter only when something reads it. Its arguments are
//!    found by searching the timeline, and may call for further parameters.
//!
//! Parameters that can take only one value are dropped before any is added to the function.

mod frontier;
mod substitution;

pub use substitution::Substitution;

use cranelift_entity::entity_impl;

use crate::analysis::{Cfg, Dominators};
use crate::{Block, Function, Groups, Inst, Opcode, Span, Table, Type, Value};
use frontier::Frontier;

/// Something that can be set any number of times, and reads as zero until it is.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Variable(u32);
entity_impl!(Variable, "variable");

/// How many times parameters are searched for trivial ones. Each round sees through one more level of loops.
const PRUNING_ROUNDS: usize = 16;

#[derive(Clone, Copy)]
struct State {
    ty: Type,
    /// Whether any read is in the log.
    is_read: bool,
    /// The block and the log index of the latest access.
    latest: (Block, u32),
}

#[derive(Clone, Copy, Default)]
struct Access {
    variable: Variable,
    block: Block,
    /// What is assigned, or what stands for the result of the read.
    value: Value,
    is_set: bool,
}

/// What a variable holds at some place.
#[derive(Clone, Copy)]
enum Holds {
    Zero,
    Value(Value),
    /// Whatever meets at this entry of `joins`.
    Join(u32),
}

/// A new block parameter, with an argument for each of its block's predecessors.
#[derive(Clone, Copy)]
struct Param {
    block: Block,
    value: Value,
    args: Span,
}

/// A log of the accesses to variables, which [`resolve`](Self::resolve) turns into SSA form.
///
/// Within a block, accesses are logged in the order in which they run. Blocks may come in any order.
#[derive(Default)]
pub struct SsaBuilder {
    variables: Table<Variable, State>,
    log: Vec<Access>,
    by_variable: Groups<Variable, Access>,
    frontier: Frontier,
    sweep: Sweep,
    list: Vec<Value>,
}

#[derive(Default)]
struct Sweep {
    /// The blocks where one variable's values may meet, in preorder, each with its parameter if it has one yet.
    joins: Vec<(Block, Value)>,
    /// What the variable holds in each enclosing subtree, with the position where that subtree ends.
    scopes: Vec<(u32, Holds)>,
    /// What it holds at the end of each block from this position on.
    timeline: Vec<(u32, Holds)>,
    params: Vec<Param>,
    args: Vec<Value>,
}

impl SsaBuilder {
    /// Forgets all variables.
    pub fn clear(&mut self) {
        self.variables.clear();
        self.log.clear();
    }

    /// Adds a variable.
    #[inline]
    pub fn variable(&mut self, ty: Type) -> Variable {
        self.variables.add(State { ty, is_read: false, latest: (Block::NONE, 0) })
    }

    /// The type of a variable, if it is one of these.
    #[inline]
    pub fn type_of(&self, variable: Variable) -> Option<Type> {
        self.variables.lookup(variable).map(|state| state.ty)
    }

    /// Logs an assignment.
    #[inline]
    pub fn set(&mut self, block: Block, variable: Variable, value: Value) {
        match self.variables[variable].latest {
            // Every read of the value that this replaces has been answered already.
            (latest, index) if latest == block && self.log[index as usize].is_set => {
                self.log[index as usize].value = value
            }
            _ => self.record(Access { variable, block, value, is_set: true }),
        }
    }

    /// The value of a variable. If that isn't known yet, `stand_in` is called for a value that is in
    /// no block, which resolving replaces.
    #[inline]
    pub fn get(&mut self, block: Block, variable: Variable, stand_in: impl FnOnce() -> Value) -> Value {
        let state = &mut self.variables[variable];
        if state.latest.0 == block {
            return self.log[state.latest.1 as usize].value;
        }
        state.is_read = true;
        let value = stand_in();
        self.record(Access { variable, block, value, is_set: false });
        value
    }

    #[inline]
    fn record(&mut self, access: Access) {
        self.variables[access.variable].latest = (access.block, self.log.len() as u32);
        self.log.push(access);
    }

    /// Whether any stand-in is waiting for [`resolve`](Self::resolve).
    pub fn has_stand_ins(&self) -> bool {
        self.variables.iter().any(|state| state.is_read)
    }

    /// Adds the block parameters and arguments that the variables need, and records in
    /// `substitution` what each stand-in stands for. The caller applies it.
    pub fn resolve(
        &mut self,
        function: &mut Function,
        cfg: &Cfg,
        dominators: &Dominators,
        substitution: &mut Substitution,
    ) {
        let Self { variables, log, by_variable, frontier, sweep, .. } = self;
        let needed = log.iter().filter(|access| variables[access.variable].is_read);
        by_variable.rebuild(variables.len(), needed.map(|access| (access.variable, *access)));
        frontier.compute(function, dominators);
        sweep.params.clear();
        sweep.args.clear();
        for variable in variables.keys().filter(|&variable| variables[variable].is_read) {
            let (accesses, ty) = (&mut by_variable[variable], variables[variable].ty);
            let position = |access: &Access| dominators.subtree(access.block).start;
            if !accesses.is_sorted_by_key(position) {
                accesses.sort_by_key(position);
            }
            let (reached, unreached) =
                accesses.split_at(accesses.partition_point(|access| cfg.is_reachable(access.block)));
            for read in unreached.iter().filter(|access| !access.is_set) {
                substitution.replace(read.value, function.constant(ty, 0));
            }
            sweep.find_joins(frontier, dominators, reached);
            let first_param = sweep.params.len();
            sweep.resolve_reads(function, dominators, substitution, ty, reached);
            sweep.find_arguments(function, cfg, dominators, first_param);
        }
        sweep.params.sort_unstable_by_key(|param| (cfg.position(param.block), param.value));
        sweep.drop_trivial_params(substitution);
        self.add_params(function, cfg);
    }

    fn add_params(&mut self, function: &mut Function, cfg: &Cfg) {
        let Self { sweep: Sweep { params, args, .. }, list, .. } = self;
        for params in params.chunk_by(|a, b| a.block == b.block) {
            let block = params[0].block;
            list.clear();
            list.extend(function.params(block).iter().chain(params.iter().map(|param| &param.value)));
            function.set_params(block, list);
            for (index, pred) in cfg.preds(block).iter().enumerate() {
                function.extend_args(
                    pred.edge,
                    params.iter().map(|param| args[param.args.start as usize + index]),
                );
            }
        }
        // Edges that can't be taken must still be well typed.
        for block in function.blocks().filter(|&block| !cfg.is_reachable(block)) {
            for number in function.edge_span(block).range() {
                let target = cfg.position(function.edge(number as u32).target);
                let first = params.partition_point(|param| cfg.position(param.block) < target);
                let added = params[first..].iter().take_while(|param| cfg.position(param.block) == target);
                list.clear();
                list.extend(added.map(|param| function.constant(function.ty(param.value), 0)));
                function.extend_args(number as u32, list.iter().copied());
            }
        }
    }
}

impl Sweep {
    fn find_joins(&mut self, frontier: &mut Frontier, dominators: &Dominators, accesses: &[Access]) {
        self.joins.clear();
        // If one assignment comes before every other access, nothing from outside its subtree is ever read.
        let top = match accesses {
            [first, .., last] if first.is_set && dominators.dominates(first.block, last.block) => first.block,
            _ => Block::ENTRY,
        };
        let assigned = accesses.iter().filter(|access| access.is_set).map(|access| access.block);
        frontier.iterated(dominators, top, assigned, |block| self.joins.push((block, Value::NONE)));
        self.joins.sort_unstable_by_key(|&(block, _)| dominators.subtree(block).start);
    }

    fn resolve_reads(
        &mut self,
        function: &mut Function,
        dominators: &Dominators,
        substitution: &mut Substitution,
        ty: Type,
        accesses: &[Access],
    ) {
        self.timeline.clear();
        self.timeline.push((0, Holds::Zero));
        let mut next_join = 0;
        for access in accesses {
            let subtree = dominators.subtree(access.block);
            self.advance(dominators, &mut next_join, subtree.start);
            if access.is_set {
                self.open_scope(subtree, Holds::Value(access.value));
            } else {
                let value = self.value_of(function, ty, self.current());
                substitution.replace(access.value, value);
            }
        }
        self.advance(dominators, &mut next_join, u32::MAX);
    }

    /// Moves the sweep to the start of the block at `position`, after its parameters.
    #[inline]
    fn advance(&mut self, dominators: &Dominators, next_join: &mut u32, position: u32) {
        while let Some(subtree) = self.joins.get(*next_join as usize).map(|join| dominators.subtree(join.0))
            && subtree.start <= position
        {
            self.close_scopes(subtree.start);
            self.open_scope(subtree, Holds::Join(*next_join));
            *next_join += 1;
        }
        self.close_scopes(position);
    }

    #[inline]
    fn open_scope(&mut self, subtree: Span, holds: Holds) {
        self.scopes.push((subtree.start + subtree.len, holds));
        self.timeline.push((subtree.start, holds));
    }

    #[inline]
    fn close_scopes(&mut self, position: u32) {
        while let Some((end, _)) = self.scopes.pop_if(|scope| scope.0 <= position) {
            self.timeline.push((end, self.current()));
        }
    }

    #[inline]
    fn current(&self) -> Holds {
        self.scopes.last().map_or(Holds::Zero, |scope| scope.1)
    }

    #[inline]
    fn value_of(&mut self, function: &mut Function, ty: Type, holds: Holds) -> Value {
        let (block, value) = match holds {
            Holds::Zero => return function.constant(ty, 0),
            Holds::Value(value) => return value,
            Holds::Join(index) => &mut self.joins[index as usize],
        };
        if *value == Value::NONE {
            *value = function.add(Inst::new(Opcode::Param, ty, &[]));
            self.params.push(Param { block: *block, value: *value, args: Span::default() });
        }
        *value
    }

    /// Gives arguments to the parameters from `next` on, and to those that this adds.
    fn find_arguments(
        &mut self,
        function: &mut Function,
        cfg: &Cfg,
        dominators: &Dominators,
        mut next: usize,
    ) {
        while let Some(&Param { block, value, .. }) = self.params.get(next) {
            let start = self.args.len();
            for pred in cfg.preds(block) {
                let position = dominators.subtree(pred.block).start;
                let holds = self.timeline[self.timeline.partition_point(|event| event.0 <= position) - 1].1;
                let arg = self.value_of(function, function.ty(value), holds);
                self.args.push(arg);
            }
            self.params[next].args = Span::new(start, self.args.len());
            next += 1;
        }
    }

    fn drop_trivial_params(&mut self, substitution: &mut Substitution) {
        for _ in 0..PRUNING_ROUNDS {
            let before = self.params.len();
            self.params.retain(|param| {
                !substitution.replace_if_trivial(param.value, self.args[param.args.range()].iter().copied())
            });
            if self.params.len() == before {
                break;
            }
        }
    }
}
