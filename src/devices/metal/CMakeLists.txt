ingot_layer(metal)
ingot_embed(ingot_metal dialect.metal)
