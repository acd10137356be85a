# Defines millrace::sqlite from the first source that has 3.51.3 or later with the preupdate hook:
# the system, conda-forge, or the makers' amalgamation. Earlier releases can corrupt a WAL database
# that two connections write.
include(CheckLibraryExists)
include(FetchContent)

set(MILLRACE_SQLITE_FROM "auto" CACHE STRING "auto, or amalgamation to skip the other sources")
set(sqlite_floor 3.51.3)
set(private_libraries ${CMAKE_INSTALL_LIBDIR}/millrace)

function(millrace_system_sqlite)
  find_package(SQLite3 ${sqlite_floor} QUIET)
  if(SQLite3_FOUND)
    check_library_exists(${SQLite3_LIBRARY} sqlite3_preupdate_hook "" MILLRACE_SYSTEM_SQLITE_HOOK)
    if(MILLRACE_SYSTEM_SQLITE_HOOK)
      add_library(millrace_sqlite INTERFACE)
      target_link_libraries(millrace_sqlite INTERFACE $<BUILD_INTERFACE:SQLite::SQLite3>
                                                      $<INSTALL_INTERFACE:${SQLite3_LIBRARY}>)
    endif()
  endif()
endfunction()

function(millrace_conda_sqlite)
  set(prefix ${PROJECT_SOURCE_DIR}/.deps/sqlite)
  find_program(MILLRACE_CONDA NAMES micromamba mamba conda)
  if(MILLRACE_CONDA AND NOT EXISTS ${prefix}/lib/libsqlite3.so)
    # Not the `sqlite` package: it can resolve to an old release and overwrite this one.
    execute_process(COMMAND ${MILLRACE_CONDA} create --yes --quiet --no-deps --prefix ${prefix}
                            --override-channels --channel conda-forge "libsqlite>=${sqlite_floor}")
  endif()
  if(EXISTS ${prefix}/lib/libsqlite3.so)
    add_library(millrace_sqlite INTERFACE)
    target_include_directories(millrace_sqlite SYSTEM INTERFACE $<BUILD_INTERFACE:${prefix}/include>)
    # An installed Millrace carries this copy, out of the way of the system's.
    file(REAL_PATH ${prefix}/lib/libsqlite3.so library)
    target_link_libraries(millrace_sqlite INTERFACE $<BUILD_INTERFACE:${prefix}/lib/libsqlite3.so>
      $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${private_libraries}/libsqlite3.so.0>)
    install(FILES ${library} DESTINATION ${private_libraries} RENAME libsqlite3.so.0)
    # CMake takes its own search path out of a user's program when it installs that, and the program
    # would load the system's SQLite. This one stays. The "/." keeps the linker from merging them.
    target_link_options(millrace_sqlite INTERFACE
      $<INSTALL_INTERFACE:LINKER:-rpath,$<INSTALL_PREFIX>/${private_libraries}/.>)
    if(NOT PROJECT_IS_TOP_LEVEL)
      # A project that builds Millrace installs the copy along with its own programs.
      file(RELATIVE_PATH from_program /${CMAKE_INSTALL_BINDIR} /${private_libraries})
      # In a file, because each generator would garble the dollar sign in its own way.
      file(WRITE ${PROJECT_BINARY_DIR}/sqlite-rpath "-rpath $ORIGIN/${from_program}")
      target_link_options(millrace_sqlite INTERFACE LINKER:@${PROJECT_BINARY_DIR}/sqlite-rpath)
    endif()
  endif()
endfunction()

function(millrace_amalgamated_sqlite)
  FetchContent_Declare(sqlite
    URL https://sqlite.org/2026/sqlite-amalgamation-3530400.zip
    URL_HASH SHA256=1e71ddf93849c6a6ecf58b827c0692073d2dd7ee40196158068f7b29f422e87d)
  FetchContent_MakeAvailable(sqlite)
  add_library(millrace_sqlite STATIC ${sqlite_SOURCE_DIR}/sqlite3.c)
  set_target_properties(millrace_sqlite PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
  target_include_directories(millrace_sqlite SYSTEM PUBLIC $<BUILD_INTERFACE:${sqlite_SOURCE_DIR}>)
  target_compile_definitions(millrace_sqlite PRIVATE
    HAVE_FDATASYNC HAVE_USLEEP SQLITE_ENABLE_DBSTAT_VTAB SQLITE_ENABLE_MATH_FUNCTIONS
    SQLITE_ENABLE_PREUPDATE_HOOK)
  target_link_libraries(millrace_sqlite PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
endfunction()

if(MILLRACE_SQLITE_FROM STREQUAL "auto")
  millrace_system_sqlite()
  if(NOT TARGET millrace_sqlite)
    millrace_conda_sqlite()
  endif()
endif()
if(NOT TARGET millrace_sqlite)
  millrace_amalgamated_sqlite()
endif()
target_compile_definitions(millrace_sqlite INTERFACE SQLITE_ENABLE_PREUPDATE_HOOK)
add_library(millrace::sqlite ALIAS millrace_sqlite)
