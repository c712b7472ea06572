; Pixel shader: linear fog nearby and exponential fog far away, on the two sides of a divergent branch.
target triple = "amdgcn-mesa-mesa3d"

define amdgpu_ps void @fog(<4 x i32> inreg %scene, float %depth, float %colour) {
entry:
  %far = call float @llvm.amdgcn.s.buffer.load.f32(<4 x i32> %scene, i32 16, i32 0)
  %is_near = fcmp olt float %depth, %far
  br i1 %is_near, label %linear, label %exponential

linear:
  %slope = call float @llvm.amdgcn.s.buffer.load.f32(<4 x i32> %scene, i32 24, i32 0)
  %share = fdiv float %depth, %far
  %thin = call float @llvm.fmuladd.f32(float %share, float %slope, float 1.0)
  br label %blend

exponential:
  %density = call float @llvm.amdgcn.s.buffer.load.f32(<4 x i32> %scene, i32 28, i32 0)
  %path = fmul float %depth, %density
  %thick = call float @llvm.exp2.f32(float %path)
  br label %blend

blend:
  %visible = phi float [ %thin, %linear ], [ %thick, %exponential ]
  %haze = call float @llvm.amdgcn.s.buffer.load.f32(<4 x i32> %scene, i32 40, i32 0)
  %span = fsub float %colour, %haze
  %grey = call float @llvm.fmuladd.f32(float %span, float %visible, float %haze)
  call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %grey, float %grey, float %grey, float 1.0, i1 true, i1 true)
  ret void
}
