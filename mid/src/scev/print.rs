//! The lines of `print<scev>`. `docs/passes.md` has their format.

use windlass_ir::{Block, Module, Value};

use super::{Atom, Compound, Scev, Sequence, Sign, Sum, Term, evolves};
use crate::loops::Shape;

impl Scev<'_> {
    pub(crate) fn describe(&mut self, module: &Module, shape: &Shape) -> Vec<String> {
        let (function, flow) = (self.function, self.flow);
        let text = function.display(module);
        let label = |block: Block| text.label(block).to_string();
        let mut lines = vec![format!("loop at {}", label(shape.header))];
        for exit in &shape.exits {
            let count = self.count(shape, exit).map_or("is unknown".to_owned(), |count| {
                let number = self.show(module, &count.passes);
                format!("passes {}{number} times", if count.is_exact { "" } else { "at least " })
            });
            lines.push(format!("  the test in {} {count}", label(exit.from)));
        }
        for &param in function.params(shape.header) {
            lines.push(format!("  %{param}: {}", self.describe_param(module, param, shape)));
        }
        let own = shape.blocks(flow).iter().filter(|&&block| flow.loops.innermost(block) == shape.this);
        for &value in own.flat_map(|&block| function.insts(block)) {
            let chain = self.chain(value, shape, None).filter(|chain| chain.degree(shape.this) > 0);
            lines.extend(
                chain.map(|chain| {
                    format!("  %{value}: {}", self.describe_chain(module, value, &chain, shape))
                }),
            );
        }
        lines
    }

    fn describe_param(&mut self, module: &Module, param: Value, shape: &Shape) -> String {
        let (first, sequence) = (shape.arguments(self.function, param).0, self.classify(param, shape));
        let start = evolves(self.function.ty(param)).then(|| self.modular(first));
        let start = start.map_or_default(|start| self.show(module, &start));
        match sequence {
            Sequence::Polynomial(chain) => self.describe_chain(module, param, &chain, shape),
            Sequence::Geometric(ratio) => format!("geometric {{{start},*,{}}}", self.show(module, &ratio)),
            Sequence::WrapAround(chain) => {
                format!("wrap-around {start}, then {}", self.show_chain(module, &chain, shape))
            }
            Sequence::Periodic(period) => format!("periodic, every {period}"),
            Sequence::Monotonic { rises } => {
                format!("monotonic, {}", if rises { "rising" } else { "falling" })
            }
            Sequence::Unknown => "unknown".to_owned(),
        }
    }

    fn describe_chain(&mut self, module: &Module, value: Value, chain: &Sum, shape: &Shape) -> String {
        let kind = ["invariant", "linear", "polynomial"][usize::from(chain.degree(shape.this).min(2))];
        let mut line = format!("{kind} {}", self.show_chain(module, chain, shape));
        for (sign, flag) in [(Sign::Signed, " nsw"), (Sign::Unsigned, " nuw")] {
            let sum = self.exact(value, sign);
            line.extend(self.over(&sum, shape, None, None).map(|_| flag));
        }
        line
    }

    fn show_chain(&self, module: &Module, chain: &Sum, shape: &Shape) -> String {
        let links: Vec<_> =
            (0..=chain.degree(shape.this)).map(|k| self.show(module, &chain.link(shape.this, k))).collect();
        if let [only] = &links[..] { only.clone() } else { format!("{{{}}}", links.join(",+,")) }
    }

    pub(crate) fn show(&self, module: &Module, sum: &Sum) -> String {
        let show = |term: Term| {
            let number = (term.coefficient.abs() != 1 || term.atoms().next().is_none())
                .then(|| term.coefficient.abs().to_string());
            let factors: Vec<_> =
                number.into_iter().chain(term.atoms().map(|atom| self.show_atom(module, atom))).collect();
            format!(" {} {}", if term.coefficient < 0 { '-' } else { '+' }, factors.join("*"))
        };
        let text: String =
            sum.without_offset().terms().chain(Sum::from(sum.offset()).terms()).map(show).collect();
        match text.split_at_checked(3) {
            Some((" + ", rest)) => rest.to_owned(),
            Some((_, rest)) => format!("-{rest}"),
            None => "0".to_owned(),
        }
    }

    fn show_atom(&self, module: &Module, atom: Atom) -> String {
        let show = |sum| self.show(module, sum);
        match atom {
            Atom::Value(value, _) if let Some(symbol) = self.function.as_symbol(value) => {
                module.display_symbol(symbol).to_string()
            }
            Atom::Value(value, Sign::Signed) => format!("%{value}"),
            Atom::Value(value, Sign::Unsigned) => format!("unsigned(%{value})"),
            Atom::Iteration(this, 1) => format!("i{}", self.flow.loops[this].depth),
            Atom::Iteration(_, k) => format!("choose(n, {k})"),
            Atom::Compound(index) => match self.known.compound(index) {
                Compound::Wrapped(sum, bits, Sign::Signed) => format!("i{bits}({})", show(sum)),
                Compound::Wrapped(sum, bits, Sign::Unsigned) => format!("u{bits}({})", show(sum)),
                Compound::Quotient(sum, divisor) => format!("({})/{divisor}", show(sum)),
                Compound::Greater(a, b, _) => format!("max({}, {})", show(a), show(b)),
                Compound::Early(load, ..) => format!("early(%{load})"),
                Compound::Choose(sum, k) => format!("choose({}, {k})", show(sum)),
            },
        }
    }
}
