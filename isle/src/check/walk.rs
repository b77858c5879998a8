//! Runs a rule along one [`Path`], as the generated code would run it.
//!
//! A helper that is written in ISLE is run in place, its first matching rule winning. One that is written in Rust
//! is left to its model. Failing to match and having halted are both `None`, and the path says which.

use std::sync::Arc;

use cranelift_isle::files::Files;
use cranelift_isle::sema::{Expr, Pattern, Rule, Sym, TermEnv, TermId, TermKind, TypeEnv};
use rustc_hash::FxHashMap;
use windlass_ir::{Effect, Flags, IntCond, Opcode, Type};

use super::Model;
use super::path::{Datum, Definition, Halt, Path, Value};

/// A rule set after ISLE's own analysis.
pub(super) struct Program<'a> {
    pub(super) files: Arc<Files>,
    pub(super) types: TypeEnv,
    pub(super) terms: TermEnv,
    /// The rules of each term, in order.
    rules_of: Vec<Vec<usize>>,
    models: &'a FxHashMap<&'static str, Model>,
}

impl<'a> Program<'a> {
    pub(super) fn new(
        files: Arc<Files>,
        types: TypeEnv,
        terms: TermEnv,
        models: &'a FxHashMap<&'static str, Model>,
    ) -> Self {
        let mut rules_of = vec![Vec::new(); terms.terms.len()];
        terms.rules.iter().for_each(|rule| rules_of[rule.root_term.index()].push(rule.id.index()));
        Self { files, types, terms, rules_of, models }
    }

    fn text(&self, sym: Sym) -> &str {
        &self.types.syms[sym.index()]
    }

    pub(super) fn term_name(&self, term: TermId) -> &str {
        self.text(self.terms.terms[term.index()].name)
    }

    /// The name that a rule was written with. Only those have the number of a commuted form.
    pub(super) fn name(&self, rule: &Rule) -> Option<&str> {
        Some(self.text(rule.name?).split_once('#')?.0)
    }

    pub(super) fn label(&self, rule: &Rule) -> String {
        format!("{} ({})", self.name(rule).unwrap_or("a rule"), crate::place(&self.files, rule.pos))
    }
}

type Bindings = Vec<Option<Datum>>;

pub(super) struct Walk<'a> {
    pub(super) program: &'a Program<'a>,
    pub(super) path: Path,
    /// The rule that answers for this path: the entry's, or the latest with a name that it has passed on to.
    pub(super) rule: &'a Rule,
}

impl<'a> Walk<'a> {
    /// What the entry's rule makes of a value.
    pub(super) fn rewrite(&mut self, root: Value) -> Option<Value> {
        let rule = self.rule;
        let mut bindings = self.try_match(rule, &[Datum::Value(root)])?;
        Some(self.evaluate(&rule.rhs, &mut bindings)?.value())
    }

    fn try_match(&mut self, rule: &'a Rule, args: &[Datum]) -> Option<Bindings> {
        let mut bindings = vec![None; rule.vars.len()];
        self.match_all(&rule.args, args, &mut bindings)?;
        for guard in &rule.iflets {
            let datum = self.evaluate(&guard.rhs, &mut bindings)?;
            self.match_one(&guard.lhs, datum, &mut bindings)?;
        }
        if self.program.name(rule).is_some() {
            self.rule = rule;
            for (var, datum) in rule.vars.iter().zip(&bindings) {
                if let Some(Datum::Value(value)) = *datum {
                    let node = self.path.find(value).0;
                    self.path.nodes[node].name.get_or_insert_with(|| self.program.text(var.name).to_owned());
                }
            }
        }
        Some(bindings)
    }

    fn match_all(&mut self, patterns: &[Pattern], data: &[Datum], bindings: &mut Bindings) -> Option<()> {
        patterns.iter().zip(data).try_for_each(|(pattern, &datum)| self.match_one(pattern, datum, bindings))
    }

    fn match_one(&mut self, pattern: &Pattern, datum: Datum, bindings: &mut Bindings) -> Option<()> {
        let wanted = match *pattern {
            Pattern::Wildcard(_) => return Some(()),
            Pattern::BindPattern(_, var, ref inner) => {
                bindings[var.index()] = Some(datum);
                return self.match_one(inner, datum, bindings);
            }
            Pattern::And(_, ref parts) => {
                return parts.iter().try_for_each(|part| self.match_one(part, datum, bindings));
            }
            Pattern::Term(_, term, ref args) => match self.variant(term) {
                Some(variant) => variant,
                None if self.program.term_name(term) == "node" => {
                    return self.match_node(args, datum.value(), bindings);
                }
                None if args.len() > 1 => return self.unsupported(term),
                None => {
                    let part = self.call_model(term, &[datum])?;
                    return self.match_all(args, &[part], bindings);
                }
            },
            Pattern::Var(_, var) => bindings[var.index()]?,
            Pattern::ConstBool(_, holds) => self.path.formula.truth(holds).into(),
            Pattern::ConstInt(_, number) => self.path.formula.number(number as u128).into(),
            Pattern::ConstPrim(_, name) => self.constant(name)?,
        };
        match (wanted, datum) {
            (Datum::Value(a), Datum::Value(b)) => self.path.are_same(a, b).then_some(()),
            (Datum::Term(a), Datum::Term(b)) => {
                let equal = self.path.formula.compare(IntCond::Eq, a, b);
                self.path.require(equal).map(drop)
            }
            _ => (wanted == datum).then_some(()),
        }
    }

