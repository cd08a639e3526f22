ingot_layer(cpu)
