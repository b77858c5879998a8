//! Builds the body of one function, in one walk over its tree.

use windlass::debug::{DebugScope, Location};
use windlass::{Data, FunctionBuilder, IntCond, Linkage, Result, Signature, Type, Value, Variable};

use crate::home::Home;
use crate::lexer::{Place, Token};
use crate::module::{Context, callee};
use crate::tree::{Block, Expr, Function, Statement};

/// How much stack a program may use: half of what a main thread usually has.
const STACK_BYTES: i64 = 4 << 20;

pub struct Lowerer<'a> {
    b: FunctionBuilder<'a>,
    context: &'a Context<'a>,
    scope: DebugScope,
    /// Those that are in scope, the latest last.
    variables: Vec<(&'a str, Home)>,
    stack_limit: Variable,
}

/// Functions and statements.
impl<'a> Lowerer<'a> {
    pub fn new(mut b: FunctionBuilder<'a>, context: &'a Context, scope: DebugScope) -> Self {
        let stack_limit = b.variable(Type::PTR);
        Self { b, context, scope, variables: Vec::new(), stack_limit }
    }

    pub fn function(mut self, function: &Function<'a>) -> Result<()> {
        // These have no location, so that a breakpoint on the function comes after them.
        for (index, &name) in function.params.iter().enumerate() {
            let value = self.b.param(index);
            self.declare(name, value, index as u32 + 1)?;
        }
        let limit = self.b.param(function.params.len());
        self.finish(&function.body, limit, Type::I64)
    }

    pub fn main(mut self, body: &Block<'a>) -> Result<()> {
        let (frame, room) = (self.b.frame_address(), self.int(-STACK_BYTES));
        let limit = self.b.ptradd(frame, room);
        self.finish(body, limit, Type::I32)
    }

    fn finish(mut self, body: &Block<'a>, stack_limit: Value, result: Type) -> Result<()> {
        self.b.set(self.stack_limit, stack_limit);
        self.statements(body)?;
        let zero = self.b.iconst(result, 0);
        self.b.ret(&[zero]);
        self.b.finish()
    }

    fn statements(&mut self, block: &Block<'a>) -> Result<()> {
        for (place, statement) in &block.statements {
            self.locate(*place)?;
            self.statement(statement)?;
        }
        self.locate(block.end)
    }

    fn statement(&mut self, statement: &Statement<'a>) -> Result<()> {
        match statement {
            Statement::Let(name, value) => {
                let value = self.expr(value)?;
                self.declare(*name, value, 0)?;
            }
            Statement::Assign(name, value) => {
                let (home, value) = (self.variable(*name)?, self.expr(value)?);
                home.set(&mut self.b, value);
            }
            Statement::If(condition, then, otherwise) => {
                let after = self.b.block();
                let second = if otherwise.is_some() { self.b.block() } else { after };
                self.continue_if(condition, second)?;
                self.block(then, after)?;
                if let Some(otherwise) = otherwise {
                    self.b.switch_to(second);
                    self.block(otherwise, after)?;
                }
                self.b.switch_to(after);
            }
            Statement::While(condition, body) => {
                let (test, after) = (self.b.block(), self.b.block());
                self.b.jump(test, &[]);
                self.b.switch_to(test);
                self.continue_if(condition, after)?;
                self.block(body, test)?;
                self.b.switch_to(after);
            }
            Statement::Return(value) => {
                let value = self.expr(value)?;
                self.b.ret(&[value]);
                // Whatever follows needs a block to go in, though nothing leads there.
                let unreached = self.b.block();
                self.b.switch_to(unreached);
            }
            Statement::Print(value) => {
                let value = self.expr(value)?;
                self.call_runtime("tiny_print", value)?;
            }
            Statement::Evaluate(expr) => _ = self.expr(expr)?,
        }
        Ok(())
    }

    fn continue_if(&mut self, condition: &Expr, otherwise: windlass::Block) -> Result<()> {
        let (value, zero, then) = (self.expr(condition)?, self.int(0), self.b.block());
        let holds = self.b.icmp(value, zero, IntCond::Ne);
        self.b.br(holds, then, &[], otherwise, &[]);
        self.b.switch_to(then);
        Ok(())
    }

    /// Lowers a block in a scope of its own, and goes on to `next`.
    fn block(&mut self, block: &Block<'a>, next: windlass::Block) -> Result<()> {
        let (outer_scope, outer_variables) = (self.scope, self.variables.len());
        self.scope = self.context.source.block(self.b.module(), outer_scope)?;
        self.statements(block)?;
        self.b.jump(next, &[]);
        self.scope = outer_scope;
        self.variables.truncate(outer_variables);
        Ok(())
    }

    fn locate(&mut self, Place { line, column }: Place) -> Result<()> {
        let location = self.b.module().debug_mut().add_location(Location::new(self.scope, line, column))?;
        self.b.set_loc(location);
        Ok(())
    }
}

