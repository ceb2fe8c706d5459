# kernel.c is not listed: control.c and vector.c each include it. The SDK ends its link command with these.
set(SOURCES
    ${CMAKE_CURRENT_SOURCE_DIR}/control.c
    ${CMAKE_CURRENT_SOURCE_DIR}/vector.c
    ${CMAKE_CURRENT_SOURCE_DIR}/code_limit.ld
    -fdata-sections # lets the linker drop the SDK's printf
    PARENT_SCOPE)
set(INCLUDE_DIRS ${CMAKE_CURRENT_SOURCE_DIR}/include PARENT_SCOPE)
