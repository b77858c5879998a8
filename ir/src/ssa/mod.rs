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
    /// The block's subtree of the dominator tree, once that is known.
    subtree: Span,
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

/// A block where a variable's values may meet, with its parameter if it has one yet.
#[derive(Clone, Copy)]
struct Join {
    subtree: Span,
    block: Block,
    param: Value,
}

/// A new block parameter, with an argument for each of its block's predecessors.
#[derive(Clone, Copy)]
struct Param {
    block: Block,
    /// The block's position in preorder.
    position: u32,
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
}

#[derive(Default)]
struct Sweep {
    /// One variable's, in preorder.
    joins: Vec<Join>,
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
            _ => self.record(Access { variable, block, subtree: Span::default(), value, is_set: true }),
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
        self.record(Access { variable, block, subtree: Span::default(), value, is_set: false });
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
        self.resolve_within(usize::MAX, function, cfg, dominators, substitution);
    }

    /// Adds up the most block arguments that each variable could need, and once that is past `budget`,
    /// reports every further one that is read outside the block that set it. Logged values aren't looked at.
    pub fn over_budget(
        &mut self,
        budget: usize,
        function: &Function,
        cfg: &Cfg,
        dominators: &Dominators,
        mut report: impl FnMut(Variable),
    ) {
        self.prepare(function, dominators);
        let mut spent = 0;
        for variable in self.variables.keys().filter(|&variable| self.variables[variable].is_read) {
            if spent <= budget {
                let (reached, _) = in_preorder(&mut self.by_variable[variable], cfg);
                self.sweep.find_joins(&mut self.frontier, dominators, reached);
                spent += self.sweep.joins.iter().map(|join| cfg.preds(join.block).len()).sum::<usize>();
            }
            if spent > budget {
                report(variable);
            }
        }
    }

    fn prepare(&mut self, function: &Function, dominators: &Dominators) {
        self.log.retain_mut(|access| {
            access.subtree = dominators.subtree(access.block);
            self.variables[access.variable].is_read
        });
        self.by_variable
            .rebuild(self.variables.len(), self.log.iter().map(|access| (access.variable, *access)));
        self.frontier.compute(function, dominators);
    }

    /// As [`resolve`](Self::resolve), but gives up past `limit` arguments, and says whether it finished.
    pub(crate) fn resolve_within(
        &mut self,
        limit: usize,
        function: &mut Function,
        cfg: &Cfg,
        dominators: &Dominators,
        substitution: &mut Substitution,
    ) -> bool {
        self.prepare(function, dominators);
        let Self { variables, by_variable, frontier, sweep, .. } = self;
        sweep.params.clear();
        sweep.args.clear();
        for variable in variables.keys().filter(|&variable| variables[variable].is_read) {
            let ty = variables[variable].ty;
            let (reached, unreached) = in_preorder(&mut by_variable[variable], cfg);
            for read in unreached.iter().filter(|access| !access.is_set) {
                substitution.replace(read.value, function.constant(ty, 0));
            }
            sweep.find_joins(frontier, dominators, reached);
            let first_param = sweep.params.len();
            sweep.resolve_reads(function, substitution, ty, reached);
            sweep.find_arguments(function, cfg, dominators, first_param);
            if sweep.args.len() > limit {
                return false;
            }
        }
        sweep.params.sort_by_key(|param| param.position);
        sweep.drop_trivial_params(substitution);
        self.sweep.add_params(function, cfg, dominators);
        true
    }
}

/// Sorts one variable's accesses, and gives those that can be reached and those that can't.
#[inline]
fn in_preorder<'a>(accesses: &'a mut [Access], cfg: &Cfg) -> (&'a [Access], &'a [Access]) {
    let position = |access: &Access| access.subtree.start;
    if !accesses.is_sorted_by_key(position) {
        accesses.sort_by_key(position);
    }
    accesses.split_at(accesses.partition_point(|access| cfg.is_reachable(access.block)))
}

impl Sweep {
    fn find_joins(&mut self, frontier: &mut Frontier, dominators: &Dominators, accesses: &[Access]) {
        self.joins.clear();
        // If one assignment comes before every other access, nothing from outside its subtree is ever read.
        let top = match accesses {
            [first, .., last] if first.is_set && dominators.dominates(first.block, last.block) => first.block,
            _ => Block::ENTRY,
        };
        let assigned =
            accesses.iter().rev().filter(|access| access.is_set).map(|access| access.subtree.start);
        frontier.iterated(dominators, top, assigned, |block| {
            self.joins.push(Join { subtree: dominators.subtree(block), block, param: Value::NONE })
        });
        // They come in long runs, which this sort makes use of.
        self.joins.sort_by_key(|join| join.subtree.start);
    }

