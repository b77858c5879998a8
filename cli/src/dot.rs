//! `--emit dot`: control-flow graphs for Graphviz.

use std::fmt::Write;

use windlass::ir::Function;
use windlass::{Module, Opcode, Symbol};

/// One graph, with a cluster for each function.
pub fn graph(module: &Module, functions: &[Symbol]) -> String {
    let mut text = "digraph {\n    fontname = monospace\n    node [shape = box, fontname = monospace]\n    edge [fontname = monospace]\n".to_owned();
    for (number, (symbol, body)) in
        functions.iter().filter_map(|&symbol| Some((symbol, module.body(symbol)?))).enumerate()
    {
        writeln!(text, "    subgraph cluster{number} {{\n        label = {}", quoted(&module[symbol].name))
            .unwrap();
        for (block, lines) in body.blocks().zip(block_texts(module, body)) {
            let node = format!("f{number}_{block}");
            writeln!(
                text,
                "        {node} [label = {}]",
                lines.iter().map(|line| quoted(line) + r#" + "\l""#).collect::<Vec<_>>().join(" + ")
            )
            .unwrap();
            let terminator = body.terminator(block);
            for (index, edge) in body.edges(block).iter().enumerate() {
                let label = match (body[terminator].op, index) {
                    (Opcode::Br, _) => (index == 0).to_string(),
                    (Opcode::Switch, 0) => "default".to_owned(),
                    (Opcode::Switch, _) => {
                        let case = body.operands(terminator)[index];
                        body.ty(case).signed(body.const_bits(case).unwrap_or(0)).to_string()
                    }
                    (Opcode::Catch, 1..) => "unwinds".to_owned(),
                    _ => String::new(),
                };
                writeln!(text, "        {node} -> f{number}_{} [label = \"{label}\"]", edge.target).unwrap();
            }
        }
        text += "    }\n";
    }
    text + "}\n"
}

/// The lines of each block. The entry's start with the function's signature.
fn block_texts(module: &Module, body: &Function) -> Vec<Vec<String>> {
    let (text, mut blocks) = (body.display(module).to_string(), vec![Vec::new()]);
    let mut headers = 0;
    let is_entry_named = body.block_name(windlass::Block::ENTRY).is_some();
    for line in text.lines().filter(|&line| line != "}") {
        headers += usize::from(!line.starts_with(' '));
        if headers > blocks.len() + usize::from(is_entry_named) {
            blocks.push(Vec::new());
        }
        blocks.last_mut().expect("there is an entry").push(line.trim_end_matches(" {").to_owned());
    }
    blocks
}

/// A string that Graphviz shows as it is. It would read an ampersand as the start of an entity.
fn quoted(text: &str) -> String {
    // Graphviz refuses a string of over 16 KiB, but not a sum of shorter ones.
    let letters: Vec<char> = text.chars().collect();
    let piece = |letters: &[char]| {
        let text = String::from_iter(letters);
        text.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', r"\n")
    };
    format!("\"{}\"", letters.chunks(2000).map(piece).collect::<Vec<_>>().join("\" + \""))
}
