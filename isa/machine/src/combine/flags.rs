//! Drops the comparisons whose flags an earlier record of their block has already set.
//!
//! Each tile sets the flags that it reads, so two selects on one condition compare twice, and a difference is tested
//! after it is computed. Where nothing has written the flags in between, the ISA says whether the later record can go.
//! The tiles up to its readers then become one, and whatever the allocator adds there leaves the flags alone.

use std::ops::Range;

use windlass_ir::Span;

use crate::code::{Code, Tie};
use crate::{Isa, McInst};

/// How many records after a comparison are searched for the end of its readers.
const HORIZON: usize = 16;
/// How many records before it may be asked to set the flags.
const REQUESTS: usize = 4;

pub(crate) fn reuse_flags<I: Isa>(code: &mut Code) {
    let Code { insts, makers, ties, blocks, .. } = code;
    let mut kept = 0usize;
    for block in blocks.iter_mut() {
        let (old, start) = (block.insts.range(), kept);
        // The last record that has written the flags, and the first after which none has written or read them.
        let (mut writer, mut idle) = (None, kept);
        let mut tile = GluedTile::default();
        for index in old.clone() {
            let inst = insts[index];
            let shape = I::shape(inst.op);
            if shape.writes_flags {
                let (before, after) = insts[..old.end].split_at_mut(index + 1);
                let willing =
                    (idle.max(kept.saturating_sub(REQUESTS))..kept).filter(|_| I::SETS_FLAGS_ON_REQUEST);
                let mut serves = |setter: &usize| {
                    readers::<I>(after)
                        .is_some_and(|readers| I::reuse_flags(&mut before[*setter], &inst, readers))
                };
                if let Some(setter) = writer.into_iter().chain(willing).find(|setter| serves(setter)) {
                    if let Some(&own) = ties.get(index) {
                        tile.glue(&mut ties[..kept], start..setter, own);
                    }
                    (writer, idle) = (Some(setter), kept);
                    continue;
                }
                writer = Some(kept);
            }
            if shape.writes_flags | shape.reads_flags {
                idle = kept + 1;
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

/// The first of these records, up to the next that writes the flags, unless that is too far.
#[inline]
fn readers<I: Isa>(following: &mut [McInst]) -> Option<&mut [McInst]> {
    match following.iter().take(HORIZON).position(|later| I::shape(later.op).writes_flags) {
        Some(next) => Some(&mut following[..=next]),
        None => (following.len() <= HORIZON).then_some(following),
    }
}

/// The records that were last made one tile.
#[derive(Default)]
struct GluedTile(Range<usize>);

impl GluedTile {
    /// Makes one tile of the setter's, of all that follow, and of another that is tied so. `before` ends at the setter.
    fn glue(&mut self, ties: &mut [Tie], before: Range<usize>, other: Tie) {
        if !self.0.contains(&before.end) {
            let first =
                (before.start..=before.end).rfind(|&at| ties[at] != Tie::Glued).unwrap_or(before.start);
            self.0 = first..first + 1;
        }
        let Range { start, end } = self.0;
        ties[start] = ties[end..].iter().copied().fold(other.max(ties[start]), Tie::max);
        ties[end..].fill(Tie::Glued);
        self.0.end = ties.len();
    }
}
