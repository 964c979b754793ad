tw_layer(midend USES support)
