; The local memory of work_group.cl, which OpenCL C could declare only in a kernel.

target datalayout = "e-p6:32:32-i64:64-i128:128-i256:256-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"

@slots = internal addrspace(3) global [32 x i64] undef, align 8

define ptr addrspace(3) @__group_slots() alwaysinline {
  ret ptr addrspace(3) @slots
}
