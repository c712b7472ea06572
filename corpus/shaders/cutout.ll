; Pixel shader: samples a texture, discards what is transparent, and tints the rest.
target triple = "amdgcn-mesa-mesa3d"

define amdgpu_ps void @cutout(<8 x i32> inreg %image, <4 x i32> inreg %sampler, <4 x i32> inreg %material, float %u, float %v) {
  %texel = call <4 x float> @llvm.amdgcn.image.sample.2d.v4f32.f32(i32 15, float %u, float %v, <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 0, i32 0)
  %alpha = extractelement <4 x float> %texel, i32 3
  %cutoff = call float @llvm.amdgcn.s.buffer.load.f32(<4 x i32> %material, i32 0, i32 0)
  %is_solid = fcmp oge float %alpha, %cutoff
  call void @llvm.amdgcn.kill(i1 %is_solid)
  %warmth = call float @llvm.amdgcn.s.buffer.load.f32(<4 x i32> %material, i32 12, i32 0)
  %chill = call float @llvm.amdgcn.s.buffer.load.f32(<4 x i32> %material, i32 28, i32 0)
  %r = extractelement <4 x float> %texel, i32 0
  %g = extractelement <4 x float> %texel, i32 1
  %b = extractelement <4 x float> %texel, i32 2
  %red = fmul float %r, %warmth
  %blue = fmul float %b, %chill
  call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %red, float %g, float %blue, float %alpha, i1 true, i1 true)
  ret void
}
