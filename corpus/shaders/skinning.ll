; Vertex shader: blends two bone transforms held in LDS, then applies a projection from constants.
target triple = "amdgcn-mesa-mesa3d"

define amdgpu_vs void @skinning(ptr addrspace(4) inreg align 64 dereferenceable(128) %camera, ptr addrspace(3) inreg %bones,
                                float %x, float %y, float %z, i32 %joints, float %weight) {
  %joint0 = and i32 %joints, 255
  %shifted = lshr i32 %joints, 8
  %joint1 = and i32 %shifted, 255
  %bone0 = getelementptr inbounds [4 x float], ptr addrspace(3) %bones, i32 %joint0
  %bone1 = getelementptr inbounds [4 x float], ptr addrspace(3) %bones, i32 %joint1
  %move0 = load <4 x float>, ptr addrspace(3) %bone0, align 4
  %move1 = load <4 x float>, ptr addrspace(3) %bone1, align 4
  %w1 = insertelement <4 x float> poison, float %weight, i32 0
  %w = shufflevector <4 x float> %w1, <4 x float> poison, <4 x i32> zeroinitializer
  %span = fsub <4 x float> %move1, %move0
  %move = call <4 x float> @llvm.fmuladd.v4f32(<4 x float> %span, <4 x float> %w, <4 x float> %move0)
  %dx = extractelement <4 x float> %move, i32 0
  %dy = extractelement <4 x float> %move, i32 1
  %dz = extractelement <4 x float> %move, i32 2
  %scale = extractelement <4 x float> %move, i32 3
  %wx = call float @llvm.fmuladd.f32(float %x, float %scale, float %dx)
  %wy = call float @llvm.fmuladd.f32(float %y, float %scale, float %dy)
  %wz = call float @llvm.fmuladd.f32(float %z, float %scale, float %dz)

  ; Only four entries of a perspective matrix are not constants.
  %p11 = getelementptr inbounds float, ptr addrspace(4) %camera, i64 5
  %p22 = getelementptr inbounds float, ptr addrspace(4) %camera, i64 10
  %p32 = getelementptr inbounds float, ptr addrspace(4) %camera, i64 14
  %m00 = load float, ptr addrspace(4) %camera, align 64
  %m11 = load float, ptr addrspace(4) %p11, align 4
  %m22 = load float, ptr addrspace(4) %p22, align 8
  %m32 = load float, ptr addrspace(4) %p32, align 8
  %cx = fmul float %wx, %m00
  %cy = fmul float %wy, %m11
  %cz = call float @llvm.fmuladd.f32(float %wz, float %m22, float %m32)
  %cw = fneg float %wz
  call void @llvm.amdgcn.exp.f32(i32 12, i32 15, float %cx, float %cy, float %cz, float %cw, i1 true, i1 false)
  ret void
}
