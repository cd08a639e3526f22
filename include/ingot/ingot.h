#pragma once

#include "ingot/cache.h"
#include "ingot/device.h"
#include "ingot/dtype.h"
#include "ingot/error.h"
#include "ingot/event.h"
#include "ingot/language_model.h"
#include "ingot/metal.h"
#include "ingot/program.h"
#include "ingot/progress.h"
#include "ingot/tensor.h"
