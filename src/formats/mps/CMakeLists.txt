ingot_layer(mps)
