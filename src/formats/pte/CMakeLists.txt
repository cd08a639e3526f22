ingot_layer(pte)
