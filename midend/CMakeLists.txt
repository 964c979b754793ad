tw_layer(midend USES support WITHOUT mlir)
tw_layer(midend/mlir USES midend)

# midend/mlir defines what midend/ir/upstream.h declares. So the core's users link it, without its headers.
target_link_libraries(midend INTERFACE "$<LINK_ONLY:midend-mlir>")
set_target_properties(midend PROPERTIES LINK_INTERFACE_MULTIPLICITY 4)
# Their loops are worth vectorizing.
set_source_files_properties(interpreter/lanes.c interpreter/run.c
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
