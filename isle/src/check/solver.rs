//! Proves cases with a `z3` process. Its effort is limited in steps, not in time, so a busy machine gets the same answers.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustc_hash::FxHashMap;
use windlass_ir::eval::Outcome;

use super::claim::Case;
use super::formula::{Kind, Term};
use super::smt::{self, Style};
use super::{explain, search};

/// How many of z3's steps one question may take.
const STEPS: u32 = 3_000_000;

/// Normalises polynomials, and leaves the rest to the SAT solver.
const TACTIC: &str = "(then simplify propagate-values solve-eqs simplify propagate-values (using-params simplify :som true :bv_sort_ac true) \
    (if (> size 0) (then fpa2bv simplify ackermannize_bv simplify bit-blast (or-else sat smt)) skip))";

pub(super) enum Answer {
    Proved,
    /// With a counterexample that evaluation has confirmed.
    Refuted(String),
    Undecided,
}

#[derive(Clone, Copy)]
enum Attempt {
    Whole(Style),
    InPieces,
}

const ATTEMPTS: [Attempt; 3] =
    [Attempt::Whole(Style::Opaque), Attempt::InPieces, Attempt::Whole(Style::Exact)];

/// A solver for the cases of one rule.
pub(super) struct Solver {
    process: Child,
    replies: BufReader<ChildStdout>,
    /// What has been asked, since cases and attempts often come to the same.
    answers: FxHashMap<String, Option<bool>>,
    /// The ways to ask, the latest to succeed first.
    attempts: [Attempt; 3],
}

impl Solver {
    pub(super) fn start() -> Result<Self, String> {
        let spawned = Command::new("z3").arg("-in").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = spawned.map_err(|cause| format!("z3 can't be started: {cause}"))?;
        let replies = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut solver = Self { process, replies, answers: FxHashMap::default(), attempts: ATTEMPTS };
        solver.ask("(push)")?;
        Ok(solver)
    }

    /// A solver that remembers nothing of other rules. Starting a process takes longer than most proofs, so one is `kept`.
    pub(super) fn fresh(kept: &mut Option<Self>) -> Result<&mut Self, String> {
        let Some(mut solver) = kept.take() else { return Ok(kept.insert(Self::start()?)) };
        solver.ask("(reset)(push)")?;
        solver.answers.clear();
        solver.attempts = ATTEMPTS;
        Ok(kept.insert(solver))
    }

    /// Sends commands, and gives all that they print.
    fn ask(&mut self, commands: &str) -> Result<String, String> {
        let broken = |cause| format!("z3 has stopped: {cause}");
        writeln!(self.process.stdin.as_ref().expect("it is piped"), "{commands}\n(echo \"done\")")
            .map_err(broken)?;
        let mut reply = String::new();
        while !reply.ends_with("done\n") {
            if self.replies.read_line(&mut reply).map_err(broken)? == 0 {
                return Err(format!("z3 has stopped: {reply}"));
            }
        }
        Ok(reply.trim_end_matches("done\n").trim().to_owned())
    }

    /// Whether some assertions can all hold, if the solver can tell.
    pub(super) fn is_satisfiable(&mut self, assertions: &str) -> Result<Option<bool>, String> {
        let limit = |steps| format!("(set-option :rlimit {steps})");
        let commands =
            format!("(pop)(push){assertions}{}(check-sat-using {TACTIC}){}", limit(STEPS), limit(0));
        match self.ask(&commands)?.as_str() {
            "sat" => Ok(Some(true)),
            "unsat" => Ok(Some(false)),
            reply if reply == "unknown" || reply.contains("resource limit") => Ok(None),
            reply => Err(format!("z3 said {reply}")),
        }
    }

    pub(super) fn prove(&mut self, case: &Case) -> Result<Answer, String> {
        let (formula, truths) = (&case.path.formula, [&case.path.conditions[..], &[case.wrong]].concat());
        for (index, attempt) in self.attempts.into_iter().enumerate() {
            let (style, pieces) = match attempt {
                Attempt::Whole(style) => (style, vec![String::new()]),
                Attempt::InPieces => (Style::Exact, smt::pieces(formula, &case.cone())),
            };
            let question = smt::assert(formula, &truths, style);
            let mut answer = None;
            for piece in pieces {
                let question = format!("{question}{piece}");
                answer = match self.answers.get(&question) {
                    Some(&known) if known != Some(true) => known,
                    _ => self.is_satisfiable(&question)?,
                };
                self.answers.insert(question, answer);
                if answer != Some(false) {
                    break;
                }
            }
            if answer == Some(false) {
                self.attempts[..=index].rotate_right(1);
                return Ok(Answer::Proved);
            } else if answer.is_some()
                && let Some(fault) = explain::fault_at(case, &self.model(case)?)
            {
                return Ok(Answer::Refuted(fault));
            }
        }
        Ok(Answer::Undecided)
    }

