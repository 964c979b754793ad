if(TW_COMPILER AND TW_BACKEND_PTX)
  tw_layer(backend-ptx USES backend-llvm)
endif()
