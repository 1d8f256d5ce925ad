# What `cmake --install` puts in place, and the Debian package that the target `package` makes.
include(GNUInstallDirs)

set(packaging ${PROJECT_SOURCE_DIR}/packaging)
add_custom_command(OUTPUT sonde.1
  COMMAND ${packaging}/write-manual $<TARGET_FILE:sonde> > sonde.1
  DEPENDS sonde ${packaging}/write-manual ${packaging}/sonde.1.in)
if(NOT SONDE_SANITIZE)
  add_custom_target(manual ALL DEPENDS sonde.1)
endif()

install(TARGETS sonde)
install(FILES ${PROJECT_BINARY_DIR}/sonde.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/sonde.bash RENAME sonde
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES packaging/sonde.zsh RENAME _sonde
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES README.md ARCHITECTURE.md TYPE DOC)
install(DIRECTORY docs examples demo packaging/fleet TYPE DOC USE_SOURCE_PERMISSIONS)
install(FILES packaging/fleet/sonde@.service DESTINATION lib/systemd/system)

# SystemTap owns the name dtrace in bin, so ours is in a folder that users can put on their PATH.
set(alias_folder ${CMAKE_INSTALL_LIBEXECDIR}/sonde)
file(RELATIVE_PATH alias_target /${alias_folder} /${CMAKE_INSTALL_BINDIR}/sonde)
file(CREATE_LINK ${alias_target} ${PROJECT_BINARY_DIR}/embedded/dtrace SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/embedded/dtrace DESTINATION ${alias_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The sonde maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "trace running programs with DTrace's language")
set(CPACK_PACKAGE_DESCRIPTION
  "sonde times functions, finds leaks and runs D scripts in native code, the\nkernel, the JVM and PHP, with no restart and no rebuild.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${packaging}/debian_layout.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cpp, libdebuginfod1")
include(CPack)
