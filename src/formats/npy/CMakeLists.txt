ingot_layer(npy)
