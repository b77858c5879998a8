//! Branch relaxation: every branch starts short, and grows only when it must.
//!
//! A branch that grows can only push out of reach the short branches that span it, and those are
//! near it. So each growth looks at its neighbours alone, unless so many branches have grown that
//! one sweep over all is cheaper. Leaving padding out, that gives the least sizes at which every branch reaches.
//!
//! Padding can shrink as branches grow, so it has no such fixed point. A few sweeps with the true
//! padding nearly always settle it. Failing that it is counted at its greatest, which is always safe.

use windlass_ir::Table;

use super::Point;
use crate::{BranchForms, Label};

const EXACT_SWEEPS: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum SiteKind {
    Branch { forms: BranchForms, inst: u32 },
    Padding { align: u8, most: u8 },
}

/// Bytes whose number isn't known when the rest is encoded.
#[derive(Clone, Copy)]
pub(super) struct Site {
    /// Where they go among the other bytes.
    pub offset: u32,
    pub kind: SiteKind,
    pub size: u8,
    /// The size of this site and all before it, when that was last summed.
    total: u32,
    /// For a short branch, how far its target is from its start.
    distance: i32,
}

impl Site {
    pub fn new(offset: u32, kind: SiteKind) -> Self {
        let size = match kind {
            SiteKind::Branch { forms, .. } => forms.short,
            SiteKind::Padding { .. } => 0,
        };
        Self { offset, kind, size, total: 0, distance: 0 }
    }

    fn short_branch(&self) -> Option<BranchForms> {
        match self.kind {
            SiteKind::Branch { forms, .. } if self.size == forms.short => Some(forms),
            _ => None,
        }
    }

    /// The index of the branch's record, if it has grown.
    pub fn long_branch(&self) -> Option<u32> {
        match self.kind {
            SiteKind::Branch { forms, inst } if self.size != forms.short => Some(inst),
            _ => None,
        }
    }

    /// Makes a short branch long if its distance asks for that, and says whether it did.
    fn grow_if_needed(&mut self) -> bool {
        let too_far =
            self.short_branch().filter(|forms| !(forms.reach.0..=forms.reach.1).contains(&self.distance));
        self.size = too_far.map_or(self.size, |forms| forms.long);
        too_far.is_some()
    }
}

/// Where a point ends up.
pub(super) fn address(sites: &[Site], point: Point) -> u32 {
    point.offset + sites[..point.sites as usize].last().map_or(0, |site| site.total)
}

/// Sizes every site. `grown` is only memory to work in.
pub(super) fn run(sites: &mut [Site], labels: &Table<Label, Point>, grown: &mut Vec<u32>) {
    grow_until_all_reach(sites, labels, grown);
    if !pad(sites) {
        return;
    }
    for _ in 0..EXACT_SWEEPS {
        measure(sites, labels, grown);
        if grown.is_empty() {
            return;
        }
        pad(sites);
    }
    for site in sites.iter_mut() {
        if let SiteKind::Padding { most, .. } = site.kind {
            site.size = most;
        }
    }
    grow_until_all_reach(sites, labels, grown);
    pad(sites);
}

/// Leaves the padding as it is.
fn grow_until_all_reach(sites: &mut [Site], labels: &Table<Label, Point>, grown: &mut Vec<u32>) {
    measure(sites, labels, grown);
    if grown.is_empty() {
        return;
    }
    let reaches = sites.iter().filter_map(Site::short_branch).filter(|forms| forms.long != forms.short);
    let reach = reaches.map(|forms| forms.reach.1.max(-forms.reach.0)).max().unwrap_or(0) as u32;
    let length = sites.last().map_or(0, |site| site.offset + site.total);
    while let Some(index) = grown.pop() {
        if grown.len() as u64 * 2 * u64::from(reach) >= length.into() {
            measure(sites, labels, grown);
        } else {
            spread_growth(sites, labels, index as usize, reach, grown);
        }
    }
}

