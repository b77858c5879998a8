//! Turns a function's calls to itself into a loop, where it returns what they give.
//!
//! The old entry becomes the loop's header, and keeps its parameters. A call whose result still goes
//! through one associative and commutative operation counts too: a further parameter accumulates the
//! other operands, and every return that is left applies it.

use windlass_ir::ssa::Substitution;
use windlass_ir::{Block, Edge, Function, Inst, Module, Opcode, Passing, Symbol, Type, Value};

use crate::inline::Measures;
use crate::pipeline::Job;
use crate::program::direct_callee;
use crate::reassociate::identity;
use crate::{Outcome, Preserved};

/// A call at the end of a block.
struct Site {
    block: Block,
    call: Value,
    /// The instruction that combines its result with something else.
    step: Option<Value>,
}

pub(crate) fn run(job: &mut Job<'_, '_>) -> Preserved {
    let (module, function) = (job.program.module, &mut *job.function);
    let may_recurse = |&own: &Symbol| job.around.graph.is_none_or(|graph| graph.is_recursive(own));
    let Some(own) = job.around.symbol.filter(may_recurse) else { return Preserved::All };
    let mut sites: Vec<_> =
        function.blocks().filter_map(|block| find_site(module, function, own, block)).collect();
    let Some(first) = sites.first() else { return Preserved::All };
    if let Some(obstacle) = obstacle(module, function, own) {
        let message = format_args!("its call to itself stays, as {obstacle}");
        job.watch.remark(Outcome::Missed, function.loc(first.call), message);
        return Preserved::All;
    }
    let step = sites.iter().find_map(|site| site.step).map(|step| function[step]);
    sites.retain(|site| site.step.is_none_or(|own| Some(function[own].op) == step.map(|step| step.op)));
    for site in &sites {
        job.watch.remark(
            Outcome::Done,
            function.loc(site.call),
            format_args!("a call to itself is now a loop"),
        );
    }
    make_loop(function, &sites, step.map(|step| (step.op, step.ty)));
    Preserved::Nothing
}

fn obstacle(module: &Module, function: &Function, own: Symbol) -> Option<&'static str> {
    let signature = &module[function.signature];
    let is_value = |passing| matches!(passing, Passing::Direct | Passing::Zext | Passing::Sext);
    if !module.is_final(own) {
        Some("another definition may replace it")
    } else if !function.slots.is_empty() || Measures::of(module, function, 0).needs_own_frame {
        Some("each call needs a frame of its own")
    } else if signature.named_params.is_some()
        || !signature.params.iter().all(|param| is_value(param.passing))
    {
        Some("its arguments are passed in memory")
    } else {
        None
    }
}

/// What the function returns if it gets to the end of a block, when no more is done before that.
fn returned(function: &Function, block: Block) -> Option<Vec<Value>> {
    let operands = |ret: Value| (function[ret].op == Opcode::Ret).then(|| function.operands(ret));
    match function.edges(block) {
        [] => operands(function.terminator(block)).map(<[_]>::to_vec),
        [edge] => {
            let passes_on = operands(function.insts(edge.target)[0])? == function.params(edge.target);
            passes_on.then(|| function.list(edge.args).to_vec())
        }
        _ => None,
    }
}

fn find_site(module: &Module, function: &Function, own: Symbol, block: Block) -> Option<Site> {
    let (_, body) = function.insts(block).split_last()?;
    let is_free = |value: Value| function[value].is_pure() || function[value].op == Opcode::Result;
    let (&call, after) = body[body.iter().rposition(|&value| !is_free(value))?..].split_first()?;
    if function[call].op != Opcode::Call || direct_callee(module, function, call) != Some(own) {
        return None;
    }
    let returned = returned(function, block)?;
    let (further, after) = after.split_at(returned.len().saturating_sub(1));
    let results: Vec<_> = [call].iter().chain(further).copied().take(returned.len()).collect();
    let uses_result =
        |&&value: &&Value| function.operands(value).iter().any(|operand| results.contains(operand));
    let step = match after.iter().filter(uses_result).collect::<Vec<_>>()[..] {
        [] if returned == results => None,
        [&step] if returned == [step] && accumulates(&function[step]) => Some(step),
        _ => return None,
    };
    let uses_step = |&value: &Value| step.is_some_and(|step| function.operands(value).contains(&step));
    (!after.iter().any(uses_step)).then_some(Site { block, call, step })
}

