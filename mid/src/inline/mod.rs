//! Inlining: replaces calls by the bodies of their callees.
//!
//! It goes bottom-up. A callee is optimised first, with its own calls inlined, so its size is what it
//! will really add, and the calls in it aren't considered again. No function is inlined into another
//! of its own cycle, except where [a profile](crate::CallGraph) says which calls matter; that also
//! allows a function to be inlined [into itself](recursion), or [in part](partial). Each call is [priced](cost), and those that pay best go first while the caller's
//! budget lasts. Then they are all [spliced](splice) in at once.
//!
//! Promises about the callee's parameters are dropped with the call. `noalias` holds only for the
//! duration of one call, which nothing marks afterwards.

mod cost;
mod partial;
mod recursion;
mod splice;

use windlass_ir::{Block, Function, FunctionAttrs, Opcode, SigId, Symbol, Table, Temperature, Value};

use crate::pipeline::Job;
use crate::program::direct_callee;
use crate::{Outcome, Preserved};
use cost::Budget;
pub(crate) use cost::{Measures, is_hot};
pub(crate) use partial::Head;

/// A function that is ready to be inlined.
#[derive(Clone, Copy)]
pub(crate) struct Callee<'a> {
    pub(crate) body: &'a Function,
    pub(crate) measures: Measures,
    /// Whether nothing else refers to it, so that inlining it leaves it dead.
    pub(crate) has_one_use: bool,
    /// What may be inlined if the whole is too large.
    pub(crate) head: Option<&'a Head>,
}

struct Site<'a> {
    block: Block,
    call: Value,
    callee: Callee<'a>,
    price: f32,
}

#[derive(Default)]
pub(crate) struct Inliner {
    /// How many levels of inlining the function in hand has in it.
    pub(crate) depth: u32,
    splicer: splice::Splicer,
    /// For each value, the index of its site among those chosen.
    chosen: Table<Value, Option<u32>>,
}

impl Inliner {
    /// An `allowance` takes the place of the usual one.
    pub(crate) fn run(&mut self, job: &mut Job<'_, '_>, allowance: Option<u32>) -> Preserved {
        let changed = self.inline_others(job, allowance) | self.inline_recursion(job);
        Preserved::Nothing.if_changed(changed)
    }

    fn inline_others(&mut self, job: &mut Job<'_, '_>, allowance: Option<u32>) -> bool {
        if job.around.callees.is_empty() && job.watch.0.is_none() {
            return false;
        }
        let (module, mut sites) = (job.program.module, find_sites(job, allowance));
        sites.sort_by(|a, b| a.price.total_cmp(&b.price));
        let is_recursive =
            job.around.graph.zip(job.around.symbol).is_some_and(|(graph, own)| graph.is_recursive(own));
        let mut budget = Budget::new(module, job.function, is_recursive);
        sites.retain(|site| {
            if budget
                .personality
                .zip(site.callee.measures.personality)
                .is_some_and(|(own, other)| own != other)
            {
                remark(job, site.call, Some("it has another personality routine"));
                return false;
            }
            let fits = budget.spend(module, job.function, site.call, &site.callee);
            remark(job, site.call, (!fits).then_some("the caller has grown enough"));
            fits
        });
        self.depth = sites.iter().map(|site| site.callee.measures.depth + 1).fold(self.depth, u32::max);
        self.splice(job, sites.iter().map(|site| (site.block, site.call, site.callee.body)).collect());
        !sites.is_empty()
    }

    /// Each call comes with its block and with what replaces it.
    fn splice(&mut self, job: &mut Job<'_, '_>, mut calls: Vec<(Block, Value, &Function)>) {
        calls.sort_by_key(|call| call.0);
        self.chosen.reset(job.function.value_count(), None);
        (0..).zip(&calls).for_each(|(index, call)| self.chosen[call.1] = Some(index));
        for own in calls.chunk_by(|a, b| a.0 == b.0) {
            let body = |call: Value| self.chosen[call].map(|index| calls[index as usize].2);
            self.splicer.splice_block(job.program.module, job.function, own[0].0, body);
        }
    }
}

