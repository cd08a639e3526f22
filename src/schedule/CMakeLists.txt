ingot_layer(schedule)
