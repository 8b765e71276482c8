# What `cmake --install` writes. Every library that the checker, the references or the GPU plugin
# link to is exported as assay::<name>, so a new one needs no line here.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(found assay_plugin)
assay_collect(assay_checker)
assay_collect(assay_ncp_reference)
set(host_libraries ${found})
assay_collect(assay_gpu)
list(REMOVE_ITEM found assay_gpu ${host_libraries})
set(cuda_libraries ${found})

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/assay)
set(destinations ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}
                 # The program finds the GPU plugin beside itself.
                 LIBRARY DESTINATION ${CMAKE_INSTALL_BINDIR}
                 INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ${host_libraries} assay_gpu EXPORT host ${destinations})
install(EXPORT host NAMESPACE assay:: FILE assay-host.cmake DESTINATION ${package_dir})
# These are a set of their own, so that only their users need the CUDA Toolkit.
if(cuda_libraries)
  install(TARGETS ${cuda_libraries} EXPORT cuda ${destinations})
  install(EXPORT cuda NAMESPACE assay:: FILE assay-cuda.cmake DESTINATION ${package_dir})
endif()
if(ASSAY_COMMAND)
  install(TARGETS assay assay_power_module ${destinations})
endif()
install(DIRECTORY include/assay/ core gpu properties reference report
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/assay FILES_MATCHING PATTERN *.h PATTERN plugin.h EXCLUDE)
foreach(folder core plugin)
  install(FILES include/plugin.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/assay/${folder})
endforeach()

write_basic_package_version_file(assay-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ci/cmake/assay-config.cmake ci/cmake/gpu_plugin.cmake
              ${PROJECT_BINARY_DIR}/assay-config-version.cmake
        DESTINATION ${package_dir})