fn find_sites<'m>(job: &mut Job<'_, 'm>, allowance: Option<u32>) -> Vec<Site<'m>> {
    job.flow.need_frequencies(job.program.module, job.function);
    let (function, module) = (&*job.function, job.program.module);
    let is_defined = |call: Value| {
        function[call].op == Opcode::Call
            && named(function, call).is_some_and(|name| module.body(name).is_some())
    };
    let blocks = job.flow.cfg.order().iter();
    let placed = blocks.flat_map(|&block| function.insts(block).iter().map(move |&value| (block, value)));
    let calls: Vec<_> = placed.filter(|placed| is_defined(placed.1)).collect();
    let each =
        |(block, call)| site(job, block, call, allowance).map_err(|why| remark(job, call, Some(why))).ok();
    calls.into_iter().filter_map(each).collect()
}

fn named(function: &Function, call: Value) -> Option<Symbol> {
    function.as_symbol(function.operands(call)[0])
}

/// Prices a call, or says why it stays.
fn site<'m>(
    job: &Job<'_, 'm>,
    block: Block,
    call: Value,
    allowance: Option<u32>,
) -> Result<Site<'m>, &'static str> {
    let (function, module, callees) = (&*job.function, job.program.module, job.around.callees);
    let symbol = direct_callee(module, function, call).ok_or("the call passes things in another way")?;
    let found = callees.binary_search_by_key(&symbol, |callee| callee.0).map_err(|_| {
        let obstacle = job
            .around
            .graph
            .filter(|_| job.watch.0.is_some())
            .and_then(|graph| graph.obstacle(module, symbol));
        obstacle.unwrap_or("it is in the caller's cycle, or wasn't named there at first")
    });
    let callee = callees[found?].1;
    let is_strict = |id: SigId| module[id].attrs.contains(FunctionAttrs::STRICTFP);
    let is_quiet = |id: SigId| module[id].attrs.contains(FunctionAttrs::QUIET_NANS);
    let progresses =
        |id: SigId| module[id].attrs.intersects(FunctionAttrs::MUSTPROGRESS | FunctionAttrs::WILLRETURN);
    let would_promise = module[function.signature].attrs.contains(FunctionAttrs::MUSTPROGRESS)
        && !progresses(callee.body.signature);
    if callee.measures.needs_own_frame {
        return Err("it needs a frame of its own");
    } else if is_strict(function.signature) != is_strict(callee.body.signature) {
        return Err("only one of the two is `strictfp`");
    } else if is_quiet(callee.body.signature) && !is_quiet(function.signature) {
        return Err("only the callee is `quiet_nans`");
    } else if would_promise && callee.measures.may_loop {
        return Err("it may loop, and only the caller is `mustprogress`");
    } else if callee.measures.reads_lists
        && module[function.signature].conv != module[callee.body.signature].conv
    {
        return Err("it reads a `va_list` of another convention");
    }
    let frequency = job.flow.frequencies.block(block);
    let priced = |callee| {
        cost::price(module, function, call, &callee, frequency, allowance).map(|price| Site {
            block,
            call,
            callee,
            price,
        })
    };
    let is_hot = function.heat.is_some_and(|heat| heat.at(frequency) == Temperature::Hot);
    // One level is a small part of a recursion. The price comes first, as it bounds the body that is searched.
    let is_worth_a_level = |site: &Site<'_>| {
        is_hot
            || site.price == 0.0
            || !callee.body.values().any(|value| callee.body.as_symbol(value) == Some(symbol))
    };
    let whole =
        priced(callee).and_then(|site| is_worth_a_level(&site).then_some(site).ok_or("it calls itself"));
    whole.or_else(|why| {
        let Head { body, measures } = callee.head.filter(|_| is_hot).ok_or(why)?;
        priced(Callee { body, measures: *measures, has_one_use: false, head: None })
    })
}

fn remark(job: &mut Job<'_, '_>, call: Value, obstacle: Option<&str>) {
    let Some(callee) = named(job.function, call) else { return };
    let (callee, loc) = (job.program.module.display_symbol(callee), job.function.loc(call));
    match obstacle {
        Some(obstacle) => {
            job.watch.remark(Outcome::Missed, loc, format_args!("{callee} isn't inlined, as {obstacle}"))
        }
        None => job.watch.remark(Outcome::Done, loc, format_args!("{callee} is inlined")),
    }
}
