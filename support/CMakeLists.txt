tw_layer(support USES m)
# The runtime takes only the functions that it calls.
target_compile_options(support PRIVATE -ffunction-sections -fdata-sections)
