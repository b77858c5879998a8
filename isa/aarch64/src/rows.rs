// The instruction table: a row for each instruction, under the form of its operands.
// `table.rs` says what the forms and the words of a row mean.
rows! {
    Shifted {
        Add "add" sf(0x0b00_0000);
        Adds "adds" sf(0x2b00_0000).sets_flags();
        Sub "sub" sf(0x4b00_0000);
        Subs "subs" sf(0x6b00_0000).sets_flags();
        And "and" sf(0x0a00_0000);
        Bic "bic" sf(0x0a20_0000);
        Orr "orr" sf(0x2a00_0000);
        Orn "orn" sf(0x2a20_0000);
        Eor "eor" sf(0x4a00_0000);
        Eon "eon" sf(0x4a20_0000);
        Ands "ands" sf(0x6a00_0000).sets_flags();
    }
    Extended {
        AddExt "add" sf(0x0b20_0000);
        SubExt "sub" sf(0x4b20_0000);
        SubsExt "subs" sf(0x6b20_0000).sets_flags();
    }
    ArithImm {
        AddImm "add" sf(0x1100_0000);
        AddsImm "adds" sf(0x3100_0000).sets_flags();
        SubImm "sub" sf(0x5100_0000);
        SubsImm "subs" sf(0x7100_0000).sets_flags();
    }
    LogicalImm {
        AndImm "and" sf(0x1200_0000);
        OrrImm "orr" sf(0x3200_0000);
        EorImm "eor" sf(0x5200_0000);
        AndsImm "ands" sf(0x7200_0000).sets_flags();
    }
    Bitfield {
        Sbfm "sbfm" sf_n(0x1300_0000);
        Ubfm "ubfm" sf_n(0x5300_0000);
    }
    Insert {
        Bfm "bfm" sf_n(0x3300_0000);
    }
    Extract {
        Extr "extr" sf_n(0x1380_0000);
    }
    Wide {
        Movn "movn" sf(0x1280_0000);
        Movz "movz" sf(0x5280_0000);
        Movk "movk" sf(0x7280_0000);
    }
    Unary {
        Rbit "rbit" sf(0x5ac0_0000);
        Rev16 "rev16" sf(0x5ac0_0400);
        Rev32 "rev" sf(0x5ac0_0800).only(4);
        Rev64 "rev" sf(0x5ac0_0c00).only(8);
        Clz "clz" sf(0x5ac0_1000);
    }
    Binary {
        Adc "adc" sf(0x1a00_0000).reads_flags();
        Sbc "sbc" sf(0x5a00_0000).reads_flags();
        Udiv "udiv" sf(0x1ac0_0800);
        Sdiv "sdiv" sf(0x1ac0_0c00);
        Lslv "lslv" sf(0x1ac0_2000);
        Lsrv "lsrv" sf(0x1ac0_2400);
        Asrv "asrv" sf(0x1ac0_2800);
        Rorv "rorv" sf(0x1ac0_2c00);
        Smulh "smulh" sf(0x1b40_7c00).only(8);
        Umulh "umulh" sf(0x1bc0_7c00).only(8);
    }
    Multiply {
        Madd "madd" sf(0x1b00_0000);
        Msub "msub" sf(0x1b00_8000);
        Smaddl "smaddl" sf(0x1b20_0000).only(8).operands(LONG_MULTIPLY);
        Umaddl "umaddl" sf(0x1ba0_0000).only(8).operands(LONG_MULTIPLY);
        Smsubl "smsubl" sf(0x1b20_8000).only(8).operands(LONG_MULTIPLY);
        Umsubl "umsubl" sf(0x1ba0_8000).only(8).operands(LONG_MULTIPLY);
    }
    Chained {
        Ccmp "ccmp" sf(0x7a40_0000).reads_flags().sets_flags();
        CcmpImm "ccmp" sf(0x7a40_0800).operands(&[int(N, 5), Field::Imm5, Field::Nzcv, Field::Cond(12)]).reads_flags().sets_flags();
    }
    Choose {
        Csel "csel" sf(0x1a80_0000).reads_flags();
        Csinc "csinc" sf(0x1a80_0400).reads_flags();
        Csinv "csinv" sf(0x5a80_0000).reads_flags();
        Csneg "csneg" sf(0x5a80_0400).reads_flags();
    }
    Load {
        Ldr "ldr#" sized(0x3840_0000, Sizing::Access);
        Ldrsb "ldrsb" sized(0x3880_0000, Sizing::SignedAccess).accesses(1);
        Ldrsh "ldrsh" sized(0x7880_0000, Sizing::SignedAccess).accesses(2);
        Ldrsw "ldrsw" fixed(0xb880_0000).only(8).accesses(4);
        LdrFloat "ldr" sized(0x3c40_0000, Sizing::FloatAccess).operands(&[float(D, 0), Field::Address]);
    }
    Store {
        Str "str#" sized(0x3800_0000, Sizing::Access);
        StrFloat "str" sized(0x3c00_0000, Sizing::FloatAccess).operands(&[float(A, 0), Field::Address]);
        Prefetch "prfm" fixed(0xf980_0000).operands(&[Field::Text("pldl1keep"), Field::Base]);
    }
    // Pairs are made after allocation, from accesses that lie close together.
    Pair {
        Ldp "ldp" sf(0x2840_0000);
        Ldpsw "ldpsw" fixed(0x6840_0000).only(8).accesses(4);
        Stp "stp" sf(0x2800_0000);
        LdpFloat "ldp" sized(0x2c40_0000, Sizing::FloatPair).operands(FLOAT_PAIR);
        StpFloat "stp" sized(0x2c00_0000, Sizing::FloatPair).operands(FLOAT_PAIR);
    }
    Ordered {
        Ldar "ldar#" sized(0x08df_fc00, Sizing::Access).operands(&[int(D, 0), Field::Base]);
        Stlr "stlr#" sized(0x089f_fc00, Sizing::Access).operands(&[int(A, 0), Field::Base]);
        Ldaxr "ldaxr#" sized(0x085f_fc00, Sizing::Access).operands(&[int(D, 0), Field::Base]);
        Stlxr "stlxr#" sized(0x0800_fc00, Sizing::Access).operands(&[w(D, 16), int(A, 0), Field::Base]);
        Ldaxp "ldaxp" fixed(0xc87f_8000).operands(&[x(D, 0), x(A, 10), Field::Base]);
        Stlxp "stlxp" fixed(0xc820_8000).operands(&[w(D, 16), x(M, 0), x(A, 10), Field::Base]);
        Casal "casal#" lse(0x08e0_fc00).operands(&[int(D, 16), int(M, 0), Field::Base]).tied(A);
    }
    Atomic {
        Ldaddal "ldaddal#" lse(0x38e0_0000);
        Ldclral "ldclral#" lse(0x38e0_1000);
        Ldeoral "ldeoral#" lse(0x38e0_2000);
        Ldsetal "ldsetal#" lse(0x38e0_3000);
        Ldsmaxal "ldsmaxal#" lse(0x38e0_4000);
        Ldsminal "ldsminal#" lse(0x38e0_5000);
        Ldumaxal "ldumaxal#" lse(0x38e0_6000);
        Lduminal "lduminal#" lse(0x38e0_7000);
        Swpal "swpal#" lse(0x38e0_8000);
    }
    // Loops round an exclusive load and store.
    Exclusive {
        /// Applies the `Shifted` row whose number is in the last slot; with `Orn`, exchanges.
        UpdateLoop "" pseudo();
        /// Stores the last register if memory holds the one before it, zero-extended.
        CompareLoop "" pseudo().sets_flags();
    }
    FloatUnary {
        Fabs "fabs" scalar(0x1e20_c000);
        Fneg "fneg" scalar(0x1e21_4000);
        Fsqrt "fsqrt" scalar(0x1e21_c000);
        Frintn "frintn" scalar(0x1e24_4000);
        Frintp "frintp" scalar(0x1e24_c000);
        Frintm "frintm" scalar(0x1e25_4000);
        Frintz "frintz" scalar(0x1e25_c000);
        HalfToSingle "fcvt" fixed(0x1ee2_4000).operands(&[view(D, 0, 4), view(N, 5, 2)]);
        HalfToDouble "fcvt" fixed(0x1ee2_c000).operands(&[view(D, 0, 8), view(N, 5, 2)]);
        SingleToHalf "fcvt" fixed(0x1e23_c000).operands(&[view(D, 0, 2), view(N, 5, 4)]);
        SingleToDouble "fcvt" fixed(0x1e22_c000).operands(&[view(D, 0, 8), view(N, 5, 4)]);
        DoubleToHalf "fcvt" fixed(0x1e63_c000).operands(&[view(D, 0, 2), view(N, 5, 8)]);
        DoubleToSingle "fcvt" fixed(0x1e62_4000).operands(&[view(D, 0, 4), view(N, 5, 8)]);
        SignedToSingle "scvtf" sf(0x1e22_0000).operands(&[view(D, 0, 4), int(N, 5)]);
        SignedToDouble "scvtf" sf(0x1e62_0000).operands(&[view(D, 0, 8), int(N, 5)]);
        UnsignedToSingle "ucvtf" sf(0x1e23_0000).operands(&[view(D, 0, 4), int(N, 5)]);
        UnsignedToDouble "ucvtf" sf(0x1e63_0000).operands(&[view(D, 0, 8), int(N, 5)]);
        FloatOfBits "fmov" sf_n(0x1e27_0000).operands(&[float(D, 0), int(N, 5)]);
        Cnt "cnt" fixed(0x0e20_5800).operands(&[lanes(D, 0, "8b"), lanes(N, 5, "8b")]);
        Addv "addv" fixed(0x0e31_b800).operands(&[view(D, 0, 1), lanes(N, 5, "8b")]);
        FloatZero "movi" fixed(0x6f00_e400).operands(&[lanes(D, 0, "2d"), Field::Text("#0")]);
        FloatImm "fmov" scalar(0x1e20_1000).operands(&[float(D, 0), Field::FloatImm]);
    }
    FromFloat {
        SingleToSigned "fcvtzs" sf(0x1e38_0000).operands(&[int(D, 0), view(N, 5, 4)]);
        DoubleToSigned "fcvtzs" sf(0x1e78_0000).operands(&[int(D, 0), view(N, 5, 8)]);
        SingleToUnsigned "fcvtzu" sf(0x1e39_0000).operands(&[int(D, 0), view(N, 5, 4)]);
        DoubleToUnsigned "fcvtzu" sf(0x1e79_0000).operands(&[int(D, 0), view(N, 5, 8)]);
        BitsOfFloat "fmov" sf_n(0x1e26_0000);
    }
    FloatBinary {
        Fmul "fmul" scalar(0x1e20_0800);
        Fdiv "fdiv" scalar(0x1e20_1800);
        Fadd "fadd" scalar(0x1e20_2800);
        Fsub "fsub" scalar(0x1e20_3800);
        Fmax "fmax" scalar(0x1e20_4800);
        Fmin "fmin" scalar(0x1e20_5800);
        Fnmul "fnmul" scalar(0x1e20_8800);
        OrrVector "orr" fixed(0x4ea0_1c00).operands(&[lanes(D, 0, "16b"), lanes(N, 5, "16b"), lanes(M, 16, "16b")]);
        Fcsel "fcsel" scalar(0x1e20_0c00).operands(&[float(D, 0), float(N, 5), float(M, 16), Field::Cond(12)]).reads_flags();
        /// As `fcsel` for a whole register, by a branch round a move.
        FloatPick "" pseudo().tied(M).reads_flags();
    }
    Fused {
        Fmadd "fmadd" scalar(0x1f00_0000);
        Fmsub "fmsub" scalar(0x1f00_8000);
    }
    FloatCompare {
        Fcmp "fcmp" scalar(0x1e20_2000).sets_flags();
        FcmpZero "fcmp" scalar(0x1e20_2008).operands(&[float(N, 5), Field::Text("#0.0")]).sets_flags();
    }
    // These refer to a label, and relaxation encodes them.
    Near {
        B "b" fixed(0x1400_0000).operands(&[Field::Target(26, 0)]);
        BCond "b.*" fixed(0x5400_0000).operands(&[Field::Cond(0), Field::Target(19, 5)]).reads_flags();
        Cbz "cbz" sf(0x3400_0000).operands(&[int(N, 0), Field::Target(19, 5)]);
        Cbnz "cbnz" sf(0x3500_0000).operands(&[int(N, 0), Field::Target(19, 5)]);
        Tbz "tbz" fixed(0x3600_0000).operands(&[Field::TestedBit, Field::Target(14, 5)]);
        Tbnz "tbnz" fixed(0x3700_0000).operands(&[Field::TestedBit, Field::Target(14, 5)]);
        Adr "adr" fixed(0x1000_0000).operands(&[x(D, 0), Field::Target(19, 5)]);
        LdrLiteral "ldr" sized(0x1c00_0000, Sizing::FloatPair).operands(&[float(D, 0), Field::Target(19, 5)]);
    }
    Linked {
        Bl "bl" fixed(0x9400_0000).operands(&[Field::Symbol(Reference::Call)]);
        TailCall "b" fixed(0x1400_0000).operands(&[Field::Symbol(Reference::Call)]);
        Adrp "adrp" fixed(0x9000_0000).operands(&[x(D, 0), Field::Symbol(Reference::Page)]);
        AddLow "add" fixed(0x9100_0000).operands(&[int_or_sp(D, 0), int_or_sp(N, 5), Field::Symbol(Reference::Add)]);
        LdrLow "ldr" fixed(0xf940_0000).operands(&[x(D, 0), Field::Symbol(Reference::Load)]);
        BlrDescriptor "blr" fixed(0xd63f_0000).operands(&[x(N, 5), Field::Symbol(Reference::Mark)]);
    }
    Control {
        Br "br" fixed(0xd61f_0000).operands(&[x(N, 5)]);
        Blr "blr" fixed(0xd63f_0000).operands(&[x(N, 5)]);
        Ret "ret" fixed(0xd65f_03c0);
        Udf "udf #0" fixed(0);
        Nop "nop" fixed(0xd503_201f);
        Dmb "dmb ish" fixed(0xd503_3bbf);
        DmbLoads "dmb ishld" fixed(0xd503_39bf);
        ThreadPointer "mrs" fixed(0xd53b_d040).operands(&[x(D, 0), Field::Text("tpidr_el0")]);
    }
    // Each of these gives one register from the one in slot 1, if any, and the last two slots.
    Compute {
        /// The 64 bits in the last two slots, low half first.
        Constant "" pseudo();
        FloatConstant "" pseudo();
        /// A register or a place in the frame, plus the last slot.
        AddressOf "" pseudo();
        /// The symbol or the table entry in the last slot, plus the slot before.
        SymbolAddress "" pseudo();
        /// Takes as many bytes from the stack as its operand says, and gives their address.
        Alloca "" pseudo().sets_flags();
    }
}
