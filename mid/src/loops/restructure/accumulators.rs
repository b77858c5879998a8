//! Expands an accumulator into the element that its total is stored to.
//!
//! The block parameters that a store's value comes from make a *web*. Each edge into one stores its argument to the
//! element, unless that is there already, and each use loads it. That is unseen if the real store is sure to follow, and
//! nothing else touches the element before it does.

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_ir::{Block, Opcode, Value};

use super::lift::{Lifter, Touch};
use crate::scev::Scev;

impl Lifter<'_, '_, '_> {
    pub(super) fn house_accumulators(&mut self) -> Option<()> {
        let stores: Vec<_> = self.touches.iter().filter(|touch| touch.writes).cloned().collect();
        let (mut seen, mut housed) = (FxHashSet::default(), Vec::new());
        for store in stores {
            let web = self.web(store.value, &mut seen);
            if !web.is_empty() {
                let spills = self.spills(&web, &store)?;
                let own = self.touches.len()..self.touches.len() + spills.len();
                self.touches.extend(spills);
                housed.push((store, own));
            }
        }
        for (store, own) in housed {
            let spills: Vec<_> = self.touches.drain(own.clone()).collect();
            let is_unseen = self.is_unseen(&spills, &store);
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
            let mut ways = flow.cfg.preds(block).iter().map(|pred| held.get(&pred.block).copied().flatten());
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
