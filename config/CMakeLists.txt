# Builds `target` with the engine's precompiled header, which takes the engine's flags.
function(millrace_reuse_engine_header target)
  target_compile_definitions(${target} PRIVATE $<TARGET_PROPERTY:millrace_engine,COMPILE_DEFINITIONS>)
  target_compile_options(${target} PRIVATE $<TARGET_PROPERTY:millrace_engine,COMPILE_OPTIONS>)
  target_precompile_headers(${target} REUSE_FROM millrace_engine)
  target_link_libraries(${target} PRIVATE fmt::fmt)
endfunction()

add_library(millrace_config STATIC)
millrace_sources(millrace_config .)
millrace_reuse_engine_header(millrace_config)
target_link_libraries(millrace_config PUBLIC millrace_engine)
