//! Adds the forms of a rule in which operands of commutative opcodes are exchanged.

use std::collections::HashSet;

use cranelift_isle::ast::{Expr, Ident, Pattern, Rule};

/// The rule itself, then each exchanged form that can match something more.
pub(crate) fn forms(rule: &Rule, constant_terms: &[String]) -> impl Iterator<Item = Rule> {
    let mut mentions = Vec::new();
    pattern_variables(&rule.pattern, &mut mentions);
    for guard in &rule.iflets {
        pattern_variables(&guard.pattern, &mut mentions);
        expression_variables(&guard.expr, &mut mentions);
    }
    let mut patterns = Commuter { mentions, constant_terms }.forms(&rule.pattern);
    // Two exchanges may give an earlier form under other names, which only a guard could tell apart.
    let mut shapes = HashSet::new();
    patterns.retain(|pattern| {
        let mut mentions = Vec::new();
        pattern_variables(pattern, &mut mentions);
        !rule.iflets.is_empty() || shapes.insert(Commuter { mentions, constant_terms }.shape(pattern))
    });
    patterns.into_iter().enumerate().map(|(index, pattern)| {
        // The suffix also keeps a rule's name apart from the terms, which share its namespace.
        let name = rule.name.clone().map(|Ident(name, pos)| Ident(format!("{name}#{index}"), pos));
        Rule { pattern, name, ..rule.clone() }
    })
}

struct Commuter<'a> {
    /// Each variable, as often as the left-hand side and the guards mention it.
    mentions: Vec<&'a str>,
    constant_terms: &'a [String],
}

impl Commuter<'_> {
    fn forms(&self, pattern: &Pattern) -> Vec<Pattern> {
        match pattern {
            Pattern::Term { sym, args, pos } => {
                let mut lists = self.list_forms(args);
                // The first argument of an opcode's term is its type.
                if crate::terms::opcode_of(&sym.0).is_some_and(|op| op.info().commutes)
                    && let [_, left, right, ..] = &args[..]
                    && self.order_matters(left, right)
                {
                    let swapped = lists.clone().into_iter().map(|mut list| {
                        list.swap(1, 2);
                        list
                    });
                    lists.extend(swapped);
                }
                lists.into_iter().map(|args| Pattern::Term { sym: sym.clone(), args, pos: *pos }).collect()
            }
            Pattern::And { subpats, pos } => self
                .list_forms(subpats)
                .into_iter()
                .map(|subpats| Pattern::And { subpats, pos: *pos })
                .collect(),
            Pattern::BindPattern { var, subpat, pos } => {
                let bind =
                    |form| Pattern::BindPattern { var: var.clone(), subpat: Box::new(form), pos: *pos };
                self.forms(subpat).into_iter().map(bind).collect()
            }
            _ => vec![pattern.clone()],
        }
    }

    /// Every way of choosing one form for each pattern.
    fn list_forms(&self, patterns: &[Pattern]) -> Vec<Vec<Pattern>> {
        patterns.iter().fold(vec![Vec::new()], |lists, pattern| {
            let forms = self.forms(pattern);
            let extended =
                |list: &Vec<Pattern>, form: &Pattern| [&list[..], std::slice::from_ref(form)].concat();
            lists.iter().flat_map(|list| forms.iter().map(|form| extended(list, form))).collect()
        })
    }

    fn order_matters(&self, left: &Pattern, right: &Pattern) -> bool {
        !self.is_constant(right) && self.shape(left) != self.shape(right)
    }

    fn is_constant(&self, pattern: &Pattern) -> bool {
        match pattern {
            Pattern::Term { sym, .. } => self.constant_terms.contains(&sym.0),
            Pattern::BindPattern { subpat, .. } => self.is_constant(subpat),
            Pattern::And { subpats, .. } => subpats.iter().any(|part| self.is_constant(part)),
            _ => false,
        }
    }

    /// Text that two patterns share only if they match the same values.
    fn shape(&self, pattern: &Pattern) -> String {
        let list =
            |patterns: &[Pattern]| patterns.iter().map(|part| self.shape(part)).collect::<Vec<_>>().join(" ");
        let variable = |Ident(name, _): &Ident| {
            let mut places = (0..self.mentions.len()).filter(|&place| self.mentions[place] == name);
            places.next().zip(places.next()).map_or("_".to_owned(), |(first, _)| format!("%{first}"))
        };
        match pattern {
            Pattern::Var { var, .. } => variable(var),
            // Both operands have the same type, so naming it constrains neither.
            Pattern::BindPattern { var, subpat, .. }
                if subpat.root_term().is_some_and(|term| term.0 == "typed") =>
            {
                variable(var)
            }
            Pattern::BindPattern { var, subpat, .. } => format!("{}@{}", variable(var), self.shape(subpat)),
            Pattern::Term { sym, args, .. } => format!("({} {})", sym.0, list(args)),
            Pattern::And { subpats, .. } => format!("(& {})", list(subpats)),
            Pattern::ConstBool { val, .. } => val.to_string(),
            Pattern::ConstInt { val, .. } => val.to_string(),
            Pattern::ConstPrim { val, .. } => format!("${}", val.0),
            Pattern::Wildcard { .. } | Pattern::MacroArg { .. } => "_".to_owned(),
        }
    }
}

fn pattern_variables<'a>(pattern: &'a Pattern, found: &mut Vec<&'a str>) {
    match pattern {
        Pattern::Var { var, .. } => found.push(&var.0),
        Pattern::BindPattern { var, subpat, .. } => {
            found.push(&var.0);
            pattern_variables(subpat, found);
        }
        Pattern::Term { args: parts, .. } | Pattern::And { subpats: parts, .. } => {
            parts.iter().for_each(|part| pattern_variables(part, found));
        }
        _ => {}
    }
}

fn expression_variables<'a>(expression: &'a Expr, found: &mut Vec<&'a str>) {
    match expression {
        Expr::Var { name, .. } => found.push(&name.0),
        Expr::Term { args, .. } => args.iter().for_each(|arg| expression_variables(arg, found)),
        Expr::Let { defs, body, .. } => {
            defs.iter().for_each(|def| expression_variables(&def.val, found));
            expression_variables(body, found);
        }
        _ => {}
    }
}
