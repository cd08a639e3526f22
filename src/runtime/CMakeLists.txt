ingot_layer(runtime)
