//! What the importer keeps that running the code doesn't show.

/// Checks that the module's text form has each of `wanted`.
#[track_caller]
fn keeps(text: &str, wanted: &[&str]) {
    let printed = windlass_llvm::parse(text).unwrap().to_string();
    for part in wanted {
        assert!(printed.contains(part), "`{part}` isn't in:\n{printed}");
    }
}

#[test]
fn promises() {
    keeps(
        "define dso_local void @f(ptr noalias captures(none) %p, i32 signext range(i32 1, 9) %x, float %y) #0 {
           %a = sdiv exact i32 %x, 4
           %b = shl nuw i32 %a, %x
           %c = fptoui float %y to i8
           %d = call i32 @llvm.cttz.i32(i32 %x, i1 true)
           %e = getelementptr inbounds { i8, [4 x i32] }, ptr %p, i64 1, i32 1, i32 %x
           %f = call nnan float @llvm.fmuladd.f32(float %y, float %y, float %y)
           ret void
         }
         attributes #0 = { nounwind uwtable memory(read, argmem: write) \"frame-pointer\"=\"all\" }",
        &[
            "ptr noalias nocapture",
            "i32 sext range(1, 9)",
            "nounwind memory(write_args read_other)",
            "sdiv exact notrap",
            "shl nuw inrange",
            "fptoui.i8 inrange",
            "ctz inrange",
            "ptradd nsw inbounds %0, 24",
            "mul nsw",
            "fadd nnan contract",
        ],
    );
}

#[test]
fn linkage() {
    keeps(
        "$once = comdat any
         @tentative = common dso_local global i32 0, align 16
         @optional = extern_weak global i8
         @own = hidden thread_local(initialexec) global i8 1, section \"mine\"
         @llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 101, ptr @once, ptr null }]
         @knob = internal global i8 1
         @llvm.compiler.used = appending global [1 x ptr] [ptr @knob], section \"llvm.metadata\"
         @outside = internal externally_initialized global i8 1
         define linkonce_odr dso_local void @once() comdat { ret void }
         define available_externally dso_local void @copy() { ret void }
         declare dso_local i32 @_setjmp(ptr)",
        &[
            "data weak @tentative align 16 writable",
            "data weak preemptible @optional",
            "data hidden thread_local @own section \"mine\"",
            "data local retained @knob",
            "data local retained @outside",
            "func shared @once",
            "func available @copy",
            "@_setjmp(ptr) -> i32 returns_twice",
            "constructor @once priority 101",
        ],
    );
}

#[test]
fn branch_weights_and_lines() {
    keeps(
        "define void @f(i64 %x, i1 %c) {
           %hinted = call i64 @llvm.expect.i64(i64 %x, i64 0)
           %set = icmp ne i64 %hinted, 0, !dbg !1
           br i1 %set, label %rare, label %end
         rare:
           br i1 %c, label %rare, label %end, !prof !0
         end:
           ret void
         }
         !llvm.dbg.cu = !{}
         !0 = !{!\"branch_weights\", !\"expected\", i32 7, i32 3}
         !1 = !DILocation(line: 42, column: 1, scope: !2)
         !2 = distinct !DISubprogram(name: \"f\", file: !3, line: 40)
         !3 = !DIFile(filename: \"f.c\", directory: \"\")",
        &[
            "rare weight 1, end weight 2000",
            "rare weight 7, end weight 3",
            "debug at 1 = scope0, 42, 1",
            "0 at 1",
        ],
    );
}

#[test]
fn alias_classes_come_from_scalar_types_under_one_root() {
    keeps(
        "define void @f(ptr %p) {
           store i32 1, ptr %p, !tbaa !4
           store i32 2, ptr %p, !tbaa !7
           ret void
         }
         !0 = !{!\"root\"}
         !1 = !{!\"char\", !0, i64 0}
         !2 = !{!\"int\", !1, i64 0}
         !3 = !{!\"pair\", !2, i64 0, !2, i64 4}
         !4 = !{!3, !2, i64 4}
         !5 = !{!\"another root\"}
         !6 = !{!\"word\", !5, i64 0}
         !7 = !{!6, !6, i64 0}",
        &["class !int in !char", "1, %0, align 4, !int\n", "2, %0, align 4\n"],
    );
}

#[test]
fn conventions() {
    keeps(
        "declare win64cc void @f(i8)
         declare x86_64_sysvcc void @g(i16)",
        &["(i8) windows", "(i16) system_v"],
    );
}

#[test]
fn arrays_stay_together_on_aarch64() {
    let declarations = "declare void @fits(i128, i128, ptr, ptr, [2 x i64])
        declare void @straddles(ptr, i128, i128, ptr, [2 x i64])
        declare void @floats([4 x float], [3 x float], [2 x double] alignstack(16))";
    keeps(
        &format!("target triple = \"aarch64-unknown-linux-gnu\"\n{declarations}"),
        &[
            "@fits(i128, i128, ptr, ptr, i64, i64)",
            "ptr, ptr aggregate(16, 8) [0: i64, 8: i64])",
            "f32, ptr aggregate(16, 16) [0: f64, 8: f64])",
        ],
    );
    keeps(declarations, &["@straddles(ptr, i128, i128, ptr, i64, i64)"]);
}
