# rankfold_library(NAME [USES folder...] [LINKS private-library...])
#
# Builds the current folder as rankfold::NAME. Files under cuda/ are built only with CUDA. A folder's
# headers are reached through an include root that holds that folder alone, so including a folder
# that is not among USES, directly or through them, does not compile. The libraries are shared, so
# that an installed tree holds the kernels once for all its programs.
function(rankfold_library name)
  cmake_parse_arguments(ARG "" "" "USES;LINKS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
  if(NOT RANKFOLD_CUDA)
    list(FILTER sources EXCLUDE REGEX "/${name}/cuda/[^/]*$")
  endif()
  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/${name} SYMBOLIC)

  add_library(rankfold_${name} SHARED ${sources})
  target_link_options(rankfold_${name} PRIVATE LINKER:--no-undefined)
  add_library(rankfold::${name} ALIAS rankfold_${name})
  target_include_directories(rankfold_${name} PUBLIC ${include_root})
  list(TRANSFORM ARG_USES PREPEND rankfold::)
  target_link_libraries(rankfold_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_LINKS})
endfunction()
