tw_layer(frontend USES midend)
