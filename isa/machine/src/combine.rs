//! Drops the comparisons whose flags an earlier record of their block has already set.
//!
//! Each tile sets the flags that it reads, so two selects on one condition compare twice, and a difference is tested
//! after it is computed. Where nothing has written the flags in between, the ISA says whether the later record can go.
//! Its readers then reach across tiles, which is safe since whatever the allocator adds leaves the flags alone.

use windlass_ir::Span;

use crate::Isa;
use crate::code::Code;

/// How many records after a comparison are searched for the end of its readers.
const HORIZON: usize = 16;

pub(crate) fn reuse_flags<I: Isa>(code: &mut Code) {
    let Code { insts, makers, blocks, .. } = code;
    let mut kept = 0;
    for block in blocks.iter_mut() {
        let (old, start, mut setter) = (block.insts.range(), kept, None);
        for index in old.clone() {
            let inst = insts[index];
            if I::shape(inst.op).writes_flags {
                let (before, after) = insts[..old.end].split_at_mut(index + 1);
                let is_redundant = setter.is_some_and(|setter: usize| {
                    let next = after.iter().take(HORIZON).position(|later| I::shape(later.op).writes_flags);
                    let reach = next.map(|next| next + 1).or((after.len() <= HORIZON).then_some(after.len()));
                    reach.is_some_and(|reach| I::reuse_flags(&mut before[setter], &inst, &mut after[..reach]))
                });
                if is_redundant {
                    continue;
                }
                setter = Some(kept);
            }
            insts[kept] = inst;
            if !makers.is_empty() {
                makers[kept] = makers[index];
            }
            kept += 1;
        }
        block.insts = Span::new(start, kept);
    }
    insts.truncate(kept);
    makers.truncate(kept);
}
