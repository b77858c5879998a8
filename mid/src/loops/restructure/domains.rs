//! Exactly the iterations in which each block of a nest runs.
//!
//! Each loop must have a count and leave only at its latch. A block with one way in adds that edge's condition to its
//! predecessor's domain, and one that all paths from its dominator reach has that dominator's. Any other has none.
//!
//! The dependence model numbers a loop's iterations from 0. Here they are numbered as the source's counter is, if that
//! starts from outer counters, so that `for (j = i; ...) a[j]` doesn't look skewed.

use rustc_hash::FxHashMap;
use windlass_ir::analysis::Loop;
use windlass_ir::{Block, IntCond, Opcode, Value};

use super::gather::runs_once;
use super::model::sum;
use crate::deps::Modeller;
use crate::integer_sets::{Budget, Form, Set, Variable};
use crate::loops::Shape;
use crate::scev::{Scev, Sign, Sum, Unfolded, evolves};

/// How often a loop is taken to go round, if that depends on parameters.
const USUAL_TRIPS: f64 = 1000.0;
/// How many levels of `and` and `or` are taken apart.
const MAX_CONNECTIVES: u32 = 4;

struct Level {
    /// The number of its last iteration, and what its counter is ahead of that number by. Both are over such numbers.
    last: Form,
    origin: Form,
}

pub(super) struct Domains<'s, 'a> {
    pub(super) modeller: Modeller<'s, 'a>,
    /// Whether the outermost loop only gathers the others, and so has no level.
    is_gathered: bool,
    levels: FxHashMap<Loop, Level>,
    /// Over the numbers of iterations.
    sets: FxHashMap<Block, Set>,
    /// Where something that was assumed doesn't hold.
    failures: Vec<Set>,
}

impl<'s, 'a> Domains<'s, 'a> {
    pub(super) fn of(modeller: Modeller<'s, 'a>, shape: &Shape) -> Option<Self> {
        let Scev { function, flow, nest, .. } = *modeller.scev;
        let (levels, sets, failures) = Default::default();
        let mut domains = Self { modeller, is_gathered: runs_once(function, shape), levels, sets, failures };
        domains.sets.insert(shape.preheader, Set::default());
        for &block in shape.blocks(flow) {
            let set = match flow.loops.is_header(block) {
                true => Some(domains.enter(nest.shape(flow.loops.innermost(block))?)?),
                false => domains.reach(block),
            };
            domains.sets.extend(set.map(|set| (block, set)));
        }
        Some(domains)
    }

    /// The domain of a loop's header.
    fn enter(&mut self, shape: &Shape) -> Option<Set> {
        let (function, outside) = (self.modeller.scev.function, self.sets.get(&shape.preheader)?.clone());
        let exit = shape.last_exit(function).filter(|_| shape.exits.len() == 1)?;
        let level = Variable::First(self.modeller.loops_around(shape.header).len() - 1);
        let last = match self.is_gathered && shape.this == self.modeller.outermost {
            true => Form::default(),
            false => {
                let count = self.modeller.scev.exact_count(shape, exit)?;
                self.form(&count, None, shape.header, &outside)?
            }
        };
        let inside = outside.with(level.into()).with(last.clone().plus(-1, &level.into())?);
        let origin = function.params(shape.header).iter().find_map(|&param| {
            let counter = self.numbered(param, shape.header)?;
            let step = Some(counter.coefficient(level)).filter(|step| step.abs() == 1)?;
            let is_outer = |variable| matches!(variable, Variable::First(_)) && variable != level;
            let start =
                counter.mapped(|variable| if is_outer(variable) { variable.into() } else { 0.into() })?;
            start.scaled(step).filter(|start| !start.terms().is_empty() && start.constant.abs() <= 8)
        });
        self.levels.insert(shape.this, Level { last, origin: origin.unwrap_or_default() });
        Some(inside)
    }