fn accumulates(step: &Inst) -> bool {
    step.ty.is_int() && identity(step.op, step.ty).is_some() && step.arg(0) != step.arg(1)
}

fn make_loop(function: &mut Function, sites: &[Site], step: Option<(Opcode, Type)>) {
    let header = function.add_block();
    let total = step.map(|(op, ty)| (op, function.add(Inst::new(Opcode::Param, ty, &[]))));
    let mut removed = Substitution::default();
    for site in sites {
        jump_back(function, site, header, total, &mut removed);
    }
    for block in function.blocks().filter(|&block| block != header) {
        total.into_iter().for_each(|total| apply_at_return(function, block, total));
    }
    let mut params = function.params(Block::ENTRY).to_vec();
    let mut args: Vec<_> = params.iter().map(|&param| function.add(function[param])).collect();
    let (insts, edges) = (function.insts(Block::ENTRY).to_vec(), function.edges(Block::ENTRY).to_vec());
    function.set_params(Block::ENTRY, &args);
    params.extend(total.map(|total| total.1));
    args.extend(step.and_then(|(op, ty)| Some(function.constant(ty, identity(op, ty)?))));
    function.set_params(header, &params);
    function.set_insts(header, &insts);
    function.set_edges(header, &edges);
    end_with_jump(function, Block::ENTRY, Vec::new(), header, &args);
    removed.apply(function);
}

/// Code that never runs may still use the results of the call, which are `removed`.
fn jump_back(
    function: &mut Function,
    site: &Site,
    header: Block,
    total: Option<(Opcode, Value)>,
    removed: &mut Substitution,
) {
    let mut args = function.operands(site.call)[1..].to_vec();
    let mut insts = function.insts(site.block).to_vec();
    insts.pop();
    let is_further_result =
        |value: Value| function[value].op == Opcode::Result && function[value].arg(0) == site.call;
    for result in
        insts.extract_if(.., |&mut value| value == site.call || is_further_result(value)).collect::<Vec<_>>()
    {
        if function.ty(result) != Type::VOID {
            removed.replace(result, function.constant(function.ty(result), 0));
        }
    }
    if let (Some(step), Some((op, total))) = (site.step, total) {
        let operands = [0, 1]
            .map(|index| function[step].arg(index))
            .map(|arg| if arg == site.call { total } else { arg });
        function[step] = Inst::new(op, function.ty(step), &operands);
    }
    args.extend(site.step.or(total.map(|total| total.1)));
    end_with_jump(function, site.block, insts, header, &args);
}

fn apply_at_return(function: &mut Function, block: Block, (op, total): (Opcode, Value)) {
    let ret = function.terminator(block);
    if function[ret].op == Opcode::Ret {
        let result = function.add(Inst::new(op, function.ty(total), &[total, function.operands(ret)[0]]));
        function.operands_mut(ret)[0] = result;
        let mut insts = function.insts(block).to_vec();
        insts.insert(insts.len() - 1, result);
        function.set_insts(block, &insts);
    }
}

fn end_with_jump(
    function: &mut Function,
    block: Block,
    mut insts: Vec<Value>,
    target: Block,
    args: &[Value],
) {
    insts.push(function.add(Inst::new(Opcode::Jump, Type::VOID, &[])));
    function.set_insts(block, &insts);
    let args = function.add_list(args);
    function.set_edges(block, &[Edge { target, args, weight: 0 }]);
}
