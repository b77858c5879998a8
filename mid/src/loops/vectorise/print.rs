//! The lines of `print<vplan>`. `docs/vectorisers.md` has their format.

use windlass_ir::{FloatCond, Immediate, IntCond, Opcode};

use super::Vectorise;
use super::carried::{Kind, Term};
use super::graph::{Id, Recipe};
use super::kernel::Kernel;
use super::streams::Way;

impl Kernel {
    fn name(&self, id: Id) -> String {
        match self.graph[id].recipe {
            Recipe::Constant(bits) if self.graph[id].ty.is_int() => {
                self.graph[id].ty.signed(bits).to_string()
            }
            Recipe::Constant(bits) => format!("{bits:#x}"),
            Recipe::Invariant(value) => format!("%{value}"),
            _ => format!("n{}", self.listed().position(|other| other == id).unwrap_or(0)),
        }
    }

    fn listed(&self) -> impl Iterator<Item = Id> {
        self.order
            .iter()
            .copied()
            .filter(|&id| !matches!(self.graph[id].recipe, Recipe::Constant(_) | Recipe::Invariant(_)))
    }

    fn describe_node(&self, id: Id) -> String {
        let node = &self.graph[id];
        let what = match node.recipe {
            Recipe::Constant(_) | Recipe::Invariant(_) | Recipe::Counter(_) => "counter".to_owned(),
            Recipe::Carried(_) => "previous".to_owned(),
            Recipe::Lanewise(Opcode::Icmp, _, imm) => format!("icmp {}", IntCond::from_word(imm).name()),
            Recipe::Lanewise(Opcode::Fcmp, _, imm) => format!("fcmp {}", FloatCond::from_word(imm).name()),
            Recipe::Lanewise(op, ..) => op.info().name.to_owned(),
            Recipe::Average => "average".to_owned(),
            Recipe::Pick(ref picks) => format!("pick {picks:?}"),
            Recipe::Interleave => "interleave".to_owned(),
            Recipe::Reverse => "reverse".to_owned(),
            Recipe::Access(stream) => {
                let stream = &self.streams[stream];
                let way = match stream.way {
                    Way::Consecutive { descends: false, .. } => "",
                    Way::Consecutive { .. } => "descending ",
                    Way::Fixed => "fixed ",
                    Way::Scattered => "scattered ",
                };
                format!(
                    "{}{way}{}",
                    if stream.is_masked { "masked " } else { "" },
                    if stream.writes { "store" } else { "load" }
                )
            }
        };
        let fields = if node.fields > 1 { format!(" by {}", node.fields) } else { String::new() };
        let args: Vec<_> = node.args.iter().map(|&arg| self.name(arg)).collect();
        format!("  {}: {}{fields} = {what} {}", self.name(id), node.ty, args.join(", ")).trim_end().to_owned()
    }

    fn describe_term(&self, term: &Term) -> String {
        match *term {
            Term::Plain(id) => self.name(id),
            Term::Bytes(id) => format!("bytes {}", self.name(id)),
            Term::Product([a, b], _) => format!("{} * {}", self.name(a), self.name(b)),
        }
    }
}

impl Vectorise {
    pub(in crate::loops) fn describe(&self) -> Vec<String> {
        let kernel = &self.kernel;
        let mut lines: Vec<_> = kernel.listed().map(|id| kernel.describe_node(id)).collect();
        lines.extend(kernel.carried.iter().map(|carried| match &carried.kind {
            Kind::Recurrence(next) => format!("  %{}: recurrence of {}", carried.param, kernel.name(*next)),
            Kind::Reduction(total) => {
                let terms: Vec<_> = total.terms.iter().map(|term| kernel.describe_term(term)).collect();
                format!(
                    "  %{}: reduce {} in {} of {}",
                    carried.param,
                    total.op.name(),
                    total.ty,
                    terms.join(", ")
                )
            }
        }));
        let costs =
            self.estimates.iter().map(|own| format!(", {:.1} with {} lanes", own.per_iteration(), own.lanes));
        lines.push(format!("  an iteration costs {:.1}{}", self.scalar, costs.collect::<String>()));
        lines.push(format!("  {self}"));
        lines
    }
}
