//! Drops the comparisons whose flags an earlier record of their block has already set.
//!
//! Each tile sets the flags that it reads, so two selects on one condition compare twice, and a difference is tested
//! after it is computed. Where nothing has written the flags in between, the ISA says whether the later record can go.
//! The tiles up to its readers then become one, and whatever the allocator adds there leaves the flags alone.

use windlass_ir::Span;

use crate::Isa;
use crate::code::{Code, Tie};

/// How many records after a comparison are searched for the end of its readers.
const HORIZON: usize = 16;

pub(crate) fn reuse_flags<I: Isa>(code: &mut Code) {
    let Code { insts, makers, ties, blocks, .. } = code;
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
                if let Some(setter) = setter.filter(|_| is_redundant) {
                    if let Some(&own) = ties.get(index) {
                        glue(&mut ties[start..kept], setter - start, own);
                    }
                    continue;
                }
                setter = Some(kept);
            }
            insts[kept] = inst;
            if !makers.is_empty() {
                makers[kept] = makers[index];
            }
            if !ties.is_empty() {
                ties[kept] = ties[index];
            }
            kept += 1;
        }
        block.insts = Span::new(start, kept);
    }
    insts.truncate(kept);
    makers.truncate(kept);
    ties.truncate(kept);
}

/// Makes one tile of that of a record and all that follow, and of another that is tied so.
fn glue(ties: &mut [Tie], record: usize, other: Tie) {
    let first = ties[..=record].iter().rposition(|&tie| tie != Tie::Glued).unwrap_or(0);
    let strongest = ties[first..].iter().copied().fold(other, Tie::max);
    ties[first..].fill(Tie::Glued);
    ties[first] = strongest;
}
