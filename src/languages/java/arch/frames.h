/* How HotSpot's generated code keeps its frames on this architecture. Compiled for BPF too. */
#pragma once

#include "languages/java/arch/x86_64/frames.h"
