// Many of LLVM's passes take time that grows with the square of the number of loops in a function,
// and so does ptxas. A generated kernel may have thousands.

#pragma once

#include "clc/module.h"

// If the function has that many, moves runs of them into functions of their own, which it returns.
Values cut_into_pieces(Job *job, LLVMBuilderRef builder, LLVMValueRef function);
