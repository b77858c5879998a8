//! Pipelines by name, passes of a user's own, remarks, and what is assumed of local symbols.

use std::sync::Arc;

use windlass::ir::{Block, Function, Inst};
use windlass::{
    Analyses, Error, Jit, Module, Opcode, OptLevel, Options, Outcome, Pass, Pipeline, Preserved, Result,
    SourceLoc, Target,
};

const PROGRAM: &str = "
    data local @cell align 4 writable = [i32 5]
    func local @scale(%x: i32, %by: i32) -> i32 noinline {
        %y = mul %x, %by
        ret %y
    }
    func local @read() -> i32 {
        %x = load.i32 @cell
        ret %x
    }
    func @f(%x: i32) -> i32 {
        %a = call @scale(%x, 3) at 7
        %b = call @read() at 8
        %sum = add %a, %b
        %zero = icmp eq %x, 0
        br %zero, nothing, done
    nothing:
        ret -1
    done:
        ret %sum
    }";

type Body = fn(&mut Function, &mut Analyses<'_>) -> Result<Preserved>;

struct Own(Body);

impl Pass for Own {
    fn name(&self) -> &'static str {
        "own"
    }

    fn run(&self, function: &mut Function, analyses: &mut Analyses<'_>) -> Result<Preserved> {
        self.0(function, analyses)
    }
}

fn with_own(list: &str, body: Body) -> Options {
    let mut options = Options::default();
    options.passes = Some(Pipeline::parse_with(list, &[Arc::new(Own(body))]).unwrap());
    options.remarks = true;
    options
}

fn call_f(module: &Module, jit: &Jit, x: i32) -> i32 {
    let f: unsafe extern "C" fn(i32) -> i32 = jit.function(module.lookup("f").unwrap()).unwrap();
    // SAFETY: the function touches only its module's data, and `jit` is still alive.
    unsafe { f(x) }
}

#[test]
fn a_list_reads_back_as_it_prints() {
    let pipeline =
        Pipeline::parse("default<O1>, inline< allowance=9 >,egraph<stats;escapes>,print<stats>").unwrap();
    let text = format!("{},inline<allowance=9>,egraph<escapes;stats>,print<stats>", Pipeline::standard());
    assert_eq!([&pipeline, &Pipeline::parse(&text).unwrap()].map(Pipeline::to_string), [text.clone(), text]);
}

#[test]
fn an_unknown_name_is_an_error_that_lists_the_known() {
    for (list, words) in [
        ("egrpah", ["`egrpah`", "egraph, carry-loads"]),
        ("print<tree>", ["`print<tree>`", "print<domtree>"]),
        ("default<O4>", ["`default<O4>`", "default<O2>"]),
        ("inline<depth=1>", ["`depth=1`", "allowance=N"]),
        ("inline<allowance=-1>", ["`allowance=-1`", "allowance=N"]),
        ("sccp<fast>", ["`fast`", "takes none"]),
    ] {
        let message = Pipeline::parse(list).unwrap_err().to_string();
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
}

#[test]
fn an_own_pass_changes_the_code_and_reads_analyses() {
    let options = with_own("own,default<O2>", |function, analyses| {
        let blocks = analyses.dominators().preorder().to_vec();
        analyses.remark(Outcome::Done, SourceLoc(1), &format!("{} blocks", blocks.len()));
        for value in blocks.iter().flat_map(|&block| function.insts(block)).copied().collect::<Vec<_>>() {
            if function[value].op == Opcode::Add {
                function[value] = Inst::new(Opcode::Sub, function.ty(value), function[value].args());
            }
        }
        Ok(Preserved::ControlFlow)
    });
    let module = Module::parse(PROGRAM).unwrap();
    let jit = Jit::builder().options(options).build(&module).unwrap();
    assert_eq!(call_f(&module, &jit, 4), 7);
    let own = jit.report().remarks.iter().filter(|remark| remark.pass == "own");
    assert_eq!(own.map(|remark| &remark.message).collect::<Vec<_>>(), ["1 blocks", "1 blocks", "3 blocks"]);
}

#[test]
fn a_faulty_own_pass_gives_an_error_that_names_it() {
    let faults: [(Body, &str); 3] = [
        (|_, _| Err(Error::invalid("no thanks")), "no thanks"),
        (
            |function, _| {
                function.set_insts(Block::ENTRY, &[]);
                Ok(Preserved::Nothing)
            },
            "the pass `own` made ill-formed IR",
        ),
        (
            |function, _| {
                function.blocks().for_each(|block| function.edges_mut(block).reverse());
                Ok(Preserved::All)
            },
            "the pass `own` changed the control flow",
        ),
    ];
    for (body, words) in faults {
        let mut module = Module::parse(PROGRAM).unwrap();
        let (before, options) = (module.to_string(), with_own("inline,own", body));
        let error = windlass::optimise_with(&mut module, &options).unwrap_err();
        assert!(error.to_string().contains(words) && error.symbol().is_some(), "{error}");
        assert_eq!(module.to_string(), before);
    }
}

#[test]
fn remarks_say_what_was_done_and_why_not() {
    let (module, mut options) = (Module::parse(PROGRAM).unwrap(), Options::from(OptLevel::O2));
    options.remarks = true;
    let compiled = windlass::compile(&module, &Target::host().unwrap(), &options).unwrap();
    let remarks = compiled.report().remarks.iter();
    let said: Vec<_> =
        remarks.map(|remark| (remark.pass, remark.outcome, remark.loc.0, &*remark.message)).collect();
    assert_eq!(
        said,
        [
            ("infer", Outcome::Done, 0, "every call gives parameter 1 the same constant"),
            ("inline", Outcome::Missed, 7, "@scale isn't inlined, as it is `noinline`"),
            ("inline", Outcome::Done, 8, "@read is inlined"),
        ]
    );
}

/// The host may give a local function other arguments, and write to local data.
#[test]
fn the_jit_assumes_nothing_of_local_symbols() {
    let module = Module::parse(PROGRAM).unwrap();
    let [cell, scale] = ["cell", "scale"].map(|name| module.lookup(name).unwrap());
    let jit = Jit::builder().options(OptLevel::O2).build(&module).unwrap();
    let scale: unsafe extern "C" fn(i32, i32) -> i32 = jit.function(scale).unwrap();
    // SAFETY: the function only multiplies, the data is a writable `i32`, and `jit` is still alive.
    unsafe {
        assert_eq!(scale(2, 10), 20);
        jit.address(cell).unwrap().cast::<i32>().cast_mut().write(100);
    }
    assert_eq!(call_f(&module, &jit, 1), 103);
}

#[test]
fn what_compile_has_fitted_to_its_module_is_out_of_the_hosts_reach() {
    let module = Module::parse(PROGRAM).unwrap();
    let compiled = windlass::compile(&module, &Target::host().unwrap(), &OptLevel::O2.into()).unwrap();
    let jit = Jit::builder().load(&compiled).unwrap();
    assert_eq!(call_f(&module, &jit, 1), 8);
    assert_eq!(["cell", "scale"].map(|name| jit.address(module.lookup(name).unwrap())), [None, None]);
}
