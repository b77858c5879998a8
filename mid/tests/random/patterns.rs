//! Expressions in the shapes that the rule files match, with random types, flags, constants and leaves.

use std::collections::HashMap;
use std::sync::LazyLock;

use windlass_ir::{
    Flags, FloatCond, FunctionBuilder, ImmKind, Immediate, IntCond, Linkage, Module, Opcode, Signature, Type,
    TypeRule, Value,
};

use crate::choices::Choices;

pub enum Pattern {
    Atom(String),
    List(Vec<Pattern>),
    Named(String, Box<Pattern>),
}

/// What stands for a free variable now and then, so that guards on known bits and on operands hold.
const LEAVES: &str = "(band _ _ (iconst _ _)) (lshr _ _ (iconst _ _)) (add _ _ (iconst _ _)) (zext _ _)
    (sext _ (add _ _ (iconst _ _))) (zext _ (add _ _ (iconst _ _))) (zext _ (band _ _ (iconst _ _))) (iconst _ _)
    (mul _ (zext _ _) (iconst _ _)) (add _ (zext _ _) (zext _ _)) (shl _ _ _) (umin _ _ _) (umulh _ _ _) (popcnt _ _)";

/// Shapes that rules spell in their guards.
const GUARDED: &str =
    "(bor _ (shl _ x n) (lshr _ x (sub _ (iconst _ _) n))) (bor _ (lshr _ x n) (shl _ x (neg _ n)))
    (bor _ (shl _ x (zext _ n)) (lshr _ x (zext _ (sub _ (iconst _ _) n))))";

fn parse_list<'a>(tokens: &mut impl Iterator<Item = &'a str>) -> Vec<Pattern> {
    let (mut items, mut name) = (Vec::new(), None);
    while let Some(token) = tokens.next().filter(|&token| token != ")") {
        let item =
            if token == "(" { Pattern::List(parse_list(tokens)) } else { Pattern::Atom(token.to_owned()) };
        match (token, name.take()) {
            ("@", _) => name = items.pop(),
            (_, Some(Pattern::Atom(name))) => items.push(Pattern::Named(name, Box::new(item))),
            _ => items.push(item),
        }
    }
    items
}

fn parse(text: &str) -> Vec<Pattern> {
    let code: Vec<_> = text.lines().filter(|line| !line.starts_with(';')).collect();
    parse_list(&mut code.join(" ").replace('(', " ( ").replace(')', " ) ").split_whitespace())
}

/// The instruction that each rule of `simplify` and `alternative` matches.
pub fn all() -> &'static [Pattern] {
    static ALL: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
        let mut paths: Vec<_> =
            std::fs::read_dir("rules").unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        let definitions = paths.iter().flat_map(|path| parse(&std::fs::read_to_string(path).unwrap()));
        let parts = definitions
            .flat_map(|definition| if let Pattern::List(parts) = definition { parts } else { Vec::new() });
        let matched = parts.filter_map(|part| match part {
            Pattern::List(mut call) if matches!(head(&call), "simplify" | "alternative") => call.pop(),
            _ => None,
        });
        let all: Vec<_> = matched.chain(parse(GUARDED)).collect();
        assert!(all.len() > 100);
        all
    });
    &ALL
}

fn head(list: &[Pattern]) -> &str {
    if let Some(Pattern::Atom(name)) = list.first() { name } else { "" }
}

fn opcode(term: &str) -> Option<Opcode> {
    Opcode::from_name(if matches!(term, "band" | "bor" | "bxor") { &term[1..] } else { term })
}

fn root_rule(pattern: &Pattern) -> Option<TypeRule> {
    match pattern {
        Pattern::Named(_, inner) => root_rule(inner),
        Pattern::List(list) => opcode(head(list)).map(|op| match op.info() {
            info if info.result == TypeRule::First => info.operands[0].1,
            info => info.result,
        }),
        Pattern::Atom(_) => None,
    }
}

const FLOATS: [Type; 5] = [Type::F64, Type::F32, Type::F16, Type::F80, Type::F128];

/// A module whose `@f` returns an instance of `pattern`, unless the types that were drawn don't fit it.
pub fn instantiate(pattern: &Pattern, choices: &mut Choices<'_>) -> Option<Module> {
    let shape = if choices.one_in(6) { Type::I8.by(2)? } else { Type::I8 };
    let (ints, floats) = ([(); 2].map(|()| choices.int_type()), [(); 2].map(|()| choices.pick(&FLOATS)));
    let lanes = [ints[0], ints[1], Type::I1, Type::I64, floats[0], floats[1], Type::PTR];
    let types = lanes.map(|lane| shape.with_lane(lane));
    let result = match root_rule(pattern) {
        Some(TypeRule::Float) => types[4],
        Some(TypeRule::Mask) => types[2],
        Some(TypeRule::Offset) => types[3],
        Some(TypeRule::Ptr) => types[6],
        _ => types[0],
    };
    let mut module = Module::new();
    let signature = Signature::new([types, types].concat(), [result]);
    let symbol = module.declare_function("f", &signature, Linkage::Global).unwrap();
    let b = module.define_function(symbol).unwrap();
    let mut instance = Instance { b, choices, types, names: HashMap::new(), depth: 0 };
    let value = instance.build(pattern, result)?;
    instance.b.ret(&[value]);
    instance.b.finish().ok()?;
    Some(module)
}

