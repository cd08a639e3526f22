ingot_layer(ops)
