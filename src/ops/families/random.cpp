#include "ops/noise.h"
#include "ops/table.h"

namespace ingot::ops {
namespace {

Value uniform_tensor(Context& context, const Sizes& shape, UnusedRest /*options*/) {
  return unit_uniform(context, shape, context.result_dtype());
}

Value normal_tensor(Context& context, const Sizes& shape, UnusedRest /*options*/) {
  return unit_normal(context, shape, context.result_dtype());
}

Value random_integers(Context& context, int64_t low, int64_t high, const Sizes& shape,
                      UnusedRest /*options*/) {
  int64_t range = 0;
  if (high <= low || __builtin_sub_overflow(high, low, &range)) fail("cannot draw from [{}, {})", low, high);
  return shifted(random_bits(context, shape, 63) % range, low);
}

Values dropout(Context& context, Value x, double probability, std::optional<bool> training) {
  if (!(probability >= 0 && probability <= 1)) fail("{} is not a probability", probability);
  if (!training.value_or(true) || probability == 0)
    return {x, full(context.graph(), {DType::Bool, x.shape()}, 1)};
  const Value kept = unit_uniform(context, x.shape(), DType::Float32) >= probability;
  return {x * cast(kept, x.dtype()) * (probability == 1 ? 0 : 1 / (1 - probability)), kept};
}

}  // namespace

void add_random_operators(Table& table) {
  table.add("rand", uniform_tensor);
  table.add("randn", normal_tensor);
  table.add("rand_like", [](Context& context, Value like, UnusedRest /*options*/) {
    return uniform_tensor(context, like.shape(), {});
  });
  table.add("randn_like", [](Context& context, Value like, UnusedRest /*options*/) {
    return normal_tensor(context, like.shape(), {});
  });
  table.add("randint.low randint.low_out", random_integers);
  table.add("randint", [](Context& context, int64_t high, const Sizes& shape, UnusedRest /*options*/) {
    return random_integers(context, 0, high, shape, {});
  });
  table.add("randint_like.low_dtype randint_like.low_dtype_out",
            [](Context& context, Value like, int64_t low, int64_t high, UnusedRest /*options*/) {
              return random_integers(context, low, high, like.shape(), {});
            });
  table.add("randint_like", [](Context& context, Value like, int64_t high, UnusedRest /*options*/) {
    return random_integers(context, 0, high, like.shape(), {});
  });
  table.add("randperm", [](Context& context, Size count, UnusedRest /*options*/) {
    return argsort(random_bits(context, {count}, 64), 0, false);
  });
  table.add("native_dropout dropout", dropout);
}

}  // namespace ingot::ops
