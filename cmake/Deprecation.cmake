# Deprecated names keep working; see docs/compatibility.md. The wording is that of src/core/deprecation.cpp.

# ingot_deprecated_option(<old> <since> <new>) makes the old option turn on the new one, with a warning.
function(ingot_deprecated_option old since new)
  if(${old})
    message(DEPRECATION "${old} is deprecated since Ingot ${since}; use ${new}")
    set(${new} ON PARENT_SCOPE)
  endif()
endfunction()

# ingot_deprecated_target(<old> <since> <new>) makes the old target link the new one, and warn whoever uses it.
function(ingot_deprecated_target old since new)
  if(NOT TARGET ${old})
    add_library(${old} INTERFACE IMPORTED GLOBAL)
    set_target_properties(${old} PROPERTIES INTERFACE_LINK_LIBRARIES ${new}
                          DEPRECATION "${old} is deprecated since Ingot ${since}; use ${new}")
  endif()
endfunction()