/// Gives padding its true size and sums the sites. Says whether there is any.
fn pad(sites: &mut [Site]) -> bool {
    let (mut total, mut padded) = (0, false);
    for site in sites {
        if let SiteKind::Padding { align, most } = site.kind {
            let needed = (site.offset + total).wrapping_neg() % u32::from(align);
            site.size = if needed <= most.into() { needed as u8 } else { 0 };
            padded |= site.size != 0;
        }
        total += u32::from(site.size);
        site.total = total;
    }
    padded
}

/// Finds the distance of every short branch at the present sizes, and lists those that then grow.
fn measure(sites: &mut [Site], labels: &Table<Label, Point>, grown: &mut Vec<u32>) {
    let mut total = 0;
    for site in sites.iter_mut() {
        total += u32::from(site.size);
        site.total = total;
    }
    grown.clear();
    for index in 0..sites.len() {
        let Some(forms) = sites[index].short_branch() else { continue };
        let start = address(sites, Point { offset: sites[index].offset, sites: index as u32 });
        sites[index].distance = address(sites, labels[forms.target]) as i32 - start as i32;
        if sites[index].grow_if_needed() {
            grown.push(index as u32);
        }
    }
}

fn spread_growth(
    sites: &mut [Site],
    labels: &Table<Label, Point>,
    grower: usize,
    reach: u32,
    grown: &mut Vec<u32>,
) {
    let SiteKind::Branch { forms, .. } = sites[grower].kind else { return };
    let growth = i32::from(forms.long - forms.short);
    let end = |site: &Site| site.offset + site.total;
    let (centre, margin) = (end(&sites[grower]), reach + u32::from(forms.long));
    let near = sites.partition_point(|site| end(site) + margin < centre)
        ..sites.partition_point(|site| end(site) <= centre + margin);
    for index in near {
        let Some(forms) = sites[index].short_branch() else { continue };
        let target = labels[forms.target].sites as usize;
        sites[index].distance += growth * (i32::from(grower < target) - i32::from(grower < index));
        if sites[index].grow_if_needed() {
            grown.push(index as u32);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const REACH: (i32, i32) = (-14, 17);

    /// The sites for a list of gaps, each followed by padding or by a branch so many places on. A label follows each site.
    fn relaxed(steps: &[(u32, Option<isize>)]) -> (Vec<Site>, Table<Label, Point>) {
        let (mut sites, mut labels, mut offset) = (Vec::new(), Table::default(), 0);
        for (index, &(gap, places)) in steps.iter().enumerate() {
            offset += gap;
            let kind = places.map_or(SiteKind::Padding { align: 8, most: 5 }, |places| {
                let target = Label::from_u32(index.saturating_add_signed(places).min(steps.len() - 1) as u32);
                SiteKind::Branch { forms: BranchForms { target, short: 2, long: 6, reach: REACH }, inst: 0 }
            });
            sites.push(Site::new(offset, kind));
            labels.push(Point { offset, sites: index as u32 + 1 });
        }
        run(&mut sites, &labels, &mut Vec::new());
        (sites, labels)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, failure_persistence: None, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn short_branches_reach_and_padding_aligns(steps in prop::collection::vec((0..5_u32, prop::option::weighted(0.8, -5..5_isize)), 1..24)) {
            let (sites, labels) = relaxed(&steps);
            let mut total = 0;
            for site in &sites {
                let start = site.offset + total;
                total += u32::from(site.size);
                prop_assert_eq!(site.total, total);
                if let Some(forms) = site.short_branch() {
                    let distance = address(&sites, labels[forms.target]) as i32 - start as i32;
                    prop_assert!((REACH.0..=REACH.1).contains(&distance));
                } else if site.long_branch().is_none() {
                    prop_assert_eq!(u32::from(site.size), Some(start.wrapping_neg() % 8).filter(|&needed| needed <= 5).unwrap_or(0));
                }
            }
        }
    }
}
