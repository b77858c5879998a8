//! The results, as Markdown tables.

use crate::measure::{
    CRANELIFT_FASTEST, CRANELIFT_SPEED, Contender, Cost, LLVM_O0, LLVM_O2, Measurement, Row, WINDLASS_O0,
    WINDLASS_O1, WINDLASS_O2,
};

/// Each pair is one of Windlass's columns and a peer's.
const COMPARISONS: [(Contender, Contender); 7] = [
    (WINDLASS_O1, CRANELIFT_SPEED),
    (WINDLASS_O2, LLVM_O2),
    (WINDLASS_O2, CRANELIFT_SPEED.on_inlined()),
    (WINDLASS_O1, LLVM_O0),
    (WINDLASS_O1, LLVM_O2),
    (WINDLASS_O0, CRANELIFT_FASTEST),
    (WINDLASS_O0, LLVM_O0),
];

#[derive(Clone, Copy, PartialEq)]
enum Quantity {
    CompileTime,
    RunTime,
    CodeSize,
}

const QUANTITIES: [(Quantity, &str); 3] = [
    (Quantity::CompileTime, "Compile time, ms"),
    (Quantity::RunTime, "Run time, ms"),
    (Quantity::CodeSize, "Code size, kB"),
];

impl Quantity {
    /// The figure for the functions that Cranelift can compile if there is one, unless the `whole` is wanted.
    fn of(self, contender: Contender, measurement: Measurement, whole: bool) -> Option<f64> {
        let cost: Option<Cost> = measurement.shared.filter(|_| !whole).or(measurement.whole);
        match self {
            Self::RunTime => measurement.run.map(|time| time.as_secs_f64() * 1e3),
            _ if contender.inlined => None,
            Self::CompileTime => cost.map(|cost| cost.time.as_secs_f64() * 1e3),
            Self::CodeSize => cost.map(|cost| cost.bytes as f64 / 1e3),
        }
    }
}

pub fn print(contenders: &[Contender], rows: &[Row]) {
    print_inputs(rows);
    for (quantity, title) in QUANTITIES {
        print_quantity(quantity, title, contenders, rows);
    }
    print_costs(rows);
    print_ratios(contenders, rows);
    println!(
        "Functions that Cranelift can't compile are linked in from Windlass. They are left out of the compile"
    );
    println!(
        "times and code sizes of both, but not out of LLVM's or of the ratios to LLVM. Only the O2 columns inline."
    );
}

fn groups(rows: &[Row]) -> impl Iterator<Item = &[Row]> {
    rows.chunk_by(|a, b| a.program.group == b.program.group)
}

/// The geometric mean, unless a figure is missing.
fn mean(rows: &[Row], figure: impl Fn(&Row) -> Option<f64>) -> Option<f64> {
    let logarithms = rows.iter().map(|row| figure(row).map(f64::ln)).sum::<Option<f64>>()?;
    Some((logarithms / rows.len() as f64).exp())
}

fn cell(figure: Option<f64>) -> String {
    match figure {
        None => "-".to_owned(),
        Some(figure @ ..10.0) => format!("{figure:.2}"),
        Some(figure @ ..100.0) => format!("{figure:.1}"),
        Some(figure) => format!("{figure:.0}"),
    }
}

fn print_inputs(rows: &[Row]) {
    let heading =
        ["program", "functions", "instructions", "import, MB/s", "left out for Cranelift (instructions)"];
    let mut lines = vec![heading.map(String::from).to_vec()];
    for row in rows {
        let left_out =
            row.left_out.iter().map(|(reason, (functions, size))| format!("{functions} {reason} ({size})"));
        lines.push(vec![
            row.program.label(),
            row.functions.to_string(),
            row.instructions.to_string(),
            cell(Some(row.text_bytes as f64 / 1e6 / row.import_time.as_secs_f64())),
            left_out.collect::<Vec<_>>().join(", "),
        ]);
    }
    print_table("Input", &lines);
}

fn print_quantity(quantity: Quantity, title: &str, contenders: &[Contender], rows: &[Row]) {
    let figure = |row: &Row, column: usize| quantity.of(contenders[column], row.measurements[column], false);
    let has_figures = |&column: &usize| rows.iter().any(|row| figure(row, column).is_some());
    let columns: Vec<usize> = (0..contenders.len()).filter(has_figures).collect();
    let headings = columns.iter().map(|&column| contenders[column].name());
    let lines = by_program(headings.collect(), rows, |row, index| figure(row, columns[index]));
    if !columns.is_empty() {
        print_table(title, &lines);
    }
}

fn print_costs(rows: &[Row]) {
    let headings = ["verifier, % of O0", "two threads over one, O0", "two threads over one, O1"];
    print_table(
        "Windlass alone",
        &by_program(headings.map(String::from).to_vec(), rows, |row, index| Some(row.costs[index])),
    );
}

/// The lines of a table with a figure under each heading for each program, and the means of each group.
fn by_program(
    headings: Vec<String>,
    rows: &[Row],
    figure: impl Fn(&Row, usize) -> Option<f64>,
) -> Vec<Vec<String>> {
    let line = |label: String, text: &dyn Fn(usize) -> String| {
        std::iter::once(label).chain((0..headings.len()).map(text)).collect::<Vec<_>>()
    };
    let mut lines = vec![line("program".to_owned(), &|column| headings[column].clone())];
    for group in groups(rows) {
        lines.extend(group.iter().map(|row| line(row.program.label(), &|column| cell(figure(row, column)))));
        let label = format!("**{}**, geometric mean", group[0].program.group);
        lines.push(line(label, &|column| cell(mean(group, |row| figure(row, column)))));
    }
    lines
}

fn print_ratios(contenders: &[Contender], rows: &[Row]) {
    let column = |wanted| contenders.iter().position(|&contender| contender == wanted);
    let mut lines =
        vec![["comparison", "group", "compile time", "run time", "code size"].map(String::from).to_vec()];
    for (ours, peer) in COMPARISONS {
        let Some((our_column, peer_column)) = column(ours).zip(column(peer)) else { continue };
        let ratio = |quantity: Quantity, row: &Row| {
            let (our_figures, peer_figures) = (row.measurements[our_column], row.measurements[peer_column]);
            let whole = peer_figures.shared.is_none();
            Some(quantity.of(peer, peer_figures, whole)? / quantity.of(ours, our_figures, whole)?)
        };
        for group in groups(rows) {
            let mut line = vec![format!("{} / {}", peer.name(), ours.name()), group[0].program.group.clone()];
            line.extend(QUANTITIES.map(|(quantity, _)| cell(mean(group, |row| ratio(quantity, row)))));
            lines.push(line);
        }
    }
    print_table("Ratios, as geometric means: above 1, Windlass is ahead", &lines);
}

/// Prints a heading line and the others, with the first column to the left and the rest to the right.
fn print_table(title: &str, lines: &[Vec<String>]) {
    let width = |column: usize| lines.iter().map(|line| line[column].len()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..lines[0].len()).map(width).collect();
    let rule = widths
        .iter()
        .enumerate()
        .map(|(column, &width)| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" });
    println!("### {title}\n");
    for line in [&lines[0], &rule.collect()].into_iter().chain(&lines[1..]) {
        print!("| {:<1$} |", line[0], widths[0]);
        line.iter().zip(&widths).skip(1).for_each(|(text, &width)| print!(" {text:>width$} |"));
        println!();
    }
    println!();
}
