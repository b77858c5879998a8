//! Blocks and the edges between them. Phis become block parameters, and branches pass their values.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;
use windlass_ir::{Block, IntCond, Result, Span, Type};

use super::{Body, Leaves, Typed};
use crate::lexer::{Kind, Lexer, line_end};
use crate::literal;
use crate::metadata::Attachments;
use crate::names::{Name, Names};
use crate::types::Ty;

/// What `llvm.expect` says about a value.
#[derive(Clone, Copy)]
pub struct Expectation {
    pub bits: u128,
    /// The weight of the edge taken when it has those bits.
    pub likely: u32,
    /// The weight of each other edge.
    pub unlikely: u32,
}

impl Expectation {
    /// What follows about comparing the value with a constant.
    pub(super) fn compared(self, cond: IntCond, constant: u128) -> Option<Self> {
        let holds = match cond {
            IntCond::Eq => self.bits == constant,
            IntCond::Ne => self.bits != constant,
            _ => return None,
        };
        Some(Self { bits: holds.into(), ..self })
    }

    fn weights(self, edges: usize, taken: usize) -> SmallVec<u32, 2> {
        (0..edges).map(|edge| if edge == taken { self.likely } else { self.unlikely }).collect()
    }
}

/// A block of the text.
#[derive(Clone, Copy)]
struct Source<'a> {
    name: Name<'a>,
    /// Where its instructions start; once it has been reached, where those after its phis do.
    start: usize,
    /// [`Block::NONE`] until an edge reaches it.
    block: Block,
    phis: u32,
    /// What its phis are given, ordered by predecessor and then by phi.
    incoming: Span,
}

/// The operand of one phi for one predecessor. It is read when that edge is, where it is sure to be defined.
#[derive(Clone, Copy)]
struct Incoming {
    from: u32,
    phi: u32,
    ty: Ty,
    start: usize,
}

/// The blocks of one function, numbered in the order of the text.
#[derive(Default)]
pub struct Blocks<'a> {
    labels: Names<'a, u32>,
    sources: Vec<Source<'a>>,
    incoming: Vec<Incoming>,
    phi_operands: Vec<Incoming>,
    ready: BinaryHeap<Reverse<u32>>,
    current: u32,
}

impl<'a> Blocks<'a> {
    /// Finds the blocks of the body that `first` starts, looking only at lines that have a colon.
    pub fn find_labels(&mut self, first: Lexer<'a>, entry_number: u32) -> Result<()> {
        let bytes = first.source().as_bytes();
        self.labels.reset(bytes.len() - first.start);
        self.sources.clear();
        self.incoming.clear();
        if first.kind != Kind::Label {
            self.add(Name::Number(entry_number), first.start);
        }
        let mut at = first.start;
        while let Some(length) = memchr::memchr(b':', &bytes[at..]) {
            let line =
                memchr::memrchr2(b'\n', b'\r', &bytes[at..at + length]).map_or(at, |before| at + before + 1);
            at = line_end(bytes, at + length);
            let label = Lexer::at(&first.source()[..at], line);
            if label.kind == Kind::Label && !self.add(label.name(), label.end) {
                return Err(label.invalid(format!("the label `{}` is defined twice", label.text)));
            }
        }
        self.sources.first_mut().ok_or_else(|| first.expected("an instruction"))?.block = Block::ENTRY;
        self.ready.push(Reverse(0));
        Ok(())
    }

    fn add(&mut self, name: Name<'a>, start: usize) -> bool {
        self.sources.push(Source { name, start, block: Block::NONE, phis: 0, incoming: Span::default() });
        self.labels.insert(name, self.sources.len() as u32 - 1)
    }

    /// Takes the `%name` of a block.
    #[inline]
    fn take(&self, lex: &mut Lexer<'a>) -> Result<u32> {
        let Some(index) = self.labels.get(lex.name()).filter(|_| lex.kind == Kind::Local) else {
            return Err(lex.expected("a label that starts a line of this function"));
        };
        lex.advance();
        Ok(index)
    }
}

