ingot_layer(gpu)
ingot_embed(ingot_gpu code/prelude.h.in code/float32.h.in code/math.h.in)