struct Instance<'a, 't> {
    b: FunctionBuilder<'a>,
    choices: &'a mut Choices<'t>,
    /// The types in play. The function has two parameters of each.
    types: [Type; 7],
    names: HashMap<String, Value>,
    /// How many random leaves the current pattern is inside.
    depth: u32,
}

impl Instance<'_, '_> {
    fn type_where(&mut self, fits: impl Fn(Type) -> bool) -> Option<Type> {
        let fitting: Vec<_> = self.types.into_iter().filter(|&ty| fits(ty)).collect();
        (!fitting.is_empty()).then(|| self.choices.pick(&fitting))
    }

    fn build(&mut self, pattern: &Pattern, ty: Type) -> Option<Value> {
        let (name, value) = match pattern {
            Pattern::List(list) => return self.term(head(list), &list[1..], ty),
            Pattern::Atom(name) if name != "_" && self.names.contains_key(name) => {
                return Some(self.names[name]);
            }
            Pattern::Atom(name) => (name, self.leaf(ty)?),
            Pattern::Named(name, inner) => (name, self.build(inner, ty)?),
        };
        self.names.insert(name.clone(), value);
        Some(value)
    }

    fn leaf(&mut self, ty: Type) -> Option<Value> {
        static PARSED: LazyLock<Vec<Pattern>> = LazyLock::new(|| parse(LEAVES));
        if ty.is_int() && self.depth == 0 && self.choices.one_in(4) {
            self.depth += 1;
            let pattern = &PARSED[self.choices.below(PARSED.len())];
            let value = self.build(pattern, ty);
            self.depth -= 1;
            return value;
        }
        let index = self.types.iter().position(|&known| known == ty)?;
        Some(self.b.param(index + self.types.len() * self.choices.below(2)))
    }

    fn term(&mut self, name: &str, args: &[Pattern], ty: Type) -> Option<Value> {
        let bits = match (name, args) {
            ("zero", _) => 0,
            ("all_ones", _) => !0,
            ("power_of_two", _) => 1 << self.choices.below(ty.lane_bits() as usize),
            ("iconst" | "sconst" | "fconst", [_, Pattern::Atom(number)])
                if number.parse::<i128>().is_ok() =>
            {
                number.parse::<i128>().ok()? as u128
            }
            ("iconst" | "sconst" | "fconst", _) => self.choices.bits(ty),
            ("poison", _) => return Some(self.b.poison(ty)),
            ("typed", _) => return self.leaf(ty),
            ("neg" | "bnot", [_, x]) => {
                let x = self.build(x, ty)?;
                return Some(if name == "neg" { self.b.neg(x) } else { self.b.not(x) });
            }
            _ => return self.instruction(opcode(name).filter(|&op| op != Opcode::SlotAddr)?, &args[1..], ty),
        };
        Some(self.b.constant(ty, bits))
    }

    /// The type of the first operand of `op`, for a result of type `ty`.
    fn first_type(&mut self, op: Opcode, ty: Type) -> Option<Type> {
        use Opcode::*;
        let same_kind = |other: Type| other.is_int() == ty.is_int() && !other.is_ptr();
        match op {
            Zext | Sext | Fpext => self.type_where(|from| same_kind(from) && from.bits() < ty.bits()),
            Trunc | Fptrunc => self.type_where(|from| same_kind(from) && from.bits() > ty.bits()),
            Icmp | Sitofp | Uitofp => self.type_where(Type::is_int),
            Fcmp => self.type_where(Type::is_float),
            Select => Some(self.types[2]),
            Inttoptr => Some(self.types[3]),
            Ptrtoint => Some(self.types[6]),
            _ => Some(ty),
        }
    }

    fn instruction(&mut self, op: Opcode, args: &[Pattern], ty: Type) -> Option<Value> {
        let first = self.first_type(op, ty)?;
        let rules = op.info().operands.iter().enumerate();
        let types = rules
            .map(|(index, (_, rule))| if index == 0 { first } else { rule.exact(first, ty).unwrap_or(ty) });
        let mut operands =
            args.iter().zip(types).map(|(arg, ty)| self.build(arg, ty)).collect::<Option<Vec<_>>>()?;
        if op.info().commutes && self.choices.one_in(4) {
            operands.swap(0, 1);
        }
        let written = args
            .last()
            .and_then(|last| if let Pattern::List(list) = last { head(list).split_once('.') } else { None });
        let written = written.map_or(String::new(), |(_, variant)| variant.to_lowercase());
        let imm = match op.info().imm {
            ImmKind::IntCond => {
                IntCond::from_name(&written).unwrap_or(self.choices.pick(IntCond::ALL)).to_word()
            }
            ImmKind::FloatCond => {
                FloatCond::from_name(&written).unwrap_or(self.choices.pick(FloatCond::ALL)).to_word()
            }
            _ => 0,
        };
        // The interpreter picks one result where `nsz` and freezing poison allow several.
        let flags = self.choices.flags(op, 3) - Flags::NSZ;
        let op = if op == Opcode::Freeze { Opcode::Bitrev } else { op };
        Some(self.b.promise(flags).instruction(op, Some(ty), &operands, imm))
    }
}
