; A little of everything that the importer reads, for mutation to start from.
source_filename = "tour.c"
target datalayout = "e-m:e-i64:64-i128:128-n8:16:32:64-S128"

%pair = type { i32, double }
%packed = type <{ i8, [3 x i16], %pair }>
$once = comdat any

@text = private unnamed_addr constant [4 x i8] c"%d\0A\00", align 1
@table = internal global [2 x %pair] [%pair { i32 1, double 2.5e+00 }, %pair zeroinitializer], section ".data.table", align 16
@inside = dso_local global ptr getelementptr inbounds nuw (i8, ptr @table, i64 16)
@offsets = constant [1 x i32] [i32 trunc (i64 sub (i64 ptrtoint (ptr @text to i64), i64 ptrtoint (ptr @offsets to i64)) to i32)]
@floats = weak hidden global { half, float, fp128, <2 x i1> } { half 0xH3C00, float 0x3FF0000000000000, fp128 0xL00000000000000003FFF000000000000, <2 x i1> <i1 true, i1 undef> }
@"naïve name" = thread_local global i128 -170141183460469231731687303715884105728
@labels = global [2 x ptr] [ptr blockaddress(@control, %left), ptr blockaddress(@control, %right)]
@missing = extern_weak global i8
@other = alias i32, ptr @table
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 101, ptr @once, ptr null }]

define linkonce_odr void @once() #0 comdat align 32 {
  %1 = call i32 (ptr, ...) @printf(ptr noundef nonnull dereferenceable(1) @text, i32 7) #0
  call void asm sideeffect "", "~{memory}"()
  %2 = call ptr @llvm.threadlocal.address.p0(ptr @"naïve name")
  store volatile i128 1, ptr %2, align 16
  ret void
}

define dso_local range(i32 0, 9) i32 @control(i32 noundef %n, ptr captures(none) %to) !dbg !5 {
entry:
  switch i32 %n, label %loop [
    i32 0, label %left
    i32 -7, label %away
  ], !prof !0
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %next = add nuw nsw i32 %i, 1, !dbg !4
  %more = icmp samesign ult i32 %next, %n
  %likely = call i1 @llvm.expect.i1(i1 %more, i1 true)
  br i1 %likely, label %loop, label %right
away:
  indirectbr ptr %to, [label %left, label %right]
left:
  call void @llvm.trap()
  unreachable
right:
  %result = phi i32 [ %i, %loop ], [ poison, %away ]
  ret i32 %result
}

define internal fastcc { i64, i1 } @memory(ptr sret(%pair) %out, ptr byval(%packed) align 8 %in, i64 %size, ...) {
  %slot = alloca %packed, align 8
  %list = alloca [32 x i8], align 8
  %mark = call ptr @llvm.stacksave.p0()
  %array = alloca i16, i64 %size, align 2
  call void @llvm.lifetime.start.p0(ptr %slot)
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %slot, ptr align 8 %in, i64 23, i1 false)
  %field = getelementptr inbounds %packed, ptr %slot, i64 0, i32 1, i64 %size
  %half = load i16, ptr %field, align 1, !tbaa !1
  store atomic i16 %half, ptr %array release, align 2
  %whole = load %pair, ptr @table
  %changed = insertvalue %pair %whole, double 1.0, 1
  store %pair %changed, ptr %out
  %old = atomicrmw fadd ptr %out, float 1.0 seq_cst, align 4
  %swap = cmpxchg weak ptr @inside, i64 0, i64 %size acq_rel monotonic, align 8
  fence syncscope("singlethread") acquire
  call void @llvm.va_start.p0(ptr %list)
  %next = va_arg ptr %list, i64
  call void @llvm.stackrestore.p0(ptr %mark)
  %sum = call { i64, i1 } @llvm.sadd.with.overflow.i64(i64 %next, i64 %size)
  %overflows = extractvalue { i64, i1 } %sum, 1
  %either = select i1 %overflows, { i64, i1 } %swap, { i64, i1 } %sum
  ret { i64, i1 } %either
}

define signext i8 @arithmetic(<4 x i32> %v, double %x, [2 x i64] %both, ptr %p) {
  %a = shufflevector <4 x i32> %v, <4 x i32> splat (i32 3), <2 x i32> <i32 5, i32 poison>
  %b = insertelement <2 x i32> %a, i32 9, i64 1
  %c = call i32 @llvm.vector.reduce.smax.v2i32(<2 x i32> %b)
  %d = sdiv exact i32 %c, 4
  %e = call i32 @llvm.fshl.i32(i32 %d, i32 %c, i32 7)
  %f = uitofp nneg i32 %e to double
  %g = tail call fast double @llvm.fmuladd.f64(double %f, double %x, double -0.0)
  %h = call double @llvm.powi.f64.i32(double %g, i32 3)
  %i = call i1 @llvm.is.fpclass.f64(double %h, i32 519)
  %j = fcmp nnan une double %h, %x
  %k = or disjoint i1 %i, %j
  %l = icmp sgt <4 x i32> %v, zeroinitializer
  %m = call <4 x i32> @llvm.masked.load.v4i32.p0(ptr align 4 %p, <4 x i1> %l, <4 x i32> %v)
  %n = bitcast <4 x i32> %m to i128
  %o = trunc nuw i128 %n to i8
  %q = freeze i8 %o
  %r = call i8 @llvm.ctlz.i8(i8 %q, i1 true)
  %s = select i1 %k, i8 %r, i8 ptrtoint (ptr @missing to i8)
  ret i8 %s
}

declare i32 @printf(ptr noundef readonly, ...) local_unnamed_addr

attributes #0 = { cold nounwind memory(argmem: read, inaccessiblemem: readwrite) uwtable(sync) "frame-pointer"="all" }

!0 = !{!"branch_weights", i32 2000, i32 1, i32 1}
!1 = !{!2, !2, i64 0}
!2 = !{!"short", !3, i64 0}
!3 = !{!"Simple C/C++ TBAA"}
!4 = !DILocation(line: 3, column: 9, scope: !5)
!5 = distinct !DISubprogram(name: "control", line: 1)
