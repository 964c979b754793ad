if(TW_COMPILER AND TW_BACKEND_CPU)
  tw_layer(backend-cpu USES backend-llvm)
endif()
