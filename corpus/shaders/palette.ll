; Pixel shader: blends two palette entries from LDS by an interpolated weight. Up to gfx8 both need M0.
target triple = "amdgcn-mesa-mesa3d"

define amdgpu_ps void @palette(i32 inreg %primitive, ptr addrspace(3) %entry, float %i, float %j) {
  %dark = load float, ptr addrspace(3) %entry, align 4
  %partial = call float @llvm.amdgcn.interp.p1(float %i, i32 0, i32 0, i32 %primitive)
  %weight = call float @llvm.amdgcn.interp.p2(float %partial, float %j, i32 0, i32 0, i32 %primitive)
  %other = getelementptr inbounds float, ptr addrspace(3) %entry, i32 32
  %light = load float, ptr addrspace(3) %other, align 4
  %span = fsub float %light, %dark
  %grey = call float @llvm.fmuladd.f32(float %span, float %weight, float %dark)
  call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %grey, float %grey, float %grey, float 1.0, i1 true, i1 true)
  ret void
}
