ingot_layer(etdump)