impl<'a> Body<'_, 'a> {
    /// Moves the lexer and the builder to the next block that is ready, if there is one.
    pub(super) fn enter_next_block(&mut self) -> bool {
        let blocks = &mut self.tables.blocks;
        let Some(Reverse(index)) = blocks.ready.pop() else { return false };
        blocks.current = index;
        let source = blocks.sources[index as usize];
        self.lex.seek(source.start);
        self.b.switch_to(source.block);
        if let Name::Text(name) = source.name {
            self.b.name_block(source.block, name);
        }
        true
    }

    pub(super) fn check_block_end(&self) -> Result<()> {
        let ends = self.lex.kind == Kind::Label || self.lex.is(b'}') && self.lex.peek().kind == Kind::End;
        if ends || self.lex.word() == "uselistorder" {
            return Ok(());
        }
        Err(self.lex.expected("a label or the end of the function"))
    }

    /// Takes `label %name`, and gives the block with the arguments that the current block passes to it.
    pub(super) fn edge(&mut self) -> Result<(Block, Leaves)> {
        self.lex.expect_word("label")?;
        let label = self.lex;
        let index = self.tables.blocks.take(&mut self.lex)?;
        if index == 0 {
            return Err(label.invalid("nothing can branch to the entry block"));
        }
        let resume = self.lex;
        if self.tables.blocks.sources[index as usize].block == Block::NONE {
            self.reach(index)?;
        }
        let Blocks { sources, incoming, current, .. } = &self.tables.blocks;
        let (target, current) = (sources[index as usize], *current);
        let operands = target.incoming.range();
        let first =
            operands.start + incoming[operands.clone()].partition_point(|operand| operand.from < current);
        let mut args = Leaves::new();
        for at in first..first + target.phis as usize {
            let operand =
                self.tables.blocks.incoming[..operands.end].get(at).filter(|operand| operand.from == current);
            let missing =
                || label.invalid(format!("a `phi` of `{}` has no value for this edge", label.spelling()));
            let Incoming { ty, start, .. } = *operand.ok_or_else(missing)?;
            self.lex.seek(start);
            self.push_leaves(ty, &mut args)?;
        }
        self.lex = resume;
        Ok((target.block, args))
    }

    /// Makes the block for a source that is reached for the first time, with a parameter for each phi's leaves.
    fn reach(&mut self, index: u32) -> Result<()> {
        let mut source = self.tables.blocks.sources[index as usize];
        source.block = self.b.block();
        self.lex.seek(source.start);
        while self.lex.kind == Kind::Local || self.lex.kind == Kind::Hash {
            if self.lex.kind == Kind::Hash {
                self.lex.skip_with_arguments()?;
                continue;
            }
            let name = self.lex;
            self.lex.advance();
            if !(self.lex.eat(b'=') && self.lex.eat_word("phi")) {
                self.prepare_pad(source.block)?;
                break;
            }
            self.phi(&name, source.block, source.phis)?;
            (source.phis, source.start) = (source.phis + 1, self.lex.start);
        }
        let blocks = &mut self.tables.blocks;
        blocks.phi_operands.sort_unstable_by_key(|operand| (operand.from, operand.phi));
        blocks.phi_operands.dedup_by_key(|operand| (operand.from, operand.phi));
        source.incoming = Span::append(&mut blocks.incoming, blocks.phi_operands.drain(..));
        blocks.sources[index as usize] = source;
        blocks.ready.push(Reverse(index));
        Ok(())
    }

    fn phi(&mut self, name: &Lexer<'a>, block: Block, phi: u32) -> Result<()> {
        self.flags();
        let ty = self.ty()?;
        let types = self.unit.types.flatten(ty, name)?;
        let leaves = types.iter().map(|leaf| self.b.block_param(block, leaf.0)).collect();
        self.bind_result(name, &Typed { ty, leaves })?;
        loop {
            self.lex.expect(b'[')?;
            let start = self.lex.start;
            self.lex.skip_item()?;
            self.lex.expect(b',')?;
            let from = self.tables.blocks.take(&mut self.lex)?;
            self.tables.blocks.phi_operands.push(Incoming { from, phi, ty, start });
            self.lex.expect(b']')?;
            if !self.lex.eat(b',') {
                return Attachments::parse(&mut self.lex).map(drop);
            }
        }
    }

    /// What is expected of the operand that the lexer is at.
    #[inline]
    pub(super) fn expected_value(&self) -> Option<Expectation> {
        let possible = !self.expectations.is_empty() && self.lex.kind == Kind::Local;
        possible.then(|| self.expectations.get(&self.lex.name()).copied())?
    }

    /// Takes a terminator's attachments, and weighs its edges by them or else by `expected`.
    fn weigh(&mut self, edges: usize, expected: Option<SmallVec<u32, 2>>) -> Result<()> {
        let profile = Attachments::parse(&mut self.lex)?.prof;
        if let Some(weights) =
            profile.and_then(|node| self.unit.metadata.branch_weights(node, edges)).or(expected)
        {
            self.b.set_weights(&weights);
        }
        Ok(())
    }

    pub(super) fn branch(&mut self) -> Result<()> {
        if !self.lex.eat_word("i1") {
            let (target, args) = self.edge()?;
            self.b.jump(target, &args);
            return Ok(());
        }
        let expected = self.expected_value();
        let cond = self.value(Type::I1)?;
        self.lex.expect(b',')?;
        let (then, then_args) = self.edge()?;
        self.lex.expect(b',')?;
        let (otherwise, otherwise_args) = self.edge()?;
        self.b.br(cond, then, &then_args, otherwise, &otherwise_args);
        self.weigh(2, expected.map(|expected| expected.weights(2, usize::from(expected.bits == 0))))
    }

    pub(super) fn switch(&mut self) -> Result<()> {
        let ty = self.value_type()?;
        let expected = self.expected_value();
        let value = self.value(ty)?;
        self.lex.expect(b',')?;
        let (default, default_args) = self.edge()?;
        self.lex.expect(b'[')?;
        let mut cases = Vec::new();
        while !self.lex.eat(b']') {
            let at = self.lex;
            if self.value_type()? != ty {
                return Err(at.invalid(format!("the cases of this `switch` have type `{ty}`")));
            }
            let case = literal::scalar(&mut self.lex, ty)?;
            self.lex.expect(b',')?;
            cases.push((case, self.edge()?));
        }
        let edges: Vec<_> =
            cases.iter().map(|(case, (block, args))| (*case as i128, *block, &args[..])).collect();
        self.b.switch_with_args(value, default, &default_args, &edges);
        let taken = |bits| cases.iter().position(|case| case.0 == bits).map_or(0, |case| case + 1);
        self.weigh(cases.len() + 1, expected.map(|e| e.weights(cases.len() + 1, taken(e.bits))))
    }

    /// A label's address is a small number, so a jump to one is a `switch`.
    pub(super) fn indirect_branch(&mut self) -> Result<()> {
        self.lex.expect_word("ptr")?;
        let address = self.value(Type::PTR)?;
        self.lex.expect(b',')?;
        self.lex.expect(b'[')?;
        let mut cases = Vec::new();
        while self.lex.next_item(cases.is_empty(), b']')? {
            let number = self.unit.globals.label_number(self.symbol, self.lex.peek().name());
            cases.push((number, self.edge()?));
        }
        cases.sort_by_key(|case| case.0);
        cases.dedup_by_key(|case| case.0);
        let edges: Vec<_> =
            cases.iter().map(|(number, (block, args))| (i128::from(*number), *block, &args[..])).collect();
        let (number, current, nowhere) = (self.b.ptrtoint(address), self.b.current_block(), self.b.block());
        self.b.switch_with_args(number, nowhere, &[], &edges);
        self.b.switch_to(nowhere);
        self.b.unreachable();
        self.b.switch_to(current);
        Ok(())
    }

    pub(super) fn ret(&mut self) -> Result<()> {
        let results = if self.lex.eat_word("void") { Typed::void() } else { self.typed()? };
        self.b.ret(&results.leaves);
        Ok(())
    }
}
