//! Brings in what has been [inferred](crate::Inferred) about the module.
//!
//! Later passes see the callees' effects and the data that is never written. Here, a parameter that
//! always gets one constant becomes it, a call that never unwinds stops catching, and a block ends at a
//! call that never returns.

use windlass_ir::ssa::Substitution;
use windlass_ir::{Block, FunctionAttrs, Inst, Opcode, SourceLoc, Type, Value};

use crate::pipeline::Job;
use crate::{Argument, Outcome, Preserved};

pub(crate) fn run(job: &mut Job<'_, '_>) -> Preserved {
    job.program.inferred = job.around.inferred;
    let (Some(inferred), Some(symbol)) = (job.around.inferred, job.around.symbol) else {
        return Preserved::All;
    };
    let specialised = Preserved::ControlFlow.if_changed(specialise(job, inferred.arguments(symbol)));
    let cuts = job
        .function
        .blocks()
        .filter(|&block| stop_catching(job, block) | end_at_last_call(job, block))
        .count();
    specialised.min(Preserved::Nothing.if_changed(cuts > 0))
}

fn specialise(job: &mut Job<'_, '_>, arguments: &[Argument]) -> bool {
    let (function, mut substitution, mut changed) = (&mut *job.function, Substitution::default(), false);
    for (index, &argument) in arguments.iter().enumerate() {
        let param = function.params(Block::ENTRY)[index];
        let constant = match argument {
            Argument::Bits(bits) => function.constant(function.ty(param), bits),
            Argument::Address(symbol) => function.symbol_addr(symbol),
            Argument::Absent | Argument::Varies => continue,
        };
        substitution.replace(param, constant);
        changed = true;
        let message = format_args!("every call gives parameter {index} the same constant");
        job.watch.remark(Outcome::Done, SourceLoc::default(), message);
    }
    substitution.apply(function);
    changed
}

fn stop_catching(job: &mut Job<'_, '_>, block: Block) -> bool {
    let (program, function) = (job.program, &mut *job.function);
    if function[function.terminator(block)].op != Opcode::Catch {
        return false;
    }
    let never_unwinds = |&value: &Value| {
        function[value].op == Opcode::TryCall
            && program.promises(function, value).attrs.contains(FunctionAttrs::NOUNWIND)
    };
    let Some(call) = function.insts(block).iter().copied().rfind(never_unwinds) else { return false };
    function[call].op = Opcode::Call;
    function.set_jump(block, function.edges(block)[0]);
    true
}

/// What follows a call that never returns moves to a block that nothing leads to.
fn end_at_last_call(job: &mut Job<'_, '_>, block: Block) -> bool {
    let (program, function) = (job.program, &mut *job.function);
    let never_returns = |&value: &Value| {
        function[value].op == Opcode::Call
            && program.promises(function, value).attrs.contains(FunctionAttrs::NORETURN)
    };
    let insts = function.insts(block);
    let Some(call) = insts.iter().position(never_returns) else { return false };
    let end =
        call + 1 + insts[call + 1..].iter().take_while(|&&next| function[next].op == Opcode::Result).count();
    if function[insts[end]].op == Opcode::Unreachable {
        return false;
    }
    let (mut insts, edges) = (insts.to_vec(), function.edges(block).to_vec());
    let rest = function.add_block();
    function.set_insts(rest, &insts.split_off(end));
    function.set_edges(rest, &edges);
    insts.push(function.add(Inst::new(Opcode::Unreachable, Type::VOID, &[])));
    function.set_insts(block, &insts);
    function.set_edges(block, &[]);
    true
}
