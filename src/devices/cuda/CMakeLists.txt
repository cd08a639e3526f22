ingot_layer(cuda)
ingot_embed(ingot_cuda dialect.cuh matrix.cuh bulk.cuh)
