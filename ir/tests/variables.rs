//! Variables: on any graph, a read gives what was last set on the path that was taken.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use windlass_ir::analysis::Cfg;
use windlass_ir::{Block, Function, Linkage, Module, Opcode, Signature, Type, Value};

const VARIABLES: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Step {
    Set(usize, u8),
    Copy(usize, usize),
    Show(usize),
}

/// The steps of each block, and the blocks that it may go on to.
type Plan = Vec<(Vec<Step>, Vec<usize>)>;

fn plans() -> impl Strategy<Value = Plan> {
    let step = prop_oneof![
        (0..VARIABLES, any::<u8>()).prop_map(|(variable, number)| Step::Set(variable, number)),
        (0..VARIABLES, 0..VARIABLES).prop_map(|(to, from)| Step::Copy(to, from)),
        (0..VARIABLES).prop_map(Step::Show),
    ];
    (2..14usize).prop_flat_map(move |count| {
        let block = (prop::collection::vec(step.clone(), 0..3), prop::collection::vec(1..count, 1..3));
        prop::collection::vec(block, count)
    })
}

/// Builds the plan a step at a time from each block in turn, last block first.
fn build(plan: &Plan) -> Function {
    let mut module = Module::new();
    let symbol = module.declare_function("f", &Signature::new([Type::I1], []), Linkage::Global).unwrap();
    let mut b = module.define_function(symbol).unwrap();
    let variables = [(); VARIABLES].map(|()| b.variable(Type::I8));
    let blocks: Vec<_> =
        (0..plan.len()).map(|index| if index == 0 { Block::ENTRY } else { b.block() }).collect();
    for round in 0..3 {
        for ((steps, targets), &block) in plan.iter().zip(&blocks).rev() {
            b.switch_to(block);
            match (steps.get(round), &targets[..]) {
                (Some(&Step::Set(variable, number)), _) => {
                    let value = b.constant(Type::I8, number.into());
                    b.set(variables[variable], value);
                }
                (Some(&Step::Copy(to, from)), _) => {
                    let value = b.get(variables[from]);
                    b.set(variables[to], value);
                }
                (Some(&Step::Show(variable)), _) => {
                    let value = b.get(variables[variable]);
                    b.opaque(value);
                }
                (None, &[only]) if round == 2 => b.jump(blocks[only], &[]),
                (None, &[first, second]) if round == 2 => {
                    let cond = b.param(0);
                    b.br(cond, blocks[first], &[], blocks[second], &[]);
                }
                _ => {}
            }
        }
    }
    b.finish().unwrap();
    module.body(symbol).unwrap().clone()
}

proptest! {
    #[test]
    fn reads_see_the_last_assignment(plan in plans(), choices in prop::collection::vec(0..2usize, 60)) {
        let function = build(&plan);
        let (mut expected, mut params) = ([0; VARIABLES], HashMap::<Value, u128>::new());
        let mut block = Block::ENTRY;
        for choice in choices {
            let read = |value: Value| function.const_bits(value).unwrap_or_else(|| params[&value]);
            let mut shown = function.insts(block).iter().filter(|&&value| function[value].op == Opcode::Opaque);
            for &step in &plan[block.as_u32() as usize].0 {
                match step {
                    Step::Set(variable, number) => expected[variable] = number.into(),
                    Step::Copy(to, from) => expected[to] = expected[from],
                    Step::Show(variable) => prop_assert_eq!(read(function[*shown.next().unwrap()].arg(0)), expected[variable]),
                }
            }
            let edge = function.edges(block)[choice % function.edges(block).len()];
            let args: Vec<_> = function.list(edge.args).iter().map(|&arg| read(arg)).collect();
            block = edge.target;
            params.extend(function.params(block).iter().copied().zip(args));
        }
    }

    #[test]
    fn no_parameter_is_trivial(plan in plans()) {
        let (function, mut cfg) = (build(&plan), Cfg::default());
        cfg.compute(&function);
        for block in function.blocks().skip(1) {
            for (index, param) in function.params(block).iter().enumerate() {
                let args = cfg.preds(block).iter().map(|pred| function.list(function.edge(pred.edge).args)[index]);
                prop_assert!(args.filter(|arg| arg != param).collect::<HashSet<_>>().len() > 1);
            }
        }
    }
}

#[test]
fn structured_helpers_need_only_the_parameters_that_are_read() {
    let mut module = Module::new();
    let signature = Signature::new([Type::I32, Type::I1], [Type::I32]);
    let symbol = module.declare_function("f", &signature, Linkage::Global).unwrap();
    let mut b = module.define_function(symbol).unwrap();
    let (x, flag) = (b.param(0), b.param(1));
    let (kept, scratch) = (b.variable(Type::I32), b.variable(Type::I32));
    b.while_loop(
        |_| flag,
        |b, targets| {
            let old = b.get(kept);
            let [new] = b.if_else(flag, |b| [b.neg(old)], |b| [b.not(x)]);
            b.set(scratch, new);
            b.if_then(flag, |b| b.jump(targets.exit, &[]));
            let copy = b.get(scratch);
            b.set(kept, copy);
        },
    );
    let result = b.get(kept);
    b.ret(&[result]);
    b.block();
    b.finish().unwrap();
    let expected = "version 1

func @f(%0: i32, %1: i1) -> i32 {
    jump b1(0)
b1(%2: i32):
    br %1, b3, b2
b2:
    ret %2
b3:
    br %1, b6, b4
b4:
    %3 = xor %0, -1
    jump b5(%3)
b5(%4: i32):
    br %1, b8, b7
b6:
    %5 = sub i32 0, %2
    jump b5(%5)
b7:
    jump b1(%4)
b8:
    jump b2
b9:
    unreachable
}
";
    assert_eq!(module.to_string(), expected);
}
