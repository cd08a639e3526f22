ingot_layer(codegen)
ingot_embed(ingot_codegen prelude.h.in)
