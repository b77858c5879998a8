//! What every ISA makes of its instruction table.

/// Defines an ISA's `Form` and `Op` enums and its `row` look-up, from rows grouped by the form of their operands.
///
/// The module around it supplies the type `Row`, with the methods `sets_flags` and
/// `complete(mnemonic, form)`, and a function `pseudo` that gives the row of a pseudo-instruction.
#[macro_export]
macro_rules! instruction_table {
    ($($form:ident { $($(#[$doc:meta])* $op:ident $mnemonic:literal $row:expr;)* })*) => {
        /// The operands that a row takes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        enum Form {
            $($form,)*
        }

        /// A row of the table.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Op {
            $($($(#[$doc])* $op,)*)*
        }

        impl Op {
            pub const ALL: &[Op] = &[$($(Op::$op,)*)*];

            /// The opcode that this row has in a record.
            #[inline]
            pub const fn code(self) -> u16 {
                $crate::pseudo::COUNT + self as u16
            }

            /// The row with this opcode, unless it is a shared pseudo-instruction.
            #[inline]
            pub fn of(code: u16) -> Option<Self> {
                Self::ALL.get(usize::from(code.wrapping_sub($crate::pseudo::COUNT))).copied()
            }
        }

        /// The row for a record's opcode. Of the shared pseudo-instructions, a move and a label keep the flags.
        #[inline]
        pub(crate) fn row(code: u16) -> &'static Row {
            static ROWS: [Row; $crate::pseudo::COUNT as usize + Op::ALL.len()] = [
                pseudo(),
                pseudo().sets_flags(),
                pseudo().sets_flags(),
                pseudo().sets_flags(),
                pseudo(),
                pseudo().sets_flags(),
                pseudo(),
                $($($row.complete($mnemonic, Form::$form),)*)*
            ];
            &ROWS[usize::from(code)]
        }
    };
}
