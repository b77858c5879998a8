//! The syntax tree. Names and operators stay tokens, and so keep their places.

use crate::lexer::{Place, Token};

pub struct Program<'s> {
    pub functions: Vec<Function<'s>>,
    /// The statements that are outside all functions.
    pub main: Block<'s>,
}

pub struct Function<'s> {
    pub name: Token<'s>,
    pub params: Vec<Token<'s>>,
    pub body: Block<'s>,
}

pub struct Block<'s> {
    pub statements: Vec<(Place, Statement<'s>)>,
    pub end: Place,
}

pub enum Statement<'s> {
    Let(Token<'s>, Expr<'s>),
    Assign(Token<'s>, Expr<'s>),
    If(Expr<'s>, Block<'s>, Option<Block<'s>>),
    While(Expr<'s>, Block<'s>),
    Return(Expr<'s>),
    Print(Expr<'s>),
    Evaluate(Expr<'s>),
}

pub enum Expr<'s> {
    Number(i64),
    Variable(Token<'s>),
    Call(Token<'s>, Vec<Expr<'s>>),
    Negate(Box<Expr<'s>>),
    /// A first operand, and the operators to apply to it in turn, each with its right operand.
    Chain(Box<Expr<'s>>, Vec<(Token<'s>, Expr<'s>)>),
}
