//! Gives a module the counts of a profile.

use windlass_ir::analysis::Cfg;
use windlass_ir::{Heat, Module, Result, Symbol};

use super::shape::Shape;
use super::{Profile, promote, weights};

/// The hot blocks are the busiest ones that make up this share of all that ran.
const HOT_SHARE: f64 = 0.999;
/// A block that ran less often than this isn't hot, however short the run was.
const LEAST_HOT: u64 = 16;

impl Profile {
    /// Weighs the branches of a module that isn't instrumented, notes how hot its functions are, and has each hot
    /// indirect call try its usual targets first.
    ///
    /// Gives the functions whose control flow has changed since the profile was taken. They are left as they
    /// are, and so are those that the profile doesn't name.
    pub fn apply(&self, module: &mut Module) -> Result<Vec<Symbol>> {
        let (hot, mut cfg, mut changed) = (self.hot_count(), Cfg::default(), Vec::new());
        for symbol in module.symbols() {
            let (Some(function), name) = (module.body(symbol), &module[symbol].name) else { continue };
            cfg.compute(function);
            let shape = Shape::of(function, &cfg);
            let found =
                self.functions.get(&(name.clone(), shape.hash())).filter(|found| found.shape == shape);
            let Some(counts) = found.map(|found| &found.counts) else {
                let mut namesakes = self.functions.range((name.clone(), 0)..=(name.clone(), u64::MAX));
                changed.extend(namesakes.next().map(|_| symbol));
                continue;
            };
            let mut function = function.clone();
            for (node, &block) in cfg.order().iter().enumerate() {
                // Where nothing is known, what the front end said still stands.
                let taken = &counts.edges[shape.edges(node)];
                if taken.len() > 1 && taken.iter().any(|&count| count > 0) {
                    weights::set(function.edges_mut(block), taken);
                }
            }
            let peak = counts.nodes.iter().copied().fold(0, u64::max);
            function.heat = Some(Heat { calls: counts.nodes[0].max(peak.min(1)), peak, hot });
            promote::run(module, &mut function, &cfg, counts, hot);
            module.set_body(symbol, function)?;
        }
        Ok(changed)
    }

    fn hot_count(&self) -> u64 {
        let mut counts: Vec<_> =
            self.functions().flat_map(|function| &function.counts.nodes).copied().collect();
        counts.sort_unstable();
        let mut rest = counts.iter().map(|&count| count as f64).sum::<f64>() * (1.0 - HOT_SHARE);
        let first_hot = counts.into_iter().find(|&count| {
            rest -= count as f64;
            rest < 0.0
        });
        first_hot.unwrap_or(0).max(LEAST_HOT)
    }
}