    /// Matches the extractor that all opcodes' terms expand to, settling no more of the value than it must.
    fn match_node(&mut self, args: &[Pattern], value: Value, bindings: &mut Bindings) -> Option<()> {
        let [op, ty, words @ ..] = args else { return None };
        self.match_one(ty, Datum::Type(self.path.ty(value)), bindings)?;
        let is_ignored = |pattern: &Pattern| matches!(pattern, Pattern::Wildcard(_));
        if let Pattern::Term(_, term, _) = *op
            && let Some(variant) = self.variant(term)
        {
            self.path.has_opcode(value, variant.opcode()).then_some(())?;
        } else if !is_ignored(op) || !words.iter().all(is_ignored) {
            let found = Datum::Variant(self.path.any_opcode(value) as u32);
            self.match_one(op, found, bindings)?;
        }
        for (index, pattern) in words.iter().enumerate().filter(|(_, pattern)| !is_ignored(pattern)) {
            let word = match (self.path.operands(value).get(index), &self.path.node(value).definition) {
                (Some(&operand), _) => Datum::Value(operand),
                (None, &Definition::Inst { imm, .. }) if index == 2 => Datum::Variant(imm),
                (None, _) if index == 2 => Datum::Variant(0),
                (None, _) => Datum::Value(self.path.open_value(Type::VOID)),
            };
            self.match_one(pattern, word, bindings)?;
        }
        Some(())
    }

    fn evaluate(&mut self, expr: &Expr, bindings: &mut Bindings) -> Option<Datum> {
        match *expr {
            Expr::Var(_, var) => bindings[var.index()],
            Expr::ConstBool(_, holds) => Some(self.path.formula.truth(holds).into()),
            Expr::ConstInt(_, number) => Some(self.path.formula.number(number as u128).into()),
            Expr::ConstPrim(_, name) => self.constant(name),
            Expr::Let { bindings: ref definitions, ref body, .. } => {
                for (var, _, definition) in definitions {
                    bindings[var.index()] = Some(self.evaluate(definition, bindings)?);
                }
                self.evaluate(body, bindings)
            }
            Expr::Term(_, term, ref args) => {
                let args = args.iter().map(|arg| self.evaluate(arg, bindings)).collect::<Option<Vec<_>>>()?;
                self.variant(term).or_else(|| self.call(term, &args))
            }
        }
    }

    fn call(&mut self, term: TermId, args: &[Datum]) -> Option<Datum> {
        let program = self.program;
        let declared = &program.terms.terms[term.index()];
        if declared.has_external_constructor() {
            return self.call_model(term, args);
        }
        for rule in program.rules_of[term.index()].iter().map(|&index| &program.terms.rules[index]) {
            match self.try_match(rule, args) {
                _ if self.path.halt.is_some() => return None,
                Some(mut bindings) => return self.evaluate(&rule.rhs, &mut bindings),
                None => {}
            }
        }
        if declared.is_partial() {
            return None;
        }
        self.path
            .halt(Halt::Fault(format!("no rule of `{}` matches, which is a panic", program.term_name(term))))
    }

    fn call_model(&mut self, term: TermId, args: &[Datum]) -> Option<Datum> {
        match self.program.term_name(term) {
            // The last word of an instruction is kept as what it stands for.
            name if name.starts_with("word_as_") || name.starts_with("word_of_") => Some(args[0]),
            name => match self.program.models.get(name) {
                Some(model) => model(&mut self.path, args),
                None => self.unsupported(term),
            },
        }
    }

    fn unsupported<T>(&mut self, term: TermId) -> Option<T> {
        self.path.halt(Halt::Unsupported(format!("`{}` has no model", self.program.term_name(term))))
    }

    fn variant(&self, term: TermId) -> Option<Datum> {
        let declared = &self.program.terms.terms[term.index()];
        match declared.kind {
            TermKind::EnumVariant { variant } if declared.arg_tys.is_empty() => {
                Some(Datum::Variant(variant.index() as u32))
            }
            _ => None,
        }
    }

    fn constant(&mut self, name: Sym) -> Option<Datum> {
        match self.program.text(name) {
            "UNUSED" => Some(Datum::UNIT),
            "NO_FLAGS" => Some(self.path.formula.flags(Flags::empty()).into()),
            name => (Flags::from_name(name).map(|flags| self.path.formula.flags(flags).into()))
                .or_else(|| Type::from_name(&name.to_lowercase()).map(Datum::Type))
                .or_else(|| self.path.halt(Halt::Unsupported(format!("`${name}` has no model")))),
        }
    }
}

/// Whether rules are tried on an instruction with this opcode.
pub(super) fn is_rewritten(op: Opcode) -> bool {
    matches!(op.effect(), Effect::Pure | Effect::Partial)
}
