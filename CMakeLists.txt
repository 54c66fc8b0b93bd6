# Installs the extension's files into a server, for packagers. See docs/operate/installing.md.
cmake_minimum_required(VERSION 3.18)
project(pgfit LANGUAGES NONE)

find_program(PG_CONFIG pg_config REQUIRED DOC "The server's pg_config")
find_program(PGFIT_PYTHON python3 HINTS "${PROJECT_SOURCE_DIR}/.venv/bin" REQUIRED DOC "The interpreter that has pgfit")
set(PGFIT_PACKAGE_DIR "" CACHE PATH "Where that interpreter has the package (default: ask it)")
set(PGFIT_SCHEMA madlib CACHE STRING "The schema of the SQL functions")

execute_process(
  COMMAND "${PG_CONFIG}" --sharedir
  OUTPUT_VARIABLE sharedir OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed
)
if(failed OR NOT IS_ABSOLUTE "${sharedir}")
  message(FATAL_ERROR "\"${PG_CONFIG}\" does not answer as pg_config does. Set PG_CONFIG to that of your server.")
endif()
execute_process(COMMAND "${PG_CONFIG}" --version OUTPUT_VARIABLE server OUTPUT_STRIP_TRAILING_WHITESPACE)

# A package may name an interpreter that exists only once the package is installed.
if(EXISTS "${PGFIT_PYTHON}")
  set(Python3_EXECUTABLE "${PGFIT_PYTHON}")
endif()
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

set(generated "${PROJECT_BINARY_DIR}/extension")
file(REMOVE_RECURSE "${generated}")
execute_process(
  COMMAND "${Python3_EXECUTABLE}" -I -B "${PROJECT_SOURCE_DIR}/cmake/generate.py"
          "${generated}" "${PGFIT_SCHEMA}" "${PGFIT_PYTHON}" "${PGFIT_PACKAGE_DIR}" "${sharedir}" "${server}"
  ERROR_VARIABLE complaint RESULT_VARIABLE failed
)
if(failed)
  message(FATAL_ERROR "${complaint}")
endif()

file(GLOB sources CONFIGURE_DEPENDS sql/*.sql sql/updates/*.sql src/__init__.py src/install/*.py cmake/generate.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})

install(DIRECTORY "${generated}/" DESTINATION "${sharedir}/extension")