    fn resolve_reads(
        &mut self,
        function: &mut Function,
        substitution: &mut Substitution,
        ty: Type,
        accesses: &[Access],
    ) {
        self.timeline.clear();
        self.timeline.push((0, Holds::Zero));
        let mut next_join = 0;
        for access in accesses {
            self.advance(&mut next_join, access.subtree.start);
            if access.is_set {
                self.open_scope(access.subtree, Holds::Value(access.value));
            } else {
                let value = self.value_of(function, ty, self.current(), Some(access.value));
                if value != access.value {
                    substitution.replace(access.value, value);
                }
            }
        }
        self.advance(&mut next_join, u32::MAX);
    }

    /// Moves the sweep to the start of the block at `position`, after its parameters.
    #[inline(always)]
    fn advance(&mut self, next_join: &mut u32, position: u32) {
        while let Some(&Join { subtree, .. }) = self.joins.get(*next_join as usize)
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
        // A scope that ends with the new one will never be seen again.
        self.scopes.pop_if(|scope| scope.0 == subtree.start + subtree.len);
        self.scopes.push((subtree.start + subtree.len, holds));
        self.mark_time(subtree.start, holds);
    }

    #[inline]
    fn close_scopes(&mut self, position: u32) {
        while let Some((end, _)) = self.scopes.pop_if(|scope| scope.0 <= position) {
            self.mark_time(end, self.current());
        }
    }

    #[inline]
    fn mark_time(&mut self, position: u32, holds: Holds) {
        self.timeline.pop_if(|event| event.0 == position);
        self.timeline.push((position, holds));
    }

    #[inline]
    fn current(&self) -> Holds {
        self.scopes.last().map_or(Holds::Zero, |scope| scope.1)
    }

    /// The `stand_in` of a read becomes the parameter, if one is needed and it is fit to be one.
    #[inline(always)]
    fn value_of(
        &mut self,
        function: &mut Function,
        ty: Type,
        holds: Holds,
        stand_in: Option<Value>,
    ) -> Value {
        let Join { subtree, block, param } = match holds {
            Holds::Zero => return function.constant(ty, 0),
            Holds::Value(value) => return value,
            Holds::Join(index) => &mut self.joins[index as usize],
        };
        if *param == Value::NONE {
            let ready = stand_in.filter(|&value| function[value].op == Opcode::Param);
            *param = ready.unwrap_or_else(|| function.add(Inst::new(Opcode::Param, ty, &[])));
            self.params.push(Param {
                block: *block,
                position: subtree.start,
                value: *param,
                args: Span::default(),
            });
        }
        *param
    }

    /// Gives arguments to the parameters from `next` on, and to those that this adds.
    fn find_arguments(
        &mut self,
        function: &mut Function,
        cfg: &Cfg,
        dominators: &Dominators,
        mut next: usize,
    ) {
        let mut event = 0;
        while let Some(&Param { block, value, .. }) = self.params.get(next) {
            let (start, ty) = (self.args.len(), function.ty(value));
            for pred in cfg.preds(block) {
                event = self.event_at(dominators.subtree(pred.block).start, event);
                let arg = self.value_of(function, ty, self.timeline[event].1, None);
                self.args.push(arg);
            }
            self.params[next].args = Span::new(start, self.args.len());
            next += 1;
        }
    }

    /// The last event that isn't after `position`. It is often the one just after the `previous` answer.
    #[inline]
    fn event_at(&self, position: u32, previous: usize) -> usize {
        match self.timeline[previous..] {
            [_, next, after, ..] if (next.0..after.0).contains(&position) => previous + 1,
            _ => self.timeline.partition_point(|event| event.0 <= position) - 1,
        }
    }

    fn add_params(&self, function: &mut Function, cfg: &Cfg, dominators: &Dominators) {
        for params in self.params.chunk_by(|a, b| a.block == b.block) {
            let block = params[0].block;
            let old = *function.params_span_mut(block);
            *function.params_span_mut(block) =
                function.extended_list(old, params.iter().map(|param| param.value));
            for (index, pred) in cfg.preds(block).iter().enumerate() {
                function.extend_args(
                    pred.edge,
                    params.iter().map(|param| self.args[param.args.start as usize + index]),
                );
            }
        }
        if cfg.order().len() == function.block_count() {
            return;
        }
        // Edges that can't be taken must still be well typed.
        for block in function.blocks().filter(|&block| !cfg.is_reachable(block)) {
            for number in function.edge_span(block).range() {
                let target = dominators.subtree(function.edge(number as u32).target).start;
                let first = self.params.partition_point(|param| param.position < target);
                let added = self.params[first..].iter().take_while(|param| param.position == target);
                let zeros: Vec<_> =
                    added.map(|param| function.constant(function.ty(param.value), 0)).collect();
                function.extend_args(number as u32, zeros);
            }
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
