//! Expressions in the shapes that the rule files match, with random types, flags, constants and leaves.

use std::collections::HashMap;
use std::sync::LazyLock;

use windlass::ir::{
    Effect, Flags, FloatCond, FunctionBuilder, ImmKind, Immediate, IntCond, Linkage, Mem, Module, Opcode,
    Signature, Type, TypeRule, Value,
};

use crate::choices::Choices;

#[derive(Clone)]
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

/// Users of an integer `%`, in which a selection rule may fold it.
const CONTEXTS: &str = "(add _ _ %) (sub _ _ %) (band _ _ %) (bor _ % _) (bxor _ _ %) (shl _ _ %) (select _ _ _ %) (zext _ %)
    (sext _ %) (icmp _ _ % _) (icmp _ % (iconst _ _) _) (icmp _ % (zero) (IntCond.Eq)) (icmp _ % (zero) (IntCond.Ne))";

/// The term that each rule matches, with its arguments.
fn left_sides(rules: &str) -> impl Iterator<Item = Vec<Pattern>> {
    parse(rules).into_iter().filter_map(|definition| match definition {
        Pattern::List(parts) if head(&parts) == "rule" => {
            parts.into_iter().find_map(|part| if let Pattern::List(call) = part { Some(call) } else { None })
        }
        _ => None,
    })
}

/// The instruction that each rule of `simplify` and `alternative` matches.
pub fn rewritten() -> &'static [Pattern] {
    static ALL: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
        let calls =
            left_sides(windlass_mid::RULES).filter(|call| matches!(head(call), "simplify" | "alternative"));
        calls.filter_map(|mut call| call.pop()).chain(parse(GUARDED)).collect()
    });
    assert!(ALL.len() > 100);
    &ALL
}

/// Every instruction that a selection rule of either ISA matches, at any of its terms.
pub fn selected() -> &'static [Pattern] {
    static ALL: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
        let arguments =
            [windlass_x64::RULES, windlass_aarch64::RULES].into_iter().flat_map(left_sides).flatten();
        arguments.filter(|argument| root_rule(argument).is_some_and(|rule| rule != TypeRule::Void)).collect()
    });
    assert!(ALL.len() > 200);
    &ALL
}

/// Whether a term only asks about a value's uses, and matches whatever its argument does.
fn is_transparent(term: &str) -> bool {
    matches!(term, "used_once" | "wanted_only_here" | "local")
}

fn substitute(context: &Pattern, hole: &Pattern) -> Pattern {
    match context {
        Pattern::Atom(name) if name == "%" => hole.clone(),
        Pattern::List(list) => Pattern::List(list.iter().map(|part| substitute(part, hole)).collect()),
        other => other.clone(),
    }
}

/// As [`instantiate`], at the types that registers hold, and often as the operand of something else.
pub fn instantiate_in_context(pattern: &Pattern, choices: &mut Choices<'_>) -> Option<Module> {
    static PARSED: LazyLock<Vec<Pattern>> = LazyLock::new(|| parse(CONTEXTS));
    let is_used = root_rule(pattern) == Some(TypeRule::Int) && choices.one_in(2);
    let pattern =
        if is_used { substitute(&PARSED[choices.below(PARSED.len())], pattern) } else { pattern.clone() };
    let ints =
        [(); 2].map(|()| choices.pick(&[Type::I32, Type::I64, Type::I32, Type::I64, Type::I8, Type::I16]));
    let floats = if choices.one_in(2) { [Type::F32, Type::F64] } else { [Type::F64, choices.pick(&FLOATS)] };
    let shape = if choices.one_in(3) { Type::I8.by(choices.pick(&[2, 4, 8, 16]))? } else { Type::I8 };
    instantiate_at(&pattern, shape, (ints, floats), choices)
}

fn head(list: &[Pattern]) -> &str {
    if let Some(Pattern::Atom(name)) = list.first() { name } else { "" }
}

fn opcode(term: &str) -> Option<Opcode> {
    match term {
        "band" | "bor" | "bxor" => Opcode::from_name(&term[1..]),
        "and" => None,
        _ => Opcode::from_name(term).filter(|op| !op.info().internal),
    }
}