    fn reach(&mut self, block: Block) -> Option<Set> {
        let Scev { function, flow, nest, .. } = *self.modeller.scev;
        let (this, above) = (flow.loops.innermost(block), flow.dominators.idom(block)?);
        if let [only] = flow.cfg.preds(block) {
            if flow.loops.innermost(above) != this {
                return self.sets.get(&nest.shape(flow.loops.innermost(above))?.preheader).cloned();
            }
            let (branch, mut set) = (function[function.terminator(above)], self.sets.get(&above)?.clone());
            if branch.op == Opcode::Br {
                let truth = only.edge == function.edge_span(above).start;
                self.require(branch.arg(0), truth, above, &mut set, MAX_CONNECTIVES)?;
            }
            return Some(set);
        }
        let [start, end] = [above, block].map(|block| flow.loops.position(block));
        let between = &flow.loops.order()[start as usize..end as usize];
        let stays = |target| (start..=end).contains(&flow.loops.position(target));
        let is_sure = between.iter().flat_map(|&block| function.edges(block)).all(|edge| stays(edge.target));
        self.sets.get(&above).filter(|_| is_sure && flow.loops.innermost(above) == this).cloned()
    }

    /// Narrows a block's domain to exactly where a condition is `truth`.
    fn require(&mut self, cond: Value, truth: bool, block: Block, set: &mut Set, depth: u32) -> Option<()> {
        let (function, inst) = (self.modeller.scev.function, self.modeller.scev.function[cond]);
        if inst.op == if truth { Opcode::And } else { Opcode::Or } {
            let depth = depth.checked_sub(1)?;
            return inst.args().iter().try_for_each(|&part| self.require(part, truth, block, set, depth));
        }
        (inst.op == Opcode::Icmp && evolves(function.ty(inst.arg(0)))).then_some(())?;
        let cond = if truth { inst.imm() } else { inst.imm::<IntCond>().inverse() };
        let sign = if cond == IntCond::Eq { Sign::Signed } else { Sign::of(cond) };
        let sums = self.modeller.scev.inequalities(inst.arg(0), cond, inst.arg(1), sign);
        sums[0].as_ref()?;
        for sum in sums.iter().flatten() {
            let form = self.form(sum, None, block, set)?;
            set.require(form);
        }
        Some(())
    }

    /// What a sum is in a block, given what this then assumes throughout a set.
    fn form(&mut self, sum: &Sum, bits: Option<u32>, block: Block, within: &Set) -> Option<Form> {
        let (loops, at) = (self.modeller.loops_around(block), self.modeller.scev.start_of(block));
        let Unfolded { sum, provided } = self.modeller.scev.unfold(sum, bits, self.modeller.outermost, at)?;
        provided.iter().try_for_each(|sum| self.assume_in(sum, block, within))?;
        self.modeller.form(&sum, &loops)
    }

    fn assume_in(&mut self, sum: &Sum, block: Block, within: &Set) -> Option<()> {
        let (loops, mut least) = (self.modeller.loops_around(block), Sum::default());
        for term in sum.terms() {
            let term = Sum::from_iter([term]);
            let is_affine = self.modeller.form(&term, &loops).is_some();
            least = least + &if is_affine { term } else { self.least_product(&term, block, within)? };
        }
        let failure = within.with(-&self.modeller.form(&least, &loops)? - 1);
        self.failures.extend(Some(failure).filter(|failure| !self.failures.contains(failure)));
        Some(())
    }

    /// The least that a multiple of an iteration's number and of parameters can be, which this takes not to be negative.
    fn least_product(&mut self, product: &Sum, block: Block, within: &Set) -> Option<Sum> {
        let loops = self.modeller.loops_around(block);
        let level = loops.iter().position(|&this| product.degree(this) == 1)?;
        let factor = Some(product.link(loops[level], 1))
            .filter(|it| self.modeller.scev.is_invariant(it, self.modeller.outermost))?;
        factor.atoms().try_for_each(|atom| self.assume_in(&atom.into(), block, within))?;
        if factor.terms().all(|term| term.coefficient > 0) {
            return Some(Sum::default());
        }
        factor.times(&sum(&self.modeller.parameters, &self.greatest(Variable::First(level).into(), block)?)?)
    }

