ingot_layer(passes)
