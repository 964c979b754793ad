tw_layer(support USES m)
