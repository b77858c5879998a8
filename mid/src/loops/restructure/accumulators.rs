//! Keeps an accumulator in the element that its total is stored to.
//!
//! The block parameters that a store's value comes from make a *web*. Each edge into one stores its argument to the
//! element, unless that is there already, and each use loads it. That is unseen if the real store is sure to follow, and
//! nothing else touches the element before it does. Where it would be seen, each variable gets an element of its own
//! on the stack, for [expansion](super::expand) to make a row of.

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_ir::{Block, Mem, Opcode, Value};

use super::lift::{Lifter, Touch};
use super::model::{Array, Element};
use crate::scev::Scev;

/// The most parameters that are kept on the stack.
const MAX_PARAMS: usize = 48;

impl Lifter<'_, '_, '_> {
    pub(super) fn house_accumulators(&mut self, arrays: &mut Vec<Array>) -> Option<()> {
        let stores: Vec<_> = self.touches.iter().filter(|touch| touch.writes).cloned().collect();
        let count = self.touches.len();
        self.house_in_totals(&stores).or_else(|| {
            self.touches.truncate(count);
            self.homes.clear();
            self.house_on_stack(&stores, arrays)
        })
    }

    fn house_on_stack(&mut self, stores: &[Touch], arrays: &mut Vec<Array>) -> Option<()> {
        let (function, mut seen) = (self.domains.modeller.scev.function, FxHashSet::default());
        let mut params: Vec<_> = stores.iter().flat_map(|store| self.web(store.value, &mut seen)).collect();
        (params.len() <= MAX_PARAMS).then_some(())?;
        while let Some(first) = params.pop() {
            let (mut web, mut done, ty) = (vec![first], 0, function.ty(first));
            while let Some(&param) = web.get(done) {
                web.extend(params.extract_if(.., |other| self.are_one_variable(param, *other)));
                done += 1;
            }
            (ty.bits() == 8 * ty.bytes()).then_some(())?;
            let element = Element { array: arrays.len(), subscripts: vec![0.into()], ty };
            arrays.push(Array::scratch(ty.bytes()));
            let home = Touch { position: (u32::MAX, 0), mem: Mem::PLAIN, element, ..stores[0].clone() };
            let spills = self.spills(&web, &home)?;
            self.touches.extend(spills);
        }
        Some(())
    }

    /// Whether one parameter is passed to the other, or a branch passes the same result to both.
    fn are_one_variable(&self, a: Value, b: Value) -> bool {
        let Scev { function, nest, .. } = *self.domains.modeller.scev;
        let is_passed = |from, to| self.arguments(to).any(|way| way.1 == from);
        let is_shared = |way: (Block, Value)| {
            function[way.1].op != Opcode::Const && self.arguments(b).any(|it| it == way)
        };
        nest.home(a) != nest.home(b)
            && (is_passed(a, b) || is_passed(b, a) || self.arguments(a).any(is_shared))
    }

    fn house_in_totals(&mut self, stores: &[Touch]) -> Option<()> {
        let (mut seen, mut housed) = (FxHashSet::default(), Vec::new());
        for store in stores {
            let web = self.web(store.value, &mut seen);
            if !web.is_empty() {
                let spills = self.spills(&web, store)?;
                let own = self.touches.len()..self.touches.len() + spills.len();
                self.touches.extend(spills);
                housed.push((store, own));
            }
        }
        for (store, own) in housed {
            let spills: Vec<_> = self.touches.drain(own.clone()).collect();
            let is_unseen = self.is_unseen(&spills, store);
            self.touches.splice(own.start..own.start, spills);
            is_unseen?.then_some(())?;
        }
        Some(())
    }

    /// The parameters that a value is computed from, other than counters and those of earlier webs.
    fn web(&mut self, value: Value, seen: &mut FxHashSet<Value>) -> Vec<Value> {
        let Scev { function, flow, nest, .. } = *self.domains.modeller.scev;
        let (mut web, mut pending) = (Vec::new(), vec![value]);
        while let Some(value) = pending.pop() {
            if !flow.loops.contains(self.shape.this, nest.home(value)) || !seen.insert(value) {
                continue;
            }
            match function[value].op {
                Opcode::Param if let Some(operands) = self.choice(value) => pending.extend(operands),
                Opcode::Param if self.counter(value).is_none() => {
                    pending.extend(self.arguments(*web.push_mut(value)).map(|(_, argument)| argument));
                }
                Opcode::Param | Opcode::Load => {}
                _ => pending.extend(function.operands(value)),
            }
        }
        web
    }

    fn arguments(&self, param: Value) -> std::vec::IntoIter<(Block, Value)> {
        let Scev { function, flow, nest, .. } = *self.domains.modeller.scev;
        let index = function.params(nest.home(param)).iter().position(|&other| other == param);
        let on = |edge| function.list(function.edge(edge).args)[index.expect("it is in its home")];
        flow.cfg
            .preds(nest.home(param))
            .iter()
            .map(|pred| (pred.block, on(pred.edge)))
            .collect::<Vec<_>>()
            .into_iter()
    }

    /// The stores that keep a web in an element, in order. This notes where its parameters can then be loaded.
    fn spills(&mut self, web: &[Value], store: &Touch) -> Option<Vec<Touch>> {
        let Scev { function, flow, nest, .. } = *self.domains.modeller.scev;
        let (mut params, mut passed) = (FxHashMap::default(), FxHashMap::default());
        for &param in web {
            (function.ty(param) == store.element.ty && params.insert(nest.home(param), param).is_none())
                .then_some(())?;
            for (from, argument) in self.arguments(param) {
                let is_inside = flow.loops.contains(self.shape.this, from);
                let is_before = flow.loops.position(from) < store.position.0;
                (is_inside && is_before && *passed.entry(from).or_insert(argument) == argument)
                    .then_some(())?;
            }
        }
        // What the element has at the end of each block.
        let (mut held, mut spills) = (FxHashMap::<Block, Option<Value>>::default(), Vec::new());
        let blocks = self
            .shape
            .blocks(flow)
            .iter()
            .take_while(|&&block| flow.loops.position(block) <= store.position.0);
        for &block in blocks {
            // A loop that has nothing of the web leaves the element as it finds it.
            let is_inside = |other: &Block| flow.loops.contains(flow.loops.innermost(block), *other);
            let is_idle = flow.loops.is_header(block) && !passed.keys().any(is_inside);
            let preds = flow.cfg.preds(block).iter().filter(|pred| !is_idle || !is_inside(&pred.block));
            let mut ways = preds.map(|pred| held.get(&pred.block).copied().flatten());
            let common = ways.next().flatten().filter(|&first| ways.all(|other| other == Some(first)));
            let mut content = params.get(&block).copied().or(common);
            if let Some(param) = content.filter(|content| web.contains(content)) {
                self.homes.insert((param, block), store.clone());
            }
            if let Some(&value) = passed.get(&block).filter(|&&value| content != Some(value)) {
                let position = (flow.loops.position(block), usize::MAX);
                spills.push(Touch { block, position, value, ..store.clone() });
                content = Some(value);
            }
            held.insert(block, content);
        }
        Some(spills)
    }

    fn is_unseen(&mut self, spills: &[Touch], store: &Touch) -> Option<bool> {
        let (first, loops) = (spills.first()?, self.domains.loops(store.block));
        let wanted = self.domains.domain(store.block)?;
        for spill in spills {
            self.domains.loops(spill.block).starts_with(&loops).then_some(())?;
            let domain = self.domains.domain(spill.block)?;
            wanted.constraints().iter().all(|form| domain.proves(form, self.budget)).then_some(())?;
        }
        let is_between = |other: &Touch| (first.position..store.position).contains(&other.position);
        Some(self.domains.loops(first.block) == loops && !self.is_met(store, is_between))
    }
}
