//! A small language of 64-bit integers, whose front end knows only Cranelift. The benchmarks use it too.
//!
//! A program is a list of `(fn NAME (PARAMETER…) EXPRESSION…)`. An expression is a number, a variable, a call, or:
//!
//! - `(+ A B)`, and likewise `- * / % & | ^ << >> < <= =`
//! - `(set NAME A)`, `(do A…)`, `(if A THEN ELSE)`, `(while A BODY…)`, `(case A FIRST SECOND … DEFAULT)`
//! - `(get INDEX)` and `(put INDEX A)`, on one global array; an index wraps round
//! - `(root A)`, a square root by way of floats, and `(labs A)`, from the C library

pub mod programs;

use std::collections::HashMap;

use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{AbiParam, Block, InstBuilder, MemFlagsData, Signature, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Switch, Variable};
use cranelift_module::{DataDescription, DataId, FuncId, Linkage, Module};

const CELLS: usize = 4096;

pub enum Tree<'a> {
    Word(&'a str),
    List(Vec<Tree<'a>>),
}

pub fn parse(text: &str) -> Vec<Tree<'_>> {
    let mut open = vec![Vec::new()];
    let words = text.split_whitespace().flat_map(|word| word.split_inclusive('('));
    for word in words.flat_map(|word| word.split_inclusive(')')) {
        let name = word.trim_end_matches(['(', ')']);
        open.last_mut().unwrap().extend((!name.is_empty()).then_some(Tree::Word(name)));
        if word.ends_with('(') {
            open.push(Vec::new());
        } else if word.ends_with(')') {
            let list = Tree::List(open.pop().unwrap());
            open.last_mut().unwrap().push(list);
        }
    }
    open.pop().unwrap()
}

pub fn define_cells(module: &mut impl Module) -> DataId {
    let cells = module.declare_anonymous_data(true, false).unwrap();
    let mut zeros = DataDescription::new();
    zeros.define_zeroinit(8 * CELLS);
    module.define_data(cells, &zeros).unwrap();
    cells
}

/// Builds each function, and hands it to `define`.
pub fn compile<M: Module>(
    program: &[Tree<'_>],
    module: &mut M,
    cells: DataId,
    (context, scratch): &mut (Context, FunctionBuilderContext),
    mut define: impl FnMut(&mut M, FuncId, &mut Context),
) {
    for function in program {
        let Tree::List(parts) = function else { panic!("a function is a list") };
        let [_, Tree::Word(name), Tree::List(params), body @ ..] = &parts[..] else {
            panic!("a function has a name")
        };
        module.clear_context(context);
        context.func.signature = signature(module, params.len());
        let id = module.declare_function(name, Linkage::Export, &context.func.signature).unwrap();
        let b = FunctionBuilder::new(&mut context.func, scratch);
        Translator { b, module, cells, variables: HashMap::new() }.function(params, body);
        define(module, id, context);
    }
}

fn signature(module: &impl Module, params: usize) -> Signature {
    let word = AbiParam::new(I64);
    Signature { params: vec![word; params], returns: vec![word], ..module.make_signature() }
}

struct Translator<'a, M> {
    b: FunctionBuilder<'a>,
    module: &'a mut M,
    cells: DataId,
    variables: HashMap<&'a str, Variable>,
}

impl<'a, M: Module> Translator<'a, M> {
    fn function(mut self, params: &[Tree<'a>], body: &[Tree<'a>]) {
        let entry = self.b.create_block();
        self.b.append_block_params_for_function_params(entry);
        self.enter(entry);
        for (index, param) in params.iter().enumerate() {
            let (variable, value) = (self.variable(param), self.b.block_params(entry)[index]);
            self.b.def_var(variable, value);
        }
        let result = self.sequence(body);
        self.b.ins().return_(&[result]);
        self.b.seal_all_blocks();
        self.b.finalize(self.module.target_config());
    }

    fn enter(&mut self, block: Block) {
        self.b.switch_to_block(block);
        self.b.seal_block(block);
    }

    fn variable(&mut self, name: &Tree<'a>) -> Variable {
        let Tree::Word(name) = name else { panic!("a variable is a word") };
        *self.variables.entry(name).or_insert_with(|| self.b.declare_var(I64))
    }

