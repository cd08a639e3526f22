ingot_layer(gpu)
ingot_embed(ingot_gpu code/prelude.h.in)
