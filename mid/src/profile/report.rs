//! A profile as text, for people.

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};

use windlass_ir::EntityRef;

use super::{FunctionProfile, Profile};

/// How many of a function's paths are listed.
const HOT_PATHS: usize = 10;

/// The functions, from the busiest.
impl Display for Profile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut functions: Vec<_> = self.functions().collect();
        functions.sort_by_cached_key(|function| Reverse(function.blocks().map(|block| block.1).max()));
        functions.into_iter().try_for_each(|function| function.fmt(f))
    }
}

/// Each block with its count and those of its branch, then the targets of indirect calls, then the hottest paths.
impl Display for FunctionProfile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { name, shape, counters, counts, .. } = self;
        let source = match counters {
            None => "sampled".to_owned(),
            Some(1) => "1 counter".to_owned(),
            Some(counters) => format!("{counters} counters"),
        };
        writeln!(f, "@{}: hash {:016x}, {source}", name.escape_debug(), shape.hash())?;
        if counts.nodes.iter().all(|&count| count == 0) {
            return writeln!(f, "  never ran");
        }
        for node in shape.nodes() {
            write!(f, "  {:>12}  {}", counts.nodes[node], self.label(node))?;
            let ways =
                shape.edges(node).filter(|&edge| shape.edges(node).len() > 1 && counts.edges[edge] > 0);
            for (index, edge) in ways.enumerate() {
                let separator = if index == 0 { " ->" } else { "," };
                write!(f, "{separator} {} {}", self.label(shape.targets[edge]), counts.edges[edge])?;
            }
            writeln!(f)?;
        }
        for (site, &node) in shape.sites.iter().enumerate() {
            for (index, (callee, count)) in counts.callees_of(site).into_iter().enumerate() {
                if index == 0 {
                    writeln!(f, "  indirect call in {}", self.label(node))?;
                }
                writeln!(f, "  {count:>12}  @{}", callee.escape_debug())?;
            }
        }
        self.write_paths(f)
    }
}

impl FunctionProfile {
    fn label(&self, node: usize) -> String {
        match &self.labels[node] {
            (block, name) if name.is_empty() => format!("b{}", block.index()),
            (_, name) => name.escape_debug().to_string(),
        }
    }

    fn write_paths(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut paths: Vec<_> = self.counts.paths.iter().collect();
        paths.sort_by_key(|path| Reverse(path.1));
        if !paths.is_empty() {
            writeln!(f, "  hot paths, {} of {}", paths.len().min(HOT_PATHS), paths.len())?;
        }
        paths.into_iter().take(HOT_PATHS).try_for_each(|(path, count)| {
            let labels: Vec<_> = path.iter().map(|&node| self.label(node)).collect();
            writeln!(f, "  {count:>12}  {}", labels.join(" "))
        })
    }
}
