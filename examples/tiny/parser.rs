//! Makes a tree of tokens, by recursive descent.

use windlass::{Error, Result};

use crate::lexer::{Place, Token};
use crate::tree::{Block, Expr, Function, Program, Statement};

/// The operators, from those that bind least.
const OPERATORS: [&[&str]; 3] = [&["==", "!=", "<", "<=", ">", ">="], &["+", "-"], &["*", "/", "%"]];
/// Parsing and lowering both recurse, and this keeps them within the stack.
const MAX_NESTING: u32 = 200;

pub fn parse<'s>(tokens: &[Token<'s>]) -> Result<Program<'s>> {
    let mut parser = Parser { tokens, nesting: 0, is_in_function: false };
    let (mut functions, mut statements) = (Vec::new(), Vec::new());
    while !parser.is_at("") {
        if parser.eat("fn") {
            functions.push(parser.function()?);
        } else {
            statements.push(parser.statement()?);
        }
    }
    Ok(Program { functions, main: Block { statements, end: parser.tokens[0].place } })
}

struct Parser<'t, 's> {
    /// Those that are left. The one that marks the end is never taken.
    tokens: &'t [Token<'s>],
    nesting: u32,
    is_in_function: bool,
}

/// The grammar.
impl<'s> Parser<'_, 's> {
    fn function(&mut self) -> Result<Function<'s>> {
        let (name, params) = (self.name()?, self.list(Self::name)?);
        self.is_in_function = true;
        let body = self.block()?;
        self.is_in_function = false;
        Ok(Function { name, params, body })
    }

    fn block(&mut self) -> Result<Block<'s>> {
        self.expect("{")?;
        let mut statements = Vec::new();
        while !self.is_at("}") && !self.is_at("") {
            statements.push(self.nested(Self::statement)?);
        }
        Ok(Block { statements, end: self.expect("}")?.place })
    }

    fn statement(&mut self) -> Result<(Place, Statement<'s>)> {
        let place = self.tokens[0].place;
        let statement = if self.eat("if") {
            let (condition, then) = (self.expr()?, self.block()?);
            Statement::If(condition, then, self.eat("else").then(|| self.block()).transpose()?)
        } else if self.eat("while") {
            Statement::While(self.expr()?, self.block()?)
        } else {
            match self.simple_statement()? {
                Statement::Return(_) if !self.is_in_function => {
                    return Err(place.error("`return` must be in a function"));
                }
                // This is what makes the REPL a calculator.
                Statement::Evaluate(last) if self.is_at("") => Statement::Print(last),
                statement => self.expect(";").map(|_| statement)?,
            }
        };
        Ok((place, statement))
    }

    fn simple_statement(&mut self) -> Result<Statement<'s>> {
        Ok(if self.eat("let") {
            Statement::Let(self.name()?, self.assigned()?)
        } else if self.eat("return") {
            Statement::Return(self.expr()?)
        } else if self.eat("print") {
            Statement::Print(self.expr()?)
        } else if self.tokens[1].text == "=" {
            Statement::Assign(self.name()?, self.assigned()?)
        } else {
            Statement::Evaluate(self.expr()?)
        })
    }

    fn assigned(&mut self) -> Result<Expr<'s>> {
        self.expect("=")?;
        self.expr()
    }

    fn expr(&mut self) -> Result<Expr<'s>> {
        self.chain(&OPERATORS)
    }

    fn chain(&mut self, levels: &[&[&str]]) -> Result<Expr<'s>> {
        let [operators, tighter @ ..] = levels else { return self.nested(Self::operand) };
        let (first, mut rest) = (self.chain(tighter)?, Vec::new());
        while operators.contains(&self.tokens[0].text) {
            rest.push((self.take(), self.chain(tighter)?));
        }
        Ok(if rest.is_empty() { first } else { Expr::Chain(Box::new(first), rest) })
    }

    fn operand(&mut self) -> Result<Expr<'s>> {
        if self.eat("-") {
            Ok(Expr::Negate(Box::new(self.nested(Self::operand)?)))
        } else if self.eat("(") {
            let inner = self.expr()?;
            self.expect(")").map(|_| inner)
        } else if self.tokens[0].is_number() {
            let Token { text, place } = self.take();
            text.parse()
                .map(Expr::Number)
                .map_err(|_| place.error(format!("`{text}` isn't a 64-bit integer")))
        } else if self.tokens[0].is_name() {
            let name = self.take();
            Ok(if self.is_at("(") { Expr::Call(name, self.list(Self::expr)?) } else { Expr::Variable(name) })
        } else {
            Err(self.expected("an expression"))
        }
    }

    fn name(&mut self) -> Result<Token<'s>> {
        if self.tokens[0].is_name() { Ok(self.take()) } else { Err(self.expected("a name")) }
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let mut items = Vec::new();
        while !self.is_at(")") && (items.is_empty() || self.eat(",")) {
            items.push(item(self)?);
        }
        self.expect(")").map(|_| items)
    }
}

/// Moving through the tokens.
impl<'s> Parser<'_, 's> {
    fn is_at(&self, text: &str) -> bool {
        self.tokens[0].text == text
    }

    fn take(&mut self) -> Token<'s> {
        let token = self.tokens[0];
        self.tokens = &self.tokens[1..];
        token
    }

    fn eat(&mut self, text: &str) -> bool {
        self.is_at(text).then(|| self.take()).is_some()
    }

    fn expect(&mut self, text: &str) -> Result<Token<'s>> {
        if self.is_at(text) { Ok(self.take()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn expected(&self, wanted: &str) -> Error {
        match self.tokens[0] {
            Token { text: "", place } => place.error(format!("expected {wanted} before the end")),
            Token { text, place } => place.error(format!("expected {wanted}, but found `{text}`")),
        }
    }

    fn nested<T>(&mut self, part: fn(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.tokens[0].place.error("this is nested too deeply"));
        }
        self.nesting += 1;
        let parsed = part(self);
        self.nesting -= 1;
        parsed
    }
}
