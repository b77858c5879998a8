//! An instance of a rule's pattern, as a function that can be optimised and run.

use windlass_ir::eval::Outcome;
use windlass_ir::interp::Val;
use windlass_ir::{self as ir, Flags, FunctionBuilder, Linkage, Module, Opcode, Signature, Symbol};

use super::claim::Case;
use super::formula::{Term, bits_of};
use super::path::{Definition, Value};

/// A function that returns an instance of a rule's pattern.
#[non_exhaustive]
pub struct Example {
    /// What holds the function.
    pub module: Module,
    /// The function.
    pub function: Symbol,
    /// Arguments at which the rule's guards were found to hold.
    pub args: Vec<Val>,
}

/// The example at a point of a case, if the IR can say it.
pub(super) fn at(case: &Case, point: &[Outcome]) -> Option<Example> {
    let path = &case.path;
    let is_input = |&value: &Value| matches!(path.node(value).definition, Definition::Open(_));
    let inputs: Vec<_> = case.values().into_iter().filter(is_input).collect();
    let mut module = Module::new();
    let signature = Signature::new(inputs.iter().map(|&input| path.ty(input)), [path.ty(case.old)]);
    let function = module.declare_function("example", &signature, Linkage::Global).ok()?;
    let builder = module.define_function(function).ok()?;
    let mut maker = Maker { case, point, builder, inputs: &inputs, made: vec![None; path.nodes.len()] };
    let result = maker.make(case.old);
    let argument = |&input: &Value| {
        Val::new(
            path.ty(input),
            &case.lanes[input.0].iter().map(|&lane| maker.bits(lane)).collect::<Vec<_>>(),
        )
    };
    let args = inputs.iter().map(argument).collect();
    maker.builder.ret(&[result]);
    maker.builder.finish().ok()?;
    Some(Example { module, function, args })
}

struct Maker<'a> {
    case: &'a Case,
    point: &'a [Outcome],
    builder: FunctionBuilder<'a>,
    inputs: &'a [Value],
    made: Vec<Option<ir::Value>>,
}

impl Maker<'_> {
    fn bits(&self, term: Term) -> u128 {
        bits_of(self.point[term.index()]).unwrap_or(0)
    }

    fn make(&mut self, value: Value) -> ir::Value {
        let (value, node) = (self.case.path.find(value), self.case.path.node(value));
        if let Some(made) = self.made[value.0] {
            return made;
        }
        let made = match node.definition {
            Definition::Constant(bits) => self.builder.constant(node.ty, self.bits(bits)),
            Definition::Inst { op: Opcode::Poison, .. } => self.builder.poison(node.ty),
            Definition::Inst { op: Opcode::SlotAddr, .. } => self.builder.stack_slot(1, 1),
            Definition::Inst { op, ref operands, imm } => {
                let operands: Vec<_> = operands.iter().map(|&operand| self.make(operand)).collect();
                let flags = Flags::from_bits_retain(self.bits(node.flags.unwrap_or(Term::NONE)) as u16);
                self.builder.promise(flags & op.allowed_flags()).instruction(
                    op,
                    Some(node.ty),
                    &operands,
                    imm,
                )
            }
            _ => self.input(value),
        };
        *self.made[value.0].insert(made)
    }

    /// A parameter, bounded so that an analysis can find what the rule has assumed of it.
    fn input(&mut self, value: Value) -> ir::Value {
        let (path, index) =
            (&self.case.path, self.inputs.iter().take_while(|&&input| input != value).count());
        let facts = path.facts.iter().filter(|fact| path.find(fact.of) == value && path.ty(value).is_int());
        let mut param = self.builder.param(index);
        if path.poison_facts.iter().any(|fact| path.find(fact.of) == value) {
            param = self.builder.instruction(Opcode::Freeze, None, &[param], 0);
        }
        facts.fold(param, |input, fact| {
            let answer = self.builder.constant(path.ty(value), self.bits(fact.answer));
            self.builder.instruction(fact.bound, None, &[input, answer], 0)
        })
    }
}
