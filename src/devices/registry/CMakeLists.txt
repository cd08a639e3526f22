ingot_layer(registry)