fn root_rule(pattern: &Pattern) -> Option<TypeRule> {
    match pattern {
        Pattern::Named(_, inner) => root_rule(inner),
        Pattern::List(list) if is_transparent(head(list)) => root_rule(&list[1]),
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
    instantiate_at(pattern, shape, (ints, floats), choices)
}

fn instantiate_at(
    pattern: &Pattern,
    shape: Type,
    (ints, floats): ([Type; 2], [Type; 2]),
    choices: &mut Choices<'_>,
) -> Option<Module> {
    let lanes = [ints[0], ints[1], Type::I1, Type::I64, floats[0], floats[1], Type::PTR];
    let types = lanes.map(|lane| shape.with_lane(lane));
    let result = match root_rule(pattern) {
        Some(TypeRule::Float) => types[4],
        Some(TypeRule::Second) if choices.one_in(3) => types[4],
        Some(TypeRule::Mask) => types[2],
        Some(TypeRule::Offset) => types[3],
        Some(TypeRule::Ptr) => types[6],
        _ => types[0],
    };
    let mut module = Module::new();
    let signature = Signature::new([types, types].concat(), [result]);
    let symbol = module.declare_function("f", &signature, Linkage::Local).unwrap();
    let b = module.define_function(symbol).unwrap();
    let mut instance = Instance { b, choices, types, in_memory: Vec::new(), names: HashMap::new(), depth: 0 };
    instance.store_parameters();
    let mut value = instance.build(pattern, result)?;
    if result == Type::I1 && instance.choices.one_in(2) {
        let [no, yes] = [0, 1].map(|bit| instance.b.iconst(Type::I1, bit));
        [value] = instance.b.if_else(value, |b| [b.opaque(yes)], |_| [no]);
    }
    instance.b.ret(&[value]);
    instance.b.finish().ok()?;
    Some(module)
}

struct Instance<'a, 't> {
    b: FunctionBuilder<'a>,
    choices: &'a mut Choices<'t>,
    /// The types in play. The function has two parameters of each.
    types: [Type; 7],
    /// For each type, the address of a copy of its first parameter.
    in_memory: Vec<Value>,
    names: HashMap<String, Value>,
    /// How many random leaves the current pattern is inside.
    depth: u32,
}

impl Instance<'_, '_> {
    fn store_parameters(&mut self) {
        for (index, ty) in self.types.into_iter().enumerate() {
            let (value, slot) = (self.b.param(index), self.b.stack_slot(ty.bytes(), 1));
            self.b.store(value, slot, Mem::PLAIN);
            self.in_memory.push(self.b.opaque(slot));
        }
    }

    fn loaded(&mut self, ty: Type) -> Option<Value> {
        let index = self.types.iter().position(|&known| known == ty)?;
        Some(self.b.load(ty, self.in_memory[index], Mem::PLAIN))
    }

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
        if self.choices.one_in(8) {
            return self.loaded(ty);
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
            ("iconst", [_, Pattern::List(test)]) if head(test) == "low_ones" => {
                (2 << self.choices.below(ty.lane_bits() as usize)) - 1
            }
            ("iconst", [_, Pattern::Atom(name)])
                if ["n", "first", "left", "right"].contains(&&**name) && self.choices.one_in(2) =>
            {
                self.choices.below(ty.lane_bits() as usize) as u128
            }
            ("imm12", _) => self.choices.below(4096) as u128,
            ("imm32", _) => self.choices.bits(Type::I32) as i32 as u128,
            ("movable_load" | "load", _) => return self.loaded(ty),
            (_, [inner]) if is_transparent(name) => return self.build(inner, ty),
            ("iconst" | "sconst" | "fconst", _) => self.choices.bits(ty),
            ("poison", _) => return Some(self.b.poison(ty)),
            ("typed", _) => return self.leaf(ty),
            ("neg" | "bnot", [_, x]) => {
                let x = self.build(x, ty)?;
                return Some(if name == "neg" { self.b.neg(x) } else { self.b.not(x) });
            }
            _ => {
                return self.instruction(
                    opcode(name).filter(|op| matches!(op.effect(), Effect::Pure | Effect::Partial))?,
                    args.get(1..)?,
                    ty,
                );
            }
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
            Icmp | Sitofp | Uitofp | SaddOverflows | SsubOverflows | SmulOverflows => {
                self.type_where(Type::is_int)
            }
            Fcmp | Fptosi | Fptoui | FptosiSat | FptouiSat => self.type_where(Type::is_float),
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