/// Variables.
impl<'a> Lowerer<'a> {
    fn declare(&mut self, name: Token<'a>, value: Value, param: u32) -> Result<()> {
        if self.variable(name).is_ok() {
            return Err(name.place.error(format!("there is already a variable `{}`", name.text)));
        }
        let described = self.context.source.variable(self.b.module(), self.scope, name, param)?;
        let home = Home::new(&mut self.b, described, self.context.level);
        home.set(&mut self.b, value);
        self.variables.push((name.text, home));
        Ok(())
    }

    fn variable(&self, Token { text, place }: Token) -> Result<Home> {
        let found = self.variables.iter().rfind(|&&(name, _)| name == text);
        found.map(|&(_, home)| home).ok_or_else(|| place.error(format!("there is no variable `{text}`")))
    }
}

/// Expressions.
impl Lowerer<'_> {
    fn int(&mut self, number: i64) -> Value {
        self.b.iconst(Type::I64, number)
    }

    fn expr(&mut self, expr: &Expr) -> Result<Value> {
        match expr {
            Expr::Number(number) => Ok(self.int(*number)),
            Expr::Variable(name) => self.variable(*name).map(|home| home.get(&mut self.b)),
            Expr::Call(name, args) => self.call(*name, args),
            Expr::Negate(operand) => self.expr(operand).map(|value| self.b.neg(value)),
            Expr::Chain(first, rest) => rest.iter().try_fold(self.expr(first)?, |left, (operator, right)| {
                let right = self.expr(right)?;
                self.binary(*operator, left, right)
            }),
        }
    }

    fn binary(&mut self, operator: Token, left: Value, right: Value) -> Result<Value> {
        let condition = match operator.text {
            "+" => return Ok(self.b.add(left, right)),
            "-" => return Ok(self.b.sub(left, right)),
            "*" => return Ok(self.b.mul(left, right)),
            "/" | "%" => return self.divide(operator, left, right),
            "==" => IntCond::Eq,
            "!=" => IntCond::Ne,
            "<" => IntCond::Slt,
            "<=" => IntCond::Sle,
            ">" => IntCond::Sgt,
            ">=" => IntCond::Sge,
            other => unreachable!("the parser has no operator `{other}`"),
        };
        let truth = self.b.icmp(left, right, condition);
        Ok(self.b.zext(Type::I64, truth))
    }

    /// Where these instructions have no result they trap, which would end the REPL.
    fn divide(&mut self, operator: Token, left: Value, right: Value) -> Result<Value> {
        let is_zero = self.equals(right, 0);
        self.fail_if(is_zero, operator.place, "division by zero")?;
        if operator.text == "%" {
            return Ok(self.b.srem(left, right));
        }
        let (is_least, is_minus_one) = (self.equals(left, i64::MIN), self.equals(right, -1));
        let overflows = self.b.and(is_least, is_minus_one);
        self.fail_if(overflows, operator.place, "the quotient is too large")?;
        Ok(self.b.sdiv(left, right))
    }

    fn equals(&mut self, value: Value, number: i64) -> Value {
        let number = self.int(number);
        self.b.icmp(value, number, IntCond::Eq)
    }

    fn call(&mut self, Token { text: name, place }: Token, args: &[Expr]) -> Result<Value> {
        let &arity = self
            .context
            .arities
            .get(name)
            .ok_or_else(|| place.error(format!("there is no function `{name}`")))?;
        if args.len() != arity {
            return Err(place.error(format!("the number of arguments to `{name}` must be {arity}")));
        }
        let mut values = args.iter().map(|arg| self.expr(arg)).collect::<Result<Vec<_>>>()?;

        let (frame, limit) = (self.b.frame_address(), self.b.get(self.stack_limit));
        let is_too_deep = self.b.icmp(frame, limit, IntCond::Ult);
        self.fail_if(is_too_deep, place, "the recursion is too deep")?;
        values.push(limit);

        let symbol = callee(self.b.module(), name, arity)?;
        Ok(self.b.call(symbol, &values)[0])
    }
}

/// Calls to the runtime, which is in `repl.rs` for the JIT and in `runtime.c` for an executable.
impl Lowerer<'_> {
    fn call_runtime(&mut self, name: &str, arg: Value) -> Result<()> {
        let signature = Signature::new([self.b.type_of(arg)], []);
        let function = self.b.module().declare_function(name, &signature, Linkage::Global)?;
        self.b.call(function, &[arg]);
        Ok(())
    }

    fn fail_if(&mut self, is_wrong: Value, place: Place, cause: &str) -> Result<()> {
        let (module, text) = (self.b.module(), format!("{}\0", place.error(cause)));
        let message = module.declare_data(&format!("message.{}", module.symbols().len()), Linkage::Local)?;
        module.define_data(message, Data::constant(text, 1))?;

        let (failed, passed) = (self.b.block(), self.b.block());
        self.b.br(is_wrong, failed, &[], passed, &[]);
        self.b.switch_to(failed);
        let message = self.b.symbol_addr(message);
        self.call_runtime("tiny_fail", message)?;
        self.b.unreachable();
        self.b.switch_to(passed);
        Ok(())
    }
}
