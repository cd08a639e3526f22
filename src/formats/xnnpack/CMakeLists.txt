ingot_layer(xnnpack)
