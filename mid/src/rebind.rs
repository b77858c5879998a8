//! Keeps the source's variables true in blocks that have been copied.

use rustc_hash::FxHashMap;
use windlass_ir::{Binding, Block, Content, Function, Origin, Value};

/// Some blocks in which other values stand for some of the function's.
pub(crate) struct Region {
    pub(crate) blocks: Vec<Block>,
    pub(crate) stand_ins: Vec<(Value, Value)>,
}

/// In each region, a variable that had one of those values now has what stands for it.
pub(crate) fn rebind_variables(function: &mut Function, regions: &[Region]) {
    let mut by_value = FxHashMap::<Value, Vec<(u32, u32)>>::default();
    for (number, binding) in (1..).zip(function.history().iter().flat_map(|history| &history.bindings)) {
        if let (Content::Value(value), false) = (binding.content, regions.is_empty()) {
            by_value.entry(value).or_default().push((number, binding.tracked));
        }
    }
    for Region { blocks, stand_ins } in regions {
        let mut changes = Vec::new();
        for (old, new) in stand_ins {
            changes.extend(by_value.get(old).into_iter().flatten().map(|&bound| (bound, *new)));
        }
        let mut rebound = FxHashMap::default();
        for value in blocks.iter().flat_map(|&block| function.insts(block)).copied().collect::<Vec<_>>() {
            let (origin, bindings) = (function.origin(value), &mut function.history_mut().bindings);
            let binding = *rebound.entry(origin.binding).or_insert_with(|| {
                changes.iter().fold(origin.binding, |parent, &((replaces, tracked), new)| {
                    bindings.push(Binding { parent, tracked, content: Content::Value(new), replaces });
                    bindings.len() as u32
                })
            });
            function.set_origin(value, Origin { binding, ..origin });
        }
    }
}