    /// Takes a sum not to be negative wherever a block runs.
    pub(super) fn assume(&mut self, sum: &Sum, block: Block) -> Option<()> {
        self.assume_in(sum, block, &self.sets.get(&block)?.clone())
    }

    /// The values of the parameters for which something that was assumed may not hold.
    pub(super) fn hazards(&self, budget: &mut Budget) -> Option<Vec<Set>> {
        let mut hazards = Vec::new();
        for failure in &self.failures {
            let mut possible = Set::default();
            failure.constraints().iter().for_each(|form| self.modeller.bound_parameters(form, &mut possible));
            if failure.meet(&possible).may_have_point(budget) {
                let shadow = failure.shadow(|variable| matches!(variable, Variable::Parameter(_)), budget)?;
                let hazard = shadow.beyond(&possible, budget);
                hazards.extend(Some(hazard).filter(|hazard| !hazards.contains(hazard)));
            }
        }
        Some(hazards)
    }

    /// An integer's low bits, over the numbers of iterations, if that needs no assumption.
    fn numbered(&mut self, value: Value, block: Block) -> Option<Form> {
        let scev = &mut *self.modeller.scev;
        let ty = Some(scev.function.ty(value)).filter(|&ty| evolves(ty) && ty.is_int())?;
        let (sum, at) = (scev.modular(value), scev.start_of(block));
        let unfolded = scev.unfold(&sum, Some(ty.bits()), self.modeller.outermost, at)?;
        unfolded.provided.is_empty().then_some(())?;
        self.modeller.form(&unfolded.sum, &self.modeller.loops_around(block))
    }

    /// The same over the counters.
    pub(super) fn affine(&mut self, value: Value, block: Block) -> Option<Form> {
        let form = self.numbered(value, block)?;
        self.counted(form, block)
    }

    /// What a form over the numbers of iterations is over a block's counters.
    pub(super) fn counted(&self, mut form: Form, block: Block) -> Option<Form> {
        for (level, this) in self.modeller.loops_around(block).iter().enumerate().rev() {
            let number = Form::from(Variable::First(level)).plus(-1, &self.levels[this].origin)?;
            form.substitute(Variable::First(level), &number)?;
        }
        form.mapped(|variable| match variable {
            Variable::First(0) if self.is_gathered => Form::default(),
            Variable::First(level) if self.is_gathered => Variable::First(level - 1).into(),
            _ => variable.into(),
        })
    }

    pub(super) fn loops(&self, block: Block) -> Vec<Loop> {
        self.modeller.loops_around(block).split_off(self.is_gathered.into())
    }

    pub(super) fn domain(&self, block: Block) -> Option<Set> {
        self.sets.get(&block)?.constraints().iter().map(|form| self.counted(form.clone(), block)).collect()
    }

    /// A form of the parameters that one over the numbers of iterations never exceeds in a block.
    pub(super) fn greatest(&self, mut form: Form, block: Block) -> Option<Form> {
        for (level, this) in self.modeller.loops_around(block).iter().enumerate().rev() {
            let rises = form.coefficient(Variable::First(level)) > 0;
            form.substitute(
                Variable::First(level),
                &if rises { self.levels.get(this)?.last.clone() } else { 0.into() },
            )?;
        }
        Some(form)
    }

    /// What [`Statement::trips`](super::model::Statement::trips) is in a block.
    pub(super) fn trips(&self, block: Block) -> Option<Vec<(f64, Form)>> {
        let trips = |this: &Loop| {
            let most = self.greatest(self.levels[this].last.clone(), block)?;
            Some((
                if most.terms().is_empty() { most.constant.max(0) as f64 + 1.0 } else { USUAL_TRIPS },
                most,
            ))
        };
        self.loops(block).iter().map(trips).collect()
    }
}