    fn sequence(&mut self, trees: &[Tree<'a>]) -> Value {
        trees.iter().fold(None, |_, tree| Some(self.expression(tree))).expect("a sequence isn't empty")
    }

    fn expression(&mut self, tree: &Tree<'a>) -> Value {
        match tree {
            Tree::Word(word) if let Ok(number) = word.parse::<i64>() => self.b.ins().iconst(I64, number),
            Tree::Word(_) => {
                let variable = self.variable(tree);
                self.b.use_var(variable)
            }
            Tree::List(list) => match &list[..] {
                [Tree::Word("do"), body @ ..] => self.sequence(body),
                [Tree::Word("set"), name, value] => {
                    let (variable, value) = (self.variable(name), self.expression(value));
                    self.b.def_var(variable, value);
                    value
                }
                [Tree::Word("while"), cond, body @ ..] => self.repeat(cond, body),
                [Tree::Word(word @ ("if" | "case")), value, arms @ ..] => {
                    self.choose(*word == "if", value, arms)
                }
                [Tree::Word(name), args @ ..] => {
                    let args: Vec<_> = args.iter().map(|arg| self.expression(arg)).collect();
                    self.apply(name, &args)
                }
                _ => panic!("a list starts with a word"),
            },
        }
    }

    fn repeat(&mut self, cond: &Tree<'a>, body: &[Tree<'a>]) -> Value {
        let [header, inside, after] = [(); 3].map(|()| self.b.create_block());
        self.b.ins().jump(header, &[]);
        self.b.switch_to_block(header);
        let cond = self.expression(cond);
        self.b.ins().brif(cond, inside, &[], after, &[]);
        self.enter(inside);
        self.sequence(body);
        self.b.ins().jump(header, &[]);
        self.b.seal_block(header);
        self.enter(after);
        self.b.ins().iconst(I64, 0)
    }

    fn choose(&mut self, is_if: bool, value: &Tree<'a>, arms: &[Tree<'a>]) -> Value {
        let value = self.expression(value);
        let (blocks, join): (Vec<_>, _) =
            (arms.iter().map(|_| self.b.create_block()).collect(), self.b.create_block());
        let (&last, others) = blocks.split_last().expect("a choice has arms");
        if is_if {
            self.b.ins().brif(value, blocks[0], &[], last, &[]);
        } else {
            let mut switch = Switch::new();
            (0..).zip(others).for_each(|(case, &block)| switch.set_entry(case, block));
            switch.emit(&mut self.b, value, last);
        }
        let result = self.b.append_block_param(join, I64);
        for (arm, block) in arms.iter().zip(blocks) {
            self.enter(block);
            let value = self.expression(arm);
            self.b.ins().jump(join, &[value.into()]);
        }
        self.enter(join);
        result
    }

    fn apply(&mut self, name: &str, args: &[Value]) -> Value {
        match (name, args) {
            ("+", &[x, y]) => self.b.ins().iadd(x, y),
            ("-", &[x, y]) => self.b.ins().isub(x, y),
            ("*", &[x, y]) => self.b.ins().imul(x, y),
            ("/", &[x, y]) => self.b.ins().sdiv(x, y),
            ("%", &[x, y]) => self.b.ins().srem(x, y),
            ("&", &[x, y]) => self.b.ins().band(x, y),
            ("|", &[x, y]) => self.b.ins().bor(x, y),
            ("^", &[x, y]) => self.b.ins().bxor(x, y),
            ("<<", &[x, y]) => self.b.ins().ishl(x, y),
            (">>", &[x, y]) => self.b.ins().ushr(x, y),
            ("<", &[x, y]) => self.compare(IntCC::SignedLessThan, x, y),
            ("<=", &[x, y]) => self.compare(IntCC::SignedLessThanOrEqual, x, y),
            ("=", &[x, y]) => self.compare(IntCC::Equal, x, y),
            ("get", &[index]) => {
                let address = self.cell(index);
                self.b.ins().load(I64, MemFlagsData::trusted(), address, 0)
            }
            ("put", &[index, value]) => {
                let address = self.cell(index);
                self.b.ins().store(MemFlagsData::trusted(), value, address, 0);
                value
            }
            ("root", &[x]) => {
                let x = self.b.ins().fcvt_from_sint(F64, x);
                let root = self.b.ins().sqrt(x);
                self.b.ins().fcvt_to_sint_sat(I64, root)
            }
            _ => {
                // A function that comes later is an import until then.
                let id =
                    self.module.declare_function(name, Linkage::Import, &signature(self.module, args.len()));
                let callee = self.module.declare_func_in_func(id.unwrap(), self.b.func);
                let call = self.b.ins().call(callee, args);
                self.b.inst_results(call)[0]
            }
        }
    }

    fn compare(&mut self, cond: IntCC, x: Value, y: Value) -> Value {
        let holds = self.b.ins().icmp(cond, x, y);
        self.b.ins().uextend(I64, holds)
    }

    fn cell(&mut self, index: Value) -> Value {
        let cells = self.module.declare_data_in_func(self.cells, self.b.func);
        let [mask, three] = [CELLS as i64 - 1, 3].map(|number| self.b.ins().iconst(I64, number));
        let (start, index) = (self.b.ins().symbol_value(I64, cells), self.b.ins().band(index, mask));
        let offset = self.b.ins().ishl(index, three);
        self.b.ins().iadd(start, offset)
    }
}
