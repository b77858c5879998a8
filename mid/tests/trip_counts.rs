//! Counts that are worked out for unknown 8-bit starts and bounds must agree with running the loop.

use windlass_ir::interp::{Interpreter, Val};
use windlass_ir::{IntCond, Module, PassTimes, Type};
use windlass_mid::{Optimiser, Pipeline};

const STEPS: [i8; 8] = [1, -1, 2, 3, -3, -4, 6, 100];

/// `do { i += step; trips += 1 } while (i cond bound)`
#[derive(Clone, Copy, Debug)]
struct Loop {
    cond: IntCond,
    step: i8,
    flag: &'static str,
}

impl Loop {
    fn after(self, passes: &str) -> Module {
        let Self { cond, step, flag } = self;
        let text = format!(
            "func @f(%start: i8, %bound: i8) -> i32 {{
                jump loop(%start, 0)
            loop(%i: i8, %before: i32):
                %next = add {flag} %i, {step}
                %trips = add %before, 1
                %more = icmp {} %next, %bound
                br %more, loop(%next, %trips), done
            done:
                ret %trips
            }}",
            cond.name()
        );
        let mut module = Module::parse(&text).unwrap();
        let symbol = module.lookup("f").unwrap();
        let (mut function, pipeline) =
            (module.body(symbol).unwrap().clone(), Pipeline::parse(passes).unwrap());
        Optimiser::default().run(&pipeline, &module, &mut function, &mut PassTimes::default()).unwrap();
        module.set_body(symbol, function).unwrap();
        module
    }

    /// How often it runs, if it ends and keeps its promise.
    fn trips(self, mut i: u8, bound: u8) -> Option<u128> {
        for trips in 1..=256 {
            match self.flag {
                "nsw" => _ = i.cast_signed().checked_add(self.step)?,
                "nuw" => _ = i.checked_add(self.step.cast_unsigned())?,
                _ => {}
            }
            i = i.wrapping_add_signed(self.step);
            let order =
                if self.cond.is_signed() { i.cast_signed().cmp(&bound.cast_signed()) } else { i.cmp(&bound) };
            let goes_on = match self.cond.unsigned() {
                IntCond::Eq => order.is_eq(),
                IntCond::Ne => order.is_ne(),
                IntCond::Ult => order.is_lt(),
                IntCond::Ule => order.is_le(),
                IntCond::Ugt => order.is_gt(),
                _ => order.is_ge(),
            };
            if !goes_on {
                return Some(trips);
            }
        }
        None
    }

    fn check(self, module: &Module, inputs: impl Iterator<Item = u16>) {
        let (mut interpreter, symbol) = (Interpreter::new(module).unwrap(), module.lookup("f").unwrap());
        for [start, bound] in inputs.map(u16::to_le_bytes) {
            let Some(trips) = self.trips(start, bound) else { continue };
            let results =
                interpreter.call(symbol, &[start, bound].map(|byte| Val::scalar(Type::I8, byte.into())));
            assert_eq!(results.unwrap()[0].bits(), Some(trips), "{self:?} from {start} to {bound}");
        }
    }
}

fn loops() -> impl Iterator<Item = Loop> {
    IntCond::ALL.iter().flat_map(|&cond| {
        let flags = ["", if cond.is_signed() { "nsw" } else { "nuw" }];
        STEPS.into_iter().flat_map(move |step| flags.map(|flag| Loop { cond, step, flag }))
    })
}

#[test]
fn exact_counts_hold_for_every_start_and_bound() {
    let closed = loops().map(|this| (this, this.after("exit-values,simplify-cfg")));
    let closed: Vec<_> = closed.filter(|(_, module)| !module.to_string().contains("br ")).collect();
    assert!(closed.len() >= 40, "only {} loops have a count", closed.len());
    closed.iter().for_each(|(this, module)| this.check(module, 0..=u16::MAX));
}

#[test]
fn counts_that_may_fall_short_never_overshoot() {
    loops().for_each(|this| this.check(&this.after("unroll"), (0..=u16::MAX).step_by(53)));
}
