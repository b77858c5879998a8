//! Finds which roots a collector must see during each call.
//!
//! A root is live where a load of it lies ahead with no store between. That is followed backwards from
//! each load. One whose address goes anywhere else is live everywhere. Any that is live at the entry is
//! cleared there, so that no map lists a slot that holds garbage.

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_ir::analysis::Cfg;
use windlass_ir::{Block, Function, Inst, Mem, Opcode, Slot, Table, Type, Value};

/// What an instruction does to the root that is its operand number `place`.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Reads,
    Overwrites,
    Marks,
    Escapes,
}

fn use_of(function: &Function, value: Value, place: usize) -> Use {
    match (function[value].op, place) {
        (Opcode::Load, _) => Use::Reads,
        (Opcode::Store, 1) if function.ty(function[value].arg(0)).bytes() == 8 => Use::Overwrites,
        (Opcode::LifetimeStart | Opcode::LifetimeEnd, _) => Use::Marks,
        _ => Use::Escapes,
    }
}

/// Each use of one of `roots`, which are addresses, by an instruction.
fn uses(function: &Function, roots: &FxHashSet<Value>, value: Value) -> impl Iterator<Item = (Value, Use)> {
    let operands = function.operands(value).iter().enumerate().filter(|operand| roots.contains(operand.1));
    operands.map(move |(place, &root)| (root, use_of(function, value, place)))
}

/// Gives the live roots of each call that has any, in a function whose `root` instructions have become stores.
pub(super) fn find_live(
    function: &mut Function,
    cfg: &Cfg,
    roots: &FxHashSet<Value>,
) -> FxHashMap<Value, Vec<Slot>> {
    let (mut escaped, mut first_uses, mut pending) = (FxHashSet::default(), FxHashMap::default(), Vec::new());
    for &block in cfg.order() {
        let passed = function.edges(block).iter().flat_map(|edge| function.list(edge.args));
        escaped.extend(passed.filter(|arg| roots.contains(arg)));
        for (root, how) in function.insts(block).iter().flat_map(|&value| uses(function, roots, value)) {
            match how {
                Use::Escapes => _ = escaped.insert(root),
                Use::Reads | Use::Overwrites => _ = first_uses.entry((block, root)).or_insert(how),
                Use::Marks => {}
            }
        }
    }
    pending.extend(first_uses.iter().filter(|first| *first.1 == Use::Reads).map(|first| *first.0));
    let (mut at_end, mut at_entry) = (Table::<Block, FxHashSet<Value>>::default(), escaped.clone());
    at_end.reset(function.block_count(), FxHashSet::default());
    while let Some((block, root)) = pending.pop() {
        at_entry.extend((block == Block::ENTRY).then_some(root));
        for pred in cfg.preds(block) {
            if at_end[pred.block].insert(root) && !first_uses.contains_key(&(pred.block, root)) {
                pending.push((pred.block, root));
            }
        }
    }
    let mut maps = FxHashMap::default();
    for &block in cfg.order() {
        scan_block(function, block, (roots, &escaped), std::mem::take(&mut at_end[block]), &mut maps);
    }
    clear_at_entry(function, at_entry);
    maps
}

fn scan_block(
    function: &Function,
    block: Block,
    (roots, escaped): (&FxHashSet<Value>, &FxHashSet<Value>),
    mut live: FxHashSet<Value>,
    maps: &mut FxHashMap<Value, Vec<Slot>>,
) {
    for &value in function.insts(block).iter().rev() {
        if matches!(function[value].op, Opcode::Call | Opcode::TryCall)
            && !(live.is_empty() && escaped.is_empty())
        {
            let mut slots: Vec<Slot> = live.union(escaped).map(|&root| function[root].imm()).collect();
            slots.sort_unstable();
            maps.insert(value, slots);
        }
        for (root, how) in uses(function, roots, value) {
            match how {
                Use::Reads => _ = live.insert(root),
                Use::Overwrites => _ = live.remove(&root),
                Use::Marks | Use::Escapes => {}
            }
        }
    }
}

fn clear_at_entry(function: &mut Function, roots: FxHashSet<Value>) {
    let (mut roots, null) = (Vec::from_iter(roots), function.constant(Type::PTR, 0));
    roots.sort_unstable();
    let clear = |root| function.add(Inst::new(Opcode::Store, Type::VOID, &[null, root]).with_imm(Mem::PLAIN));
    let mut insts: Vec<_> = roots.into_iter().map(clear).collect();
    insts.extend(function.insts(Block::ENTRY));
    function.set_insts(Block::ENTRY, &insts);
}