    /// The point that the solver has found.
    fn model(&mut self, case: &Case) -> Result<Vec<Outcome>, String> {
        let formula = &case.path.formula;
        let mut values = vec![Outcome::Bits(0); formula.all().count()];
        for term in case.cone() {
            let (&Kind::Unknown(unknown), n) = (formula.kind(term), Term::index(term)) else { continue };
            values[n] = if unknown.is_input && self.ask(&format!("(eval q{n} :completion true)"))? == "true" {
                Outcome::Poison
            } else {
                let reply = self.ask(&format!("(eval (bv2nat v{n}) :completion true)"))?;
                Outcome::Bits(reply.parse::<u128>().map_err(|_| format!("z3 said {reply}"))? & unknown.mask)
            };
        }
        Ok(search::complete(case, values))
    }
}

impl Drop for Solver {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it. How it ends no longer matters.
        let _ = self.process.wait();
    }
}

#[cfg(all(test, feature = "tool-tests"))]
mod tests {
    use windlass_ir::{Flags, ImmKind, IntCond, Opcode, Type, eval};

    use super::super::formula::{Formula, Operation, bits_of};
    use super::super::typing;
    use super::*;

    /// Whether one instance of an opcode, on boundary values, means anything but what evaluation says.
    fn disagrees(
        formula: &mut Formula,
        op: Opcode,
        (ty, operands): (Type, &[Type]),
        rng: &mut fastrand::Rng,
    ) -> Term {
        let mut literal = |ty| {
            let bits = search::telling_bits(ty, rng);
            formula.intern(Kind::Literal((rng.u8(..12) > 0).then_some(bits)), ty)
        };
        let args: Vec<_> = operands.iter().map(|&ty| literal(ty)).collect();
        let imm = rng.u32(..if op.info().imm == ImmKind::IntCond { 10 } else { 16 });
        let flags = formula.flags(Flags::from_bits_retain(rng.u16(..) & rng.u16(..)) & op.allowed_flags());
        let choice = formula.literal(if op == Opcode::Freeze { ty } else { Type::I1 }, 0);
        let term = formula.intern(
            Kind::Operation(Operation { imm, flags, choice, ..Operation::new(op, operands[0], &args) }),
            ty,
        );
        let outcome = formula
            .evaluate(term, |operand| formula.as_literal(operand).map_or(Outcome::Poison, Outcome::Bits));
        let mut differs = formula.truth(false);
        for seen in
            [formula.stop(term), formula.is_poison(term)].into_iter().chain(bits_of(outcome).map(|_| term))
        {
            let expected = formula.evaluate(seen, |_| outcome);
            let expected = formula
                .literal(formula.ty(seen), bits_of(if seen == term { outcome } else { expected }).unwrap());
            let unequal = formula.compare(IntCond::Ne, seen, expected);
            differs = formula.or(differs, unequal);
        }
        differs
    }

    #[test]
    fn the_encoding_of_each_opcode_agrees_with_evaluation() {
        let (mut solver, mut rng) = (Solver::start().unwrap(), fastrand::Rng::with_seed(1));
        let types = [Type::I1, Type::I8, Type::I64, Type::I128, Type::F32, Type::F64, Type::PTR];
        for &op in
            Opcode::ALL.iter().filter(|&&op| eval::covers(op) && !op.info().internal && op != Opcode::Frem)
        {
            let typings = types.iter().flat_map(|&ty| {
                typing::operand_types(op, ty).iter().map(move |operands| (ty, &operands[..]))
            });
            let typings: Vec<_> =
                typings.filter(|typing| typing.1.iter().all(|ty| types.contains(ty))).collect();
            let mut formula = Formula::new();
            let mut any = formula.truth(false);
            for &typing in typings.iter().cycle().take(100) {
                let differs = disagrees(&mut formula, op, typing, &mut rng);
                any = formula.or(any, differs);
            }
            assert_eq!(
                solver.is_satisfiable(&smt::assert(&formula, &[any], Style::Exact)),
                Ok(Some(false)),
                "{op:?}"
            );
        }
    }
}
