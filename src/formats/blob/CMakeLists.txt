ingot_layer(blob)
