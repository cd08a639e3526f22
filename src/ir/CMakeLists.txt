ingot_layer(ir)
